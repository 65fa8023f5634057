"""ExecuTorch's ratio rule: an engine may be a few times as far from `precise` as eager is."""

import math
from typing import NamedTuple

import numpy as np

from opgauge.numerics.formats import FORMATS, same
from opgauge.package.dtypes import Array, is_float

# How many times eager's RMS and largest error are allowed; the relative error that always is; and
# how many standard errors a fitted offset or gain may add.
RMSE_RATIO, MAX_RATIO, RTOL, SIGMAS = 3.0, 4.0, 1e-5, 6.0


class Errors(NamedTuple):
    """Of some values against `precise`, with the line offset + gain * precise fitted to them."""

    rmse: float
    largest: float
    offset: float
    gain: float
    offset_error: float
    gain_error: float


def rms(values: Array) -> float:
    return math.sqrt(np.mean(values**2)) if values.size else 0.0


def errors(difference: Array, precise: Array) -> Errors:
    n, mean = precise.size, precise.mean()
    centered = precise - mean
    spread = float(centered @ centered)
    gain = float(centered @ (difference - difference.mean())) / spread if spread else 0.0
    offset = float(difference.mean() - gain * mean)
    freedom = n - (2 if spread else 1)
    residual = difference - offset - gain * precise
    variance = float(residual @ residual) / freedom if freedom > 0 else math.inf
    return Errors(
        rms(difference),
        float(np.abs(difference).max()),
        offset,
        gain,
        math.sqrt(variance * (1 / n + (mean**2 / spread if spread else 0))),
        math.sqrt(variance / spread) if spread else 0.0,
    )


def violation(
    engine: Array, golden: Array, precise: Array, dtype_floor: bool = False
) -> str | None:
    """Why one output, pooled over all calls and flattened, breaks the rule; None if it doesn't.

    ExecuTorch's floor of 1e-5 is far below the spacing of 16-bit floats, so where eager happens
    to be exact it rejects the next float. `dtype_floor` raises it to one unit in the last place.
    """
    if not is_float(golden.dtype):
        wrong = np.count_nonzero(engine != golden)
        kind = "booleans" if golden.dtype == np.bool_ else "integers"
        return f"{wrong} of {golden.size} {kind} differ from golden" if wrong else None
    e, g, p = (array.astype(np.float32).astype(np.float64) for array in (engine, golden, precise))
    finite = np.isfinite(e) & np.isfinite(g) & np.isfinite(p)
    if wrong := np.count_nonzero(~finite & ~same(e, g)):
        return f"{wrong} of {g.size} outputs differ from golden where one is not finite"
    if not finite.any():
        return None
    e, g, p = e[finite], g[finite], p[finite]
    rtol, least = _floors(golden, dtype_floor)
    ours, eager = errors(e - p, p), errors(g - p, p)
    floor, peak_floor = (max(rtol * size, least) for size in (rms(p), np.abs(p).max()))
    limits = {
        "RMS error": (ours.rmse, RMSE_RATIO * eager.rmse + floor),
        "largest error": (ours.largest, MAX_RATIO * eager.largest + peak_floor),
        "offset": (
            abs(ours.offset),
            RMSE_RATIO * abs(eager.offset) + floor + SIGMAS * ours.offset_error,
        ),
        "gain error": (
            abs(ours.gain),
            RMSE_RATIO * abs(eager.gain) + rtol + SIGMAS * ours.gain_error,
        ),
    }
    for name, (value, limit) in limits.items():
        if value > limit:
            return f"the {name} against precise is {value:.3g}, over the limit of {limit:.3g}"
    return None


def _floors(golden: Array, dtype_floor: bool) -> tuple[float, float]:
    """The error that is always allowed: relative, and absolute."""
    if not dtype_floor:
        return RTOL, 0.0
    form = FORMATS[golden.dtype]
    return max(RTOL, 2 * form.roundoff), 2 * form.roundoff * form.smallest_normal


def resolution(golden: Array, precise: Array, dtype_floor: bool) -> float:
    """The limit on the RMS error, as a share of the RMS of `precise`."""
    finite = np.isfinite(golden) & np.isfinite(precise)
    g, p = (array[finite].astype(np.float64) for array in (golden, precise))
    rtol, least = _floors(golden, dtype_floor)
    return (RMSE_RATIO * rms(g - p) + max(rtol * size, least)) / size if (size := rms(p)) else 0.0
