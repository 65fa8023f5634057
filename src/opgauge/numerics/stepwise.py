"""Activations as a 16-bit kernel computes them, with a rounding after each step."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from opgauge.numerics.functions import FUNCTIONS, apply
from opgauge.numerics.selection import less, where
from opgauge.numerics.value import Value

Round: TypeAlias = Callable[[Value], Value]


def _constant(r: Round, x: Value, number: float) -> Value:
    return r(x.like(np.array([number])))


def _sigmoid(r: Round, x: Value) -> Value:
    """From exp(|x|), which keeps small results exact."""
    small = r(1 / r(1 + r(apply(FUNCTIONS["exp"], apply(FUNCTIONS["abs"], x)))))
    return where(less(x, 0), small, r(1 - small))


def _silu(r: Round, x: Value) -> Value:
    return r(x * _sigmoid(r, x))


def _gelu(r: Round, x: Value) -> Value:
    erf = r(apply(FUNCTIONS["erf"], r(x / _constant(r, x, math.sqrt(2)))))
    return r(r(x * r(1 + erf)) / 2)


def _gelu_tanh(r: Round, x: Value) -> Value:
    cubic = r(x + r(_constant(r, x, 0.044715) * r(x * x * x)))
    tanh = r(apply(FUNCTIONS["tanh"], r(_constant(r, x, math.sqrt(2 / math.pi)) * cubic)))
    return r(r(x / 2) * r(1 + tanh))


FORMULAS = {"sigmoid": _sigmoid, "silu": _silu, "gelu": _gelu, "gelu_tanh": _gelu_tanh}
