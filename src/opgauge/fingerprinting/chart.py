"""Where an engine switches kernels: few tests of sizes that part the shapes by their ways."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from opgauge.arithmetics.conditions import Span
from opgauge.fingerprinting.probe import Sizes
from opgauge.fingerprinting.ways import Way

TILED = ("M", "N", "K", "channels", "filters")  # the sizes that a kernel takes in steps
_MULTIPLES = (2, 4, 8, 16, 32, 64, 128, 256)
_DEEPEST = 4
_UNPARTED = 9  # what a side costs, if one more test won't do for it


class Reading(NamedTuple):
    sizes: Sizes
    ways: tuple[Way, ...]  # all that hold there, the best first


class Test(NamedTuple):
    """That a size is at least `number`, or is a multiple of it."""

    axis: str
    number: int
    is_multiple: bool = False

    def holds(self, sizes: Sizes) -> bool:
        size = sizes[self.axis]
        return size % self.number == 0 if self.is_multiple else size >= self.number

    @property
    def cost(self) -> int:
        """Of two tests that part the shapes alike, engines have the cheaper more often."""
        return 4 if self.is_multiple else 2 if self.number == 2 or self.axis not in TILED else 3

    def narrowed(self, span: Span, holds: bool) -> Span:
        if self.is_multiple:
            return replace(span, **{"multiple_of" if holds else "not_multiple_of": self.number})
        return replace(span, low=self.number) if holds else replace(span, high=self.number - 1)


@dataclass(frozen=True)
class Region:
    """Shapes that have one way. If no test can part them, there are several."""

    spans: dict[str, Span]
    shapes: Sequence[Reading]
    ways: list[Way]


@dataclass(frozen=True)
class Switch:
    test: Test
    passing: Sequence[Reading]
    failing: Sequence[Reading]


class Chart:
    def __init__(self, shapes: Sequence[Reading], axes: Sequence[str]) -> None:
        self.regions: list[Region] = []
        self.switches: list[Switch] = []
        self.axes = axes
        if shapes:
            self._part(shapes, {}, _DEEPEST)

    def _part(self, shapes: Sequence[Reading], spans: dict[str, Span], depth: int) -> None:
        ways = cover(shapes)
        test = _best_test(shapes, self.axes) if len(ways) > 1 and depth else None
        if test is None:
            self.regions.append(Region(spans, shapes, ways))
            return
        sides = ([s for s in shapes if test.holds(s.sizes) == side] for side in (True, False))
        self.switches.append(switch := Switch(test, *sides))
        span = spans.get(test.axis, Span())
        for holds, own in ((False, switch.failing), (True, switch.passing)):
            self._part(own, spans | {test.axis: test.narrowed(span, holds)}, depth - 1)


def cover(shapes: Sequence[Reading]) -> list[Way]:
    """Few ways, of which one holds for each shape."""
    ways = []
    while shapes:
        counts = Counter(way for shape in shapes for way in shape.ways)
        ways.append(way := max(counts, key=counts.__getitem__))
        shapes = [shape for shape in shapes if way not in shape.ways]
    return ways


def _best_test(shapes: Sequence[Reading], axes: Sequence[str]) -> Test | None:
    """It looks one test ahead. Here a set of shapes is a number, with a bit for each."""
    sizes = {axis: sorted({shape.sizes[axis] for shape in shapes}) for axis in axes}
    every = [Test(a, n) for a in axes for n in (2, *sizes[a][1:])]
    every += [Test(a, n, True) for a in axes if a in TILED for n in _MULTIPLES]
    whole, tests = (1 << len(shapes)) - 1, dict[int, Test]()
    for test in sorted(every, key=lambda test: test.cost):
        passing = sum(1 << n for n, shape in enumerate(shapes) if test.holds(shape.sizes))
        if 0 < passing < whole:
            tests.setdefault(passing, test)
    ways = {way for shape in shapes for way in shape.ways}
    holding = {sum(1 << n for n, s in enumerate(shapes) if way in s.ways) for way in ways}

    def misfits(some: int) -> int:
        return min((some & ~held).bit_count() for held in holding)

    def cost(side: int) -> int:
        if not misfits(side):
            return 0
        parting = (t.cost for p, t in tests.items() if not misfits(side & p) + misfits(side & ~p))
        return next(parting, _UNPARTED + misfits(side))

    best = min(tests, key=lambda p: tests[p].cost + cost(p) + cost(whole & ~p), default=None)
    return None if best is None else tests[best]
