"""Codes to real values and back, in the forms that the reference knows as quantized ops."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import ml_dtypes
import numpy as np

from opgauge.errors import Unsupported
from opgauge.models import aten
from opgauge.models.tensor import INT32, INT64, Tensor, call, constant
from opgauge.package import PackedWeight
from opgauge.package.dtypes import F32, Array, DType
from opgauge.package.packed import pack_nibbles

QUANTIZE = "quantized_decomposed.quantize_per_tensor.default"
DEQUANTIZE = "quantized_decomposed.dequantize_per_tensor.default"
INT8: DType = np.dtype(np.int8)


def is_integer(dtype: DType) -> bool:
    return "int" in dtype.name  # ml_dtypes' int4 and int2 have no `kind` that says so


def limits_of(dtype: DType) -> tuple[int, int]:
    info = ml_dtypes.iinfo(dtype)  # type: ignore[no-untyped-call]
    return int(info.min), int(info.max)


def _range(dtype: DType) -> dict[str, Any]:
    low, high = limits_of(dtype)
    return {"quant_min": low, "quant_max": high, "dtype": dtype}


def quantize(x: Tensor, scale: float, zero_point: int, dtype: DType) -> Tensor:
    if not 0 < scale < np.inf:
        raise Unsupported(f"the scale {scale}")
    real = aten.cast(x, F32)
    return call(QUANTIZE, dtype, input=real, scale=scale, zero_point=zero_point, **_range(dtype))


def with_free_ties(codes: Tensor) -> Tensor:
    """A quantize op that is a whole method must round as PyTorch does, bit for bit, and a format
    may define it otherwise. With a copy behind it, a value that lies on a tie may go either way."""
    source = codes.source
    alone = source is not None and source.op == QUANTIZE and source.args["input"].source is None
    return aten.clone(codes) if alone else codes


def dequantize(codes: Tensor, scale: float, zero_point: int, dtype: DType = F32) -> Tensor:
    if not 0 < scale < np.inf:
        return (aten.cast(codes, dtype) - zero_point) * scale
    args = {"scale": scale, "zero_point": zero_point, **_range(codes.dtype)}
    return call(DEQUANTIZE, dtype, input=codes, **args, out_dtype=None if dtype == F32 else dtype)


def reshaped(x: Tensor, shape: Sequence[int]) -> Tensor:
    """If `x` is dequantized its codes are reshaped, so that the next op still follows a DQ."""
    if x.source is None or x.source.op != DEQUANTIZE:
        return aten.reshape(x, shape)
    args = x.source.args
    return dequantize(aten.reshape(args["input"], shape), args["scale"], args["zero_point"])


def spread(parameter: Tensor, like: Tensor, axis: int, block: int = 0) -> Tensor:
    """Scales or zero points, one for each tensor, channel or block, to broadcast against `like`."""
    if parameter.size == 1:
        return aten.reshape(parameter, [])
    if not block:
        return aten.reshape(parameter, [-1, *[1] * (like.ndim - 1 - axis % like.ndim)])
    return aten.take(parameter, axis, constant(np.arange(like.shape[axis]) // block))


@dataclass(frozen=True)
class Quantized:
    """A constant as it is stored. The parameters have an axis for each of the codes'."""

    codes: Array  # signed
    scales: Array  # their dtype is the result's
    zero_points: Array
    blocks: tuple[int, ...]  # how many codes along each axis share a scale
    limits: tuple[int, int]

    @classmethod
    def of(
        cls, codes: Array, scales: Array, zero_points: Any, axis: int = 0, block: int = 0
    ) -> "Quantized":
        blocks, shape = list(codes.shape), [1] * codes.ndim
        if block:
            blocks, shape = [1] * codes.ndim, list(scales.shape)
            blocks[axis] = block
        elif scales.size > 1:
            blocks[axis], shape[axis] = 1, codes.shape[axis]
        points = np.asarray(zero_points).astype(np.int64)
        points = np.broadcast_to(points.reshape(shape if points.size > 1 else ()), shape)
        low, high = limits_of(codes.dtype)
        if high <= 255:  # the reference takes weights as int8, so unsigned ones are shifted
            shift = 0 if low else (high + 1) // 2
            codes = (codes.astype(np.int16) - shift).astype(INT8)
            points, low, high = points - shift, low - shift, high - shift
        return cls(codes, scales.reshape(shape), points, tuple(blocks), (low, high))

    def permuted(self, order: Sequence[int]) -> "Quantized":
        codes, scales, points = (
            array.transpose(order) for array in (self.codes, self.scales, self.zero_points)
        )
        return Quantized(codes, scales, points, tuple(self.blocks[a] for a in order), self.limits)

    def dequantized(self) -> Tensor:
        return replace(self._dequantized(), stored=self)

    def as_weight(self) -> Tensor:
        """For a linear or an embedding, where int4 groups are a packed constant."""
        (n, k), (rows, size) = self.codes.shape, self.blocks
        if self.limits != (-8, 7) or rows != 1 or k % size or k % 2:
            return self._dequantized()
        parts = (np.ascontiguousarray(a) for a in (self.scales, self.zero_points.astype(INT8)))
        nibbles = pack_nibbles(self.codes, -8).ravel()
        packed = PackedWeight.from_stored(nibbles, (n, k), next(parts), next(parts), (-8, 7), size)
        return Tensor(np.broadcast_to(np.zeros((), self.scales.dtype), (n, k)), packed=packed)

    def _dequantized(self) -> Tensor:
        codes, dtype, shape = Tensor(self.codes), self.scales.dtype, self.codes.shape
        ends = dict(zip(("quant_min", "quant_max"), self.limits, strict=True))
        if self.scales.size == 1:
            return dequantize(codes, Tensor(self.scales).item(), self.zero_points.item(), dtype)
        axis = int(np.argmax(self.scales.shape))
        if self.scales.size == shape[axis] == self.scales.shape[axis]:
            return call(
                "quantized_decomposed.dequantize_per_channel.default",
                dtype,
                input=codes,
                scales=Tensor(self.scales.ravel()),
                zero_points=constant(self.zero_points.ravel(), INT64),
                axis=axis,
                **ends,
                dtype=codes.dtype,
                out_dtype=None if dtype == F32 else dtype,
            )
        scales, points, blocks = self.scales, self.zero_points, list(self.blocks)
        for axis, (size, block) in enumerate(zip(shape, self.blocks, strict=True)):
            if size % block:  # a short last block
                scales, points = (a.take(np.arange(size) // block, axis) for a in (scales, points))
                blocks[axis] = 1
        return call(
            "torchao.dequantize_affine.default",
            dtype,
            input=codes,
            block_size=blocks,
            scale=Tensor(scales),
            zero_point=constant(points, INT8 if codes.dtype == INT8 else INT32),
            input_dtype=codes.dtype,
            **ends,
            output_dtype=dtype,
        )
