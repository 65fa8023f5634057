"""Faults that no cause describes."""

import numpy as np

from tests.support.strangers.faults.fault import fault, floats
from tests.support.strangers.held_out.hooks import (
    CONVOLUTION,
    LINEAR,
    argument,
    changed,
    computed_as,
)
from tests.support.strangers.third_set import packages as on


def _last_vector_overlaps(terms):
    """The remainder is a whole vector that ends at the end, and its overlap is not masked."""
    count = terms.shape[-1]
    if count < 8 or count % 8 == 0:
        return terms
    return np.concatenate([terms[..., : count // 8 * 8], terms[..., -8:]], -1)


FAULTS = [
    fault(
        "last-vector-counted-twice",
        "",
        (*floats("linear", "bmm", "sum", "mean"), *on.CONVOLUTIONS, "linear_int8", "linear_w8a32"),
        "terms",
        changed(_last_vector_overlaps),
    ),
    fault(
        "epilogue-keeps-its-relu",
        "",
        (*on.LINEARS, *on.CONVOLUTIONS, "bmm_float", "add_float", "add_int8"),
        "computed",
        computed_as(
            (LINEAR, CONVOLUTION, "aten.bmm.", "aten.add."), lambda y, *_: np.maximum(y, 0)
        ),
    ),
    fault(
        "relu-shares-the-leaky-kernel",
        "",
        ("relu_float", "relu_int8"),
        "computed",
        computed_as("aten.relu.", lambda y, x: np.where(x < 0, 0.1 * x, y)),
    ),
    fault(
        "scores-capped-softly",  # a cap that one family of models needs is always on
        "",
        ("sdpa_float",),
        "scores",
        changed(lambda scores: 50 * np.tanh(scores / 50)),
    ),
    fault(
        "rope-after-the-cache-advanced",
        "",
        ("rope_float",),
        "arguments",
        argument("native.rope.", 1, lambda positions, _: positions + positions.shape[-1]),
    ),
    fault(
        "gru-starts-from-zeros",
        "",
        on.GRUS,
        "arguments",
        argument("aten.gru.", 1, lambda states, _: np.zeros_like(states)),
    ),
    fault(
        "alpha-on-the-first-operand",  # as in BLAS's axpy
        "",
        ("sub_float",),
        "computed",
        computed_as("aten.sub.", lambda y, a, b, alpha=1: alpha * a - b),
    ),
    fault("amax-as-blas-means-it", "", ("amax_float",), "candidates", changed(abs)),
]
