"""How much a fit says: an edit that predicts little could have fitted by chance."""

import math

import numpy as np

from opgauge.judge.bound import Comparison, Fit
from opgauge.judge.choices import settle
from opgauge.judge.focus import Focus
from opgauge.judge.trial import Hypothesis, Trial
from opgauge.package.dtypes import Array
from opgauge.reference.sites import Edit

# For each edit of an explanation: 8 because the search tries some 2^8, and 8 to spare.
ENOUGH_BITS = 16
MOST_BITS = 8  # from one element, unless it is a float with many more digits that all match
_MOST_ENDS, _ENOUGH_ELEMENTS = 4, 1 << 14
_CLEARLY = 1.9  # allowances; one code is 2
_ROW_SUMS = ("terms", "row sums")  # sites
_A_LITTLE, _LONG_ROW = 8, 16  # in allowances, and in elements


def evidence(trial: Trial, hypothesis: Hypothesis, start: Hypothesis) -> dict[Edit, float]:
    """For each edit of a hypothesis that fits, in bits, how unlikely that is to be chance.

    The bits are those it takes to say which elements the edit moves, and where to.
    """
    fit, bits = trial.fit(hypothesis), {}
    for edit in hypothesis.edits:
        others = tuple(other for other in hypothesis.edits if other != edit)
        if edit.controls and _a_control_fits(trial, hypothesis, edit, start):
            bits[edit] = 0.0
            continue
        without = (
            settle(trial, hypothesis._replace(edits=others))[1] if others else trial.fit(start)
        )
        pairs = zip(fit.comparisons, without.comparisons, strict=True)
        bits[edit] = sum(
            min(max(_bits(*pair), _closer_bits(*pair)), _most_by_rows(edit, *pair))
            for pair in pairs
        )
    return bits


def _most_by_rows(edit: Edit, ours: Comparison, theirs: Comparison) -> float:
    """A wrong sum scales its whole row, which is one piece of news however long the row is. Where
    that is only a little off, many wrong sums come close enough."""
    if edit.at.isdisjoint(_ROW_SUMS) or theirs.excess.max(initial=0) > _A_LITTLE:
        return math.inf
    before = np.nan_to_num(theirs.expected.center / theirs.yardstick)
    moved = np.nan_to_num(ours.expected.center / theirs.yardstick) - before
    moved[np.abs(moved) > 2 * _A_LITTLE] = 0  # it has crossed an edge, as of flushing
    by_factors = np.nansum((moved * before).sum(-1) ** 2 / (before**2).sum(-1))
    if before.shape[-1] < _LONG_ROW or not by_factors > 0.5 * (moved**2).sum():
        return math.inf
    worst = theirs.excess.max(-1)
    return float(np.log2(2 * worst[worst > 1]).sum())


def _a_control_fits(trial: Trial, hypothesis: Hypothesis, edit: Edit, start: Hypothesis) -> bool:
    focus = Focus(trial, start, trial.fit(start))
    for control in edit.controls:
        edits = tuple(control if other == edit else other for other in hypothesis.edits)
        tried = hypothesis._replace(edits=edits)
        if focus.fit(tried).inside and trial.fit(tried).inside:
            return True
    return False


def only_decides_ties(trial: Trial, hypothesis: Hypothesis, edit: Edit) -> bool:
    """Whether one of its edits, by itself, gives results that an honest engine might.

    An edit that replays a sum exactly has to take one side of each tie, and needs such a second
    edit where the engine took the other.
    """
    plain = hypothesis._replace(edits=())
    honest, edited = trial.fit(plain), trial.fit(plain.with_edit(edit), rough=True)
    pairs = zip(honest.comparisons, edited.comparisons, strict=True)
    return all(
        bool((np.abs(ours.expected.center - theirs.expected.center) <= ours.expected.margin).all())
        for ours, theirs in pairs
    )


