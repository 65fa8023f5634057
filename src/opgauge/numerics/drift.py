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
_BY_CHANCE = 3.5  # in the same: what `_one_sign` gives for terms of random signs
_OUTLIER = 3.0  # in mean sizes of a row


def _one_sign(x: Array, w: Array) -> Array:
    """The largest sum of any of the runs, or of any of the lanes."""
    count = x.shape[-1]
    run = max(-(-count // _PARTS), 1)
    runs = [np.s_[..., first : first + run] for first in range(0, count, run)]
    sizes = sum(np.abs(times(x[part], w[part])) for part in runs)
    if count > _PARTS:
        lanes = (np.ascontiguousarray(np.moveaxis(in_blocks(a, _PARTS), -1, 0)) for a in (x, w))
        sizes = np.maximum(sizes, sum(map(np.abs, map(times, *lanes))))
    largest: Array = (sizes + np.abs(times(x, w))) / 2
    return largest


class _PartialSums(NamedTuple):
    """Their sizes, with the bias."""

    largest: Array
    typical: Array  # a root mean square
    all_terms: Array  # the sum of the terms' sizes


def _partial_sums(terms: Terms, least: float) -> _PartialSums:
    """An operand counts as at least `least`, unless it is zero."""
    x, w = (np.where(a == 0, 0.0, np.maximum(np.abs(a), least)) for a in (terms.x, terms.w))
    sizes, spread = times(x, w), np.sqrt(times(x * x, w * w))
    one_sign, total = _one_sign(terms.x, terms.w), times(terms.x, terms.w)
    largest = np.minimum(one_sign + _WANDER * spread, sizes)
    # Two large terms that cancel may hold the sum at spread / sqrt(2) all the way.
    typical = np.hypot(total, 0.75 * spread) + np.maximum(one_sign - _BY_CHANCE * spread, 0)
    start = np.abs(terms.start)
    return _PartialSums(largest + start, np.minimum(typical, largest) + start, sizes + start)


def _without_outliers(a: Array) -> Array:
    limit = _OUTLIER * np.abs(a).sum(-1, keepdims=True) / np.maximum(_nonzeros(a), 1)
    return np.where(np.abs(a) > limit, 0.0, a)


def _nonzeros(a: Array) -> Any:
    return np.count_nonzero(a, axis=-1, keepdims=True)


def _trend(terms: Terms) -> Array:
    """How much the ordinary terms add up to, beyond chance. A large total may swallow that."""
    x, w = _without_outliers(terms.x), _without_outliers(terms.w)
    trend: Array = np.maximum(_one_sign(x, w) - _BY_CHANCE * np.sqrt(times(x * x, w * w)), 0)
    return trend


def in_any_order(adder: Adder, operands: Format, total: Value, terms: Terms) -> Value:
    """`total`, which has the bound of float32 to nearest, with what `adder` may add to that."""
    if total.rough or not terms.count:
        return total
    # A tensor core aligns a denormal operand as if it were the smallest normal number.
    least = operands.smallest_normal if adder.alignment else 0.0
    largest, typical, sizes = _partial_sums(terms, least)
    count = _nonzeros(terms.x) + 1  # adding zero is exact
    blocks = np.minimum(count, -(-terms.count // adder.block) + 1) + (not adder.fused)
    # The partial sums that the terms meet, added up. A promoted part starts again from zero.
    met = count * largest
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
        sigma = sigma + np.nan_to_num(worst * typical / largest) / np.sqrt(3 * blocks)
    slack += count * form.ulp(np.zeros(1))
    slack = np.where(largest > form.largest, np.inf, slack)
    return replace(total.widened(slack), sigma=cleaned(sigma, total.center))
