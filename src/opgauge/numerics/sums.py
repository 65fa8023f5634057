"""Sums and products along the last axis, in float32 and in any order.

A sum has the bound that dot.py derives, less the roundings of products. If it is short, the worst
case of one rounding step for each term is the smaller, and is taken instead.

A mean and a variance may take two passes, or Welford's update. Both keep the error proportional to
mean / deviation. In mean(x^2) - mean(x)^2 it grows with the square of that ratio, so that single
pass gets no room.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from opgauge.numerics.formats import DTYPES, Format
from opgauge.numerics.leaning import (
    LONG,
    SHORT,
    Likeness,
    beyond_chance,
    in_turn,
    leaning_steps,
    of_a_running_mean,
)
from opgauge.numerics.selection import along_rows
from opgauge.numerics.value import DIVISION_ROUNDINGS, SIGMAS, Value, all_slack, cleaned
from opgauge.package.dtypes import F64, Array

_SIDE_BY_SIDE = 8  # rows


class Merges(NamedTuple):
    regrouped: bool = False
    terms: tuple[int, int] = (0, 0)  # of each operand that is a product, and read only here


ALONE = Merges()


def _row_total(array: Array) -> Array:
    total: Array = array.sum(-1, keepdims=True)
    return total


def total(terms: Value, running: bool = False) -> Value:
    """The sum of each row, which keeps its axis; or with `running`, of each start of it."""
    add: Any = (lambda a: a.cumsum(-1)) if running else _row_total
    terms = terms.held()
    center = add(terms.center)
    if terms.rough:
        return replace(terms.like(center), pending=terms.is_float)
    sizes, count = np.abs(terms.center), terms.shape[-1]
    inherited = 0.0 if terms.exact else add(np.broadcast_to(terms.margin, sizes.shape))
    if not terms.is_float:
        return Value(center, terms.dtype, inherited)

    # No partial sum is larger than all the terms of one sign together.
    reach = (add(sizes) + np.abs(center)) / 2 + inherited
    step, nonzeros = terms.unit * reach, add(sizes != 0)
    # Nor is a partial sum of k terms larger than k times the largest, so the first are small.
    to_reach = np.nan_to_num(reach / sizes.max(-1, keepdims=True, initial=0), posinf=0)
    sigma = step * np.sqrt(np.maximum(nonzeros - 2 / 3 * np.minimum(to_reach, nonzeros), 0))
    lean: Any = 0.0
    if count > SHORT:
        likeness = Likeness(sizes, terms.unit, are_terms=True)
        lean = step * leaning_steps(count, likeness.alike, likeness.tiny)
    if count >= LONG and terms.dtype != F64:
        lean = np.maximum(lean, beyond_chance(in_turn(terms.center), sigma))
    # The last addition is the pending rounding.
    worst = step * np.maximum(nonzeros - 1, 0)
    short = worst <= lean + SIGMAS * sigma
    slack = inherited + np.where(short, worst, lean) + nonzeros * terms.tiny
    sigma = 0.0 if short.all() else cleaned(np.where(short, 0.0, sigma), center)
    result = Value(center, terms.dtype, cleaned(slack, center), sigma, pending=True)
    return all_slack(result) if running else result  # running sums share their errors


def running_sum(terms: Array, narrow: Format) -> Array:
    """Of each row, from left to right, with each term and each step rounded to `narrow`."""
    rounded = terms.astype(np.float32).astype(DTYPES[narrow])
    if rounded.size < _SIDE_BY_SIDE * max(rounded.shape[-1], 1):
        last = np.add.accumulate(rounded, axis=-1)[..., -1]
    else:  # along an outer axis NumPy adds in turn too, and for many rows thrice as fast
        last = np.add.reduce(np.ascontiguousarray(np.moveaxis(rounded, -1, 0)))
    return np.asarray(last, np.float64)


def in_order(terms: Value, narrow: Format) -> Value:
    """`running_sum`, which never falls when a term rises. The axis stays."""
    return along_rows(lambda rows: running_sum(rows, narrow)[..., None], terms)


def product(factors: Value, running: bool = False) -> Value:
    """As `total`. Each multiplication errs by one rounding of the result, whatever the order."""
    multiply: Any = (lambda a: a.cumprod(-1)) if running else lambda a: a.prod(-1, keepdims=True)
    factors = factors.held()
    result = factors.like(multiply(factors.center))
    if not factors.rough:
        rounding = 1 + factors.unit * factors.is_float
        most = multiply((np.abs(factors.center) + factors.margin) * rounding)
        result = result.widened(most - np.abs(result.center) + factors.tiny * factors.is_float)
    return replace(result, pending=factors.is_float)


def with_running_update(mean: Value, x: Value, lean: Any) -> Value:
    """The mean of the rows `x`, if it may be updated term by term, as in Welford's method."""
    if mean.rough or not x.shape[-1]:
        return mean
    spread = np.abs(x.center - mean.center).mean(-1, keepdims=True)
    return mean.widened((1 + DIVISION_ROUNDINGS) * x.unit * spread + lean)


