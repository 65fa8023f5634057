"""What a pass is worth: the smallest error that would not have passed.

On some data rounding alone may move a result as far as a fault does, and then being inside the
bound shows nothing. So where the allowance is wider than `COARSEST`, a pass also needs outputs
that are that close to the exact result, or to PyTorch's. Any others are `inconclusive`.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from opgauge.judge import ratio
from opgauge.judge.bound import Comparison, Fit
from opgauge.judge.observation import Observation
from opgauge.judge.trial import Hypothesis, Trial
from opgauge.numerics.formats import same
from opgauge.package.dtypes import Array, is_float
from opgauge.results import Result, Verdict

COARSEST = 0.05
_SHORTEST_ROW = 16  # in a shorter one, the results may all be small by chance


class Worth(NamedTuple):
    resolution: float
    doubt: str | None = None  # why it is no pass, if it is none

    def of(self, result: Result, observation: Observation, bad: Verdict = "inconclusive") -> Result:
        result = replace(result, resolution=self.resolution)
        if self.doubt is None:
            return result
        worst, accuracy = observation.farthest_from_golden(), observation.accuracy()
        return replace(result, verdict=bad, message=self.doubt, worst=worst, accuracy=accuracy)


def share(errors: Array, of: Array) -> float:
    """The RMS of `errors` as a share of the RMS `of`, where that is finite. 0 if it is all zero."""
    if not (finite := np.isfinite(of)).all():
        errors, of = errors[finite], of[finite]
    if not (largest := float(np.abs(of).max(initial=0))):
        return 0.0
    ours, theirs = (array.ravel() / largest for array in (errors, of))
    result = math.sqrt(float(ours @ ours) / float(theirs @ theirs))
    return math.inf if math.isnan(result) else result


def pooled(trial: Trial, arrays: Sequence[Array]) -> list[Array]:
    """From one array for each output of each batch, one for each output."""
    count = len(trial.batches[0].observed)
    parts = (arrays[output::count] for output in range(count))
    return [np.concatenate([array.ravel() for array in own]) for own in parts]


def of_fit(trial: Trial, fit: Fit) -> float:
    """No error of a larger RMS can stay within every element's allowance."""
    allowances = pooled(trial, [c.allowance for c in fit.comparisons])
    centers = pooled(trial, [c.expected.center for c in fit.comparisons])
    return max(map(share, allowances, centers), default=0.0)


def with_worth(result: Result, trial: Trial, hypothesis: Hypothesis, fit: Fit) -> Result:
    """For outputs that fit: with their resolution, and `inconclusive` if that is due."""
    return _under_bound(trial, hypothesis, fit).of(result, trial.observation)


def _under_bound(trial: Trial, hypothesis: Hypothesis, fit: Fit) -> Worth:
    resolution = of_fit(trial, fit)
    if resolution <= COARSEST:
        return _in_ruined_rows(trial, hypothesis, fit, resolution)
    exact = [_near(c) for c in trial.fit(hypothesis, rough=True).comparisons]
    sides = (t.batches for t in (trial, trial.of_golden()))
    engine, golden = ([array for batch in side for array in batch.observed] for side in sides)
    outputs = zip(*(pooled(trial, side) for side in (engine, golden, exact)), strict=True)
    worth = _capped(resolution, outputs, "rounding may move a result")
    return worth if worth.doubt else _in_ruined_rows(trial, hypothesis, fit, worth.resolution)


