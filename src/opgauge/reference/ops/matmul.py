"""Products of matrices and vectors."""

from opgauge.numerics.value import Value
from opgauge.reference.choices import ROUNDED, UNROUNDED
from opgauge.reference.formula import formula
from opgauge.reference.maths import Maths

_NAMES = ("left operand", "right operand", "bias")


@formula("aten.matmul")
def matmul(m: Maths, x: Value, other: Value) -> Value:
    if other.ndim == 1:
        return m.dot(x[..., None, :], other[None, :], names=_NAMES)[..., 0, 0]
    if x.ndim == 1:
        return m.dot(x.with_rank(other.ndim), other.moveaxis(-1, -2), names=_NAMES)[..., 0, :]
    return _matrices(m, x, other, None)


def _matrices(m: Maths, left: Value, right: Value, bias: Value | None) -> Value:
    m.report_sizes(left.shape[-2], right.shape[-1], left.shape[-1])
    left = m.crop(m.setting("layer input", left), but=[-1]).with_rank(right.ndim)
    right = m.crop(m.setting("second matrix", right), but=[-2]).moveaxis(-1, -2)
    return m.dot(left, right, bias and m.crop(bias), _NAMES)


@formula("aten.mm", "aten.bmm", "aten._int_mm")
def mm(m: Maths, x: Value, mat2: Value) -> Value:
    return matmul(m, x, mat2)


@formula("aten.mv")
def mv(m: Maths, x: Value, vec: Value) -> Value:
    return matmul(m, x, vec)


@formula("aten.dot")
def dot(m: Maths, x: Value, tensor: Value) -> Value:
    return matmul(m, x, tensor)


@formula("aten.outer", wide_numbers=True)
def outer(m: Maths, x: Value, vec2: Value) -> Value:
    return x[:, None] * vec2


@formula("aten.addmm")
def addmm(m: Maths, x: Value, mat1: Value, mat2: Value, beta: float = 1, alpha: float = 1) -> Value:
    bias = None if beta == 0 else x if beta == 1 else m.may_round("scaled bias", x * beta)
    if alpha == 1:
        return _matrices(m, mat1, mat2, bias)
    if m.is_narrow and m.choose("product", (UNROUNDED, ROUNDED)) == ROUNDED:
        scaled = (_matrices(m, mat1, mat2, None) * alpha).rounded(m.scope.format)
        return scaled if bias is None else scaled + m.crop(bias)
    # alpha may go into the sum or come after it, so the bias is scaled to share the sum's errors.
    return _matrices(m, mat1, mat2, bias and bias / alpha) * alpha if alpha else x * beta


@formula("aten.baddbmm")
def baddbmm(
    m: Maths, x: Value, batch1: Value, batch2: Value, beta: float = 1, alpha: float = 1
) -> Value:
    return addmm(m, x, batch1, batch2, beta, alpha)


@formula("aten.addbmm")
def addbmm(
    m: Maths, x: Value, batch1: Value, batch2: Value, beta: float = 1, alpha: float = 1
) -> Value:
    """One long product, unless the running total is rounded after each matrix, as in PyTorch."""
    if not m.is_narrow or m.choose("running total", (ROUNDED, UNROUNDED)) == UNROUNDED:
        left = batch1.moveaxis(-3, -2).reshape((batch1.shape[1], -1))
        return addmm(m, x, left, batch2.reshape((-1, batch2.shape[2])), beta, alpha)
    for number in range(batch1.shape[0]):
        total = x.rounded(m.scope.format) if number else x
        x = addmm(m, total, batch1[number], batch2[number], 1 if number else beta, alpha)
    return x


@formula("aten.addmv")
def addmv(m: Maths, x: Value, mat: Value, vec: Value, beta: float = 1, alpha: float = 1) -> Value:
    return m.whole(lambda m: addmm(m, x[..., None], mat, vec[:, None], beta, alpha))[:, 0]
