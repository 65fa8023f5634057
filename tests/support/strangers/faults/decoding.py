"""Faults, and other conventions, in unpacking codes and finding their scales."""

import numpy as np

from opgauge.package.dtypes import BF16, F16
from tests.support.strangers.faults.fault import (
    INT4,
    STATIC_PRODUCTS,
    fault,
    floats,
)
from tests.support.strangers.formats import through

SCALED = (*INT4, "*_int8wo")
PER_TOKEN = floats("quantize_per_token", "dequantize_per_token")


def high_nibble_first(nibbles, at):
    return nibbles.reshape(-1, 2)[:, ::-1].reshape(nibbles.shape)


def nibbles_as_halves(nibbles, at):
    """As ggml packs them: the low nibbles of 16 bytes, and then the high ones."""
    return nibbles.reshape(-1, 16, 2).mT.reshape(nibbles.shape)


def first_along(axis):
    return lambda scales, at: np.broadcast_to(scales.take([0], axis), scales.shape)


def groups_outermost(scales, at):
    return scales.reshape(scales.shape[1], -1).T.reshape(scales.shape)


def first_token(scales, at):
    return np.full_like(scales, scales.flat[0])


FAULTS = [
    fault("int4-stops-at-7", "range-127", INT4, "nibble value", lambda x, at: np.maximum(x, -7)),
    fault("high-nibble-first", "nibble-order", INT4[:2], "nibbles", high_nibble_first),
    fault("nibbles-as-halves", "nibble-order", INT4[:2], "nibbles", nibbles_as_halves),
    fault(
        "table-high-nibble-first", "nibble-order misplaced", INT4[2:], "nibbles", high_nibble_first
    ),
    fault(
        "nibbles-signed", "nibble-sign", INT4, "nibble value", lambda _, at: (at.nibbles ^ 8) - 8
    ),
    fault(
        "nibbles-unsigned",
        "nibble-sign zero-point-correction",
        INT4,
        "nibble value",
        lambda _, at: at.nibbles,
    ),
    fault("scales-bf16", "scales-bf16", SCALED, "weight scales", lambda x, at: through(x, BF16)),
    fault("scales-f16", "scales-f16", SCALED, "weight scales", lambda x, at: through(x, F16)),
    fault("first-group-scale", "scale-index", INT4, "weight scales", first_along(1)),
    fault(
        "next-group-scale", "scale-index", INT4, "weight scales", lambda x, at: np.roll(x, -1, 1)
    ),
    fault("scales-transposed", "scale-index", INT4, "weight scales", groups_outermost),
    fault(
        "first-channel-scale",
        "scale-index",
        (*SCALED, *STATIC_PRODUCTS),
        "weight scales",
        first_along(0),
    ),
    fault(
        "next-channel-scale",
        "scale-index",
        (*SCALED, *STATIC_PRODUCTS),
        "weight scales",
        lambda x, at: np.roll(x, -1, 0),
    ),
    fault(
        "first-token-scale",
        "scale-index activations-per-tensor",
        PER_TOKEN,
        "token scales",
        first_token,
    ),
]
