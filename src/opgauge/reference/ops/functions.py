"""Functions of one element that are primitives themselves."""

from functools import partial

from opgauge.numerics.selection import clamp, either
from opgauge.numerics.value import Value
from opgauge.reference.formula import formula
from opgauge.reference.maths import Maths

_PLAIN = (
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "erf", "erfc"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh"),
    *("atanh", "sigmoid", "abs", "sign", "floor", "ceil", "trunc"),
)


def _plain(name: str, m: Maths, x: Value) -> Value:
    return m.apply(name, x)


for _name in _PLAIN:
    formula(f"aten.{_name}", elementwise=True)(partial(_plain, _name))


@formula("aten.round", elementwise=True)
def rounded(m: Maths, x: Value, decimals: int = 0) -> Value:
    if not decimals:
        return m.apply("round", x)
    return m.apply("round", x * 10.0**decimals) / 10.0**decimals


@formula("aten.logit", elementwise=True)
def logit(m: Maths, x: Value, eps: Value | None = None) -> Value:
    """PyTorch rounds each step."""
    x = x if eps is None else clamp(x, eps, m.may_round("steps", 1 - eps, by_default=True))
    rest = m.may_round("steps", 1 - x, by_default=True)
    return m.apply("log", m.may_round("steps", x / rest, by_default=True))


@formula("aten.rsqrt", elementwise=True)
def rsqrt(m: Maths, x: Value) -> Value:
    """PyTorch takes one step in vectors, and in the tail of a tensor rounds the root first."""
    y = m.apply("rsqrt", x)
    return either(y, 1 / m.apply("sqrt", x).rounded(m.scope.format)) if m.is_narrow else y
