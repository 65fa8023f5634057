"""Outputs that hold a fill value, or that are right but in the wrong place."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from opgauge.diagnosis.cause import Precedence, cause
from opgauge.diagnosis.clues import Clues
from opgauge.judge.bound import Comparison
from opgauge.judge.trial import output_site
from opgauge.numerics.value import Value, enclosing
from opgauge.package.dtypes import Array
from opgauge.reference.sites import Edit, Kind, Site
from opgauge.reference.window import WHOLE

_LARGE = 16  # in allowances: an error that no rounding explains
_SHORTEST_SHIFTED = 4
_REPEATS, _WILD = 6, 1000
_STRAYS, _ENOUGH_TO_TELL = 0.02, 16


def _holds(array: Array, fill: float) -> Array:
    held: Array = np.isnan(array) if np.isnan(fill) else array == fill
    return held


def _is_a_pattern(lost: Array) -> bool:
    """As a fault of the loops leaves: the same in each call, and of a few kinds of row."""
    rows = lost[0].reshape(-1, lost.shape[-1] if lost.ndim > 1 else 1)
    edges = np.count_nonzero(np.diff(rows.ravel()))
    is_regular = edges <= 4 or len(np.unique(np.diff(np.flatnonzero(rows)))) <= 3
    return bool((lost == lost[:1]).all() and (is_regular or len(np.unique(rows, axis=0)) <= 3))


def _follows_the_values(center: Array, held: Array, fill: float) -> bool:
    """Whether the value of an output decides if it is lost. Then it is clamped or flushed, or its
    arithmetic has failed, and it was written all the same."""
    lost, kept = held & ~_holds(center, fill), ~held & np.isfinite(center)
    if not kept.any() or not lost.any():
        return False
    if np.isnan(fill) and not _is_a_pattern(lost):
        return True
    if not np.isfinite(center[lost]).any():
        return True
    lost &= np.isfinite(center)
    if kept.sum() <= 3 or lost.sum() + kept.sum() < _ENOUGH_TO_TELL:
        return False
    # Near the limit, rounding puts a few on the other side.
    ends = [_STRAYS, 1 - _STRAYS]
    measures = center, abs(center), abs(center - np.nan_to_num(fill))
    sides = ((np.quantile(m[lost], ends), np.quantile(m[kept], ends)) for m in measures)
    return any(_is_below(ours, theirs) or _is_below(theirs, ours) for ours, theirs in sides)


def _is_below(lower: Array, upper: Array) -> bool:
    """Of two ranges. Distances from a huge fill are all the same number, and tell nothing."""
    return bool(lower[1] <= upper[0] and lower[0] < upper[1])


def _filled(fills: list[float], y: Value, site: Site) -> Value:
    is_whole = not site.scope.window.indices  # a part may follow the values by chance
    for fill in fills:
        held = _holds(site["observed"], fill)
        if not (is_whole and _follows_the_values(y.center, held, fill)):
            y = y.where(held, fill)
    return y


@cause(
    "unwritten",
    "fault",
    "Some outputs, or all, still hold what the buffer was filled with. The others are right.",
    "Make the loops and the dispatch cover every output, and wait for the kernel before you read.",
    residual=True,
    precedence=Precedence.LAST_RESORT,
)
def unwritten(clues: Clues) -> Iterator[Edit]:
    # Each output has its own dtype, in which the same bytes are another number.
    fills = {part: _fill_of(part) for part in clues.whole.comparisons if not part.inside}
    known = sorted({fill for fill in fills.values() if fill is not None}, key=str)
    # But no such bytes make an ordinary float in one output, and something else in the next.
    if len(known) > 1 and any(_is_ordinary(part, fill) for part, fill in fills.items()):
        return
    if known:
        names = ("NaN" if np.isnan(fill) else f"{fill:g}" if fill else "zero" for fill in known)
        text = f"leaves {' or '.join(dict.fromkeys(names))} in outputs that it should have written"
        yield Edit(text, Kind.OUTPUT, partial(_filled, known))


def _is_ordinary(part: Comparison, fill: float | None) -> bool:
    size = np.abs(part.expected.center).max()
    return bool(fill and part.expected.is_float and size / _WILD < abs(fill) < size * _WILD)


def _fill_of(part: Comparison) -> float | None:
    values, counts = np.unique(part.observed[part.excess > 1][:4096], return_counts=True)
    fill = float(values[counts.argmax()]) + 0.0
    # Any one wrong value would be a fill of its own, unless it is far from all results.
    is_wild = abs(fill) > _WILD * np.abs(part.expected.center).max()
    # Equal sums give equal outputs, right or wrong, so only unlike ones show a fill.
    overwritten = np.unique(part.expected.center[part.observed == fill][:4096])
    is_repeated = (counts.max() >= _REPEATS and len(overwritten) > 1) or not abs(fill) > 0
    is_usual = 2 * counts.max() >= counts.sum() and not np.isinf(fill)
    return fill if is_usual and (is_repeated or is_wild) else None


def _in_order_of(y: Value, site: Site) -> Value:
    """The reference's values of each call, the smallest where the engine has its smallest."""
    flat = site["observed"].reshape(len(y.center), -1)
    ranks = flat.argsort().argsort()
    ends = (np.sort(np.broadcast_to(end, y.center.shape).reshape(flat.shape)) for end in y.ends)
    low, high = (np.take_along_axis(end, ranks, -1).reshape(y.center.shape) for end in ends)
    return replace(enclosing(low, y.dtype, high), rough=y.rough)


