"""Faults in the precision, the length and the bias of sums."""

import numpy as np

from opgauge.package.dtypes import BF16, F16, F32
from tests.support.strangers.faults.fault import (
    CONVOLUTIONS,
    FLOAT_LAYERS,
    FLOAT_PRODUCTS,
    NORMS,
    SUMS,
    fault,
    floats,
)
from tests.support.strangers.formats import through
from tests.support.strangers.held_out.hooks import (
    ARITHMETIC,
    BINARY,
    CONVOLUTION,
    LINEAR,
    argument,
    changed,
    chopped,
    past_whole,
)
from tests.support.strangers.summation import blocks, in_order

LAYERS = ("linear_*", "conv*")


def running_total_in_f16(total, at):
    """Each tile of 16 terms is summed in float32, as a matrix unit does."""
    return in_order(blocks(at.terms, 16).sum(-1), F16)


def split_in_four(total, at):
    """Four workgroups share K, and each hands its part over in bf16."""
    size = -(-at.terms.shape[-1] // 4)
    return through(blocks(at.terms, size).sum(-1), BF16).sum(-1)


def cache_in_f16(arguments, at):
    query, keys, values, *rest = arguments
    return [query, through(keys, F16), through(values, F16), *rest]


def squares_overflow(variance, at):
    squares = through(np.square(at.rows - at.mean), F16)
    return np.where(np.isinf(squares).any(-1, keepdims=True), F32.type(np.inf), variance)


def whole_tiles(size):
    """Sums that are shorter than a tile go to another kernel, which is right."""
    return changed(lambda terms: terms[..., : terms.shape[-1] // size * size or None])


def whole_channel_blocks(weight, arguments):
    channels = weight.shape[1]
    return weight * ~past_whole(channels, 4)[:, None, None] if channels > 4 else weight


def whole_key_tiles(arguments, at):
    query, keys, values, mask, *rest = arguments
    end = keys.shape[-2] // 16 * 16 or None
    mask = None if mask is None else mask[..., :end]
    return [query, keys[..., :end, :], values[..., :end, :], mask, *rest]


FAULTS = [
    fault(
        "running-total-f16",
        # A sum of one block is only rounded once, at its end.
        "narrow-accumulator f16-overflow narrow-output",
        (*FLOAT_PRODUCTS, *SUMS, *NORMS, "softmax_float"),
        "total",
        running_total_in_f16,
    ),
    fault(
        "split-k-parts-bf16",
        "narrow-accumulator",
        (*FLOAT_LAYERS, *floats("bmm", "sum", "mean")),
        "total",
        split_in_four,
    ),
    fault(
        "deviation-in-bf16",
        "narrow-accumulator narrow-operands",
        NORMS,
        "root",
        changed(lambda root: through(root, BF16)),
    ),
    fault(
        "weights-alone-bf16",
        "narrow-operands",
        ("linear_float", "bmm_float", *CONVOLUTIONS),
        "arguments",
        argument((LINEAR, CONVOLUTION, "aten.bmm."), 1, lambda w, _: through(w, BF16)),
    ),
    fault(
        "factors-chopped-to-tf32",
        "narrow-operands",
        FLOAT_PRODUCTS,
        "factor",
        changed(lambda x: chopped(x, 13)),
    ),
    fault(
        "second-operand-f16",
        "narrow-operands",
        BINARY,
        "arguments",
        argument(ARITHMETIC, 1, lambda b, _: through(b, F16)),
    ),
    fault("cache-in-f16", "narrow-operands", floats("sdpa"), "arguments", cache_in_f16),
    fault(
        "probabilities-bf16",
        "narrow-operands narrow-accumulator",
        floats("sdpa"),
        "probabilities",
        changed(lambda p: through(p, BF16)),
    ),
    fault("squares-overflow-f16", "f16-overflow", NORMS, "variance", squares_overflow),
    fault(
        "sums-whole-24s",
        "tail",
        (*LAYERS, *SUMS, *NORMS, "gru_*", "bmm_float"),
        "terms",
        whole_tiles(24),
    ),
    fault(
        "input-channels-whole-4s",
        "tail",
        ("conv2d_*",),
        "arguments",
        argument(CONVOLUTION, 1, whole_channel_blocks),
    ),
    fault("keys-whole-16s", "tail attention-mask", floats("sdpa"), "arguments", whole_key_tiles),
    fault(
        "bias-for-each-128-terms",
        "bias",
        ("linear_*",),
        "arguments",
        argument(LINEAR, 2, lambda bias, given: bias * -(-given[0].shape[-1] // 128)),
    ),
    fault(
        "bias-in-whole-8s",
        "bias tail",
        (*LAYERS, "layer_norm_float"),
        "bias",
        changed(lambda bias: bias * ~past_whole(bias.shape[-1], 8)),
    ),
    fault(
        "bias-before-norm-weight",
        "bias norm-formula",
        floats("layer_norm"),
        "arguments",
        argument("aten.native_layer_norm.", 3, lambda bias, given: bias * given[2]),
    ),
]
