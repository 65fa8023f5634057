"""How far a truncating or a narrow accumulator may take a sum, in an order that is not known.

Truncation errs one way, so K additions may lose K last places of the partial sums. If those were
taken to be as large as all the terms of one sign, a long sum's bound would hide a dropped term.
But a kernel's order does not depend on the data: it takes runs of neighbours, or deals the terms
to lanes. So the partial sums are estimated from the sums of some runs and of some lanes.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from opgauge.numerics.accumulator import Adder
from opgauge.numerics.dot import Terms, in_blocks, times
from opgauge.numerics.formats import F32, Format
from opgauge.numerics.value import Value, cleaned
from opgauge.package.dtypes import Array

_PARTS = 32  # runs, and lanes
_WANDER = 2.0  # in roots of the sum of squares: how far a partial sum may stray within a part
_BY_CHANCE = 3.5  # in the same: the most that `_from_parts` finds in terms of random signs
_OUTLIER = 3.0  # in mean sizes of a row


def _from_parts(x: Array, w: Array) -> tuple[Array, Array]:
    """For the runs or the lanes in their worst order: the largest partial sum, and the mean one."""
    count, total = x.shape[-1], np.abs(times(x, w))
    run = max(-(-count // _PARTS), 1)
    splits = [[(x[..., k : k + run], w[..., k : k + run]) for k in range(0, count, run)]]
    if count > _PARTS:
        lanes = (np.ascontiguousarray(np.moveaxis(in_blocks(a, _PARTS), -1, 0)) for a in (x, w))
        splits.append(list(zip(*lanes, strict=True)))
    largest = mean = np.zeros_like(total)
    for parts in splits:
        sizes, squares, n = np.zeros_like(total), np.zeros_like(total), len(parts)
        for part in (times(*pair) for pair in parts):
            sizes += np.abs(part)
            squares += part * part
        one_sign = (sizes + total) / 2
        # Equal parts give a mean of half their sum. Cauchy-Schwarz limits what unequal ones add.
        unequal = np.sqrt(np.maximum(n * squares - sizes * sizes, 0) / 12)
        largest = np.maximum(largest, one_sign)
        mean = np.maximum(mean, np.minimum(sizes * (n + 1) / (2 * n) + unequal, one_sign))
    return largest, mean


class _PartialSums(NamedTuple):
    """Their sizes, with the bias."""

    largest: Array
    mean: Array  # at most
    typical: Array  # a root mean square
    all_terms: Array  # the sum of the terms' sizes


def _partial_sums(terms: Terms, least: float) -> _PartialSums:
    """An operand counts as at least `least`, unless it is zero."""
    x, w = (np.where(a == 0, 0.0, np.maximum(np.abs(a), least)) for a in (terms.x, terms.w))
    sizes, spread = times(x, w), np.sqrt(times(x * x, w * w))
    (one_sign, mean), total = _from_parts(terms.x, terms.w), times(terms.x, terms.w)
    largest, mean = (np.minimum(size + _WANDER * spread, sizes) for size in (one_sign, mean))
    # Two large terms that cancel may hold the sum at spread / sqrt(2) all the way.
    typical = np.hypot(total, 0.75 * spread) + np.maximum(one_sign - _BY_CHANCE * spread, 0)
    each = largest, mean, np.minimum(typical, largest), sizes
    return _PartialSums(*(size + np.abs(terms.start) for size in each))


def _without_outliers(a: Array) -> Array:
    limit = _OUTLIER * np.abs(a).sum(-1, keepdims=True) / np.maximum(_nonzeros(a), 1)
    return np.where(np.abs(a) > limit, 0.0, a)


def _nonzeros(a: Array) -> Any:
    return np.count_nonzero(a, axis=-1, keepdims=True)


def _trend(terms: Terms) -> Array:
    """How much the ordinary terms add up to, beyond chance. A large total may swallow that."""
    x, w = _without_outliers(terms.x), _without_outliers(terms.w)
    trend: Array = np.maximum(_from_parts(x, w)[0] - _BY_CHANCE * np.sqrt(times(x * x, w * w)), 0)
    return trend


def in_any_order(adder: Adder, operands: Format, total: Value, terms: Terms) -> Value:
    """`total`, which has the bound of float32 to nearest, with what `adder` may add to that."""
    if total.rough or not terms.count:
        return total
    # A tensor core aligns a denormal operand as if it were the smallest normal number.
    least = operands.smallest_normal if adder.alignment else 0.0
    largest, mean, typical, sizes = _partial_sums(terms, least)
    count = _nonzeros(terms.x) + 1  # adding zero is exact
    blocks = np.minimum(count, -(-terms.count // adder.block) + 1) + (not adder.fused)
    # The partial sums that the terms meet, added up. A promoted part starts again from zero.
    met = count * mean
    met = np.minimum(met, (adder.promote + 1) * sizes) if adder.promote else met
    form, slack, sigma = adder.format, np.zeros_like(largest), total.sigma
    if adder.alignment is not None:
        form = form._replace(bits=min(form.bits, adder.alignment + 1))
        slack += 2.0**-adder.alignment * met * (1 + blocks / count)
    worst = form.roundoff * met * blocks / count
    if adder.rounding is not np.rint:
        slack += 2 * worst
    elif form.bits < F32.bits:
        slack += np.minimum(worst, 2 * _trend(terms))
        sigma = sigma + np.nan_to_num(worst * typical / mean) / np.sqrt(3 * blocks)
    slack += count * form.ulp(np.zeros(1))
    slack = np.where(largest > form.largest, np.inf, slack)
    return replace(total.widened(slack), sigma=cleaned(sigma, total.center))
