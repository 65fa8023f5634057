"""What can be said of a mismatch without knowing its cause."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from opgauge.judge.bound import HOPELESS, Comparison, Fit
from opgauge.judge.observation import Observation
from opgauge.judge.trial import Trial
from opgauge.package.dtypes import Array, is_float
from opgauge.results import Element

_EXPLAINED = 0.9  # of the squared error, for it to be called a gain or an offset


def _element(
    observation: Observation, call: int, output: int, index: tuple[int, ...], *bound: float | None
) -> Element:
    engine, golden, precise = (
        None if side is None else float(side[call][output][index])
        for side in (observation.engine, observation.golden, observation.precise)
    )
    assert engine is not None and golden is not None  # noqa: PT018
    key = observation.calls[call].output_keys[output]
    return Element(key, index, engine, golden, precise, *(bound or (None, None)))


def _argmax(array: Array) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(array.argmax(), array.shape)))


def under_bound(trial: Trial, fit: Fit) -> tuple[str, Element, list[str]]:
    """A one-line summary, the worst element, and the pattern of the errors."""
    number = fit.worst()
    if fit.inside:
        number = next(n for n, comparison in enumerate(fit.comparisons) if comparison.drift())
    part = fit.comparisons[number]
    batch, output = divmod(number, len(trial.batches[0].observed))
    at = _argmax(part.excess)
    expected = float(part.expected.center[at]), float(part.allowance[at])
    worst = _element(
        trial.observation, trial.batches[batch].calls[at[0]], output, at[1:], *expected
    )
    if fit.inside:
        message = f"each error is inside the bound, but {fit.drift}"
    else:
        message = f"{fit.outside} of {sum(c.observed.size for c in fit.comparisons)} outputs "
        message += "are outside the bound" if is_float(part.expected.dtype) else "are wrong"
        if part.expected.grid is not None and abs(part.difference[at]) < HOPELESS:
            steps = np.abs(part.difference[part.excess > 1]).max() / np.max(
                part.expected.grid.scale
            )
            message += f", by up to {steps:.3g} codes" if steps > 1.01 else ", by one code"
        elif is_float(part.expected.dtype) and abs(part.difference[at]) < HOPELESS and expected[1]:
            message += f", by up to {part.excess[at]:.3g} times"
    return message, worst, [*_places(part.excess > 1), *_trend(part)]


def under_ratio(observation: Observation) -> Element | None:
    """The element that is farthest from golden."""
    worst, largest = None, 0.0
    for call, (ours, golden) in enumerate(zip(observation.engine, observation.golden, strict=True)):
        for output, pair in enumerate(zip(ours, golden, strict=True)):
            e, g = (array.astype(np.float64) for array in pair)
            error = np.nan_to_num(np.abs(e - g), nan=HOPELESS)
            error = np.where((e == g) | (np.isnan(e) & np.isnan(g)), 0, error)
            if error.max(initial=0) > largest:
                worst, largest = _element(observation, call, output, _argmax(error)), error.max()
    return worst


def _span(bad: Any, noun: str) -> str | None:
    """Where the set entries of `bad` lie, if that is worth saying."""
    indices, size = np.flatnonzero(bad), len(bad)
    first, last, count = indices[0], indices[-1], len(indices)
    steps = set(np.diff(indices))
    if count == size:
        return None
    if count == 1:
        return f"the last {noun} ({last})" if last == size - 1 else f"{noun} {first}"
    if steps == {1}:
        tail = f"the last {count} of {size} {noun}s"
        return tail if last == size - 1 else f"{noun}s {first} to {last} of {size}"
    if len(steps) == 1 and count > 3:
        return f"{noun}s {first} to {last} in steps of {steps.pop()}"
    if count <= 6:
        return f"{noun}s {', '.join(map(str, indices))} of {size}"
    return None


def _places(outside: Array) -> Iterator[str]:
    """`outside` is [calls, ..., columns]."""
    if not outside.any():
        return
    grid = outside.reshape(len(outside), -1, outside.shape[-1] if outside.ndim > 1 else 1)
    axes = {"call": (1, 2), "row": (0, 2), "column": (0, 1)}
    spans = [span for noun, others in axes.items() if (span := _span(grid.any(others), noun))]
    yield (
        f"The errors lie only in {' and '.join(spans)}."
        if spans
        else ("The errors are spread over the rows and columns.")
    )


def _trend(part: Comparison) -> Iterator[str]:
    hopeless = np.abs(part.difference) >= HOPELESS
    if hopeless.any():
        nans, infinities = (
            int(test(part.observed[hopeless]).sum()) for test in (np.isnan, np.isinf)
        )
        finite = hopeless.sum() - nans - infinities
        counts = {"NaN": nans, "infinite": infinities, "finite": finite}
        wrong = " and ".join(f"{count} {kind}" for kind, count in counts.items() if count)
        yield f"There are {wrong} values where there should be none."
    usable = ~hopeless & np.isfinite(part.expected.center)
    error, center = part.difference[usable], part.expected.center[usable]
    if not (part.excess[usable] > 1).any() and hopeless.any():
        return
    if not is_float(part.expected.dtype):
        low, high = np.count_nonzero(error < 0), np.count_nonzero(error > 0)
        yield f"{low} are too low and {high} too high, by at most {np.abs(error).max():.0f}."
        return
    gain = (error @ center) / (center @ center) if center.any() else 0.0
    if not part.observed.any():
        yield "Every output is zero."
    elif gain and np.sum((error - gain * center) ** 2) <= (1 - _EXPLAINED) * (error @ error):
        factor = round(1 + gain, 2 - math.floor(math.log10(abs(gain))))  # three digits of the gain
        yield f"It is a gain: the outputs are {factor} times the reference."
    elif np.sum((error - error.mean()) ** 2) <= (1 - _EXPLAINED) * (error @ error):
        yield f"It is an offset of {error.mean():+.3g}."
    else:
        yield "It is neither a gain nor an offset."
