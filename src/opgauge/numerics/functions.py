"""Functions of one element, each with the accuracy that a float32 implementation must have.

A function takes in its argument's whole margin. The figures in `FUNCTIONS` have these reasons:

- sqrt and rsqrt may each be a root of 3 ulps and a division of 2.5.
- A logarithm has 3 ulps and a change of base. log1p gets no absolute error, so log(1 + x) fails:
  small x are what the op is for.
- The errors of sin and cos are absolute, since the argument is reduced first.
- So are those of sigmoid and tanh, since each is commonly computed from the other, or by a rational
  function. SiLU and GELU have that error in their gate, and an erf may be 16 ulps off.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from opgauge.numerics.selection import corners
from opgauge.numerics.value import SIGMAS, Operand, Value, aligned, enclosing, nonzero, promoted
from opgauge.package import dtypes
from opgauge.package.dtypes import Array

_erfc = np.vectorize(math.erfc, [np.float64])
_VAST = 2.0**256
_NEGLIGIBLE = 2.0**-100  # a margin that only stands for denormals


class Function(NamedTuple):
    """Errors are in roundings, of which an ulp is at most two, and may depend on the argument."""

    exact: Callable[[Array], Array]
    relative: float | Callable[[Array], Any] = 0.0  # to the result
    absolute: float | Callable[[Array], Any] = 0.0
    turn: float | None = None  # where it has its minimum, if it is not monotonic
    wave: bool = False  # it turns again and again, but its slope is at most 1
    poles: bool = False  # it rises between them
    steps: Callable[[Value], Value] | None = None  # how it is computed, if that is declared

    @property
    def is_exact(self) -> bool:
        """Whether an engine must give the very result, as for `floor`."""
        return not (self.relative or self.absolute)


def roundings_at(x: Array, error: float | Callable[[Array], Any]) -> Any:
    """What one of the errors of a `Function` comes to for these arguments."""
    return error(x) if callable(error) else error


def sigmoid(x: Array) -> Array:
    y: Array = 1 / (1 + np.exp(-x))
    return y


def gelu_argument(x: Array) -> Array:
    """What the approximate GELU takes the tanh of."""
    argument: Array = math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)
    return argument


def _as_exp(x: Array) -> Any:
    """Vulkan's 3 + 2|x| ulps: the argument is multiplied by log2(e) first."""
    return 6 + 4 * np.minimum(np.abs(x), 800)


def _near_one(x: Array) -> Array:
    """There GPUs promise only an absolute error of a logarithm."""
    return 8.0 * ((x >= 0.5) & (x <= 2))


def _gated(gate: Callable[[Array], Array], error: float, turn: float) -> Function:
    """x times a gate from 0 to 1, whose error is absolute."""
    return Function(lambda x: x * gate(x), 2, lambda x: error * np.abs(x), turn)


FUNCTIONS = {
    "exp": Function(np.exp, _as_exp),
    "exp2": Function(np.exp2, _as_exp),
    "expm1": Function(np.expm1, lambda x: 2 + _as_exp(np.maximum(x, 0))),
    "log": Function(np.log, 8, _near_one),
    "log2": Function(np.log2, 8, _near_one),
    "log10": Function(np.log10, 8, _near_one),
    "log1p": Function(np.log1p, 8),
    "sqrt": Function(np.sqrt, 12),
    "rsqrt": Function(lambda x: 1 / np.sqrt(x), 12),
    "sin": Function(np.sin, 0, 8, wave=True),
    "cos": Function(np.cos, 0, 8, wave=True),
    "tan": Function(np.tan, 16, 8, poles=True),
    "asin": Function(np.arcsin, 10),
    "acos": Function(np.arccos, 10, 4),
    "atan": Function(np.arctan, 10),
    "sinh": Function(np.sinh, lambda x: 2 + _as_exp(x)),
    "cosh": Function(np.cosh, lambda x: 2 + _as_exp(x), turn=0),
    "tanh": Function(np.tanh, 0, 16),
    "asinh": Function(np.arcsinh, 10),
    "acosh": Function(np.arccosh, 10),
    "atanh": Function(np.arctanh, 10),
    "erf": Function(np.vectorize(math.erf, [np.float64]), 0, 32),
    "erfc": Function(_erfc, 0, 32),
    "sigmoid": Function(sigmoid, 0, 8),
    "softplus": Function(lambda x: np.logaddexp(x, 0), 12, 16),
    "silu": _gated(sigmoid, 8, -1.278464542761074),
    "gelu": _gated(lambda x: _erfc(-x / math.sqrt(2)) / 2, 16, -0.751791524693564),
    "gelu_tanh": _gated(lambda x: sigmoid(2 * gelu_argument(x)), 16, -0.752461422071016),
    # These are exact.
    "abs": Function(np.abs, turn=0),
    "sign": Function(lambda x: np.sign(np.nan_to_num(x))),
    "floor": Function(np.floor),
    "ceil": Function(np.ceil),
    "round": Function(np.rint),
    "trunc": Function(np.trunc),
}


