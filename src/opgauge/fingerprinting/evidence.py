"""The probes of one subject, and the ways that account for them."""

from collections.abc import Mapping, Sequence

from opgauge.arithmetics.conditions import Span
from opgauge.fingerprinting.chart import Chart, Reading, Region, cover
from opgauge.fingerprinting.inference import Inference
from opgauge.fingerprinting.probe import Probe
from opgauge.fingerprinting.ways import PLAIN, Way

_MOST_FAILED_SEARCHES = 3  # after that, the engine has a fault or something unheard of
_TELLING_TERMS, _TELLING_OUTPUTS = 8, 64  # so many show a narrow accumulator
_COARSE_ALIGNMENT = 18  # bits


class Evidence:
    def __init__(self, inference: Inference, axes: tuple[str, ...]) -> None:
        self._inference, self._axes = inference, axes
        self.probes: list[Probe] = []
        self.ways, self._failed_searches = [PLAIN], 0

    def add(self, probe: Probe) -> None:
        if self.probes:
            probe.choices = self.probes[-1].choices
        found, holding = list[Way](), list(filter(probe.holds, self.ways))
        if not holding:
            found = self._ways_for(probe)
            self._failed_searches += not found
        elif all(map(_is_coarse, holding)) and self._may_have_another_kernel(probe):
            found = self._inference.tight_ways(probe, self.ways)
        ways = [*self.ways, *(way.tight for way in found), *found]
        self.ways = list(dict.fromkeys(_in_any_order(way, ways) for way in ways))
        self.probes.append(probe)

    def _may_have_another_kernel(self, probe: Probe) -> bool:
        """Under a wide bound, only a search would show. That is too slow for every probe."""
        ways = (way for other in self.probes for way in self.ways_of(other)[:1])
        return probe.sizes.get("M") == 1 or any(way != PLAIN and not way.room for way in ways)

    def _ways_for(self, probe: Probe) -> list[Way]:
        near, others = self._neighbours(probe)
        # Without sizes to switch by, the probes must have one way together.
        if others and not self._axes and (way := self._inference.extended(near, probe, others)):
            return [way]
        ways = self._inference.borrowed(probe)
        if ways or self._failed_searches >= _MOST_FAILED_SEARCHES:
            return ways
        return self._inference.new_ways(probe, near, others)

    def _neighbours(self, probe: Probe) -> tuple[Way, list[Probe]]:
        """The way of the region that a probe lies in, and the probes there that have it."""
        for region in self.chart().regions:
            if _is_within(probe, region.spans):
                return region.ways[0], self.within(region.spans, region.ways[0])
        return PLAIN, []

    def within(self, spans: Mapping[str, Span], way: Way) -> list[Probe]:
        return [probe for probe in self.probes if _is_within(probe, spans) and probe.holds(way)]

    def chart(self) -> Chart:
        shapes = (Reading(probe.sizes, self.ways_of(probe)) for probe in self.probes)
        return Chart([shape for shape in shapes if shape.ways], self._axes)

    def as_one_region(self) -> Region:
        """For where no sizes tell the kernels apart."""
        shapes = [Reading(p.sizes, tuple(filter(p.holds, self.ways))) for p in self.probes]
        shapes = [shape for shape in shapes if shape.ways]
        return Region({}, shapes, cover(shapes))

    def ways_of(self, probe: Probe) -> tuple[Way, ...]:
        """The best first. A wide bound holds for an exact kernel too, but is not its way."""
        ways = [way for way in self.ways if _can_be(way, probe) and probe.holds(way)]
        if probe.sizes.get("K", 0) >= _TELLING_TERMS and probe.outputs >= _TELLING_OUTPUTS:
            ways = [way for way in ways if not _is_coarse(way)] or ways
        return tuple(sorted(ways, key=lambda way: (len(way.room), len(way.statements))))


def _in_any_order(way: Way, ways: Sequence[Way]) -> Way:
    """An order that predicts some sums and not others is not quite the engine's."""
    for name in ("accumulator", "row_accumulator"):
        form = way.get(f"{name}.format")
        for other in ways if way.get(f"{name}.order") else ():
            if other.room.get(f"{name}.format") == form:
                return way.without(way.under(name)).taking(other.under(name))
    return way


def _is_within(probe: Probe, spans: Mapping[str, Span]) -> bool:
    return all(probe.sizes[axis] in span for axis, span in spans.items())


def _can_be(way: Way, probe: Probe) -> bool:
    return not way.get("winograd") or (probe.sizes["kernel"] > 1 and probe.sizes["stride"] == 1)


def _is_coarse(way: Way) -> bool:
    """Whether its room is so wide that a kernel which needs it shows that at every shape."""
    room = way.room
    if room.get("accumulator.alignment", _COARSE_ALIGNMENT) < _COARSE_ALIGNMENT:
        return True
    is_open = any(key.startswith("round.") for key in room)
    return is_open or "accumulator.format" in room or "row_accumulator.format" in room
