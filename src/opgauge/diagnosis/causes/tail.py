"""Loops that stop short of their end."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np

from opgauge.diagnosis.cause import cause
from opgauge.diagnosis.clues import Clues
from opgauge.diagnosis.edits import At
from opgauge.diagnosis.orders import Walk, walks
from opgauge.numerics.value import Value
from opgauge.reference.sites import Edit, Kind, Site

# From the length of a loop, and the size of a weight's group, how much of it is done.
Stop = Callable[[int, int], int]

_TILES = (2, 4, 8, 16, 32, 64)
_ODD_TILES = (3, 5, 6, 7, 10, 12, 14, 20, 24, 40, 48, 96, 192)
_EXPLAINED, _RELATED, _FAR_WORSE = 1e-4, 0.9, 2  # shares of the squared error that an edit leaves
_GROUPS: dict[str, Stop] = {
    "the last group": lambda k, group: k - group,
    "the last of an odd number of groups": lambda k, group: k - k % (2 * group),
    "the groups past a multiple of 4": lambda k, group: k - k % (4 * group),
}


def _whole_tiles(tile: int, size: int, group: int) -> int:
    return size - size % tile


def _all_but(count: int, size: int, group: int) -> int:
    return size - count


def _stops(unit: str, tiles: tuple[int, ...] = _TILES) -> dict[str, Stop]:
    past_tiles = {f"the {unit}s past a multiple of {t}": partial(_whole_tiles, t) for t in tiles}
    return {f"the last {unit}": partial(_all_but, 1), **past_tiles}


def _stop_at(stop: Stop, site: Site) -> int:
    """Where a sum ends. One that would have no terms is taken to be done by other code, unless
    it is a loop over a weight's groups, of which even one is a usual count."""
    size = site.value.shape[-1] if site.value.ndim else 1
    weight = site["right"] if "right" in site.facts else None
    end = stop(size, size if weight is None else weight.group_size)
    is_in_groups = stop in _GROUPS.values() and weight is not None and weight.codes is not None
    return max(end, 0) if end > 0 or is_in_groups else size


def _short_sum(
    text: str, at: At, stop: Stop, fill: Callable[[Site], Any], walk: Walk | None = None
) -> Edit:
    def change(terms: Value, site: Site) -> Value:
        turns = (walk or Walk()).of(np.arange(terms.shape[-1])).argsort()
        return terms.where(turns >= _stop_at(stop, site), fill(site))

    return Edit(text, at, change, lambda s: s.value.ndim and _stop_at(stop, s) < s.value.shape[-1])


def _of_any_length(clues: Clues, text: str, at: str, walk: Walk | None = None) -> Iterator[Edit]:
    """For a tile of a size that we don't list. Skipping fewer terms than the engine does leaves
    part of the error, and skipping more adds some, so the count can be found by steps."""

    def edit(count: int) -> Edit:
        return _short_sum(text.format(count), at, partial(_all_but, count), lambda s: 0.0, walk)

    size = max((site.value.shape[-1] for site in clues.sites(at) if site.value.ndim), default=0)
    counts = [count for count in (1, *_TILES) if count < size]
    hopeful = takewhile(lambda count: clues.leaves(edit(count)) <= _FAR_WORSE, counts[1:])
    best = min(hopeful, key=lambda count: clues.leaves(edit(count)), default=0)
    if not best or not _EXPLAINED < clues.leaves(edit(best)) < _RELATED:
        return
    for step in [count for count in reversed(counts) if count <= best]:
        near = (count for count in (best, best - step, best + step) if 0 < count < size)
        best = min(near, key=lambda count: clues.leaves(edit(count)))
    for tile in _ODD_TILES:
        if size % tile == best:
            words = text.replace("the last {} elements", f"the elements past a multiple of {tile}")
            yield _short_sum(words, at, partial(_whole_tiles, tile), lambda s: 0.0, walk)
    yield edit(best)


def _up_to_too_many(clues: Clues, at: str, stops: dict[str, Stop], walk: Walk) -> Iterator[Edit]:
    """Once an edit skips so many terms that it is far worse than none, skipping more won't do."""
    too_early = 0
    for text, stop in stops.items():
        # Only another method can show why a sum is empty.
        end = min(filter(None, (_stop_at(stop, site) for site in clues.sites(at))), default=0)
        if end > too_early:
            yield (edit := _short_sum(text, at, stop, lambda site: 0.0, walk))
            if len(clues.sites(at)) == 1 and _FAR_WORSE < clues.leaves(edit) < math.inf:
                too_early = end


