"""Which shapes to probe next, to pin down where an engine switches kernels.

From a few shapes, many tests of sizes would do. What tells them apart is a shape that differs from
a known one in the tested size alone, and then the sizes in between.
"""

import math
from collections.abc import Callable, Collection, Iterator
from typing import TypeAlias

from opgauge.fingerprinting.chart import TILED, Chart, Region, Switch, Test
from opgauge.fingerprinting.probe import Sizes

Resize: TypeAlias = Callable[[Sizes, str, int], Sizes]
_MOST_TERMS = 1 << 22
_FAR = 4  # times as large, or as small


def questions(chart: Chart, resize: Resize, known: Collection[Test]) -> Iterator[Sizes]:
    """Shapes that would confirm the chart or refute it. Some may have been probed already.

    `known` are the tests by which the engine switches elsewhere.
    """
    for switch in chart.switches:
        yield from _on_both_sides(switch, resize, known)
    for region in chart.regions if chart.switches else ():
        yield from _far_from(region, chart, resize)


def _far_from(region: Region, chart: Chart, resize: Resize) -> Iterator[Sizes]:
    """A kernel that was seen at few shapes may ask more of them than its tests say."""
    shapes = [shape.sizes for shape in region.shapes]
    for axis in (axis for axis in chart.axes if axis not in region.spans):
        own = [shape.sizes[axis] for shape in region.shapes]
        every = [shape.sizes[axis] for other in chart.regions for shape in other.shapes]
        if min(own) > 0 and max(every) > _FAR * max(own):
            yield min((resize(sizes, axis, max(every)) for sizes in shapes), key=_excess_terms)
        if min(own) > _FAR * min(every) > 0:
            yield resize(shapes[0], axis, min(every))


def _excess_terms(sizes: Sizes) -> int:
    return max(math.prod(sizes.get(axis, 1) for axis in "MNK") - _MOST_TERMS, 0)


def _on_both_sides(switch: Switch, resize: Resize, known: Collection[Test]) -> list[Sizes]:
    axis, number, is_multiple = switch.test
    pairs = [
        (ours.sizes, theirs.sizes)
        for ours in switch.passing
        for theirs in switch.failing
        if set(ours.ways).isdisjoint(theirs.ways)
    ]
    if not pairs:
        return []

    def distance(pair: tuple[Sizes, Sizes]) -> tuple[bool, int]:
        ours, theirs = pair
        return resize(ours, axis, theirs[axis]) != theirs, abs(ours[axis] - theirs[axis])

    passing, failing = min(pairs, key=distance)
    if is_multiple:  # the next odd multiples of the number, and of half of it
        start = passing[axis] // (2 * number) * 2 * number
        return [resize(passing, axis, start + more) for more in (number, number // 2, number + 1)]
    low, high = failing[axis], passing[axis]
    if resize(passing, axis, low) != failing:
        return [resize(passing, axis, low), resize(failing, axis, high)]
    elsewhere = sorted(t.number - n for t in known if t[::2] == (axis, False) for n in (0, 1))
    between = (resize(passing, axis, size) for size in [*elsewhere, *_likeliest(low, high)])
    inside = next((sizes for sizes in between if low < sizes[axis] < high), None)
    return [inside or resize(passing, axis, high + (axis in TILED))]


def _likeliest(low: int, high: int) -> list[int]:
    """Sizes between the two. Engines switch at powers of two, so it first halves among those."""
    powers = [2**n for n in range(17) if low < 2**n < high]
    if powers:
        return [powers[len(powers) // 2], *powers]
    beside = [low + 1] * (low.bit_count() == 1) + [high - 1] * (high.bit_count() == 1)
    return [*beside, (low + high) // 2, low + 1]
