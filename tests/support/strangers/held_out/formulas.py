"""Faults in the formula of one op."""

import numpy as np

from opgauge.package.dtypes import F32
from tests.support.strangers.faults.fault import MAXIMA, NORMS, always, fault, floats
from tests.support.strangers.held_out.hooks import CONVOLUTION, argument, changed, computed_as

SDPA, GRU = floats("sdpa"), ("gru_*",)


def gelu_without_cubic(y, x, approximate):
    return 0.5 * x * (1 + np.tanh(0.7978846 * x))


def first_head_masked(mask, at):
    if mask is None or at.causal:
        return mask
    heads = at.kernel.first_input.shape[-3]
    visible = mask.dtype.type(mask.dtype == bool)
    return np.where(np.arange(heads)[:, None, None] == 0, mask, visible)


def one_limit_for_four_queries(mask, at):
    if not at.causal:
        return mask
    return mask[np.minimum(np.arange(len(mask)) | 3, len(mask) - 1)]


def whole_window_divisor(arguments, at):
    *rest, divisor = arguments
    return [*rest, divisor or int(np.broadcast_to(arguments[1], 2).prod())]


def taps_reversed(weight, arguments):
    return np.flip(weight, range(2, weight.ndim))


FAULTS = [
    fault(
        "tanh-as-sinh-over-cosh",
        "activation-overflow",
        (*floats("tanh", "gelu"), *GRU),
        "tanh",
        lambda right, at: np.where(np.isinf(np.cosh(at.x)), F32.type(np.nan), right),
    ),
    fault(
        "gelu-without-cubic",
        "gelu-form",
        ("gelu_*",),
        "computed",
        computed_as("aten.gelu.", gelu_without_cubic),
    ),
    fault(
        "maximum-of-first-8",
        "softmax-max tail",
        floats("softmax", "sdpa"),
        "shift",
        lambda right, at: at.x[..., :8].max(-1, keepdims=True),
    ),
    fault(
        "maximum-from-minus-1",
        "max-start",
        MAXIMA,
        "candidates",
        changed(lambda x: np.maximum(x, -1)),
    ),
    fault("max-pool-pads-with-0", "padding-value", floats("max_pool2d"), "pool padding", always(0)),
    fault(
        "divides-by-whole-window",
        "pool-divisor",
        floats("avg_pool2d"),
        "arguments",
        whole_window_divisor,
    ),
    fault("epsilon-1e-3", "epsilon", NORMS, "root", lambda right, at: np.sqrt(at.variance + 1e-3)),
    fault(
        "epsilon-as-a-floor",
        "epsilon",
        NORMS,
        "root",
        lambda right, at: np.sqrt(np.maximum(at.variance, at.eps)),
    ),
    fault(
        "counts-the-padded-row",
        "variance gain",
        NORMS,
        "count",
        changed(lambda n: -(-n // 64) * 64),
    ),
    fault(
        "variance-about-zero",
        "norm-formula variance",
        floats("layer_norm"),
        "variance",
        lambda variance, at: variance + at.mean**2,
    ),
    fault(
        "scale-with-log2-e", "attention-scale", SDPA, "score scale", changed(lambda s: s * 1.442695)
    ),
    fault("first-head-masked", "attention-mask", SDPA, "mask", first_head_masked),
    fault("one-limit-for-4-queries", "attention-mask", SDPA, "mask", one_limit_for_four_queries),
    fault("all-heads-read-the-first", "head-mapping", SDPA, "heads", changed(np.zeros_like)),
    fault("new-gate-first", "gru-gate-order", GRU, "gates", changed(lambda g: [g[1], g[2], g[0]])),
    fault(
        "hidden-bias-at-half-scale",
        "gru-bias-scale bias",
        ("gru_w8a32",),
        "biases",
        changed(lambda biases: (biases[0], biases[1] / 2)),
    ),
    fault(
        "rows-counted-from-1",
        "embedding-index",
        ("embedding_*",),
        "indices",
        changed(lambda indices: np.maximum(indices - 1, 0)),
    ),
    fault(
        "taps-reversed", "layout", ("conv*",), "arguments", argument(CONVOLUTION, 1, taps_reversed)
    ),
    fault(
        "right-batch-not-advanced",
        "layout",
        floats("bmm"),
        "right",
        changed(lambda b: np.broadcast_to(b[:1], b.shape)),
    ),
]
