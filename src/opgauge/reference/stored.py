"""Finding the integer constants behind a weight that the graph dequantizes."""

from typing import Any, NamedTuple

import numpy as np

from opgauge.errors import Unsupported
from opgauge.package import PackedWeight
from opgauge.package.dtypes import Array
from opgauge.reference.graph_view import GraphView

DEQUANTIZE_AFFINE = "torchao.dequantize_affine.default"
DEQUANTIZE_PER_TENSOR = "quantized_decomposed.dequantize_per_tensor.default"
DEQUANTIZE_PER_CHANNEL = "quantized_decomposed.dequantize_per_channel.default"


class Stored(NamedTuple):
    """Integer constants, with parameters for [rows, groups]."""

    codes: Array
    scales: Array
    zero_points: Array
    limits: tuple[int, int]

    def packed(self) -> PackedWeight:
        """Of a matrix."""
        low, high = self.limits
        if self.codes.dtype != np.int8 or self.codes.ndim != 2 or not self.codes.size:
            raise Unsupported("weights that are not a matrix of int8")
        packed = (self.codes.astype(np.int16) - low).astype(np.uint8)
        if (width := (high - low).bit_length()) < 8:
            bits = np.unpackbits(packed.reshape(-1, 1), axis=1, count=width, bitorder="little")
            packed = np.packbits(bits, bitorder="little")
        size = self.codes.shape[1] // self.scales.shape[1]
        try:
            return PackedWeight.from_stored(
                packed, self.codes.shape, self.scales, self.zero_points, self.limits, size
            )
        except ValueError as error:
            raise Unsupported(f"these quantized weights: {error}") from error


def match_stored(argument: Any, view: GraphView) -> Stored | None:
    """The constants behind an argument, if it is dequantized per tensor, row or group."""
    source = view.producer(argument)
    if source is None or source.op not in (
        DEQUANTIZE_AFFINE,
        DEQUANTIZE_PER_TENSOR,
        DEQUANTIZE_PER_CHANNEL,
    ):
        return None
    if view.tensor(source, "input") not in view.method.constants:
        return None
    codes = view.array(source, "input")
    if codes is None or not codes.ndim or not codes.size:
        return None
    if source.op == DEQUANTIZE_AFFINE:
        scales, zero_points = view.array(source, "scale"), view.array(source, "zero_point")
        block = view.arg(source, "block_size", list)
        by_row = block[:-1] == [1]
        if block == list(codes.shape) and scales is not None and scales.size == 1:  # per tensor
            zero_points = None if zero_points is None else zero_points.repeat(len(codes))
            scales, by_row = scales.repeat(len(codes)), codes.ndim == 2
    elif source.op == DEQUANTIZE_PER_CHANNEL:
        scales, zero_points = view.array(source, "scales"), view.array(source, "zero_points")
        by_row = source.args.get("axis") == 0
    else:
        given = (view.arg(source, key, float, int) for key in ("scale", "zero_point"))
        scales, zero_points = (np.full(len(codes), float(number)) for number in given)
        by_row = True
    if scales is None or not by_row:
        return None
    scales = scales.reshape(len(codes), -1)
    zero_points = np.zeros(scales.shape) if zero_points is None else zero_points.astype(np.float64)
    return Stored(codes, scales, zero_points.reshape(scales.shape), view.limits(source))