def _sums(clues: Clues) -> Iterator[Edit]:
    elements = _stops("element", (*_TILES, 128, 256))
    last_few = {f"the last {count} elements": partial(_all_but, count) for count in _TILES}
    of_k: dict[str, Stop] = elements | _GROUPS | last_few
    names = clues.names(Kind.LEFT)
    for name in names:
        where = "K" if len(names) == 1 else f"the {name}"
        for walk in walks(clues):
            stops = {f"skips {text} of {where}{walk.text}": stop for text, stop in of_k.items()}
            yield from _up_to_too_many(clues, name, stops, walk)
    for text, stop in (elements | _stops("element", _ODD_TILES)).items() if len(names) > 1 else ():
        yield _short_sum(f"skips {text} of every sum", (Kind.LEFT, "terms"), stop, lambda s: 0.0)
    if any(site.value.is_codes for site in clues.sites(Kind.LEFT)):
        for text, stop in of_k.items():
            text = f"skips {text} of K, but not in the zero point's correction"
            yield _short_sum(
                text, Kind.LEFT, stop, lambda s: s.value.grid.values(0) if s.value.is_codes else 0.0
            )
    for text, stop in elements.items():
        yield _short_sum(f"leaves {text} out of a row's sums", "terms", stop, lambda site: 0.0)
        yield _short_sum(f"leaves {text} out of a row's range", "range", stop, lambda site: 0.0)
        yield _short_sum(f"leaves {text} out of a maximum", "candidates", stop, lambda s: -np.inf)
    if len(names) == 1:
        for walk in walks(clues):
            text = f"skips the last {{}} elements of K{walk.text}"
            yield from _of_any_length(clues, text, names[0], walk)
    yield from _of_any_length(clues, "leaves the last {} elements out of a row's sums", "terms")
    for text, stop in _stops("key", (*_TILES, 128)).items():
        yield _short_sum(f"skips {text}", "masked scores", stop, lambda site: -np.inf)


def _loops(site: Site) -> dict[str, list[int]]:
    """The loops that a kernel may have over a result: for each, the axes that it runs along."""
    axes = list(range(-site.value.ndim, 0))
    channels = max(site.scope.channel_axis, -len(axes))
    loops = {
        "column": axes[-1:],
        "row": axes[:-1] if channels == -1 else axes[-2:-1],
        "element": axes,
        "matrix row": axes[-2:-1],
        "channel": [channels],
        "position": [axis for axis in axes if axis != channels],
    }
    return loops if channels != -1 else dict(list(loops.items())[: 3 + (len(axes) > 2)])


def _length(unit: str, site: Site) -> int:
    return math.prod(site.shape[axis] for axis in _loops(site)[unit]) if site.value.ndim else 1


def _bias(site: Site) -> Any:
    bias, axis = site.scope.operands["bias"], site.scope.channel_axis
    return bias.center[0][site.places(axis)]


def _has_bias(site: Site) -> bool:
    bias = site.scope.operands.get("bias")
    return bias is not None and bias.shape == (site.shape[site.scope.channel_axis],)


def _input(site: Site) -> Any:
    return site.scope.window.crop(site.scope.operands["x"]).with_rank(site.value.ndim).center


def _has_input(site: Site) -> bool:
    x = site.scope.operands.get("x")
    return isinstance(x, Value) and x.shape in (site.shape, site.value.shape)


def _unfinished(
    text: str, at: str, unit: str, stop: Stop, fill: Callable[[Site], Any], when: Any
) -> Edit:
    def skipped(site: Site) -> Any:
        places, size = site.flat_places(_loops(site)[unit])
        return places >= stop(size, 0)

    def applies(site: Site) -> bool:
        if not site.value.ndim or unit not in _loops(site) or not when(site):
            return False
        return stop(size := _length(unit, site), 0) < size

    return Edit(text, at, lambda y, site: y.where(skipped(site), fill(site)), applies)


def _results(clues: Clues) -> Iterator[Edit]:
    # In a single node, what is left in the result shows in the wrong outputs.
    shown, hidden = clues.wrong, not clues.is_one_node
    fills: list[tuple[str, str, Callable[[Site], Any], Any]] = []
    if hidden or (shown == 0).any():
        fills.append(("zero", "result 0", lambda site: 0.0, bool))
        fills.append(("code 0", "requantized codes", lambda site: 0.0, bool))
    if np.isnan(shown).any():
        fills.append(("NaN", "result 0", lambda site: np.nan, bool))
    for name, fill, when in (("the bias", _bias, _has_bias), ("the input", _input, _has_input)):
        sites = [site for site in clues.sites("result 0") if site.value.ndim and when(site)]
        if any(hidden or np.isin(fill(site), shown[-4096:]).any() for site in sites):
            fills.append((name, "result 0", fill, when))
    for name, at, value, applies in fills:
        units = dict.fromkeys(unit for site in clues.sites(at) for unit in _loops(site))
        for unit in units:
            sizes = [_length(unit, site) for site in clues.sites(at) if unit in _loops(site)]
            for text, stop in _stops(unit, (*_TILES, 128)).items():
                # Only another method can show that a loop which does nothing has a tile.
                if any(stop(size, 0) for size in sizes):
                    yield _unfinished(f"leaves {name} in {text}", at, unit, stop, value, applies)


@cause(
    "tail",
    "fault",
    "Skips the end of a loop: of K, N or M, of a row, or of a tensor's elements.",
    "Handle the remainder after the last whole tile, vector or pair of groups.",
)
def tail(clues: Clues) -> Iterator[Edit]:
    yield from _sums(clues)
    yield from _results(clues)
