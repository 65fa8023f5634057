"""Faults in an op's own formula, or in how it walks its tensors."""

import numpy as np

from opgauge.package.dtypes import F32
from tests.support.strangers.faults.fault import CONVOLUTIONS, NORMS, always, fault, floats

ATTENTION, SOFTMAX, LAYER_NORM = floats("sdpa"), floats("softmax"), floats("layer_norm")
GRU, GELU, EMBEDDING = ("gru_*",), ("gelu_*",), ("embedding_*",)
BINARY = floats("add", "sub", "mul", "div")


def tanh_by_exp(right, at):
    grown = np.exp(2 * at.x)
    return np.where(abs(at.x) < 1, right, (grown - 1) / (grown + 1))


def sigmoid_by_exp(right, at):
    grown = np.exp(at.x)
    return grown / (1 + grown)


def root_with(eps):
    return lambda right, at: np.sqrt(at.variance + eps)


def one_pass(right, at):
    return at.kernel.mean(at.rows * at.rows)[..., None] - at.mean * at.mean


def reset_first(right, at):
    return at.kernel.dot(at.reset * at.state, at.w) + at.b


def bias_outside_reset(right, at):
    return at.reset * at.kernel.dot(at.state, at.w) + at.b


def own_bias_scale(biases, at):
    """The hidden bias is decoded with the scale that it would have had alone."""
    given, held = (np.abs(bias).max() for bias in biases)
    return biases[0], biases[1] * np.float32(held / max(given, held, 1e-30))


def as_channels_last(x, at):
    return np.moveaxis(x.reshape(len(x), *x.shape[2:], x.shape[1]), -1, 1)


def repeated_flat(other, at):
    """Broadcasts as other[i % size], which is right only along the first axes."""
    if np.ndim(other) == 0:
        return other
    return np.resize(other, np.broadcast_shapes(at.first.shape, other.shape))


def zero_padding_row(rows, at):
    return np.where(at.padding[..., None], 0, rows)


FAULTS = [
    fault(
        "tanh-by-exp", "activation-overflow", (*floats("tanh", "gelu"), *GRU), "tanh", tanh_by_exp
    ),
    fault(
        "sigmoid-by-exp",
        "activation-overflow",
        (*floats("sigmoid", "silu"), *GRU),
        "sigmoid",
        sigmoid_by_exp,
    ),
    fault("gelu-always-tanh", "gelu-form", GELU, "gelu form", always("tanh")),
    fault("gelu-always-erf", "gelu-form", GELU, "gelu form", always("none")),
    fault("gelu-by-sigmoid", "gelu-form", GELU, "gelu form", always("sigmoid")),
    fault("no-maximum", "softmax-max", (*SOFTMAX, *ATTENTION), "shift", always(0)),
    fault(
        "maximum-from-zero",
        "softmax-max",
        (*SOFTMAX, *ATTENTION),
        "shift",
        lambda x, at: np.maximum(x, 0),
    ),
    fault("one-maximum-for-all-rows", "softmax-max", SOFTMAX, "shift", lambda x, at: x.max()),
    fault("always-last-axis", "layout", SOFTMAX, "axis", always(-1)),
    fault("epsilon-1e-5", "epsilon", NORMS, "root", root_with(1e-5)),
    fault("epsilon-1e-12", "epsilon", NORMS, "root", root_with(1e-12)),
    fault("epsilon-outside", "epsilon", NORMS, "root", lambda _, at: np.sqrt(at.variance) + at.eps),
    # Where eps is negligible and there is no bias, this is a gain.
    fault("unbiased-variance", "variance gain", NORMS, "count", lambda n, at: n - 1),
    fault("one-pass-variance", "variance", LAYER_NORM, "variance", one_pass),
    fault("other-norm", "norm-formula", NORMS, "centred", lambda centred, at: not centred),
    fault("weight-plus-one", "norm-formula", NORMS, "norm weight", lambda w, at: w + 1),
    fault("weight-ignored", "norm-formula", NORMS, "norm weight", always(1)),
    fault("scores-unscaled", "attention-scale", ATTENTION, "score scale", always(1)),
    fault(
        "scale-ignored", "attention-scale", ATTENTION, "score scale", lambda _, at: at.width**-0.5
    ),
    fault(
        "scale-without-root",
        "attention-scale",
        ATTENTION,
        "score scale",
        lambda _, at: 1 / at.width,
    ),
    fault(
        "mask-ignored", "attention-mask", ATTENTION, "mask", lambda m, at: m if at.causal else None
    ),
    fault("sees-next-key", "attention-mask", ATTENTION, "diagonal", always(1)),
    fault("causal-from-the-end", "attention-mask", ATTENTION, "diagonal", lambda _, at: at.lag),
    fault("blind-row-nan", "attention-mask", ATTENTION, "blind row", always(np.nan)),
    fault("finite-mask", "masked-row", ATTENTION, "hidden score", always(np.finfo(F32).min)),
    fault(
        "heads-by-remainder",
        "head-mapping",
        ATTENTION,
        "heads",
        lambda h, at: np.arange(len(h)) % at.kv_heads,
    ),
    fault("update-gate-first", "gru-gate-order", GRU, "gates", lambda g, at: [g[1], g[0], g[2]]),
    fault("update-gate-turned", "gru-gate-order", GRU, "update", lambda z, at: 1 - z),
    fault("own-bias-scale", "gru-bias-scale bias", ("gru_w8a32",), "biases", own_bias_scale),
    fault("resets-before-product", "gru-reset-placement", GRU, "reset", reset_first),
    fault("bias-outside-reset", "gru-reset-placement", GRU, "reset", bias_outside_reset),
    fault(
        "next-row",
        "embedding-index misplaced",
        EMBEDDING,
        "indices",
        lambda i, at: (i + 1) % at.rows,
    ),
    fault("index-in-a-byte", "embedding-index wraps", EMBEDDING, "indices", lambda i, at: i & 255),
    fault("padding-row-zeroed", "embedding-index unwritten", EMBEDDING, "rows", zero_padding_row),
    fault(
        "reads-channels-last",
        "layout",
        (*CONVOLUTIONS, "conv?d_int8", "conv1d_w8a32"),
        "image",
        as_channels_last,
    ),
    fault("broadcasts-flat", "layout", BINARY, "other", repeated_flat),
    fault(
        "reads-column-major",
        "layout",
        floats("bmm"),
        "right",
        lambda b, at: b.reshape(b.mT.shape).mT,
    ),
    fault("other-pairing", "layout", floats("rope"), "interleaved", lambda x, at: not x),
]