def apply(function: Function, x: Value) -> Value:
    if function.steps is not None:
        return function.steps(x)
    x = x.held()
    dtype = x.dtype if x.is_float or function.is_exact else dtypes.F32
    y = x.like(function.exact(x.center), dtype) if x.exact else _over_the_margin(function, x)
    if function.is_exact:
        return y
    if not x.rough:
        relative, absolute = (
            roundings_at(x.center, e) for e in (function.relative, function.absolute)
        )
        y = y.widened(x.unit * (relative * (np.abs(y.center) + y.margin) + absolute))
    return replace(y, dtype=dtype, pending=True)


def _over_the_margin(function: Function, x: Value) -> Value:
    """All that the exact function gives for what `x` may be."""
    center, (low, high) = function.exact(x.center), x.ends
    if function.wave:
        return Value(center, x.dtype, x.slack, x.sigma)
    low = np.where((x.center >= 0) & (low < 0) & (low > -_NEGLIGIBLE), 0.0, low)  # keeps its sign
    ends = [function.exact(low), function.exact(high)]
    if function.turn is not None:
        ends.append(function.exact(np.clip(function.turn, low, high)))
    y = enclosing(center, x.dtype, *ends)
    # The middle of a range that nearly fills float64 would overflow in a later step.
    if (vast := y.slack / _VAST > np.maximum(np.abs(center), 1)).any():
        y = Value(np.where(vast, center, y.center), x.dtype, np.where(vast, np.inf, y.slack))
    # Across a pole, or the edge of the domain, any number is as right as NaN.
    free = (np.isnan(ends[0]) != np.isnan(ends[1])) | np.isinf(x.margin)
    if function.poles:
        free |= (ends[1] < ends[0]) | (high - low > np.pi)
    if (free := free & np.isfinite(x.center)).any():
        center = np.where(free & ~np.isfinite(y.center), 0.0, y.center)
        return Value(center, x.dtype, np.where(free, np.inf, y.slack))
    if nonzero(x.sigma) and not function.is_exact and np.isfinite(y.slack).all():
        random = np.nan_to_num(SIGMAS * x.sigma / x.margin)  # that share stays random
        return Value(y.center, x.dtype, y.slack * (1 - random), y.slack * random / SIGMAS)
    return y


def power(base: Operand, exponent: Operand) -> Value:
    """It may be taken as exp(exponent * log(base))."""
    a, b = aligned(base, exponent)
    y = corners(np.power, a, b)
    if y.rough or not y.is_float:
        return replace(y, pending=y.is_float)
    if not a.exact:  # the corners miss zero, where an even power turns and a negative has a pole
        y = enclosing(y.center, y.dtype, *y.ends, np.power(np.clip(0, *a.ends), b.center))
    log = np.nan_to_num(np.abs(np.log(np.abs(a.center))), posinf=0)
    roundings = 6 + np.abs(b.center) * (13 * log + _near_one(np.abs(a.center)))
    return replace(y.widened(y.unit * roundings * (np.abs(y.center) + y.slack)), pending=True)


def atan2(y: Operand, x: Operand) -> Value:
    a, b = aligned(y, x)
    angle = replace(corners(np.arctan2, a, b), dtype=promoted(a, b, a.constant(0.0)))
    return replace(angle.widened(angle.unit * 16 * np.abs(angle.center)), pending=True)


def shifted_exp(exponents: Value, logits: Value) -> Value:
    """exp(logits - max) along the last axis, in any of the ways that a softmax kernel has."""
    if exponents.rough:
        return apply(FUNCTIONS["exp"], exponents)
    x = logits.center
    # An online softmax rescales each term by another exp: at each new maximum, coming from
    # either end, and at each merge of partial results.
    rises = (
        np.count_nonzero(top[..., 1:] > top[..., :-1], axis=-1, keepdims=True)
        for top in (np.maximum.accumulate(row, axis=-1) for row in (x, x[..., ::-1]))
    )
    roundings = 7 * (np.maximum(*rises) + np.log2(max(x.shape[-1], 1)))
    # The logits may be multiplied by log2(e) before the maximum is subtracted. Those that equal
    # the maximum all round alike, which cancels.
    roundings = roundings + 2 * np.abs(x) * (x != x.max(-1, keepdims=True, initial=-np.inf))
    return apply(FUNCTIONS["exp"], exponents.widened(exponents.unit * roundings))
