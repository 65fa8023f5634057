"""A tighter bound for a chain of sums, from samples of the errors that one hands to the next.

Carrying a margin through a layer multiplies it by the sum of a row's weight magnitudes, so after
a few layers, or steps of a recurrence, it allows anything. Real errors don't grow like that,
since weights have signs. So the graph is evaluated several times more, each time with every
error that is handed on replaced by a sample of its full size. See docs/bound.md.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from opgauge.numerics.formats import FORMATS
from opgauge.numerics.value import Value

RANDOM_RUNS = 16
# Two more runs have errors that lean: all upward, and all away from zero.
RUNS = RANDOM_RUNS + 2
# An estimate from 16 runs is too low by this factor, times 8 sigmas, with a chance of 3e-11.
_SIGMAS_PER_SAMPLE = 2.0


class Sampler:
    """For the runs numbered `runs`, which lie one after another along the axis of the calls."""

    def __init__(self, runs: Sequence[int], calls: int) -> None:
        self._run = np.repeat(runs, calls)
        self._random = np.random.default_rng(runs[0])

    def __call__(self, x: Value) -> Value:
        held = x.held()
        if held.exact or not x.is_float or len(x.center) != len(self._run):
            return x
        run = self._run.reshape(-1, *[1] * x.ndim)
        signs = 2.0 * self._random.integers(0, 2, (2, *x.center.shape), np.int8) - 1
        signs = np.where(run == RANDOM_RUNS, 1.0, signs)
        signs = np.where(run == RANDOM_RUNS + 1, np.sign(x.center), signs)
        error = signs[0] * held.slack + signs[1] * held.sigma
        unlimited = ~np.isfinite(error)
        center = x.center + np.where(unlimited, 0.0, error)
        return Value(center, x.dtype, np.where(unlimited, np.inf, 0.0) if unlimited.any() else 0.0)


def is_wide(y: Value) -> bool:
    """Whether its margin is so much more than the rounding of the result that sampling may pay."""
    if not y.is_float or y.grid is not None or y.exact:
        return False
    size = np.abs(np.nan_to_num(y.center, posinf=0, neginf=0)).mean()
    return not np.mean(y.margin) <= max(FORMATS[y.dtype].roundoff, 2.0**-16) * size


def tightened(worst: Value, exact: Value, runs: Sequence[Value]) -> Value:
    """The narrower of the worst case and of what the `runs` show, for each element."""

    def stacked(field: Callable[[Value], object]) -> np.ndarray:
        arrays = [np.broadcast_to(field(run), run.center.shape) for run in runs]  # type: ignore[call-overload]
        return np.concatenate(arrays).reshape(RUNS, *worst.center.shape)

    if not is_wide(worst) or sum(len(run.center) for run in runs) != RUNS * len(worst.center):
        return worst
    moved = np.abs(stacked(lambda run: run.center) - exact.center)
    # What the last step adds is not handed on, so it has not been sampled.
    slack = stacked(lambda run: run.margin).max(0) + 2 * moved[RANDOM_RUNS:].max(0)
    sigma = _SIGMAS_PER_SAMPLE * np.sqrt(np.mean(moved[:RANDOM_RUNS] ** 2, 0))
    sampled = Value(exact.center, worst.dtype, slack, sigma)
    # Where the worst case is the narrower, it counts as slack, so `sigma` has one meaning.
    better = sampled.margin < worst.margin
    return replace(
        worst,
        center=np.where(better, exact.center, worst.center),
        slack=np.where(better, slack, worst.margin),
        sigma=np.where(better, sigma, 0.0),
    )
