"""Activations as a 16-bit kernel computes them, with a rounding `r` after each step.

Each formula has a few common arrangements, which differ in the last place. An element may
follow any of them.
"""

import math
from collections.abc import Callable
from functools import reduce
from typing import TypeAlias

import numpy as np

from opgauge.numerics.functions import FUNCTIONS, apply
from opgauge.numerics.selection import either, less, where
from opgauge.numerics.value import Value

Round: TypeAlias = Callable[[Value], Value]


def _constant(r: Round, x: Value, number: float) -> Value:
    return r(x.like(np.array([number])))


def _plain_denominator(r: Round, x: Value) -> Value:
    return r(1 + r(apply(FUNCTIONS["exp"], -x)))


def _sigmoid(r: Round, x: Value) -> Value:
    """Also from exp(|x|), with the rest rounded at each step or only at the end."""
    large = r(apply(FUNCTIONS["exp"], apply(FUNCTIONS["abs"], x)))
    smalls = r(1 / r(1 + large)), 1 / (1 + large)
    mirrored = (r(where(less(x, 0), small, 1 - small)) for small in smalls)
    return reduce(either, mirrored, r(1 / _plain_denominator(r, x)))


def _silu(r: Round, x: Value) -> Value:
    return either(r(x * _sigmoid(r, x)), r(x / _plain_denominator(r, x)))


def _gated(r: Round, x: Value, name: str, arguments: list[Value]) -> Value:
    gates = [r(1 + r(apply(FUNCTIONS[name], r(argument)))) for argument in arguments]
    return reduce(either, [y for g in gates for y in (r(r(x * g) / 2), r(r(x / 2) * g))])


def _gelu(r: Round, x: Value) -> Value:
    root, inverse = (_constant(r, x, math.sqrt(n)) for n in (2, 0.5))
    return _gated(r, x, "erf", [x / root, x * inverse])


def _gelu_tanh(r: Round, x: Value) -> Value:
    small, factor = _constant(r, x, 0.044715), _constant(r, x, math.sqrt(2 / math.pi))
    cubics = small * r(x * x * x), small * r(r(x * x) * x), r(r(small * x) * x) * x
    return _gated(r, x, "tanh", [factor * r(x + r(cubic)) for cubic in cubics])


FORMULAS = {"sigmoid": _sigmoid, "silu": _silu, "gelu": _gelu, "gelu_tanh": _gelu_tanh}
