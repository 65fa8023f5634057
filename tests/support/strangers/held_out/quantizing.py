"""Faults in choosing scales, and in turning floats into codes."""

import numpy as np

from opgauge.package.dtypes import BF16, F32
from tests.support.strangers.faults.fault import (
    CHOOSER,
    DYNAMIC,
    QUANTIZERS,
    STATIC_PRODUCTS,
    W8,
    WEIGHT_ONLY,
    always,
    fault,
)
from tests.support.strangers.formats import through, widen
from tests.support.strangers.held_out.hooks import LINEAR, changed
from tests.support.strangers.summation import blocks


def away(x):
    return np.copysign(np.floor(abs(x.astype(np.float64)) + 0.5), x)


def requantizes(rounding):
    """The graph's input is quantized rightly, and its result is not."""
    return lambda steps, at: steps if at.x is at.kernel.first_input else rounding(steps)


def through_int16(codes, at):
    if at.high > 255:
        return codes
    short = at.shifted.clip(-(2**31), 2**31 - 1).astype(np.int32).astype(np.int16)
    return short.clip(at.low, at.high)


def int8_and_back(x):
    """With one scale and one zero point for each row."""
    low, high = np.minimum(x.min(-1, keepdims=True), 0), np.maximum(x.max(-1, keepdims=True), 0)
    scales = np.maximum((high - low) / 255, np.finfo(F32).tiny)
    zero_points = np.rint(-low / scales)
    return ((np.rint(x / scales) + zero_points).clip(0, 255) - zero_points) * scales


def own_activations(prepare):
    """The linear starts from the graph's float input. `prepare` also gets the right rows."""

    def hook(arguments, at):
        if not at.op.startswith(LINEAR):
            return arguments
        right, *rest = arguments
        rows = widen(at.kernel.first_input).reshape(-1, right.shape[-1])
        at.kernel.coded.pop(0, None)
        return [prepare(rows, right).reshape(right.shape), *rest]

    return hook


def in_blocks_of_64(rows, right):
    return int8_and_back(blocks(rows, 64)).reshape(len(rows), -1)[:, : rows.shape[-1]]


def shared_by_four(ends, at):
    low, high = ends
    starts, tile = np.arange(0, low.size, 4), np.arange(low.size).reshape(low.shape) // 4
    lowest, highest = np.minimum.reduceat(low.flat, starts), np.maximum.reduceat(high.flat, starts)
    return lowest[tile], highest[tile]


def nan_for_zero_groups(sums, at):
    """The weights are packed anew at load time, with no floor under a group's scale."""
    groups = at.w.reshape(at.kernel.coded[1].codes.shape)
    return np.where((groups == 0).all(-1).any(-1), F32.type(np.nan), sums)


FAULTS = [
    fault("requantize-ties-away", "ties-away", STATIC_PRODUCTS, "steps", requantizes(away)),
    fault("requantize-only-shifts", "floors", STATIC_PRODUCTS, "steps", requantizes(np.floor)),
    fault(
        "requantize-via-quarters",
        "double-rounding",
        STATIC_PRODUCTS,
        "steps",
        requantizes(lambda steps: away(np.floor(steps * 4 + 0.5) / 4)),
    ),
    fault(
        "adds-a-half-and-casts",
        "truncates ties-up",
        (*QUANTIZERS, *W8, *DYNAMIC, "*_int8"),
        "rounded",
        lambda right, at: np.trunc(at.x.astype(np.float64) + 0.5),
    ),
    fault(
        "inverse-in-bf16",
        "reciprocal narrow-operands",
        (*QUANTIZERS, *W8),
        "inverse",
        changed(lambda inverse: through(inverse, BF16)),
    ),
    fault("codes-through-int16", "wraps", QUANTIZERS, "codes", through_int16),
    fault(
        "top-code-unused",
        "range-127",
        (*QUANTIZERS, *DYNAMIC, "*_int8"),
        "limits",
        changed(lambda limits: (limits[0], limits[1] - 1)),
    ),
    fault("scale-for-128", "scale-127.5 range-127", W8, "half range", always(128)),
    fault(
        "scale-floor-3e-4", "scale-floor", (*CHOOSER, *DYNAMIC, *W8), "scale floor", always(3e-4)
    ),
    fault(
        "floors-stored-scales",
        "scale-floor",
        (*WEIGHT_ONLY, *DYNAMIC, "embedding_int*"),
        "weight scales",
        changed(lambda scales: np.copysign(np.maximum(abs(scales), 1e-6), scales)),
    ),
    fault("zero-group-gives-nan", "zero-range", WEIGHT_ONLY, "sums", nan_for_zero_groups),
    fault(
        "one-scale-for-4-tokens",
        "activations-per-tensor scale-index",
        (*CHOOSER, *DYNAMIC),
        "ends",
        shared_by_four,
    ),
    fault(
        "asymmetric-blocks-of-64",
        "activations-per-block",
        DYNAMIC,
        "arguments",
        own_activations(in_blocks_of_64),
    ),
    fault(
        "one-token-stays-float",
        "activations-unquantized",
        DYNAMIC,
        "arguments",
        own_activations(lambda rows, right: rows if len(rows) == 1 else right),
    ),
    fault(
        "quantizes-whole-input",
        "activations-quantized",
        (*WEIGHT_ONLY, "linear_w8a32", "conv1d_w8a32"),
        "activations",
        changed(lambda x: int8_and_back(x.flatten()).reshape(x.shape)),
    ),
]