def _shifted(by: int, axis: int | None, y: Value, site: Site) -> Value:
    """Where nothing is shifted in, any value may stand."""
    moved = y if axis is not None else y.reshape([-1])
    along = axis or -1
    if moved.ndim < -along:
        return y
    places = np.arange(moved.shape[along]).reshape(-1, *[1] * (-1 - along)) - by
    vacated = (places < 0) | (places >= len(places))
    observed = site["observed"].reshape(moved.center.shape)
    return moved.map(lambda a: np.roll(a, by, along)).where(vacated, observed).reshape(y.shape)


def _first_call_fits(part: Comparison, change: Callable[[Value, Site], Value]) -> bool:
    """Roughly, since a gross fault hides which choices the engine has made."""
    expected, observed = part.expected.map(lambda calls: calls[:1]), part.observed[:1]
    changed = change(expected, output_site(expected, observed, WHOLE))
    return bool(np.mean(Comparison(observed, changed).excess > 1) < 0.5)


def _is_reordered(part: Comparison) -> bool:
    # The largest output is quick to check, and mostly tells.
    top = np.nanmax(part.observed[0], initial=-np.inf)
    near = np.abs(part.expected.center[0] - top) <= _LARGE * part.allowance[0]
    if np.isfinite(top) and not near.any():
        return False
    return _first_call_fits(part, _in_order_of)


def _mirrored(axis: int, y: Value, site: Site) -> Value:
    return y.map(lambda a: np.flip(a, axis)) if y.ndim >= -axis else y


def _transposed(y: Value, site: Site) -> Value:
    return y.map(lambda a: a.swapaxes(-1, -2).reshape(a.shape)) if y.ndim > 1 else y


def _is_shifted(part: Comparison, by: int, axis: int | None) -> bool:
    if part.observed.ndim <= -(axis or -1):
        return False
    sides = part.observed[0], part.expected.center[0], part.allowance[0]
    lines = [array.ravel() if axis is None else np.moveaxis(array, axis, -1) for array in sides]
    if lines[0].shape[-1] < _SHORTEST_SHIFTED:
        return False
    # Two elements in the middle are quick to check, and mostly tell.
    observed, center, allowance = (line[(0,) * (line.ndim - 1)] for line in lines)
    errors = np.abs(observed[1:3] - center[1 - by : 3 - by])
    if (errors > _LARGE * allowance[1 - by : 3 - by]).all():
        return False
    return _first_call_fits(part, partial(_shifted, by, axis))


@cause(
    "misplaced",
    "fault",
    "The right values stand in the wrong places.",
    "Write the output row-major in the graph's shape: check its strides and its first index.",
    residual=True,
    precedence=Precedence.LAST_RESORT,
)
def misplaced(clues: Clues) -> Iterator[Edit]:
    parts = [part for part in clues.whole.comparisons if not part.inside]
    if not any(
        np.count_nonzero(part.excess > (_LARGE if part.expected.is_float else 4)) > 1
        for part in parts
    ):
        return
    edit = partial(Edit, at=Kind.OUTPUT, whole=True)
    if all(map(_is_reordered, parts)):
        yield edit("reverses the last axis of the result", change=partial(_mirrored, -1))
        yield edit("reverses the rows of the result", change=partial(_mirrored, -2))
        yield edit("transposes the last two axes of the result", change=_transposed)
        yield edit("puts the right values in another order", change=_in_order_of, alone=True)
    for axis, unit in ((None, "element"), (-1, "column"), (-2, "row")):
        for by in (1, -1):
            if _is_shifted(parts[0], by, axis):
                text = f"writes the result one {unit} too {'late' if by > 0 else 'early'}"
                yield edit(text, change=partial(_shifted, by, axis))
