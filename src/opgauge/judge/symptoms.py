"""What can be said of a mismatch without knowing its cause."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from opgauge.judge import resolution
from opgauge.judge.bound import HOPELESS, Comparison, Fit
from opgauge.judge.observation import place_of_largest
from opgauge.judge.trial import Trial
from opgauge.package.dtypes import Array, describe, is_float
from opgauge.results import Result

_EXPLAINED = 0.97  # of the squared error, for it to be called a gain or an offset


DOUBTFUL_GOLDEN = "Golden itself is outside the bound: suspect the package, or opgauge."


def described(result: Result, trial: Trial, fit: Fit) -> Result:
    """With a summary of outputs that don't fit, their worst element and the errors' pattern."""
    number, observation = fit.worst(), trial.observation
    if fit.inside:
        number = next(n for n, comparison in enumerate(fit.comparisons) if comparison.drift())
    part = fit.comparisons[number]
    batch, output = divmod(number, len(trial.batches[0].observed))
    at = place_of_largest(part.excess)
    call = trial.batches[batch].calls[at[0]]
    worst = replace(
        observation.element(call, output, at[1:]),
        reference=float(part.expected.center[at]),
        allowance=float(part.allowance[at]),
    )
    given = observation.calls[call].inputs
    if all(step.formula.elementwise for step in trial.reference.steps):
        with contextlib.suppress(ValueError):  # an input that this output doesn't depend on
            shape = part.observed.shape[1:]
            worst = replace(
                worst, inputs=tuple(float(np.broadcast_to(x, shape)[at[1:]]) for x in given)
            )
    return replace(
        result,
        message=_summary(fit, part, at),
        details=(*_places(part.excess > 1), *_trend(part)),
        outside=fit.outside,
        resolution=resolution.of_fit(trial, fit),
        inputs=tuple(describe(x.dtype, x.shape) for x in given),
        worst=worst,
        accuracy=observation.accuracy(),
    )


def _summary(fit: Fit, part: Comparison, at: tuple[int, ...]) -> str:
    if fit.inside:
        return f"each error is inside the bound, but {fit.drift}"
    message = f"{fit.outside} of {sum(c.observed.size for c in fit.comparisons)} outputs "
    message += "are outside the bound" if part.expected.is_float else "are wrong"
    if abs(part.difference[at]) >= HOPELESS:
        return message
    if (grid := part.expected.grid) is not None:
        steps = np.abs(part.difference[part.excess > 1]).max() / np.max(grid.scale)
        return message + (f", by up to {steps:.3g} codes" if steps > 1.01 else ", by one code")
    # Where the reference is zero, the allowance is too, and their ratio says nothing.
    if part.expected.is_float and part.excess[at] < 1e12:
        return f"{message}, by up to {part.excess[at]:.3g} times"
    return message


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


def _border(bad: Any) -> int | None:
    """How far into an image its errors reach, if they leave much of it clean."""
    depths = range(1, min(bad.shape) // 3 + 1)
    return next((n for n in depths if not bad[n:-n, n:-n].any()), None)


def _places(outside: Array) -> Iterator[str]:
    """`outside` has a first axis over the calls, and then the output's own."""
    if not outside.any():
        return
    rank = outside.ndim - 1
    nouns = {1: ["element"], 2: ["row", "column"]}.get(rank) or ["position"] * rank
    spans = []
    for axis, noun in enumerate(["call", *nouns]):
        if span := _span(outside.any(tuple(set(range(outside.ndim)) - {axis})), noun):
            spans.append(f"{span} along axis {axis - 1}" if noun == "position" else span)
    if spans:
        yield f"The errors lie only in {' and '.join(spans)}."
    elif rank > 2 and (depth := _border(outside.any(tuple(range(rank - 1))))):
        yield f"The errors lie only within {depth} of the borders of the last two axes."
    else:
        yield "The errors are spread over the whole output."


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
    held = part.observed[part.excess > 1]
    limits = {"below": part.observed.min(), "above": part.observed.max()}
    if not part.observed.any():
        yield "Every output is zero."
    elif held.size > 3 and np.isin(held, list(limits.values())).all():
        sides = (f"{side} at {limit:.6g}" for side, limit in limits.items() if limit in held)
        yield f"They look clamped from {' and from '.join(sides)}."
    elif (
        abs(1 + gain) > 1e-3
        and gain
        and np.sum((error - gain * center) ** 2) <= (1 - _EXPLAINED) * (error @ error)
    ):
        factor = round(1 + gain, 2 - math.floor(math.log10(abs(gain))))  # three digits of the gain
        left = np.abs(error - gain * center) > 2 * part.allowance[usable]
        how = "roughly " * bool(left.any())
        yield f"It is {how}a gain: the outputs are {factor} times the reference."
    elif np.sum((error - error.mean()) ** 2) <= (1 - _EXPLAINED) * (error @ error):
        left = np.abs(error - error.mean()) > 2 * part.allowance[usable]
        yield f"It is {'roughly ' * bool(left.any())}an offset of {error.mean():+.3g}."
    else:
        yield "It is neither a gain nor an offset."
