"""Sums whose rounding errors lean one way, and so do not average out.

Adding a term to a large total rounds the term to the total's last place. Terms that are alike
to within that place all round the same way: a flat image, a padded batch, a pattern of two
values. So do terms too small to register. A sample of each row tells how many there are.

On random data this adds nothing, up to some hundred thousand terms. On a constant row it comes to
the worst case.
"""

import math
from functools import cached_property, lru_cache

import numpy as np

from opgauge.package.dtypes import Array

SHORT = 16  # so few terms can't lean by more than the allowance for random errors
LONG = 128  # nor can fewer than this on a ramp
_WIDER = 8  # a smooth distribution has this many times as many pairs in bins this much wider


@lru_cache(maxsize=64)
def _sampled_columns(count: int) -> Array:
    """Enough to see a share of 100 / count of the pairs, from which on leaning matters."""
    size = min(count, max(64, 2 * math.isqrt(count)))
    return np.sort(np.random.default_rng(0).choice(count, size, replace=False))


class Likeness:
    """Of the magnitudes of some rows, [..., K]. Results are [..., 1]."""

    def __init__(self, magnitudes: Array, unit: float, are_terms: bool = False) -> None:
        """`are_terms`: they are added as they are, and not multiplied by anything first."""
        count = magnitudes.shape[-1]
        # In last places of the total, if all the terms had one sign.
        place = 2 * unit * (magnitudes @ np.ones((count, 1)))
        sample = magnitudes[..., _sampled_columns(count)]
        if are_terms:  # a term that is a whole number of last places is added exactly
            last = 2.0 ** np.floor(np.log2(place))
            sample = np.where(np.fmod(sample, last) == 0, 0.0, sample)
        self._sample = sample / np.where((place > 0) & (place < np.inf), place, np.inf)
        if not np.isfinite(place).all():
            self._sample = np.nan_to_num(self._sample)

    @cached_property
    def tiny(self) -> Array:
        """How much of a rounding step each term loses, on average, by being too small."""
        small = self._sample * (self._sample < 1)
        mean: Array = np.minimum(2 * small, 1).mean(-1, keepdims=True)
        return mean

    @cached_property
    def alike(self) -> Array:
        """The share of the pairs of terms that are alike, beyond what a smooth spread has."""
        ordered, size = np.sort(self._sample), self._sample.shape[-1]
        close = _pairs(ordered, 1)
        by_chance = _pairs(ordered, _WIDER) / _WIDER if close.max(initial=0) > 2 else 0.0
        # Two pairs more stand for a lean of a fifth of the random errors, which those cover.
        excess = (close - by_chance - 3 * np.sqrt(by_chance) - 2) * _WIDER / (_WIDER - 1)
        share: Array = np.maximum(excess, 0) / (size * (size - 1) / 2)
        return share


def _pairs(ordered: Array, width: int) -> Array:
    """How many pairs of each sorted row share a bin. Tiny terms are counted apart."""
    bins, size = np.floor(ordered * (1 / width)).ravel(), ordered.shape[-1]
    same = (bins[1:] == bins[:-1]) & (ordered.ravel()[:-1] >= 1)
    same[size - 1 :: size] = False  # across two rows
    # The n-th of a run of like neighbours pairs with n earlier terms.
    at = np.flatnonzero(same)
    counted = np.arange(1, len(at) + 1)
    before = np.maximum.accumulate((counted - 1) * (np.diff(at, prepend=-2) > 1))
    pairs = np.bincount(at // size, counted - before, ordered.size // size)
    return pairs.reshape(*ordered.shape[:-1], 1)


def leaning_steps(count: int, alike: Array | float, tiny: Array | float) -> Array:
    """By how many rounding steps a sum of `count` terms may lean.

    A group of c like terms errs by c times one error, which is a fifth of a step on average.
    Groups err independently, and sum(c^2) is count^2 * alike. So twice its root is ten standard
    deviations. The first sqrt(count) steps are within the allowance for random errors.
    """
    steps = count * np.minimum(2 * np.sqrt(alike) + tiny, 1)
    beyond: Array = np.maximum(steps - math.sqrt(count), 0)
    return beyond


def in_turn(terms: Array) -> Array:
    """The largest error that a float32 sum of each row has on its way, from either end.

    On a ramp no two terms are alike, but what they lose to the total's last place may be.
    """
    narrow, worst = terms.astype(np.float32), np.zeros(())
    for rows in (narrow, narrow[..., ::-1]):
        errors = np.abs(rows.cumsum(-1) - rows.cumsum(-1, np.float64))
        worst = np.fmax(worst, np.where(np.isfinite(errors), errors, 0).max(-1, keepdims=True))
    return worst


def beyond_chance(error: Array, sigma: Array) -> Array:
    """What to allow for an error that was seen, if a like kernel may have twice as much. On
    random data it is nothing."""
    beyond: Array = np.maximum(2 * error - 4 * sigma, 0)
    return beyond


def of_a_running_mean(rows: Array) -> Array:
    """About the largest error that Welford's mean has on its way. On a ramp all its steps are
    alike. Each rounding fades as later terms come in."""
    counts = np.arange(1, rows.shape[-1] + 1)
    means = rows.cumsum(-1) / counts
    steps, before = np.diff(means), means[..., :-1].astype(np.float32)
    lost = np.nan_to_num((before + steps.astype(np.float32)) - (before + steps), posinf=0, neginf=0)
    errors: Array = np.abs((lost * counts[1:]).cumsum(-1) / counts[1:]).max(-1, keepdims=True)
    return errors