def _in_ruined_rows(trial: Trial, hypothesis: Hypothesis, fit: Fit, resolution: float) -> Worth:
    """The cap holds for each row too, since one row in a thousand hardly shows in the whole."""
    for number, part in enumerate(fit.comparisons):
        has_rows = part.observed.ndim > 2 and part.observed.shape[-1] >= _SHORTEST_ROW
        if not has_rows or not part.expected.is_float or part.expected.grid:
            continue
        widest, usual = part.allowance.max(initial=0), part.allowance.mean()
        if resolution < COARSEST and resolution * widest <= COARSEST * usual:
            continue  # no allowance is far enough above the others
        exact = trial.fit(hypothesis, rough=True).comparisons[number].expected.center
        center = np.where(np.isfinite(exact), exact, 0.0)
        size = np.sqrt(np.maximum(np.mean(center**2, -1), np.mean(center**2)))
        rows = np.sqrt(np.mean(part.allowance**2, -1)) > COARSEST * size
        if not (rows := rows & (size > 0)).any():
            continue
        golden = [array for b in trial.of_golden().batches for array in b.observed][number]
        gaps = (np.sqrt(np.mean((part.observed - own) ** 2, -1)) for own in (exact, golden))
        if (off := np.nanmax(np.fmin(*gaps)[rows] / size[rows], initial=0)) > COARSEST:
            doubt = f"a row is {_how_far(off)}, but on its data rounding may move it that far"
            return Worth(resolution, f"{doubt}, so it can't tell right from wrong")
    return Worth(resolution)


def _near(part: Comparison) -> Array:
    """The exact result. A code that is one step from it is a tie, which the bound has judged."""
    y = part.expected
    step = y.grid.scale if y.grid and y.is_codes else float(not y.is_float)
    return np.where(np.abs(part.difference) < 1.01 * step, part.observed, y.center)


def under_ratio(observation: Observation, dtype_floor: bool) -> Worth:
    """For outputs that keep to the ratio rule."""
    floats = [output for output in observation.pooled() if is_float(output[1].dtype)]
    resolution = max((ratio.resolution(g, p, dtype_floor) for _, g, p in floats), default=0.0)
    if resolution <= COARSEST:
        return Worth(resolution)
    outputs = (tuple(array.astype(np.float64) for array in output) for output in floats)
    return _capped(resolution, outputs, "the ratio rule lets a result move")


def _capped(resolution: float, outputs: Iterator[tuple[Array, ...]], freedom: str) -> Worth:
    off = 0.0
    for engine, golden, exact in outputs:
        from_exact = share(engine - exact, exact)
        equal = same(engine, golden)
        # An all-zero golden has no size that another output could be close to.
        from_golden = 0 if equal.all() else share(engine - golden, golden) or math.inf
        off = max(off, from_exact if from_golden > COARSEST else 0)
    if off <= COARSEST:
        return Worth(COARSEST)
    return Worth(
        resolution,
        f"the outputs are {_how_far(off)}, but on this data {freedom} that far, so it can't tell "
        "right from wrong",
    )


def far_off(trial: Trial, recorded: Fit) -> str | None:
    """How far the outputs are from the reference, if that is more than `COARSEST`."""
    errors = pooled(trial, [c.difference for c in recorded.comparisons])
    expected = pooled(trial, [c.expected.center for c in recorded.comparisons])
    off = max(map(share, errors, expected), default=0.0)
    return _how_far(off) if off > COARSEST else None


def _how_far(off: float) -> str:
    return f"{off:.0%} off" if off < 10 else "far off"


def plainly_wrong(trial: Trial, recorded: Fit) -> str | None:
    """What the outputs look like, if it is something that no allowed cause may excuse."""
    observed = pooled(trial, [c.observed for c in recorded.comparisons])
    expected = pooled(trial, [c.expected.center for c in recorded.comparisons])
    for ours, theirs in zip(observed, expected, strict=True):
        finite = np.isfinite(ours) & np.isfinite(theirs)
        ours, theirs = ours[finite], theirs[finite]
        if (off := share(ours - theirs, theirs)) <= COARSEST:
            continue
        if not ours.any():
            return "all zero"
        gain = (ours @ theirs) / (theirs @ theirs)
        if gain < 0.6 and share(ours - gain * theirs, theirs) < COARSEST * off:
            return f"{gain:.2g} times the reference"
        if share(np.sort(ours) - np.sort(theirs), theirs) < 0.01 * off:
            return "the reference's in another order"
    return None
