"""Faults, and other conventions, in choosing scales and rounding to codes."""

import numpy as np

from opgauge.package.dtypes import F16, F32
from tests.support.strangers.faults.fault import (
    CHOOSER,
    DYNAMIC,
    QUANTIZERS,
    TABLES,
    W8,
    WEIGHT_ONLY,
    always,
    fault,
)
from tests.support.strangers.formats import through, widen

STATIC = ("*_int8",)
ROUNDING = (*QUANTIZERS, *DYNAMIC, *STATIC, *W8)
CLAMPING = (*QUANTIZERS, *DYNAMIC, *STATIC)


def ties_away(right, at):
    return np.trunc(at.x + np.copysign(0.5, at.x).astype(np.float64)).astype(right.dtype)


def ties_up(right, at):
    return np.floor(at.x + np.float64(0.5)).astype(right.dtype)


def inverse_of_float32(right, at):
    """As C does it: 1.0f / (float)scale."""
    return 1 / np.asarray(at.scales, F32)


def clamp_then_shift(right, at):
    centred = (at.shifted - at.zero_points).clip(at.low, at.high)
    return (centred + at.zero_points).clip(at.low, at.high)


def wrapped(right, at):
    return (at.shifted - at.low) % (at.high - at.low + 1) + at.low


def dtype_range(right, at):
    return int(np.iinfo(at.dtype).min), int(np.iinfo(at.dtype).max)


def one_range(ends, at):
    return np.full_like(ends[0], ends[0].min()), np.full_like(ends[1], ends[1].max())


def symmetric_int8(x, width):
    """Each run of `width` values, through codes from -127 to 127."""
    runs = x.reshape(-1, width)
    scales = np.maximum(abs(runs).max(-1, keepdims=True) / 127, 1e-38)
    return (np.rint(runs / scales) * scales).reshape(x.shape)


def nan_without_spread(ends, at):
    """As 0 x (1 / 0) makes it."""
    return ends[0], np.where(ends[0] == ends[1], np.nan, ends[1])


def unquantized(rows, at):
    return widen(at.kernel.first_input).reshape(rows.shape)


def symmetric_tokens(rows, at):
    return symmetric_int8(unquantized(rows, at), rows.shape[-1])


def symmetric_blocks(rows, at):
    """One for each group of weights."""
    return symmetric_int8(unquantized(rows, at), at.kernel.coded[1].codes.shape[-1])


FAULTS = [
    fault("skips-quantizing", "activations-unquantized", DYNAMIC, "activations", unquantized),
    fault("symmetric-tokens", "activations-symmetric", DYNAMIC, "activations", symmetric_tokens),
    fault(
        "symmetric-blocks",
        "activations-per-block activations-symmetric",
        DYNAMIC,
        "activations",
        symmetric_blocks,
    ),
    fault("ties-away", "ties-away", ROUNDING, "rounded", ties_away),
    fault("ties-up", "ties-up", ROUNDING, "rounded", ties_up),
    fault("truncates", "truncates", ROUNDING, "rounded", lambda _, at: np.trunc(at.x)),
    fault("floors", "floors", ROUNDING, "rounded", lambda _, at: np.floor(at.x)),
    fault(
        "divides", "divides", (*QUANTIZERS, *DYNAMIC, *W8), "steps", lambda _, at: at.x / at.scales
    ),
    fault("inverse-of-float32", "reciprocal", QUANTIZERS, "inverse", inverse_of_float32),
    fault(
        "inverse-in-f16",
        "reciprocal f16-overflow narrow-operands",
        QUANTIZERS,
        "inverse",
        lambda x, at: through(x, F16),
    ),
    fault(
        "zero-point-order",
        "zero-point-order",
        (*QUANTIZERS, *DYNAMIC),
        "shift first",
        lambda x, at: not x,
    ),
    fault(
        "stops-at-127",
        "range-127",
        CLAMPING,
        "limits",
        lambda x, at: (-127 if x[0] == -128 else x[0], x[1]),
    ),
    fault(
        "ignores-quant-min",
        "range-127",
        (*QUANTIZERS, *TABLES),
        "range",
        lambda x, at: (dtype_range(x, at)[0], x[1]),
    ),
    fault(
        "ignores-quant-max",
        "range-127",
        QUANTIZERS,
        "range",
        lambda x, at: (x[0], dtype_range(x, at)[1]),
    ),
    fault("clamps-then-shifts", "clamp-ignores-zero-point", CLAMPING, "codes", clamp_then_shift),
    fault("codes-wrap", "wraps", CLAMPING, "codes", wrapped),
    fault("scale-127.5", "scale-127.5", W8, "half range", always(127.5)),
    fault(
        "scale-floor-1e-5",
        "scale-floor",
        (*CHOOSER, *DYNAMIC, *W8),
        "scale floor",
        lambda x, at: max(x, 1e-5),
    ),
    fault("no-scale-floor", "scale-floor zero-range", (*CHOOSER, *W8), "scale floor", always(0.0)),
    fault("zero-row-gives-nan", "zero-range", DYNAMIC, "ends", nan_without_spread),
    fault(
        "one-scale-for-all-tokens",
        "activations-per-tensor",
        (*DYNAMIC, *CHOOSER),
        "ends",
        one_range,
    ),
    fault(
        "quantizes-rows",
        "activations-quantized",
        WEIGHT_ONLY,
        "activations",
        lambda x, at: symmetric_int8(x, x.shape[-1]),
    ),
    fault(
        "quantizes-blocks",
        "activations-quantized",
        ("linear_int4wo_*",),
        "activations",
        lambda x, at: symmetric_int8(x, 32),
    ),
]
