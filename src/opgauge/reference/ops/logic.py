"""Comparisons, logic and choices between tensors."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opgauge.numerics import selection
from opgauge.numerics.selection import BOOL, at_most, equal, less, negation, truth_of, where
from opgauge.numerics.value import Value
from opgauge.reference.formula import formula
from opgauge.reference.maths import Maths


def _logical(combine: Callable[[Value, Value], Value], a: Value, b: Value) -> Value:
    return combine(truth_of(a), truth_of(b))


def _unequal(a: Value, b: Value) -> Value:
    return negation(equal(a, b))


def _bitwise(on_truths: Callable[[Value, Value], Value], on_bits: Any, a: Value, b: Value) -> Value:
    """A mask beside integers counts as their lowest bit."""
    are_truths = (((x.center >= 0) & (x.center <= 1)).all() for x in (a, b))
    if BOOL in (a.dtype, b.dtype) and all(are_truths):
        return on_truths(a, b)
    return selection.corners(lambda *x: on_bits(*(part.astype(np.int64) for part in x)), a, b)


_PAIRS: dict[str, Callable[[Value, Value], Value]] = {
    "lt": less,
    "le": at_most,
    "gt": lambda a, b: less(b, a),
    "ge": lambda a, b: at_most(b, a),
    "eq": equal,
    "ne": _unequal,
    "maximum": selection.maximum,
    "minimum": selection.minimum,
    "fmax": partial(selection.corners, np.fmax),
    "fmin": partial(selection.corners, np.fmin),
}
for _name, _on_truths, _on_bits in (
    ("and", selection.minimum, np.bitwise_and),
    ("or", selection.maximum, np.bitwise_or),
    ("xor", _unequal, np.bitwise_xor),
):
    _PAIRS[f"logical_{_name}"] = partial(_logical, _on_truths)
    _PAIRS[f"bitwise_{_name}"] = _PAIRS[f"__{_name}__"] = partial(_bitwise, _on_truths, _on_bits)


for _name, _short, _sign in (("left", "lshift", 1), ("right", "rshift", -1)):
    _shift = partial(lambda sign, x, bits: np.floor(x * 2.0 ** (sign * bits)), _sign)
    _PAIRS[f"bitwise_{_name}_shift"] = _PAIRS[f"__{_short}__"] = partial(selection.corners, _shift)


def _pair(combine: Callable[[Value, Value], Value], m: Maths, x: Value, other: Value) -> Value:
    return combine(x, other)


for _name, _combine in _PAIRS.items():
    formula(f"aten.{_name}", elementwise=True)(partial(_pair, _combine))


@formula("aten.logical_not", elementwise=True)
def logical_not(m: Maths, x: Value) -> Value:
    return negation(truth_of(x))


@formula("aten.bitwise_not", elementwise=True)
def bitwise_not(m: Maths, x: Value) -> Value:
    if x.dtype == BOOL:
        return negation(x)
    return (np.iinfo(x.dtype).max if x.dtype.kind == "u" else -1) - x


@formula("aten.isnan", elementwise=True)
def isnan(m: Maths, x: Value) -> Value:
    return replace(selection.corners(np.isnan, x), dtype=BOOL)


@formula("aten.isinf", elementwise=True)
def isinf(m: Maths, x: Value) -> Value:
    return replace(selection.corners(np.isinf, x), dtype=BOOL)


@formula("aten.where", elementwise=True)
def chosen(m: Maths, condition: Value, x: Value, other: Value) -> Value:
    return where(condition, x, other)


@formula("aten.masked_fill", elementwise=True)
def masked_fill(m: Maths, x: Value, mask: Value, value: Value) -> Value:
    return where(mask, value, x)


@formula("aten.tril")
def tril(m: Maths, x: Value, diagonal: int = 0) -> Value:
    return x.where(~np.tri(x.shape[-2], x.shape[-1], diagonal, bool), 0.0)


@formula("aten.triu")
def triu(m: Maths, x: Value, diagonal: int = 0) -> Value:
    return x.where(np.tri(x.shape[-2], x.shape[-1], diagonal - 1, bool), 0.0)
