"""The things that a case can vary: sizes, attributes, and what its values are like.

A parameter's values come in bands, such as "1", "a whole number of tiles" or "just past a tile".
The generator aims at every pair of bands, and the shrinker moves toward `simplest`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

LONGEST = 2**17 + 1
# Past the ends of 16-bit counters. The odd ones leave a remainder for every tile.
LONG = (32767, 32768, 32769, 65535, 65536, 65537, 65539, 65552, 65600, 66049, 70001, LONGEST)
_SWEPT = 256  # a limited axis with at most so many values gets each in turn
_EVERY = 40  # the shrinker tries every size up to this


class Band(NamedTuple):
    weight: float
    values: Sequence[Any]  # empty: the value of another size


def _around(tiles: Iterable[int], *offsets: int) -> list[int]:
    return [tile + offset for tile in tiles for offset in offsets]


_BANDS = (
    Band(3, [1]),
    Band(3, range(2, 9)),
    Band(4, range(9, 73)),
    Band(2.5, [8, 16, 16, 24, 32, 32, 48, 48, 64, 64, 80, 96, 112, 128]),
    Band(1.5, _around([16, 32, 48, 64, 96, 128], -1, 1)),
    Band(1, range(73, 321)),
    Band(1, [*_around([192, 256, 384, 512, 768, 1024], -1, 0, 1, 16), 509, 601, 1031]),
    Band(0.4, [*_around([1536, 2048, 3072, 4096, 8192, 16384], -1, 0, 1, 32), 2053, 4099]),
)
_MINOR_BANDS = (
    Band(10, [1]),
    Band(5, [2, 2, 3, 4]),
    Band(1.2, range(5, 18)),
    Band(0.3, range(18, 68)),
)


@dataclass(frozen=True)
class Parameter:
    name: str

    @property
    def simplest(self) -> Any:
        raise NotImplementedError

    @property
    def bands(self) -> Sequence[Band]:
        raise NotImplementedError

    def nearest(self, value: Any) -> Any:
        """`value`, or else what is closest to it among those that the parameter can take."""
        return value

    def rank(self, value: Any) -> float:
        """0 for the simplest, and higher for each that is less so."""
        raise NotImplementedError

    def simpler(self, value: Any) -> list[Any]:
        """Worth trying in place of `value`, the simplest first."""
        raise NotImplementedError


@dataclass(frozen=True)
class Choice(Parameter):
    options: Sequence[Any] = (False, True)  # the simplest first
    usual: float = 1  # how many times as often as each other option the simplest is taken
    of_data: bool = False  # whether it only shapes the data, and is nothing that a kernel is told

    @property
    def simplest(self) -> Any:
        return self.options[0]

    @property
    def bands(self) -> Sequence[Band]:
        return [Band(1 if n else self.usual, [option]) for n, option in enumerate(self.options)]

    def nearest(self, value: Any) -> Any:
        return value if value in self.options else self.simplest

    def rank(self, value: Any) -> float:
        return self.options.index(value)

    def simpler(self, value: Any) -> list[Any]:
        return list(self.options[: self.options.index(value)])


@dataclass(frozen=True)
class Number(Parameter):
    """An attribute such as a stride. It is the simpler the closer it is to its first value."""

    ranges: Sequence[Band] = ()
    like: str | None = None  # another parameter, which it mostly equals

    @property
    def simplest(self) -> Any:
        return self.ranges[0].values[0]

    @property
    def bands(self) -> Sequence[Band]:
        same = Band(sum(band.weight for band in self.ranges), ())
        return [*self.ranges, *[same] * bool(self.like)]

    def rank(self, value: Any) -> float:
        return float(abs(value - self.simplest) + (value < self.simplest) * 1e-9)

    def simpler(self, value: Any) -> list[Any]:
        known = {v for band in self.ranges for v in band.values}
        if isinstance(value, int):
            sign, far = (1 if value > self.simplest else -1), abs(value - self.simplest)
            known = {self.simplest + sign * n for n in (0, *_lower(far, 4))}
        return sorted((v for v in known if self.rank(v) < self.rank(value)), key=self.rank)


@dataclass(frozen=True)
class Size(Parameter):
    """The length of an axis. 0 counts as the least simple, since it takes a path of its own."""

    least: int = 1
    most: int = LONGEST
    step: int = 1
    empty: bool = False  # whether it may also be 0
    minor: bool = False  # such as a batch: mostly 1, or a few
    like: str | None = None  # another size, which it mostly equals
    width: bool = False  # the last axis of a weight, which a scheme may cut into groups
    summed: bool = False  # the axis of a product's sums, which kernels split when it is long
    limited: bool = False  # by the user

    @property
    def simplest(self) -> int:
        return self.least if self.least <= self.most else 0

    @cached_property
    def sweep(self) -> Sequence[int]:
        """All its values, if the user has left it few. Otherwise none."""
        values = range(self.least, self.most + 1, self.step)
        return [*[0] * self.empty, *values] if self.limited and len(values) <= _SWEPT else ()

    @cached_property
    def bands(self) -> Sequence[Band]:
        if self.sweep:
            return [Band(1, self.sweep)]
        bands = []
        for weight, values in _MINOR_BANDS if self.minor else _BANDS:
            # A small number stands for so many steps.
            stepped = (v * self.step if v <= 24 else v + -v % self.step for v in values)
            if inside := [v for v in stepped if self.least <= v <= self.most]:
                bands.append(Band(weight, inside))
        if self.limited or not bands:
            inner = range(self.least, self.most + 1, self.step)
            bands += [Band(1, [inner[0], inner[-1]]), Band(2, inner[:: len(inner) // 997 + 1])]
        total = sum(band.weight for band in bands)
        same = Band(total * (1.5 if self.like else 0.02 if self.minor else 0.08), ())
        return [*bands, same, *[Band(total / 100, [0])] * self.empty]

    def nearest(self, value: int) -> int:
        if self.empty and (value == 0 or self.least > self.most):
            return 0
        return min(max(value + -value % self.step, self.least), self.most)

    def rank(self, value: int) -> float:
        return value or self.least + 0.5

    def simpler(self, value: int) -> list[int]:
        lower = (n * self.step for n in _lower(value // self.step, _EVERY))
        values = sorted({self.least, *lower}) if value else [self.least]
        return [v for v in values if self.least <= v <= self.most and v < self.rank(value)]

    def within(self, low: int, high: int, step: int = 1) -> "Size":
        """With none but the multiples of `step` in that range, which may leave it no value."""
        least, most = max(low, self.least), min(high, self.most)
        least, most = least + -least % step, most - most % step
        return replace(self, least=least, most=most, step=step, empty=self.empty and low == 0)


def _lower(n: int, every: int) -> list[int]:
    """Each small number, and larger ones that keep the remainders of `n` or lie by a power of two.

    Taking the first of these that fails, again and again, is a bisection.
    """
    powers = [1 << bits for bits in range(n.bit_length())]
    found = {*range(1, every + 1), *range(n - 4, n), *_around(powers, -1, 0, 1)}
    found.update(x for power in powers for x in (n - power, n % power, n % power + power))
    return sorted(x for x in found if 0 < x < n)
