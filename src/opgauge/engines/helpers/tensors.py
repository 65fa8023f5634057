"""What an operation reads: tensors that are computed, and constants that are quantized."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from opgauge.package import PackedWeight, Ref
from opgauge.package.dtypes import Array, DType
from opgauge.reference.graph_view import GraphView
from opgauge.reference.stored import DEQUANTIZE_PER_TENSOR, match_stored


@dataclass(frozen=True)
class Quantization:
    """How a tensor's codes stand for `scale * (code - zero_point)`."""

    scale: float
    zero_point: int
    limits: tuple[int, int]  # the least and the greatest code


@dataclass(frozen=True)
class DynamicQuantization:
    """A layer quantizes its input as it runs, asymmetrically."""

    limits: tuple[int, int]
    least_scale: float
    per: Literal["token", "tensor"] = "token"


@dataclass(frozen=True)
class Tensor:
    """An input of the method, or an output of one of its operations."""

    name: str
    dtype: DType
    shape: tuple[int, ...]  # -1 for a dynamic size
    quantization: Quantization | None = None  # for codes, once Q/DQ pairs are folded


@dataclass(frozen=True, eq=False)
class QuantizedConstant:
    """A weight or a bias in any scheme. Its value is `scale * (code - zero_point)`.

    There is a scale and a zero point for each group of each row, the first axis. One that the
    whole tensor shares is repeated for each row.
    """

    codes: Array  # int8 (int32 for a bias) in the constant's own shape, one code an element
    scales: Array  # [rows, groups]
    zero_points: Array  # int32 [rows, groups]
    limits: tuple[int, int]
    dtype: DType  # of its value
    per: Literal["tensor", "channel", "group"]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.codes.shape

    @property
    def bits(self) -> int:
        return (self.limits[1] - self.limits[0]).bit_length()

    @property
    def group_size(self) -> int:
        return self.codes.size // self.scales.size

    def decode(self) -> Array:
        """Its value, rounded once to `dtype`."""
        steps = self.codes.reshape(*self.scales.shape, -1) - self.zero_points[..., None]
        values: Array = steps * self.scales.astype(np.float64)[..., None]
        return values.astype(self.dtype).reshape(self.shape)


def constant_value(value: Any, view: GraphView) -> Array | QuantizedConstant | None:
    """The data of an argument, if it is a constant or a dequantized constant."""
    if isinstance(value, Ref) and value.name in view.method.constants:
        data = view.method.constant(value.name)
        return _unpacked(data) if isinstance(data, PackedWeight) else data
    source, stored = view.producer(value), match_stored(value, view)
    if source is None or stored is None:
        return None
    per: Any = "group" if stored.scales.shape[1] > 1 else "channel"
    per = "tensor" if source.op == DEQUANTIZE_PER_TENSOR else per
    zero_points, dtype = stored.zero_points.astype(np.int32), view.spec(value.name).dtype
    return QuantizedConstant(stored.codes, stored.scales, zero_points, stored.limits, dtype, per)


def _unpacked(weight: PackedWeight) -> QuantizedConstant:
    limits, codes = (weight.quant_min, weight.quant_max), weight.codes()
    if limits[0] >= -128 and limits[1] <= 127:
        codes = codes.astype(np.int8)
    scales = weight.scales.reshape(len(codes), -1)
    points = np.zeros(scales.shape) if weight.zero_points is None else weight.zero_points
    points = points.reshape(scales.shape).astype(np.int32)
    per: Any = "group" if scales.shape[1] > 1 else "channel"
    return QuantizedConstant(codes, scales, points, limits, scales.dtype, per)
