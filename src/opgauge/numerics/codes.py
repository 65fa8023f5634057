"""The quantize ops when they are the op under test, and must follow PyTorch bit for bit."""

from dataclasses import replace
from typing import Any

import numpy as np

from opgauge.numerics.dynamic import SCALE_ERROR, STEP_ERROR
from opgauge.numerics.formats import F32, F64, FORMATS, Format, is_power_of_two
from opgauge.numerics.quantizer import Quantizer
from opgauge.numerics.value import Value, enclosing
from opgauge.package import dtypes
from opgauge.package.dtypes import Array, DType


def quantize(x: Value, scale: Any, zero_point: Any, quantizer: Quantizer, free_ties: bool) -> Value:
    """`free_ties`: it is the edge of a quantized graph, where a tie may go either way."""
    x, info = x.held(), np.iinfo(quantizer.storage)
    if (free_ties or not quantizer.exact_ties) and not x.rough:
        adding = F32.roundoff * (info.max - info.min) * scale  # the zero point, before rounding
        x = x.widened(STEP_ERROR * np.nan_to_num(np.abs(x.center), posinf=0) + adding)

    def codes_of(values: Array) -> Array:
        return quantizer.codes(quantizer.steps(values, scale), zero_point).clip(info.min, info.max)

    codes = x.like(codes_of(x.center), quantizer.storage)
    if not x.exact:
        codes = enclosing(codes.center, codes.dtype, *map(codes_of, x.ends))
    return undefined_as_anything(codes, np.isnan(codes.center))


def undefined_as_anything(codes: Value, undefined: Array) -> Value:
    """What a cast makes of NaN, or of too large a number, depends on the processor."""
    if not undefined.any():
        return codes
    slack = np.where(undefined, np.inf, codes.slack)
    return replace(codes, center=np.nan_to_num(codes.center), slack=slack)


def dequantized(product: Array, codes: Value, scale: Any, zero_point: Any, dtype: DType) -> Value:
    """`product` is PyTorch's (codes - zero_point) * scale, before it is rounded."""
    # A product that overflows stays finite, so that the judge sees by how little it does.
    rounded = product if dtype == dtypes.F64 else F32.round(product)
    y = codes.like(np.where(np.isinf(rounded), product, rounded), dtype)
    # In float32 an engine may round the scale, the difference and their product once each, and
    # so may the center. Or it may scale the code and the zero point apart, and then subtract.
    apart = 2 * (np.abs(codes.center) + np.abs(zero_point)) * (zero_point != 0)
    steps = F32.roundoff * apart + codes.margin
    y = y.widened(6 * F32.roundoff * np.abs(y.center) + steps * np.abs(scale))
    return replace(y, pending=FORMATS[dtype].bits < F32.bits)


def choose_qparams(
    x: Value, quantizer: Quantizer, working: Format, inverts: bool
) -> tuple[Value, Value]:
    """The scale and the zero point of each row, with every step rounded to `working`."""
    fl, (first, last) = working.round, quantizer.limits
    low = x.center.min(-1, keepdims=True, initial=0)
    high = x.center.max(-1, keepdims=True, initial=0)
    scale = np.maximum(fl(fl(high - low) / quantizer.steps_in_range), fl(np.array(quantizer.floor)))
    inverse = working.unbounded() if inverts else None
    scaling = quantizer.scaling._replace(product=working, inverse=inverse)
    low_steps, high_steps = scaling(low, scale), scaling(high, scale)
    # Either end gives a zero point. They differ by more than rounding only under the floor.
    from_low = fl(fl(first + low_steps) + fl(last + high_steps)) > 0
    point = np.where(from_low, fl(first - low_steps), fl(last - high_steps))

    def zero_point(offset: Array | float) -> Array:
        return np.nan_to_num(quantizer.zero_point_rounding(np.clip(point + offset, first, last)))

    scales, points = x.like(scale, dtypes.F64), x.like(zero_point(0), np.dtype(np.int64))
    if working in (F32, F64):  # narrower arithmetic is emulated exactly
        inexact = ~is_power_of_two(scale)
        scales = scales.widened(SCALE_ERROR * scale * inexact)
        inexact |= (point != first - low_steps) & (point != last - high_steps)
        error = STEP_ERROR * (last - first) * inexact
        others = (np.abs(zero_point(side * error) - points.center) for side in (-1, 1))
        points = points.widened(np.maximum(*others))
    return scales, undefined_as_anything(points, np.isnan(point))
