"""Distances between rows, and between whole tensors."""

import numpy as np

from opgauge.numerics.selection import maximum
from opgauge.numerics.sums import at_least_zero
from opgauge.numerics.value import Value
from opgauge.reference.formula import formula
from opgauge.reference.maths import Maths
from opgauge.reference.ops.reductions import p_norm
from opgauge.reference.rows import Rows, axes_of

_BY_MATMUL, _DIRECTLY, _FEW_ROWS = 1, 2, 25


@formula("aten.cdist", "aten._cdist_forward")
def cdist(m: Maths, x1: Value, x2: Value, p: float = 2, compute_mode: int | None = None) -> Value:
    many = max(x1.shape[-2], x2.shape[-2]) > _FEW_ROWS and compute_mode != _DIRECTLY
    if p == 2 and (many or compute_mode == _BY_MATMUL):  # which cancels, as torch documents
        squares = m.sum(x1 * x1) + m.sum(x2 * x2).moveaxis(-1, -2)
        return m.apply("sqrt", at_least_zero(m.dot(x1.with_rank(x2.ndim) * -2, x2, squares)))
    return p_norm(m, x1[..., :, None, :] - x2[..., None, :, :], p)[..., 0]


@formula("aten.cosine_similarity")
def cosine_similarity(m: Maths, x1: Value, x2: Value, dim: int = 1, eps: float = 1e-8) -> Value:
    """PyTorch normalizes both first, and rounds each step."""

    def step(y: Value) -> Value:
        return m.may_round("steps", y, by_default=True)

    first, second = x1 + x2.like(0 * x2.center), x2 + x1.like(0 * x1.center)  # of one shape
    rows = (Rows(x, axes_of(x, dim)).value for x in (first, second))
    a, b = (step(x / maximum(step(p_norm(m, x, 2)), eps)) for x in rows)
    return m.sum(step(a * b))[..., 0]


@formula("aten.mse_loss")
def mse_loss(m: Maths, x: Value, target: Value, reduction: int = 1) -> Value:
    size = m.apply("abs", m.may_round("steps", x - target, by_default=True))
    if not reduction:
        return size * size
    squares = m.may_round("steps", size * size, by_default=True).reshape([-1])
    return (m.mean(squares) if reduction == 1 else m.sum(squares))[0]


@formula("aten.pdist", "aten._pdist_forward")
def pdist(m: Maths, x: Value, p: float = 2) -> Value:
    first, second = np.triu_indices(x.shape[0], 1)
    return p_norm(m, x[first] - x[second], p)[..., 0]
