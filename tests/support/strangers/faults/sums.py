"""Faults in sums and dot products: their precision, their last terms and their bias."""

import numpy as np

from opgauge.package.dtypes import BF16, F16, F32
from tests.support.strangers.faults.fault import (
    CHOOSER,
    DYNAMIC,
    FLOAT_LAYERS,
    FLOAT_PRODUCTS,
    MAXIMA,
    NORMS,
    STATIC_PRODUCTS,
    SUMS,
    always,
    fault,
    floats,
)
from tests.support.strangers.formats import through, to_tf32
from tests.support.strangers.summation import blocks, in_order

FLOAT_SUMS = (*FLOAT_PRODUCTS, *SUMS, *NORMS, "softmax_float")
ALL_SUMS = (*FLOAT_PRODUCTS, *DYNAMIC, *STATIC_PRODUCTS, *SUMS, *NORMS)
LAYERS = (*FLOAT_LAYERS, *DYNAMIC, *STATIC_PRODUCTS)
BIASED = (*LAYERS, "layer_norm_float")
FUNCTIONS = floats("exp", "log*", "sqrt", "rsqrt", "tanh", "sigmoid", "silu", "gelu", "softmax")
COMPUTING = (*FUNCTIONS, *SUMS, *NORMS, *floats("add", "sub", "mul", "div", "rope"))
# These copy what they read, so a narrow load and a narrow store are the same.
COPYING = (*MAXIMA, *floats("relu", "embedding"))


def narrowed(dtype):
    return lambda x, at: through(x, dtype)


def whole_vectors(width):
    """The loop runs in steps of `width`, and nothing takes up the rest."""
    return lambda x, at: x[..., : x.shape[-1] // width * width or None]


def one_short(x, at):
    return x[..., : max(1, x.shape[-1] - 1)]


def spilled(dtype):
    """Each block of 32 terms is summed in float32, and added to a total kept in `dtype`."""
    return lambda terms, at: in_order(in_order(blocks(terms, 32), F32), dtype)[..., None].astype(
        F32
    )


def in_16_bits(sums, at):
    """In the method's own dtype, if that has 16 bits."""
    return through(sums, F16 if at.kernel.dtype == F16 else BF16)


def group_sums_in_f16(right, at):
    """Each group's sum of input x code passes through f16 before it is scaled."""
    codes, scales, zero_points = at.kernel.coded[1]
    groups = at.x.reshape(len(at.x), *codes.shape[1:]).swapaxes(0, 1)
    sums = at.kernel.dot(groups, (codes - zero_points).swapaxes(0, 1).astype(F32))
    return at.kernel.sum(np.moveaxis(through(sums, F16), 0, -1) * scales[..., 0])


FAULTS = [
    fault("factors-bf16", "narrow-operands", FLOAT_PRODUCTS, "factor", narrowed(BF16)),
    fault("factors-f16", "narrow-operands", FLOAT_PRODUCTS, "factor", narrowed(F16)),
    fault("factors-tf32", "narrow-operands", FLOAT_PRODUCTS, "factor", lambda x, at: to_tf32(x)),
    fault("activations-bf16", "narrow-operands", FLOAT_LAYERS, "activations", narrowed(BF16)),
    fault("loads-bf16", "narrow-operands", COMPUTING, "operand", narrowed(BF16)),
    fault("loads-f16", "narrow-operands", COMPUTING, "operand", narrowed(F16)),
    fault("copies-bf16", "narrow-operands narrow-output", COPYING, "operand", narrowed(BF16)),
    fault("angles-from-bf16", "narrow-operands", floats("rope"), "factor", narrowed(BF16)),
    fault("sums-in-bf16", "narrow-accumulator", FLOAT_SUMS, "accumulator", always(BF16)),
    fault("sums-in-f16", "narrow-accumulator f16-overflow", FLOAT_SUMS, "accumulator", always(F16)),
    # A sum of one block is only rounded once, at its end.
    fault("spills-bf16", "narrow-accumulator narrow-output", FLOAT_SUMS, "terms", spilled(BF16)),
    fault(
        "group-sums-f16",
        "f16-overflow narrow-accumulator",
        ("linear_int4wo_*",),
        "sums",
        group_sums_in_f16,
    ),
    fault("scores-bf16", "narrow-accumulator", floats("sdpa"), "scores", narrowed(BF16)),
    fault("scores-f16", "narrow-accumulator f16-overflow", floats("sdpa"), "scores", narrowed(F16)),
    fault(
        "bias-after-rounding", "narrow-output", (*FLOAT_LAYERS, *DYNAMIC), "before bias", in_16_bits
    ),
    fault("sums-whole-8s", "tail", ALL_SUMS, "terms", whole_vectors(8)),
    fault("sums-whole-64s", "tail", ALL_SUMS, "terms", whole_vectors(64)),
    fault("sums-one-short", "tail", ALL_SUMS, "terms", one_short),
    # On a single row, a wrong denominator is a gain.
    fault("softmax-sums-whole-8s", "tail gain", floats("softmax"), "terms", whole_vectors(8)),
    fault("compares-whole-8s", "tail", (*MAXIMA, *CHOOSER), "candidates", whole_vectors(8)),
    fault("compares-one-short", "tail", (*MAXIMA, *CHOOSER), "candidates", one_short),
    fault("bias-dropped", "bias", BIASED, "bias", lambda b, at: b * 0),
    fault("bias-doubled", "bias", BIASED, "bias", lambda b, at: b * 2),
    fault("bias-clipped", "bias", LAYERS, "bias", lambda b, at: b.clip(-1, 1)),
    fault(
        "bias-of-first-channel", "bias layout", LAYERS, "bias", lambda b, at: np.full_like(b, b[0])
    ),
    fault(
        "hidden-bias-dropped", "bias gru-bias-scale", ("gru_*",), "biases", lambda b, at: (b[0], 0)
    ),
]
