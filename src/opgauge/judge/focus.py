"""A small part of a method's outputs that holds its worst errors, to try hypotheses on cheaply."""

import math
from functools import cached_property

import numpy as np

from opgauge.judge.bound import HOPELESS, Fit, distance
from opgauge.judge.trial import Batch, Hypothesis, Trial
from opgauge.package.dtypes import Array
from opgauge.reference.window import WHOLE, Window

_TERMS = 2048  # the rows of a focus take in about this many input elements together
_FEWEST, _MOST_ROWS, _MOST_COLUMNS = 24, 16, 256
_CALLS = 0  # the axis that runs over the calls


class Focus:
    """`start` is the hypothesis that gave `whole`. Its allowances are the yardstick."""

    def __init__(self, trial: Trial, start: Hypothesis, whole: Fit) -> None:
        self.trial, self.start, self.whole = trial, start, whole
        worst = whole.worst()
        batch = trial.batches[worst // len(trial.batches[0].observed)]
        chosen = _telling_indices(trial, batch, whole.comparisons[worst].excess)
        calls = chosen.pop(_CALLS, np.arange(len(batch.calls)))
        observed = [array[calls] for array in batch.observed]
        self.batch = Batch([batch.calls[c] for c in calls], batch.inputs.of_calls(calls), observed)
        sizes = {axis: observed[0].shape[axis] for axis in chosen}
        self.window = Window(chosen, sizes) if chosen else WHOLE
        self._observed = [self.window.crop_array(array) for array in observed]
        self._known: dict[tuple[Hypothesis, bool], Fit] = {}
        self._room = 1 << 20  # for so many more elements in `_known`
        self.yardstick = self.fit(start)

    def fit(self, hypothesis: Hypothesis, rough: bool = False) -> Fit:
        if (fit := self._known.get((hypothesis, rough))) is None:
            fit = self.trial.compare(self.batch, hypothesis, self.window, rough, self._observed)
            self._room -= sum(array.size for array in self._observed)
            if self._room > 0:
                self._known[hypothesis, rough] = fit
        return fit

    def errors(self, hypothesis: Hypothesis) -> Array:
        """What a hypothesis leaves unexplained, in the yardstick's allowances."""
        return self.yardstick.errors_of(self.fit(hypothesis, rough=True))

    def between(self, one: Hypothesis, other: Hypothesis) -> Array:
        """How far two hypotheses are apart, in the yardstick's allowances."""
        fits = (self.yardstick, self.fit(one, rough=True), self.fit(other, rough=True))
        sides = zip(*(fit.comparisons for fit in fits), strict=True)
        gaps = [own.measure(a.difference - b.difference).ravel() for own, a, b in sides]
        return np.concatenate(gaps)

    def is_near(self, hypothesis: Hypothesis) -> bool:
        """Whether a hypothesis has nearly all values right. Ties may put a few far off."""
        errors = self.errors(hypothesis)
        return bool(np.count_nonzero(errors > 1) <= errors.size / 2)

    @cached_property
    def start_errors(self) -> Array:
        """Bounds move an undecided value to the middle of its two, and `errors` has no bounds."""
        return self.errors(self.start)

    @cached_property
    def error_size(self) -> float:
        """At the start. A few gross errors, which may be a second fault's, don't raise it."""
        errors = self.start_errors
        wrong = np.sort(errors[errors >= min(errors.max(), 1)])
        return float(min(errors.mean(), wrong[len(wrong) // 2]))

    @cached_property
    def distance(self) -> float:
        """At the start."""
        return min(self.yardstick.distance, distance(self.start_errors)) or self.yardstick.distance


def _telling_indices(trial: Trial, batch: Batch, excess: Array) -> dict[int, Array]:
    """By axis, for those axes that are not taken whole."""
    if not excess.size:
        return {}
    widths = (x.shape[-1] for x in batch.inputs.values.values() if x.shape)
    depth = trial.sizes.get("K") or max(widths, default=1)
    rows, counts = min(max(_TERMS // max(depth, 1), 2), _MOST_ROWS), {}
    others = [_CALLS]
    if len(batch.observed) == 1 and excess.ndim > 1:
        steps = [step for step in trial.reference.steps if not step.formula.elementwise]
        channels = steps[-1].formula.channel_axis if steps else -1
        channels = max(channels - excess.ndim + 1 if channels >= 0 else channels, 1 - excess.ndim)
        counts[channels] = (16 if depth <= 512 else 8) if trial.sizes else _MOST_COLUMNS
        others += [axis for axis in range(1 - excess.ndim, 0) if axis != channels]
        rows = max(rows, _FEWEST // max(min(counts[channels], excess.shape[channels]), 1))
    others.sort(key=lambda axis: excess.shape[axis])
    for left, axis in zip(range(len(others), 0, -1), others, strict=True):
        counts[axis] = min(excess.shape[axis], math.ceil(rows ** (1 / left)))
        rows = max(rows // counts[axis], 1)
    chosen = {}
    # Where most are wrong, the worst are merely unlucky, and any change would seem to mend them.
    is_dense = np.count_nonzero(excess > 1) > excess.size / 3 and excess.max() < HOPELESS
    for axis, count in reversed(counts.items()):
        if count < excess.shape[axis]:
            badness = np.moveaxis(excess, axis, 0).reshape(excess.shape[axis], -1).max(1)
            wrong = np.flatnonzero(badness > 1)
            chosen[axis] = _spread(wrong, count) if is_dense else _telling(badness, count)
            excess = excess.take(chosen[axis], axis)
    return chosen


def _telling(badness: Array, count: int) -> Array:
    """Half of them the worst, and the rest spread evenly."""
    worst = np.argsort(-badness, kind="stable")[: (count + 1) // 2]
    return np.union1d(worst, _spread(np.arange(len(badness)), count // 2))


def _spread(indices: Array, count: int) -> Array:
    return np.unique(indices[np.linspace(len(indices) - 1, 0, count).astype(int)])
