"""A method's errors in about a kilobyte: statistics, a histogram and a heat map.

An error is measured in allowances, and then sorted into a level. The levels are part of the JSON
format: 0 is exact, each of the next reaches half a decade further, and the last is not finite.
"""

import math
from collections.abc import Sequence

import numpy as np

from opgauge.judge import ratio
from opgauge.judge.bound import HOPELESS, Fit
from opgauge.judge.observation import Observation
from opgauge.judge.trial import Trial
from opgauge.numerics.formats import same
from opgauge.package import limits
from opgauge.package.dtypes import Array, is_float, short_name
from opgauge.results import Profile, Statistics

# The highest error of each level but the last. 1 is the bound.
EDGES = (0.0, *(10 ** (half / 2) for half in range(-5, 13)), HOPELESS / 2)
MAX_CELLS, MAX_SIDE = 1024, 128
_DIGITS = np.frombuffer(b"0123456789abcdefghijk", np.uint8)


def under_bound(trial: Trial, fit: Fit) -> Profile | None:
    if not fit.comparisons:
        return None
    number = fit.worst()
    batch, output = divmod(number, len(trial.batches[0].observed))
    observation, calls = trial.observation, trial.batches[batch].calls
    sides = _sides(observation, calls, output)
    return _profile(
        output, observation.golden[calls[0]][output], sides, fit.comparisons[number].excess
    )


def under_ratio(observation: Observation) -> Profile | None:
    """The rule has no bound for each element. Its limit on the largest error stands in."""
    groups: dict[tuple[int, tuple[int, ...]], list[int]] = {}
    for call, arrays in enumerate(observation.golden if observation.precise else ()):
        for output, array in enumerate(arrays):
            if array.ndim < limits.RANK:  # NumPy has no room for one more axis, over the calls
                groups.setdefault((output, array.shape), []).append(call)
    profiles = []
    for (output, _), calls in groups.items():
        sides, example = _sides(observation, calls, output), observation.golden[calls[0]][output]
        excess = _ratio_excess(*sides, exact=not is_float(example.dtype))
        profiles.append(_profile(output, example, sides, excess))
    return max(filter(None, profiles), key=lambda profile: profile.peak, default=None)


def _sides(observation: Observation, calls: Sequence[int], output: int) -> list[Array]:
    """The engine's, golden and, if there are any, precise values: [calls, ...] in float64."""
    sides = filter(None, (observation.engine, observation.golden, observation.precise))
    return [np.stack([side[call][output] for call in calls]).astype(np.float64) for side in sides]


def _ratio_excess(engine: Array, golden: Array, precise: Array, *, exact: bool) -> Array:
    if exact:
        return np.asarray(2 * np.abs(engine - golden))  # as under the bound rule
    finite = np.isfinite(engine) & np.isfinite(golden) & np.isfinite(precise)
    eager, size = (np.abs(a[finite]).max(initial=0) for a in (golden - precise, precise))
    limit = ratio.MAX_RATIO * eager + ratio.RTOL * size + np.finfo(np.float32).smallest_subnormal
    right = same(engine, golden)
    return np.where(finite, np.abs(engine - precise) / limit, np.where(right, 0.0, HOPELESS))


def _profile(output: int, example: Array, sides: Sequence[Array], excess: Array) -> Profile | None:
    if not excess.size:
        return None
    peak = float(excess.max())
    above = [np.count_nonzero(excess > edge) for edge in EDGES if edge < peak]
    cell, heat_map = _heat_map(excess)
    engine, golden = (_statistics(side, sides[2]) if sides[2:] else None for side in sides[:2])
    return Profile(
        output=output,
        dtype=short_name(example.dtype),
        shape=example.shape,
        calls=len(excess),
        peak=math.inf if peak > EDGES[-1] else _short(peak),
        histogram=tuple((-np.diff([excess.size, *above, 0])).tolist()),
        heat_map=heat_map,
        cell=cell,
        engine=engine,
        golden=golden,
    )


def _heat_map(excess: Array) -> tuple[tuple[int, int], tuple[str, ...]]:
    """The last axis runs across and the others down; if there is one row, the calls do.

    A cell holds the worst of what it covers, so that one bad column is never averaged away. Its
    sides are powers of two, so that its edges fall on those of a kernel's tiles.
    """
    grid = excess.reshape(len(excess), -1, excess.shape[-1] if excess.ndim > 1 else 1)
    matrix = grid[:, 0] if grid.shape[1] == 1 else grid.max(0)
    cell, cells = [1, 1], list(matrix.shape)
    while math.prod(cells) > MAX_CELLS or max(cells) > MAX_SIDE:
        axis = int(cells[0] <= MAX_SIDE and (cells[1] > MAX_SIDE or cells[1] > 3 * cells[0]))
        cell[axis], cells[axis] = 2 * cell[axis], -(-cells[axis] // 2)
    for axis, step in enumerate(cell):
        matrix = np.maximum.reduceat(matrix, range(0, matrix.shape[axis], step), axis)
    rows = _DIGITS[np.searchsorted(EDGES, matrix)]
    return (cell[0], cell[1]), tuple(row.tobytes().decode() for row in rows)


def _statistics(values: Array, precise: Array) -> Statistics:
    difference = (values - precise).ravel()
    precise, finite, lost = precise.ravel(), np.isfinite(difference), 0
    if not finite.all():
        lost = int(np.count_nonzero(~np.isfinite(values)))
        difference, precise = difference[finite], precise[finite]
    errors = ratio.errors(difference, precise)[:4] if difference.size else [math.nan] * 4
    rms, largest, offset, gain = map(_short, errors)
    return Statistics(rms, largest, offset, gain, lost)


def _short(value: float) -> float:
    return float(f"{value:.4g}")
