"""Tensors that remember the ATen ops they came from, so that a translation reads as plain maths.

    y = call("aten.relu.default", self=x * 2 + bias)

Each op is evaluated at once by the reference, without bounds. So a translation can ask any tensor
for its shape or its values, as it must where a format computes the arguments of an op.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from opgauge.errors import Unsupported
from opgauge.models import limits
from opgauge.numerics.value import Value, exactly
from opgauge.package import (
    AffineGroup,
    Codec,
    Constant,
    EncodedWeight,
    Graph,
    Method,
    Node,
    Output,
    PackedWeight,
    Ref,
    TensorSpec,
)
from opgauge.package.dtypes import SCALAR_TYPE_IDS, Array, DType, is_float
from opgauge.reference import nodes
from opgauge.reference.choices import Choices
from opgauge.reference.maths import Evaluation
from opgauge.reference.planning import plan
from opgauge.reference.window import WHOLE

BOOL, INT32, INT64 = (np.dtype(kind) for kind in (np.bool_, np.int32, np.int64))


@dataclass(eq=False)
class OpCall:
    op: str
    args: dict[str, Any]
    specs: list[TensorSpec] = field(default_factory=list)  # of its results
    listed: bool = False  # whether the op returns them as one list
    owner: str | None = None  # the model's node that it belongs to

    def operands(self) -> Iterator[Tensor]:
        for value in self.args.values():
            items = value if isinstance(value, list) else [value]
            yield from (item for item in items if isinstance(item, Tensor))


@dataclass(eq=False)
class Tensor:
    """A constant, unless it `is_input` or has a `source`."""

    array: Array
    is_input: bool = False
    source: OpCall | None = None
    number: int = 0  # among the results of its source
    packed: PackedWeight | EncodedWeight | None = None  # of such a weight, `array` is a blank
    stored: Any = None  # of a dequantized constant: its `Quantized`

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    @property
    def ndim(self) -> int:
        return self.array.ndim

    @property
    def size(self) -> int:
        return self.array.size

    @property
    def dtype(self) -> DType:
        return self.array.dtype

    @property
    def is_constant(self) -> bool:
        return not self.is_input and self.source is None

    def ints(self) -> list[int]:
        return [int(item) for item in self.array.ravel()]

    def item(self) -> Any:
        """Its one element, as a Python number."""
        return (self.array.astype(np.float64) if is_float(self.dtype) else self.array).item()

    def like(self, numbers: Any) -> Tensor:
        """A constant of the same dtype."""
        return constant(numbers, self.dtype)

    def __add__(self, other: Tensor | float) -> Tensor:
        return call("aten.add.Tensor", self=self, other=other, alpha=1)

    def __sub__(self, other: Tensor | float) -> Tensor:
        return call("aten.sub.Tensor", self=self, other=other, alpha=1)

    def __mul__(self, other: Tensor | float) -> Tensor:
        return call("aten.mul.Tensor", self=self, other=other)

    def __truediv__(self, other: Tensor | float) -> Tensor:
        return call("aten.div.Tensor", self=self, other=other)

    def __neg__(self) -> Tensor:
        return call("aten.neg.default", self=self)

    def __rsub__(self, other: float) -> Tensor:
        return self.like(other) - self


def constant(numbers: Any, dtype: Any = None) -> Tensor:
    return Tensor(np.asarray(numbers, dtype))


def spec_of(dtype: DType, shape: Sequence[int]) -> TensorSpec:
    if dtype not in SCALAR_TYPE_IDS:
        raise Unsupported(f"tensors of {dtype.name}")
    return TensorSpec(dtype, tuple(shape), tuple(range(len(shape))))


def require_modest(shape: Sequence[int]) -> None:
    if math.prod(max(size, 1) for size in shape) > limits.ELEMENTS:
        raise Unsupported(f"a tensor of more than {limits.ELEMENTS:,} elements")


def call(op: str, dtype: DType | None = None, /, **args: Any) -> Tensor:
    """`args` are all parameters of the op's schema. The dtype is the first tensor's by default."""
    first = next(OpCall(op, args).operands(), None)
    assert dtype is not None or first is not None
    return call_for_several(op, [first.dtype if first and dtype is None else dtype], **args)[0]


def call_for_several(op: str, dtypes: Sequence[Any], /, **args: Any) -> list[Tensor]:
    source = OpCall(op, args)
    arrays = evaluate(source, dtypes)
    source.specs = [spec_of(array.dtype, array.shape) for array in arrays]
    return [Tensor(array, source=source, number=number) for number, array in enumerate(arrays)]


def stored_as(name: str, key: str, x: Tensor) -> tuple[dict[str, Constant], dict[str, Array]]:
    """The constants and the data of a method that holds `x`."""
    if (packed := x.packed) is None:
        return {name: Constant(key, spec_of(x.dtype, x.shape))}, {key: x.array}
    if isinstance(packed, EncodedWeight):
        declared = TensorSpec(packed.data.dtype, x.shape, quant=Codec(packed.codec))
        return {name: Constant(key, declared)}, {key: packed.data}
    scales, points = packed.scales, packed.zero_points
    assert points is not None
    ends, size = (packed.quant_min, packed.quant_max), packed.group_size
    groups = AffineGroup(f"{key}_scales", scales.dtype, *ends, size, f"{key}_zeros", points.dtype)
    constants = {name: Constant(key, TensorSpec(packed.packed.dtype, x.shape, quant=groups))}
    data = {key: packed.packed, f"{key}_scales": scales, f"{key}_zeros": points}
    for part, array in (("_scales", scales), ("_zeros", points)):
        constants[name + part] = Constant(key + part, spec_of(array.dtype, array.shape))
    return constants, data


def with_refs(args: dict[str, Any], names: dict[Tensor, str]) -> dict[str, Any]:
    def spelled(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(spelled, value))
        return Ref(names[value]) if isinstance(value, Tensor) else value

    return {key: spelled(value) for key, value in args.items()}


def evaluate(source: OpCall, dtypes: Sequence[DType]) -> list[Array]:
    """One op, as a method of its own. The shapes of its results are not known beforehand."""
    names = {x: f"x{number}" for number, x in enumerate(source.operands())}
    results = tuple(f"y{number}" for number in range(len(dtypes)))
    specs = {name: spec_of(dtype, ()) for name, dtype in zip(results, dtypes, strict=True)}
    constants, data = {}, {}
    for x, name in names.items():  # as constants, so that only the needed rows of a table are read
        own, arrays = stored_as(name, name, x)
        constants.update(own)
        data.update(arrays)
    node = Node("node", source.op, with_refs(source.args, names), tuple(map(Output, results)))
    (step,) = plan(Method("node", Graph((node,), (), results, specs), constants, data=data))
    values = {name: replace(exactly(data[name][None]), rough=True) for name in step.inputs}
    with np.errstate(all="ignore"):
        m = nodes.maths_for(step, values, Evaluation(Choices(), (), True, None), WHOLE)
        computed = nodes.results_of(m, replace(step, specs=(None,) * len(results)), values)
        return [_rounded(computed[name], specs[name].dtype) for name in results]


def _rounded(y: Value, dtype: DType) -> Array:
    require_modest(y.shape)
    center = y.center if is_float(dtype) or dtype == BOOL else y.center.astype(np.int64)
    rounded: Array = center.astype(dtype)[0, ...]
    return rounded
