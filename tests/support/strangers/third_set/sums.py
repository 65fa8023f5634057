"""Faults in sums, products, windows and maxima."""

import math

import numpy as np

from opgauge.package.dtypes import BF16, F16, F32
from tests.support.strangers.faults.fault import fault
from tests.support.strangers.formats import smallest_normal, through
from tests.support.strangers.held_out.hooks import CONVOLUTION, LINEAR, argument, changed, chopped
from tests.support.strangers.summation import blocks, in_order
from tests.support.strangers.third_set import packages as on


def _bf16_atomics(total, at):
    """A long sum is split into slices of 64, which add their parts to a bf16 buffer."""
    if at.terms.shape[-1] <= 64:
        return total
    return in_order(blocks(at.terms, 64).sum(-1), BF16)


def _whole_unrolls(terms):
    """Three vectors of 8 at a time. A shorter sum takes the scalar loop, which is right."""
    return terms[..., : terms.shape[-1] // 24 * 24 or None]


def _squares_summed_to_f16(variance, at):
    """An f16 kernel hands the sum of squares on in its own dtype, before it divides."""
    count = at.rows.shape[-1]
    return through(variance * count, F16) / count if at.kernel.dtype == F16 else variance


def _bias_in_each_slice(bias, arguments):
    """Every slice of 256 terms runs the whole epilogue."""
    return bias * math.ceil(math.prod(arguments[1].shape[1:]) / 256)


def _taps_reversed(weight, arguments):
    """A convolution as signal processing defines it, where PyTorch's is a correlation."""
    return np.flip(weight, tuple(range(2, weight.ndim)))


FAULTS = [
    fault(
        "split-k-with-bf16-atomics",
        "narrow-accumulator",
        (*on.FLOAT_PRODUCTS, *on.DYNAMIC, *on.SUMS, *on.NORMS, "softmax_float"),
        "total",
        _bf16_atomics,
    ),
    fault(
        "tensor-cores-ignore-13-bits",
        "narrow-operands",
        on.FLOAT_PRODUCTS,
        "factor",
        lambda x, at: chopped(x, 13) if at.kernel.dtype == F32 else x,
    ),
    fault(
        "unrolled-by-24-no-remainder",
        "tail",
        (*on.FLOAT_PRODUCTS, *on.STATIC_PRODUCTS, *on.SUMS, *on.NORMS, "softmax_float"),
        "terms",
        changed(_whole_unrolls),
    ),
    fault(
        "sum-of-squares-handed-on-in-f16",
        "f16-overflow narrow-accumulator",
        on.NORMS,
        "variance",
        _squares_summed_to_f16,
    ),
    fault(
        "bias-in-every-k-slice",
        "bias",
        (*on.LINEARS, "conv2d_float", "conv2d_int8"),
        "arguments",
        argument((LINEAR, CONVOLUTION), 2, _bias_in_each_slice),
    ),
    fault(
        "taps-walked-backward",
        "layout",
        on.CONVOLUTIONS,
        "arguments",
        argument(CONVOLUTION, 1, _taps_reversed),
    ),
    fault(
        "count-include-pad-read-as-exclude",
        "pool-divisor",
        ("avg_pool2d_float",),
        "arguments",
        argument("aten.avg_pool2d.", 5, lambda include, arguments: not include),
    ),
    fault(
        "maximum-from-limits-min",  # C++'s numeric_limits<float>::min() is positive
        "max-start",
        on.MAXIMA,
        "candidates",
        changed(lambda x: np.maximum(x, smallest_normal(F32))),
    ),
]
