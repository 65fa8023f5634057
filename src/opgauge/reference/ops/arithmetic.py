"""Elementwise arithmetic, with broadcasting."""

import numpy as np

from opgauge.numerics import functions, sums
from opgauge.numerics.selection import BOOL, corners, either, maximum
from opgauge.numerics.sums import ALONE, Merges
from opgauge.numerics.value import Value
from opgauge.reference.formula import formula
from opgauge.reference.maths import Maths

_WIDE = {"elementwise": True, "wide_numbers": True}
_SUM = {"elementwise": True, "loose_numbers": True}


def _scaled(m: Maths, other: Value, alpha: float) -> Value:
    """PyTorch rounds `alpha` to the dtype, and in the tail of a tensor the product too."""
    if alpha == 1 or not m.is_narrow:
        return other if alpha == 1 else other * alpha
    return m.partly_rounded(other * m.partly_rounded(m.tensor(alpha)))


@formula("aten.add", **_SUM)
def add(m: Maths, x: Value, other: Value, alpha: float = 1, merges: Merges = ALONE) -> Value:
    """`merges`: how a kernel may join it with its neighbours. See patterns.py."""
    other = _scaled(m, other, alpha)
    if m.dtype == BOOL:  # True + True is True
        return maximum(x, other)
    return sums.merged(x + other, x, other, merges)


@formula("aten.sub", **_SUM)
def sub(m: Maths, x: Value, other: Value, alpha: float = 1, merges: Merges = ALONE) -> Value:
    other = _scaled(m, other, alpha)
    return sums.merged(x - other, x, other, merges)


@formula("aten.rsub", **_SUM)
def rsub(m: Maths, x: Value, other: Value, alpha: float = 1, merges: Merges = ALONE) -> Value:
    return sub(m, other, x, alpha, merges._replace(terms=merges.terms[::-1]))


@formula("aten.copysign", elementwise=True)
def copysign(m: Maths, x: Value, other: Value) -> Value:
    return corners(np.copysign, m.apply("abs", x), other)


@formula("aten.neg", elementwise=True)
def neg(m: Maths, x: Value) -> Value:
    return -x


@formula("aten.mul", **_WIDE)
def mul(m: Maths, x: Value, other: Value) -> Value:
    return x * other


def _quotient(x: Value, other: Value) -> Value:
    """On its way to a whole number, so a multiple of the divisor must give just that."""
    y = (x / other).held()
    return y.where(y.center == np.rint(y.center), y.center) if x.exact and other.exact else y


@formula("aten.div", "aten.true_divide", **_WIDE)
def div(m: Maths, x: Value, other: Value, rounding_mode: str | None = None) -> Value:
    if rounding_mode is None:
        return x / other
    if not (x.is_float or other.is_float):
        whole = np.floor if rounding_mode == "floor" else np.trunc
        return corners(lambda a, b: whole(a / b), x, other)
    return m.apply(rounding_mode, m.partly_rounded(_quotient(x, other))) * 1.0


@formula("aten.floor_divide", **_WIDE)
def floor_divide(m: Maths, x: Value, other: Value) -> Value:
    return div(m, x, other, "floor")


@formula("aten.reciprocal", elementwise=True)
def reciprocal(m: Maths, x: Value) -> Value:
    return 1 / x


def _left_over(m: Maths, x: Value, other: Value, rounding: str) -> Value:
    if not (x.is_float or other.is_float):
        return x - div(m, x, other, rounding) * other
    return x - m.apply(rounding, _quotient(x, other)) * other


@formula("aten.fmod", elementwise=True)
def fmod(m: Maths, x: Value, other: Value) -> Value:
    return _left_over(m, x, other, "trunc")


@formula("aten.remainder", elementwise=True)
def remainder(m: Maths, x: Value, other: Value) -> Value:
    return _left_over(m, x, other, "floor")


@formula("aten.square", elementwise=True)
def square(m: Maths, x: Value) -> Value:
    size = m.apply("abs", x)
    return size * size


@formula("aten.pow", elementwise=True)
def power(m: Maths, x: Value, exponent: Value) -> Value:
    number = exponent.center.item() if exponent.center.size == 1 and not exponent.shape else None
    if number == 2:
        return square(m, x)
    y = functions.power(x, exponent)
    # PyTorch makes two ops of these, with a rounding between them.
    if number in (3, -2) and m.is_narrow:
        squared = square(m, x).rounded(m.scope.format)
        return either(y, squared * x if number == 3 else 1 / squared)
    if number == -0.5 and m.is_narrow:
        return either(y, 1 / m.apply("sqrt", x).rounded(m.scope.format))
    return y


@formula("aten.atan2", elementwise=True)
def atan2(m: Maths, x: Value, other: Value) -> Value:
    return functions.atan2(x, other)


@formula("aten.hypot", elementwise=True)
def hypot(m: Maths, x: Value, other: Value) -> Value:
    return m.apply("sqrt", square(m, x) + square(m, other))


@formula("aten.addcmul", **_WIDE)
def addcmul(m: Maths, x: Value, tensor1: Value, tensor2: Value, value: Value) -> Value:
    return x + value * tensor1 * tensor2


@formula("aten.addcdiv", **_WIDE)
def addcdiv(m: Maths, x: Value, tensor1: Value, tensor2: Value, value: Value) -> Value:
    return x + value * tensor1 / tensor2


@formula("aten.lerp", **_WIDE)
def lerp(m: Maths, x: Value, end: Value, weight: Value) -> Value:
    """A kernel may start from either end, or weigh both."""
    from_an_end = either(x + weight * (end - x), end - (end - x) * (1 - weight))
    return either(from_an_end, x * (1 - weight) + end * weight)
