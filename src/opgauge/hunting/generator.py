"""Drawing the cases of one op under one scheme."""

import itertools
import math
import random
from collections.abc import Collection
from typing import Any

from opgauge.errors import UsageError
from opgauge.hunting.coverage import Decks, PairCoverage
from opgauge.hunting.parameters import LONG, Band, Parameter, Size
from opgauge.hunting.space import Case, Domain

# How much work a case may be: most, some, one with a very long axis, and one that also fills tiles.
LIGHT, _MEDIUM, _LONG, _LONG_AND_WIDE = 25_000, 200_000, 450_000, 2_600_000
_MEDIUM_SHARE, _EQUAL_SHARE = 0.06, 0.06
_LONG_SHARE, _LONG_AND_WIDE_SHARE = 0.11, 0.006
_SWEPT_TOGETHER = 4096  # up to so many combinations of limited axes are all dealt
_ATTEMPTS = 50
_ROUND_SIZES = (1, 1, 16, 32, 32, 64, 128)


class Generator:
    def __init__(self, domain: Domain, scheme: str, rng: random.Random) -> None:
        self.domain, self.scheme, self._rng = domain, scheme, rng
        self._parameters, self._decks = domain.parameters[scheme], Decks(rng)
        self._sizes = [p for p in self._parameters.values() if isinstance(p, Size)]
        dtypes = [dtype for own, dtype in domain.flavours if own == scheme]
        self._bands = {name: p.bands for name, p in self._parameters.items()}
        self._bands["dtype"] = [Band(1.5 if dtype == "f32" else 1, [dtype]) for dtype in dtypes]
        self._bands["long"] = self._long_bands()
        weights = {name: [band.weight for band in bands] for name, bands in self._bands.items()}
        self._coverage = PairCoverage(weights, rng)
        swept = {size.name: size.sweep for size in self._sizes if size.sweep}
        few = 0 < math.prod(map(len, swept.values())) <= _SWEPT_TOGETHER
        self._swept = list(swept), list(itertools.product(*swept.values())) if few else []

    def _long_bands(self) -> list[Band]:
        """Which axis is very long, if any, and whether the others fill a tile."""
        free = [size for size in self._sizes if size.most >= LONG[0] and not size.sweep]
        share = _LONG_SHARE if self.scheme == "float" else _LONG_SHARE / 6
        bands = [Band(share / len(free), [(size, False)]) for size in free]
        wide = _LONG_AND_WIDE_SHARE * share / _LONG_SHARE
        return [Band(1, [None]), *bands, *(Band(wide, [(s, True)]) for s in free if s.summed)]

    def draw(self) -> Case:
        for _ in range(_ATTEMPTS):
            if case := self._attempt():
                return case
        return self.round_case()

    def round_case(self) -> Case:
        """One that even a choosy engine may take: round sizes, and mostly plain attributes."""
        for _ in range(20 * _ATTEMPTS):
            dtype = self._rng.choice(self._bands["dtype"]).values[0]
            settings = {"scheme": self.scheme, "dtype": dtype}
            for name, p in self._parameters.items():
                if isinstance(p, Size) and not p.minor:
                    settings[name] = self._rng.choice(_ROUND_SIZES)
                elif self._rng.random() < 0.3:
                    settings[name] = self.value_of(p, settings)
            if case := self._lightened(settings, _MEDIUM, ()):
                return case
        raise UsageError(f"no case of {self.domain.op} has the sizes that --shape asks for")

    def redrawn(self, case: Case, names: Collection[str]) -> Case:
        """With a fresh value for one of those parameters, or for any if none is one."""
        free = [n for n in (*self._parameters, "dtype") if n in names] or list(self._parameters)
        name, settings = self._rng.choice(free), dict(case.settings)
        if name == "dtype":
            settings[name] = self._rng.choice(self._bands[name]).values[0]
        else:
            settings[name] = self.value_of(self._parameters[name], settings)
        return self._lightened(settings, max(case.work, LIGHT), [name]) or case

    def value_of(self, parameter: Parameter, settings: Any) -> Any:
        """A fresh value for one parameter."""
        bands = self._bands[parameter.name]
        (number,) = self._rng.choices(range(len(bands)), [band.weight for band in bands])
        value = self._deal(parameter.name, number)
        return self._equal(parameter, settings) if not bands[number].values else value

    def _deal(self, name: str, band: int, dtype: str = "") -> Any:
        values = self._bands[name][band].values
        return (
            self._decks.deal((name, band, dtype), values)
            if values[1:]
            else next(iter(values), None)
        )

    def _equal(self, parameter: Parameter, settings: Any) -> Any:
        other = getattr(parameter, "like", None) or self._rng.choice(self._sizes).name
        return parameter.simplest if settings.get(other) is None else settings[other]

    def _attempt(self) -> Case | None:
        chosen, rng = self._coverage.choose(), self._rng
        dtype = self._deal("dtype", chosen["dtype"])
        settings = {"scheme": self.scheme, "dtype": dtype}
        for name, p in self._parameters.items():  # a sweep is complete in each dtype
            settings[name] = self._deal(
                name, chosen[name], dtype if getattr(p, "sweep", ()) else ""
            )
        for name, p in self._parameters.items():
            if not self._bands[name][chosen[name]].values:
                settings[name] = self._equal(p, settings)
        free = [size for size in self._sizes if not size.sweep]
        names, combinations = self._swept
        if combinations:
            settings.update(zip(names, self._decks.deal(dtype, combinations), strict=True))
        long = self._deal("long", chosen["long"])
        if long and (case := self._long(dict(settings), *long)):
            return case
        if rng.random() < _EQUAL_SHARE:
            common = rng.choice([2, 2, 3, 3, 4, 5, 7, 8, 16, 17])
            settings.update({s.name: common for s in free if rng.random() < 0.8 - s.minor / 2})
        largest = max(self._sizes, key=lambda size: settings[size.name])
        budget = _MEDIUM if rng.random() < _MEDIUM_SHARE else LIGHT
        return self._lightened(settings, budget, [largest.name] if rng.random() < 0.7 else [])

    def _long(self, settings: dict[str, Any], axis: Size, wide: bool) -> Case | None:
        for size in self._sizes:
            if not size.sweep:
                few = (16, 17) if wide and not size.minor else (1,) if wide else (1, 1, 1, 2, 3)
                settings[size.name] = self._rng.choice(few)
        settings[axis.name] = self._decks.deal((axis.name, wide), LONG[:3] if wide else LONG)
        case = self._lightened(settings, _LONG_AND_WIDE if wide else _LONG, [axis.name])
        return case if case and case[axis.name] >= LONG[0] else None

    def _lightened(
        self, settings: dict[str, Any], budget: float, spared: Collection[str]
    ) -> Case | None:
        """With smaller sizes until it is within `budget`. Those `spared` are the last to shrink."""
        seed = self._rng.getrandbits(32)
        while (case := self.domain.case(settings, seed, spared)) and case.work > budget:
            large = [s for s in self._sizes if settings.get(s.name, 0) > s.least and not s.sweep]
            if not (large := [s for s in large if s.name not in spared] or large):
                # Only the user's limits may force more work than that.
                return case if any(size.limited for size in self._sizes) else None
            (size,) = self._rng.choices(large, [math.log(settings[s.name]) for s in large])
            lower = self._rng.randint(1, max(settings[size.name] // 2, 1))
            settings[size.name] = max(lower - lower % size.step, size.least)
        return case
