"""Faults of kernels that work on codes."""

import numpy as np

from opgauge.package.dtypes import F32
from tests.support.strangers.faults.fault import fault
from tests.support.strangers.summation import blocks
from tests.support.strangers.third_set import packages as on

ROWS_AT_ONCE = 16


def _input_grid(kernel):
    """The one scale and zero point of a static op's first operand."""
    _, scale, zero_point = kernel.coded[0]
    return scale.item(), zero_point.item()


def _shift_without_half(codes, at):
    """Only the requantization: the graph's input is quantized rightly."""
    if ".quantize_per_tensor." not in at.op or at.x[0] is at.kernel.first_input:
        return codes
    x, scale, zero_point, low, high, _ = at.x
    return (np.floor(x / scale) + zero_point).clip(low, high)


def _difference_in_a_byte(codes, at):
    if codes.itemsize > 1:
        return codes
    return (codes.astype(np.int64) - at.zero_points).astype(np.int8) + np.int64(at.zero_points)


def _packed_before_zero_point(codes, at):
    """A saturating pack, and then a saturating add of the zero point."""
    steps = (at.shifted - at.zero_points).clip(at.low, at.high)
    return (steps + at.zero_points).clip(at.low, at.high)


def _offset_for_zero_point(sums, at):
    """The kernel adds its `input_offset`, and is given the zero point without the minus."""
    scale, zero_point = _input_grid(at.kernel)
    return sums + 2 * zero_point * scale * at.w.sum(-1)[..., None, :]


def _in_saturating_pairs(terms):
    pairs = blocks(terms, 2)
    return (pairs[..., 0] + pairs[..., 1]).clip(-(2**15), 2**15 - 1)


def _four_products_in_int16(sums, at):
    """Unsigned codes go through pmaddubsw, and then one paddsw before they are widened."""
    scale, zero_point = _input_grid(at.kernel)
    weight_scales = at.kernel.coded[1].scales.reshape(*at.w.shape[:-1], 1)
    weights = np.rint(at.w / weight_scales).astype(np.int32)
    unsigned = np.rint(at.x / scale).astype(np.int32) + (zero_point + 128)
    lost = []
    for row in range(0, unsigned.shape[-2], ROWS_AT_ONCE):
        terms = unsigned[..., row : row + ROWS_AT_ONCE, None, :] * weights[..., None, :, :]
        lost.append(terms.sum(-1) - _in_saturating_pairs(_in_saturating_pairs(terms)).sum(-1))
    return (sums - np.concatenate(lost, -2) * scale * weight_scales.mT).astype(F32)


def _byte_as_index(x, at):
    """The table starts at -128, and is indexed by the code's byte without the 128 added."""
    scale, zero_point = _input_grid(at.kernel)
    entries = at.kernel.coded[0].codes.reshape(x.shape) % 256 - 128
    return (entries - zero_point).astype(F32) * np.float32(scale)


def _unsigned_zero(zero, at):
    """The patches are uint8 and cleared with memset, so the border holds the code -128."""
    scale, zero_point = _input_grid(at.kernel)
    return (-128 - zero_point) * scale


FAULTS = [
    fault(
        "requantized-by-a-bare-shift", "floors", on.STATIC_PRODUCTS, "computed", _shift_without_half
    ),
    fault(
        "code-less-zero-point-in-a-byte",
        "wraps",
        (*on.DEQUANTIZERS, *on.DYNAMIC),
        "codes read",
        _difference_in_a_byte,
    ),
    fault(
        "packed-before-the-zero-point",
        "clamp-ignores-zero-point",
        (*on.QUANTIZERS, *on.DYNAMIC, *on.STATIC),
        "codes",
        _packed_before_zero_point,
    ),
    fault(
        "input-offset-not-negated",
        "zero-point-correction",
        on.STATIC_PRODUCTS,
        "sums",
        _offset_for_zero_point,
    ),
    fault(
        "four-products-to-a-16-bit-lane",
        "int16-saturation",
        on.STATIC_PRODUCTS,
        "sums",
        _four_products_in_int16,
    ),
    fault("table-indexed-by-the-raw-byte", "table-index", on.TABLES, "argument", _byte_as_index),
    fault(
        "patches-cleared-as-unsigned",
        "padding-value",
        on.int8("conv1d", "conv2d"),
        "padding",
        _unsigned_zero,
    ),
]