def _bits(ours: Comparison, theirs: Comparison) -> float:
    value = ours.expected
    blur = value.slack + value.sigma + (ours.half_ulp if value.is_float else 0.5)
    blur = blur + (value.grid.scale / 2 if value.grid and value.is_codes else 0)
    blur = np.where(np.isfinite(value.center), np.maximum(blur, abs(ours.difference)), 1)
    moved = (np.abs(theirs.difference) / blur).ravel()
    # Any change of about the right size mends an element that is barely outside, half the time.
    barely = (theirs.excess < _CLEARLY).ravel()
    is_mended = (theirs.excess > 1) & (np.abs(theirs.difference) > ours.allowance)
    marginal = np.count_nonzero(barely & is_mended.ravel())
    moved = np.where(barely, 0.0, moved)
    chosen = np.flatnonzero(moved > 1)[:_ENOUGH_ELEMENTS]
    if value.is_float and value.grid is None:
        # The same sum over again is no news, but for where its runs end.
        distinct = _unlike(chosen, ours.observed, theirs.expected.center)
        size = round(moved.size * len(distinct) / max(len(chosen), 1))
        ends = min(int(np.count_nonzero(np.diff(moved > 1))), len(chosen), _MOST_ENDS)
        places = max(_choosing(size, len(distinct)), _choosing(moved.size, ends))
        places = min(places, _by_rows(moved.reshape(ours.observed.shape) > 1))
        chosen = distinct
    else:
        # Whatever the cause, the codes one step off are those near a tie: no news there.
        count = np.count_nonzero(moved > (1 if value.grid is None else 3))
        places = _choosing(moved.size, int(count))
    most = np.maximum(_digits(ours.observed.ravel()[chosen]), MOST_BITS)
    each = np.minimum(np.log2(moved[chosen]), most if value.grid is None else MOST_BITS)
    # An edit may have a number in it that was fitted, which one element can't vouch for.
    return places + marginal + float(each.sum() - max(each.max(initial=0) - MOST_BITS, 0))


def _closer_bits(ours: Comparison, theirs: Comparison) -> float:
    """From the elements inside a wide bound too: by chance, an edit brings half of them closer."""
    if not ours.expected.is_float or ours.expected.grid is not None:
        return 0.0
    distinct = np.unique(ours.observed.ravel()[:_ENOUGH_ELEMENTS], return_index=True)[1]
    distinct = _unlike(distinct, ours.observed, theirs.expected.center)
    now, before = (np.abs(part.difference).ravel()[distinct] for part in (ours, theirs))
    closer, farther = np.count_nonzero(now < before / 2), np.count_nonzero(before < now / 2)
    if closer < 2 * farther:
        return 0.0
    return closer + farther - _choosing(int(closer + farther), int(farther))


def _unlike(places: Array, observed: Array, expected: Array) -> Array:
    """One of each set of flat `places` whose values differ only by powers of two."""
    ours, theirs = (np.nan_to_num(array.ravel()[places]) for array in (observed, expected))
    powers = -np.frexp(np.maximum(np.abs(ours), np.abs(theirs)))[1]
    pairs = np.ldexp(ours, powers) + 1j * np.ldexp(theirs, powers)
    unlike: Array = places[np.unique(pairs, return_index=True)[1]]
    return unlike


def _by_rows(moved: Array) -> float:
    """The bits that it takes to pick some rows, and then places in those. Where one row is unlike
    the others, edits of many kinds move just that one."""
    rows = moved.reshape(-1, moved.shape[-1])
    count = int(np.count_nonzero(rows.any(-1)))
    return _choosing(len(rows), count) + _choosing(count * rows.shape[1], int(rows.sum()))


def _choosing(size: int, count: int) -> float:
    """The bits that it takes to pick `count` of `size` places."""
    ways = math.lgamma(size + 1) - math.lgamma(count + 1) - math.lgamma(size - count + 1)
    return ways / math.log(2)


def _digits(numbers: Array) -> Array:
    """How many bits of their significands they use. Round numbers come up for many reasons."""
    significands = np.frexp(np.where(np.isfinite(numbers), numbers, 0))[0]
    whole = np.ldexp(np.abs(significands), 53).astype(np.int64)
    return np.where(whole > 0, 53 - np.log2(np.maximum(whole & -whole, 1)), 0)


def ignores_its_input(recorded: Fit) -> bool:
    """Such an engine matches an edit that skips everything by accident."""
    if all(np.isinf(c.observed).all() for c in recorded.comparisons):  # that takes an overflow
        return False
    return all(
        _is_flat(c.observed) or (_rows_alike(c.observed) and not _rows_alike(c.expected.center))
        for c in recorded.comparisons
        if not c.inside or recorded.inside
    )


def is_drowned(fit: Fit) -> bool:
    """Whether zeros would fit as well. Any edit that loses the signal gives that."""
    return all(bool((np.abs(c.expected.center) <= c.allowance).all()) for c in fit.comparisons)


def _is_flat(outputs: Array) -> bool:
    return bool(not outputs.any() or np.isnan(outputs).all())


def _rows_alike(outputs: Array) -> bool:
    matrix = outputs.reshape(-1, max(outputs.shape[-1], 1) if outputs.ndim > 1 else 1)
    matrix = np.nan_to_num(matrix.T if len(matrix) == 1 else matrix, nan=np.pi)
    return bool((matrix == matrix[:1]).all())
