"""Faults of kernels that compute on codes."""

import numpy as np

from opgauge.package.dtypes import F32
from tests.support.strangers.faults.fault import (
    DYNAMIC,
    STATIC_PRODUCTS,
    TABLES,
    fault,
    floats,
)


def difference_in_int8(codes, at):
    if codes.dtype != np.int8:
        return codes
    zero_points = np.asarray(at.zero_points, np.int64)
    return (codes - zero_points).astype(np.int8) + zero_points


def _of_input(kernel, rows):
    """The scale and the zero point of each of a layer's rows."""
    _, scales, zero_points = kernel.coded[0]
    shape = (*rows.shape[:-1], 1) if scales.size > 1 else ()
    return scales.reshape(shape), zero_points.reshape(shape)


def with_codes(hook):
    """For a hook that has nothing to do in a node whose input is not quantized."""
    return lambda right, at: hook(right, at) if 0 in at.kernel.coded else right


def uncorrected(times):
    """Sums code x weight, and then misses zero point x sum of weights so many times."""

    def hook(rows, at):
        scales, zero_points = _of_input(at.kernel, rows)
        return rows + (times * zero_points * scales).astype(F32)

    return with_codes(hook)


def code_zero(right, at):
    _, scale, zero_point = at.kernel.coded[0]
    return np.float32(-zero_point.item() * scale.item())


def saturating_pairs(right, at):
    """As x86's pmaddubsw does it: unsigned by signed bytes, with neighbours added in 16 bits."""
    scale, zero_point = _of_input(at.kernel, at.x)
    unsigned = (np.rint(at.x / scale) + zero_point + 128).astype(np.int32)
    codes, scales, _ = at.kernel.coded[1]
    weights = codes.reshape(at.w.shape).astype(np.int32)
    sums = np.zeros(right.shape, np.int64)
    for start in range(0, weights.shape[-1], 2):
        pair = slice(start, start + 2)
        sums += (unsigned[..., pair] @ weights[..., pair].mT).clip(-32768, 32767)
    sums -= (zero_point + 128) * weights.sum(-1)[..., None, :]
    return sums.astype(F32) * (scale * scales.reshape(*weights.shape[:-2], 1, -1)).astype(F32)


def table(entry):
    """The function is looked up at `entry(code)`."""

    def hook(x, at):
        codes, scale, zero_point = at.kernel.coded[0]
        return ((entry(codes).clip(-128, 127) - zero_point).astype(F32) * scale).reshape(x.shape)

    return with_codes(hook)


FAULTS = [
    fault(
        "relu-at-code-0",
        "clamp-ignores-zero-point",
        ("relu_int8",),
        "relu floor",
        with_codes(code_zero),
    ),
    fault(
        "subtracts-in-int8",
        "wraps",
        (*floats("dequantize_*"), *DYNAMIC),
        "codes read",
        difference_in_int8,
    ),
    fault(
        "correction-omitted",
        "zero-point-correction",
        (*DYNAMIC, *STATIC_PRODUCTS),
        "activations",
        uncorrected(1),
    ),
    fault(
        "correction-added",
        "zero-point-correction",
        (*DYNAMIC, *STATIC_PRODUCTS),
        "activations",
        uncorrected(2),
    ),
    fault("pads-with-code-0", "padding-value", ("conv?d_int8",), "padding", with_codes(code_zero)),
    fault(
        "saturating-pairs",
        "int16-saturation",
        STATIC_PRODUCTS,
        "sums",
        with_codes(saturating_pairs),
    ),
    fault("table-one-up", "table-index", TABLES, "argument", table(lambda codes: codes + 1)),
    fault("table-one-down", "table-index", TABLES, "argument", table(lambda codes: codes - 1)),
]
