"""Comparing and choosing. These round nothing, but what they are given may be uncertain.

A truth value or an index that could go either way is held as the middle of its possible values,
with a slack that reaches them.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from opgauge.numerics.value import Operand, Value, aligned, enclosing, promoted
from opgauge.package.dtypes import Array

BOOL, INDEX = np.dtype(np.bool_), np.dtype(np.int64)


def corners(function: Callable[..., Any], *operands: Operand) -> Value:
    """An exact function that only rises, or only falls, with each of its operands."""
    values = aligned(*operands)
    center, dtype = np.asarray(function(*(x.center for x in values)), np.float64), promoted(*values)
    rough = any(x.rough for x in values)
    if rough or all(x.exact for x in values):
        return Value(center, dtype, rough=rough)
    choices = [(x.center,) if x.exact else x.ends for x in values]
    return enclosing(center, dtype, *(function(*corner) for corner in product(*choices)))


def either(first: Value, second: Value) -> Value:
    """What is one or the other, element by element."""
    if first.rough:
        return first
    both = enclosing(first.center, first.dtype, *first.ends, *second.ends)
    return replace(both, pending=first.pending or second.pending)


def maximum(a: Operand, b: Operand) -> Value:
    return corners(np.maximum, a, b)


def minimum(a: Operand, b: Operand) -> Value:
    return corners(np.minimum, a, b)


def clamp(x: Value, low: "Operand | None", high: "Operand | None") -> Value:
    """Codes stay codes, so that what follows need not requantize them."""
    y = x if low is None else maximum(x, low)
    return replace(y if high is None else minimum(y, high), grid=x.grid)


def less(a: Operand, b: Operand) -> Value:
    return replace(corners(np.less, a, b), dtype=BOOL)


def at_most(a: Operand, b: Operand) -> Value:
    return replace(corners(np.less_equal, a, b), dtype=BOOL)


def equal(a: Operand, b: Operand) -> Value:
    return minimum(at_most(a, b), at_most(b, a))


def negation(truth: Value) -> Value:
    return replace(truth, center=1 - truth.center)


def truth_of(x: Value) -> Value:
    """Whether it is not zero."""
    return x if x.dtype == BOOL else negation(equal(x, 0))


def where(condition: Value, if_true: Operand, if_false: Operand) -> Value:
    example = next((x for x in (if_true, if_false) if isinstance(x, Value)), condition)
    given = (x if isinstance(x, Value) else example.constant(x) for x in (if_true, if_false))
    truth, a, b = aligned(truth_of(condition), *given)
    chosen, rough = truth.center >= 0.5, truth.rough or a.rough or b.rough
    center = np.where(chosen, a.center, b.center)
    if rough or (truth.exact and a.exact and b.exact):
        return Value(center, promoted(a, b), rough=rough)
    slack, sigma = np.where(chosen, a.slack, b.slack), np.where(chosen, a.sigma, b.sigma)
    if not truth.exact:
        both, undecided = enclosing(center, a.dtype, *a.ends, *b.ends), truth.slack > 0
        center = np.where(undecided, both.center, center)
        slack, sigma = np.where(undecided, both.slack, slack), np.where(undecided, 0.0, sigma)
    return Value(center, promoted(a, b), slack, sigma)


def along_rows(function: Callable[[Array], Array], x: Value) -> Value:
    """An exact function of whole rows that never falls when an element rises, such as a sort."""
    x = x.held()
    center = function(x.center)
    return x.like(center) if x.exact else enclosing(center, x.dtype, *map(function, x.ends))


def largest(rows: Value) -> Value:
    """Of the last axis, which stays."""
    return along_rows(lambda a: a.max(-1, keepdims=True), rows)


def place_of_largest(rows: Value, places: Array | None = None) -> Value:
    """torch takes the first of equals, and any NaN before a number. `places` name the columns."""
    rows = rows.held()
    every = np.arange(rows.shape[-1]) if places is None else places
    every = np.broadcast_to(every, rows.center.shape).astype(np.float64)
    first = np.take_along_axis(every, rows.center.argmax(-1, keepdims=True), -1)
    if rows.exact:
        return rows.like(first, INDEX)
    low, high = rows.ends
    rivals = np.where(high >= low.max(-1, keepdims=True), every, first)
    return enclosing(first, INDEX, rivals.min(-1, keepdims=True), rivals.max(-1, keepdims=True))


def sorting_order(rows: Value, stable: bool) -> Value:
    """The indices that sort each row upward. Unless `stable`, equals may come in any order."""
    rows = rows.held()
    order = np.argsort(rows.center, kind="stable")
    if rows.rough or (stable and rows.exact) or not order.size:
        return rows.like(order.astype(np.float64), INDEX)
    low, high = (np.take_along_axis(end, order, -1) for end in rows.ends)
    # Neighbours whose margins overlap form a run, in which any element may take any place.
    starts = np.ones(order.shape, bool)
    starts[..., 1:] = np.maximum.accumulate(high, -1)[..., :-1] < low[..., 1:]
    starts[..., 1:] |= np.isnan(low[..., 1:]) & ~np.isnan(low[..., :-1])
    firsts, run = np.flatnonzero(starts), starts.cumsum().reshape(order.shape) - 1
    ends = (pick.reduceat(order.ravel(), firsts)[run] for pick in (np.minimum, np.maximum))
    return enclosing(order.astype(np.float64), INDEX, *ends)
