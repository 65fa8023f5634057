"""Statements that leave room, for errors that no statement predicts.

Room could hide a small fault. So it is the least that will do, it has a ceiling, and there is none
for outputs that a gain or an offset would account for.
"""

import bisect
import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from opgauge.fingerprinting.probe import Probe
from opgauge.fingerprinting.ways import PLAIN, Option, Way
from opgauge.judge.bound import Comparison
from opgauge.package.dtypes import Array

_ULPS = [0.5, 0.75, 1, *(n for power in range(13) for n in (3 * 2**power / 2, 2 * 2**power))]
_MOST_ULPS = {"f32": 8192, "f16": 24, "bf16": 4}
_ABSOLUTE = [float(f"{2.0**power:.2g}") for power in range(-44, -8)]
_BY_X = ("gelu", "silu", "sin")  # x times a gate, or the remainder of x over a rounded pi
# Of the error. A truncation is much like a gain, but never just like one.
_ALL, _MOST = 0.999, 0.8
_LEAST_GAIN = 2.0**-18  # less is a few dozen ulps of float32, and may be an approximation


def plain_fault(probe: Probe, found: Way | None = None) -> str | None:
    """Words for a gain or an offset that is all that is wrong, or most of what `found` leaves."""
    shares = [(PLAIN, _ALL), *([] if found is None else [(found, _MOST)])]
    parts = ((part, share) for way, share in shares for part in probe.fit(way).comparisons)
    return next(filter(None, itertools.starmap(_gain_or_offset, parts)), None)


def _gain_or_offset(part: Comparison, share: float) -> str | None:
    finite = np.isfinite(part.observed + part.expected.center + part.allowance)
    center, off, unit = (a[finite] for a in (part.expected.center, part.difference, part.yardstick))

    def accounts_for(errors: Array) -> bool:
        """By the errors, or by their logarithms, which a few outliers can't sway."""
        before, after = (np.maximum(np.abs(e) / unit, 1) for e in (off, off - errors))
        sums = [(np.log(e).sum(), (e - 1).sum()) for e in (before, after)]
        return any(rest < (1 - share) * whole for whole, rest in zip(*sums, strict=True))

    if part.inside or not center.any():
        return None
    # Each from the outputs that show it best.
    sharp = np.abs(center) / unit >= np.median((np.abs(center) / unit)[center != 0])
    gain = _middle(off[sharp] / center[sharp])
    offset = _middle(off[unit <= np.quantile(unit, 0.25)])
    if abs(gain) > _LEAST_GAIN and accounts_for(gain * center):
        return f"the outputs are about {1 + gain:.6g} times the right ones"
    if accounts_for(np.full_like(off, offset)):
        return f"the outputs are about {offset:+.3g} off"
    return None


def _middle(values: Array) -> float:
    """The mean, less the outliers."""
    low, high = np.quantile(values, [0.05, 0.95])
    return float(values.clip(low, high).mean())


def by_width(probes: Sequence[Probe], ways: Sequence[Way]) -> list[Way]:
    """Those that hold, the tightest first."""

    def width(way: Way) -> float:
        parts = (part for probe in probes for part in probe.fit(way).comparisons)
        return sum(float(np.log(part.yardstick.clip(max=1e30)).mean()) for part in parts)

    return sorted((way for way in ways if all(p.holds(way) for p in probes)), key=width)


def with_option(way: Way, option: Option) -> Way:
    """A table, such as an accumulator, takes the place of the one that was there."""
    tables = {key.partition(".")[0] for key in option} - {"round"}
    return way.without(key for name in tables for key in way.under(name)).taking(option)


def may_flush(way: Way, places: Sequence[str]) -> Way:
    rest = way.without(f"flush.{place}" for place in places)
    return rest.taking({f"may_flush.{place}": True for place in places})


def either_way(way: Way) -> Iterator[Way]:
    """With one of its casts to either neighbour, as where only whole vectors are truncated."""
    for key, cast in way.under("round").items():
        if key not in way.room and key != "round.scales" and " then " not in cast:
            yield way.taking({key: f"{cast.split()[0]} either way"})


def accuracies(
    probes: Sequence[Probe], way: Way, functions: Sequence[str], dtype: str
) -> Iterator[Way]:
    """For each form that an error may have, `way` with the least figures that hold."""
    ulps = [n for n in _ULPS if n <= _MOST_ULPS[dtype]]
    kinds = ["absolute_per_x", "absolute"] if functions[0] in _BY_X else ["absolute"]

    def stating(**figures: float) -> Way:
        return way.taking(
            {f"accuracy.{f}.{key}": n for f in functions for key, n in figures.items() if n}
        )

    def least(ladder: Sequence[float], make: Callable[[float], Way]) -> float | None:
        """One step more than the probes need, since other data may show a little more."""

        def holds(figure: float) -> bool:
            return all(probe.holds(make(figure)) for probe in probes)

        if not holds(ladder[-1]):
            return None
        return ladder[min(bisect.bisect_left(ladder, True, key=holds) + 1, len(ladder) - 1)]

    if (figure := least(ulps, lambda n: stating(ulps=n))) is not None:
        yield stating(ulps=figure)
    if functions[0] == "exp" and (figure := least(ulps, lambda n: stating(ulps=n, ulps_per_x=2))):
        yield stating(ulps=figure, ulps_per_x=2)
    for kind in kinds:
        for most in (ulps[-1], 4):
            floor = least(_ABSOLUTE, lambda n: stating(ulps=most, **{kind: n}))  # noqa: B023
            if floor and (figure := least(ulps, lambda n: stating(ulps=n, **{kind: floor}))):  # noqa: B023
                yield stating(ulps=figure, **{kind: floor})