def lean_of_the_mean(x: Value) -> Any:
    """Of the rows `x`, by Welford's method."""
    if x.rough or x.shape[-1] < LONG or x.dtype == F64:
        return 0.0
    sigma = x.unit * np.abs(x.center).mean(-1, keepdims=True) * np.sqrt(x.shape[-1]) / 2
    return beyond_chance(of_a_running_mean(x.center), sigma)


def merged(total: Value, first: Value, second: Value, merges: Merges) -> Value:
    """Their sum or difference, in a kernel that does the neighbouring ops too."""
    for count, start in zip(merges.terms, (second, first), strict=True):
        total = _started_from(total, start, count) if count else total
    return regrouped(total, first, second) if merges.regrouped else total


def _started_from(total: Value, start: Value, count: int) -> Value:
    """A product of `count` terms plus `start`, if the kernel may add the terms to that in turn."""
    if total.rough or not total.is_float:
        return total
    sizes = np.abs(start.with_rank(total.ndim).center)
    sigma = total.sigma + total.unit * np.sqrt(count) * sizes + np.zeros_like(total.center)
    return replace(total, sigma=cleaned(sigma, total.center))


def with_folding(deviations: Value, x: Value) -> Value:
    """x - mean, if a kernel may multiply both by its factors first, and subtract afterwards."""
    if deviations.rough:
        return deviations
    sizes = np.abs(x.center) + np.abs(x.center - deviations.center)
    return deviations.widened(3 * x.unit * sizes)


def regrouped(total: Value, first: Value, second: Value) -> Value:
    """Their sum or difference, if a kernel may first add a third term to one, or scale each."""
    if total.rough:
        return total
    first, second = first.with_rank(total.ndim), second.with_rank(total.ndim)
    return total.widened(3 * total.unit * (np.abs(first.center) + np.abs(second.center)))


def rounded_again(bias: Value) -> Value:
    """A norm's bias, which a kernel may add to the folded mean first."""
    return bias.widened(bias.unit * np.abs(bias.center))


def with_shifted_mean(squares: Value, mean: Value, count: int, lean: Any) -> Value:
    """A sum of squared deviations from the true mean, if the engine took them from its own.

    A mean that is off by m adds only count * m^2, since the deviations sum to zero. Welford's
    method also multiplies each deviation by the error of its running mean. A rounding of that
    mean at step j has faded to j / k of its size at step k, where it meets twice the deviation.
    The triangular matrix of those factors has a norm under 0.37 count, and the deviations have
    the norm sqrt(squares). That gives a sigma of 0.74 count u |mean| sqrt(squares).
    """
    if squares.rough:
        return squares
    mean, size = mean.held(), np.abs(squares.center)
    running = SIGMAS * 0.74 * np.sqrt(count) * mean.unit * np.abs(mean.center) + lean
    error = count * mean.margin**2 + np.minimum(running, 2 * mean.margin) * np.sqrt(count * size)
    return at_least_zero(squares.widened(error))


def at_least_zero(x: Value) -> Value:
    """What can't be negative, however uncertain it is."""
    if x.exact or (x.center >= 2 * x.margin).all():
        return x
    return along_rows(lambda a: np.maximum(a, 0), x)


def interpolated(y: Value, around: Array, axes: int) -> Value:
    """An image that was resized along several axes, if a kernel may take those in any order, and
    each as `a + share * (b - a)`. Those three roundings follow the sizes of the pixels `around`
    a result, however small their shares are."""
    return y.widened(3 * axes * y.unit * around)


def blend(first: Value, second: Value, share: Value, narrow_roundoff: float) -> Value:
    """(1 - share) first + share second. No arrangement of it takes more than four roundings."""
    if first.rough:
        return first + share * (second - first)
    # Each operand's error is taken in once, by its own slope, as a formula could not do.
    center = first.center + share.center * (second.center - first.center)
    operands = [x.held() for x in (first, second, share)]
    slopes = np.abs(1 - share.center), np.abs(share.center), np.abs(second.center - first.center)
    pairs = list(zip(slopes, operands, strict=True))
    slack = sum(slope * x.slack for slope, x in pairs)
    slack += operands[2].margin * (operands[0].margin + operands[1].margin)
    slack += (4 * first.unit + 2 * narrow_roundoff) * (np.abs(first.center) + np.abs(second.center))
    sigma = sum(slope * x.sigma for slope, x in pairs)
    return Value(center, first.dtype, cleaned(slack, center), cleaned(sigma, center), pending=True)
