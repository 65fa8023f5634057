"""Faults in reading codes, scales and zero points, and in integer arithmetic."""

import numpy as np

from opgauge.package.dtypes import F32
from tests.support.strangers.faults.fault import (
    DYNAMIC,
    INT4,
    STATIC_PRODUCTS,
    TABLES,
    fault,
    floats,
)
from tests.support.strangers.held_out.hooks import (
    ARITHMETIC,
    CONVOLUTION,
    changed,
    chopped,
)
from tests.support.strangers.summation import blocks

SCALED = (*INT4, "linear_int8wo", "embedding_int8wo")


def in_each_word(order):
    return changed(lambda nibbles: nibbles.reshape(-1, 8)[:, order].reshape(nibbles.shape))


def groups_twice_as_long(scales, at):
    return scales[..., np.arange(scales.shape[-2]) // 2, :]


def first_tile_of_channels(scales, at):
    return scales[np.arange(len(scales)) % 8] if scales.ndim else scales


def scales_exchanged(arguments, at):
    if not at.op.startswith(ARITHMETIC) or len(at.kernel.coded) < 2:
        return arguments
    a, b, *rest = arguments
    ratio = at.kernel.coded[1].scales / at.kernel.coded[0].scales
    return [a * ratio, b / ratio, *rest]


def second_zero_point_ignored(other, at):
    if 1 not in at.kernel.coded:
        return other
    codes, scales, _ = at.kernel.coded[1]
    return (codes.astype(F32) * scales).reshape(other.shape)


def correction_of_first_32(sums, at):
    """The sum of a channel's weights stops early, so the later codes keep their zero point."""
    if 0 not in at.kernel.coded:
        return sums
    _, scales, zero_points = at.kernel.coded[0]
    shifts = (scales * zero_points).astype(F32).reshape(-1, 1)
    return sums + shifts * at.w[..., None, :, 32:].sum(-1)


def pads_with_lowest_code(right, at):
    """The padding is uint8's 0, which is -128 in int8."""
    if 0 not in at.kernel.coded:
        return right
    _, scale, zero_point = at.kernel.coded[0]
    return (-128 - zero_point) * scale


def saturating_fours(sums, at):
    """Four products of signed codes are added in a 16-bit lane, which is widened after that."""
    (codes, scale, _), (weights, scales, _) = at.kernel.coded[0], at.kernel.coded[1]
    rows, weights = blocks(codes.reshape(at.x.shape), 4), blocks(weights.reshape(at.w.shape), 4)
    lanes = np.einsum("mlk,nlk->mnl", rows, weights)
    lost = (lanes - lanes.clip(-32768, 32767)).sum(-1)
    return sums - (lost * scale * scales.flatten()).astype(F32)


def looks_up(index):
    def hook(x, at):
        if 0 not in at.kernel.coded:
            return x
        codes, scale, zero_point = at.kernel.coded[0]
        return ((index(codes) - zero_point).astype(F32) * scale).reshape(x.shape)

    return hook


def depthwise_by_taps(arguments, at):
    if not at.op.startswith(CONVOLUTION) or arguments[-1] == 1 or arguments[1].shape[1] != 1:
        return arguments
    x, weight, *rest = arguments
    return [x, weight.reshape(-1, len(weight)).T.reshape(weight.shape), *rest]


FAULTS = [
    fault(
        "nibbles-even-then-odd",
        "nibble-order",
        INT4,
        "nibbles",
        in_each_word([0, 2, 4, 6, 1, 3, 5, 7]),
    ),
    fault(
        "words-big-endian", "nibble-order", INT4, "nibbles", in_each_word([6, 7, 4, 5, 2, 3, 0, 1])
    ),
    fault(
        "nibble-less-7",
        "nibble-sign zero-point-correction",
        INT4,
        "nibble value",
        changed(lambda codes: codes + 1),
    ),
    fault(
        "scales-chopped-to-bf16",
        "scales-bf16 narrow-operands",
        SCALED,
        "weight scales",
        changed(lambda scales: chopped(scales, 16)),
    ),
    fault("groups-twice-as-long", "scale-index", INT4, "weight scales", groups_twice_as_long),
    fault(
        "scales-of-first-8-channels",
        "scale-index",
        (*SCALED, *STATIC_PRODUCTS),
        "weight scales",
        first_tile_of_channels,
    ),
    fault(
        "scales-exchanged",
        "scale-index gain",
        ("add_int8", "div_int8"),
        "arguments",
        scales_exchanged,
    ),
    fault(
        "second-zero-point-ignored",
        "zero-point-correction offset",
        ("add_int8", "mul_int8", "div_int8"),
        "other",
        second_zero_point_ignored,
    ),
    fault(
        "correction-of-first-32",
        "zero-point-correction",
        (*DYNAMIC, *STATIC_PRODUCTS),
        "sums",
        correction_of_first_32,
    ),
    fault(
        "codes-read-unsigned",
        "wraps",
        (*floats("dequantize_*"), *DYNAMIC, *STATIC_PRODUCTS),
        "codes read",
        changed(lambda codes: codes.astype(np.uint8) if codes.dtype == np.int8 else codes),
    ),
    fault(
        "pads-with-lowest-code", "padding-value", ("conv?d_int8",), "padding", pads_with_lowest_code
    ),
    fault("saturating-fours", "int16-saturation", ("linear_int8",), "sums", saturating_fours),
    fault(
        "table-by-raw-byte",
        "table-index wraps",
        TABLES,
        "argument",
        looks_up(lambda q: q % 256 - 128),
    ),
    fault("table-of-even-codes", "table-index", TABLES, "argument", looks_up(lambda q: q // 2 * 2)),
    fault("depthwise-by-taps", "layout", ("conv?d_*",), "arguments", depthwise_by_taps),
]
