"""Faults in choosing scales, quantizing, and decoding weights."""

import numpy as np

from opgauge.package.dtypes import F16
from tests.support.strangers.faults.fault import always, fault
from tests.support.strangers.formats import through, widen
from tests.support.strangers.held_out.hooks import changed
from tests.support.strangers.summation import blocks
from tests.support.strangers.third_set import packages as on


def _marlin_order(nibbles):
    """Each word of 8 is unpacked as if the even elements had been packed before the odd ones."""
    return blocks(nibbles, 8)[..., [0, 4, 1, 5, 2, 6, 3, 7]].reshape(nibbles.shape)


def _signed_shift(codes, at):
    """The byte is an int8, so shifting the high nibble down drags its top bit along."""
    is_high = np.arange(codes.shape[-1]) % 2 == 1
    return np.where(is_high & (at.nibbles >= 8), codes - 16, codes)


def _groups_outermost(scales):
    """[channel][group] is read as [group][channel]."""
    channels, groups, _ = scales.shape
    return scales.reshape(groups, channels).T[..., None]


def _through_codes(rows, size, quantized):
    """`quantized` takes [rows, blocks, size], and gives what the codes of each block stand for."""
    return quantized(blocks(rows, size)).reshape(len(rows), -1)[:, : rows.shape[-1]]


def _symmetric(x):
    scales = np.maximum(abs(x).max(-1, keepdims=True) / 127, 2.0**-126)
    return np.rint(x / scales) * scales


def _asymmetric(x):
    low, high = x.min(-1, keepdims=True, initial=0), x.max(-1, keepdims=True, initial=0)
    scales = np.maximum((high - low) / 255, 2.0**-126)
    zero_points = np.rint(-low / scales)
    return ((np.rint(x / scales) + zero_points).clip(0, 255) - zero_points) * scales


def _own_blocks(rows, at):
    """The linear starts from the float input, and not from the graph's codes."""
    return _through_codes(widen(at.kernel.first_input).reshape(rows.shape), 64, _asymmetric)


FAULTS = [
    fault(
        "words-in-marlin-order",
        "nibble-order misplaced",
        on.INT4,
        "nibbles",
        changed(_marlin_order),
    ),
    fault("high-nibble-shifted-with-sign", "nibble-sign", on.INT4, "nibble value", _signed_shift),
    fault(
        "int4-table-stops-at-minus-7",
        "range-127 nibble-sign",
        on.INT4,
        "nibble value",
        changed(lambda codes: np.maximum(codes, -7)),
    ),
    fault(
        "scales-with-groups-outermost",
        "scale-index layout",
        on.INT4,
        "weight scales",
        changed(_groups_outermost),
    ),
    fault(
        "scales-repacked-as-halves",
        "scales-f16 narrow-operands",
        (*on.INT4, "linear_int8wo", "embedding_int8wo", *on.W8A32_LAYERS, "gru_w8a32"),
        "weight scales",
        changed(lambda scales: through(scales, F16)),
    ),
    fault(
        "own-codes-for-each-64-activations",
        "activations-per-block",
        on.DYNAMIC,
        "activations",
        _own_blocks,
    ),
    fault(
        "integer-dot-on-blocks-of-256",
        "activations-quantized activations-per-block activations-symmetric",
        (*on.WEIGHT_ONLY, "linear_w8a32"),
        "activations",
        changed(lambda rows: _through_codes(rows, 256, _symmetric)),
    ),
    fault(
        "scales-no-smaller-than-3e-5",
        "scale-floor",
        (*on.SCALE_CHOOSERS, *on.DYNAMIC),
        "scale floor",
        always(3e-5),
    ),
    fault(
        "half-added-with-the-sign",
        "ties-away near-ties",
        (
            *on.QUANTIZERS,
            *on.SCALE_CHOOSERS,
            *on.DYNAMIC,
            *on.STATIC_PRODUCTS,
            *on.int8("div", "rsqrt"),
        ),
        "rounded",
        lambda nearest, at: np.trunc(np.float64(at.x) + np.copysign(0.5, at.x)),
    ),
]
