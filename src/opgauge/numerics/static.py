"""Static quantization: the Q/DQ nodes inside a graph, as opposed to those under test.

Codes are exact, but for those next to a rounding tie. Such a code is held as the middle of its
two values with a slack of one half, and later ops carry that along.

Between a dequantize and a quantize node, an op has its float bound, with 2u on each decoded input.
To that come the multiplier's error and the rounding of a zero point that is added in float. Since
either code passes next to a tie, how an engine breaks ties is tested only by the quantize ops. An
infinite result saturates. All this holds for int16 codes too.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from opgauge.numerics.formats import F32
from opgauge.numerics.quantizer import Quantizer
from opgauge.numerics.value import MULTIPLIER_ERROR, Grid, Value, enclosing
from opgauge.package import dtypes
from opgauge.package.dtypes import Array

# Takes the ends of a result, in output steps, and how many of those an accumulator's unit is.
ScaleDown: TypeAlias = Callable[[Array, Array, Any], tuple[Array, Array]]


def in_one_step(low: Array, high: Array, multiplier: Any) -> tuple[Array, Array]:
    return low, high


def decode(codes: Value, grid: Grid, returned: bool) -> Value:
    """The real values of codes. `returned`: they are a result of the method."""
    center = grid.values(codes.center)
    if codes.rough:
        return Value(center, dtypes.F32, grid=grid, rough=True)
    step, (first, last) = np.abs(grid.scale), grid.limits
    slack = codes.slack * step
    if returned:  # a kernel may scale the code and the lowest value apart, and then add them
        span = 0 if grid.is_accumulator else last - first
        error = F32.roundoff * (2 * np.abs(center) + 6 * span * step)
        return Value(center, dtypes.F32, slack + error, grid=grid)
    # It may round the scale and the product, and scale the zero point apart. Each end errs by
    # its own size, so that an end at the zero point stays exactly zero.
    offset = 2 * np.abs(grid.zero_point) * step
    ends = (np.abs(center + side * slack) for side in (-1, 1))
    low, high = (2 * F32.roundoff * (end + offset * (end != 0)) for end in ends)
    return Value(center + (high - low) / 2, dtypes.F32, slack + (high + low) / 2, grid=grid)


def requantize(x: Value, grid: Grid, quantizer: Quantizer, scale_down: ScaleDown) -> Value:
    """Takes the result of an op to its codes."""
    x, (first, last) = x.held(), grid.limits
    steps = x.center / grid.scale
    blur: Any = 0.0
    if not x.rough:
        # The zero point may be added before the rounding, to signed or unsigned codes.
        blur = x.margin / grid.scale + MULTIPLIER_ERROR * np.abs(steps)
        blur = np.where(np.isfinite(steps), blur + F32.roundoff * (last - first), 0.0)
    ends = steps - blur, steps + blur
    if x.grid is not None:
        ends = scale_down(*ends, x.grid.scale / grid.scale)
    low, high = (quantizer.codes(end, np.float64(grid.zero_point)) for end in ends)
    codes = x.like(low, quantizer.storage) if x.rough else enclosing(low, quantizer.storage, high)
    # The code of NaN is undefined, and so is that of a cast which overflows.
    if (undefined := np.isnan(steps) | np.isnan(low) | np.isnan(high)).any():
        codes = codes.where(undefined, grid.zero_point if x.rough else (first + last) / 2)
        codes = replace(codes, slack=codes.slack + undefined * (last - first) / 2)
    return codes
