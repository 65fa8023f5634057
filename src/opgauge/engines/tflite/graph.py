"""A TFLite graph, as values that know the operator which computes them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np

from opgauge.engines.helpers.limits import require_modest
from opgauge.engines.helpers.tensors import Quantization
from opgauge.errors import Unsupported
from opgauge.package.dtypes import F32, Array, DType

INT8, INT16, INT32, INT64, BOOL = map(np.dtype, (np.int8, np.int16, np.int32, np.int64, np.bool_))
Shape = tuple[int, ...]
_serials = count()


@dataclass(frozen=True, eq=False)
class Scaling:
    """One scale and zero point for a tensor of codes, or one for each index along `axis`."""

    scales: Array
    zero_points: Array
    axis: int = 0

    def __post_init__(self) -> None:
        limits = np.finfo(F32)
        scales = self.scales.astype(np.float64)
        if not np.all((limits.smallest_normal <= scales) & (scales <= limits.max)):
            raise Unsupported("TFLite's scales are positive, normal float32 numbers")


@dataclass(frozen=True, eq=False)
class Blocks:
    """A matrix of int4 codes with an f16 scale for each block of `size` in a row."""

    scales: "Value"
    size: int


@dataclass(frozen=True, eq=False)
class Operator:
    kind: str  # as in the schema, such as "CONV_2D"
    inputs: Sequence["Value | None"]
    options: Mapping[str, Any]  # the fields of its options, as the schema's classes spell them


@dataclass(frozen=True, eq=False, repr=False)
class Value:
    """A constant if it has `data`, computed if it has an `operator`, and else an input."""

    shape: Shape
    dtype: DType
    scaling: Scaling | Blocks | None = None
    data: Array | None = None
    operator: Operator | None = None
    serial: int = field(init=False, default_factory=lambda: next(_serials))

    def __post_init__(self) -> None:
        if 0 in self.shape:
            raise Unsupported("empty tensors")

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def scales_along(self) -> int | None:
        """The axis on which each index has a scale of its own, if there is one."""
        if isinstance(self.scaling, Scaling) and self.scaling.scales.size > 1:
            return self.scaling.axis
        return None


def per_tensor(quantization: Quantization | None) -> Scaling | None:
    if quantization is None:
        return None
    return Scaling(np.array([quantization.scale]), np.array([quantization.zero_point]))


def narrowed(data: Array) -> Array:
    """Indices and positions are int32 in TFLite, where PyTorch's are int64."""
    if data.dtype != INT64:
        return data
    if np.any(data != data.astype(INT32)):
        raise Unsupported("integers that do not fit int32")
    return data.astype(INT32)


def constant(data: Array, scaling: Scaling | Blocks | None = None) -> Value:
    return Value(data.shape, data.dtype, scaling, data)


def integers(numbers: Any) -> Value:
    """Axes, sizes and the like, which operators take as tensors."""
    return constant(np.array(numbers, INT32))


def operator(
    kind: str,
    inputs: Sequence[Value | None],
    shape: Iterable[int],
    like: Value,
    scaling: Scaling | None = None,
    **options: Any,
) -> Value:
    """An operator's result. It has the dtype of `like`, and its scaling unless one is given."""
    made = Operator(kind, inputs, options)
    return Value(tuple(shape), like.dtype, scaling or like.scaling, operator=made)


def converted(kind: str, x: Value, dtype: DType, scaling: Scaling | None = None) -> Value:
    """A CAST, a QUANTIZE or a DEQUANTIZE."""
    return Value(x.shape, dtype, scaling, operator=Operator(kind, [x], {}))


def cast(x: Value, dtype: DType) -> Value:
    return x if x.dtype == dtype else converted("CAST", x, dtype)


def values_of(roots: Iterable[Value]) -> list[Value]:
    """Every value that `roots` depend on, and those too, in an order that can be computed."""
    found: set[Value] = set()
    waiting: list[Value | None] = list(roots)
    while waiting:
        if (value := waiting.pop()) is None or value in found:
            continue
        found.add(value)
        waiting += value.operator.inputs if value.operator else ()
        waiting += [value.scaling.scales] if isinstance(value.scaling, Blocks) else ()
    require_modest(sum(int(np.prod(value.shape, dtype=object)) for value in found))
    return sorted(found, key=lambda value: value.serial)
