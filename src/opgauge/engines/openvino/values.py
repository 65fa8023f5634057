"""Arrays as OpenVINO's tensors and constants, and back. They cross as bytes, so nothing rounds."""

from typing import Any, TypeAlias

import numpy as np
import openvino as ov
from openvino import opset14 as ops

from opgauge.engines.helpers.packing import bf16_from_bits
from opgauge.errors import Unsupported
from opgauge.package.dtypes import BF16, Array, DType

Value: TypeAlias = Any  # a node of the model being built, or one of its outputs


def element_type(dtype: DType) -> Any:
    return ov.Type.bf16 if dtype == BF16 else ov.Type(dtype)


def tensor(array: Array, kind: Any = None, shape: tuple[int, ...] | None = None) -> Any:
    """`kind` and `shape` are for an array of packed codes."""
    kind = element_type(array.dtype) if kind is None else kind
    made = ov.Tensor(kind, ov.Shape(list(array.shape if shape is None else shape)))
    made.data.reshape(-1).view(np.uint8)[:] = array.ravel().view(np.uint8)
    return made


def to_array(given: Any) -> Array:
    data: Array = given.data.copy()
    return bf16_from_bits(data) if given.element_type == ov.Type.bf16 else data


def constant(values: Any, dtype: Any = None) -> Value:
    return ov.op.Constant(tensor(np.asarray(values, dtype)))


def integers(values: Any) -> Value:
    return constant(values, np.int64)


def as_dtype(value: Any, dtype: DType) -> Value:
    """A value or a number. PyTorch promotes an op's operands, and OpenVINO does not."""
    if isinstance(value, int | float):
        return constant(value, dtype)
    if not isinstance(value, ov.Node | ov.Output):
        raise Unsupported("a quantized constant outside a layer")
    kind = element_type(dtype)
    return value if value.get_element_type() == kind else ops.convert(value, kind)


def shape_of(value: Value) -> tuple[int, ...]:
    return tuple(value.shape)


def reshape(value: Value, *shape: int) -> Value:
    return value if shape_of(value) == shape else ops.reshape(value, integers(shape), False)


def transpose(value: Value, *order: int) -> Value:
    return ops.transpose(value, integers(order))


def part(value: Value, axis: int, start: int, stop: int, step: int = 1) -> Value:
    return ops.slice(value, *(integers([number]) for number in (start, stop, step, axis)))
