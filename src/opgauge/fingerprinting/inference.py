"""Finding a way for a probe that none of the known ways accounts for."""

from collections.abc import Iterator, Sequence

from opgauge.arithmetics.roundings import FORMATS
from opgauge.fingerprinting import aspects, room
from opgauge.fingerprinting.accumulators import Accumulators
from opgauge.fingerprinting.bench import Bench
from opgauge.fingerprinting.descent import Descent
from opgauge.fingerprinting.family import Family, Subject
from opgauge.fingerprinting.probe import Probe
from opgauge.fingerprinting.ways import PLAIN, Aspect, Way

_MOST_STARTS = 12
_ORDERS: list[Aspect] = [
    [{"accumulator.fused": False}],
    [{"accumulator.bias": "first"}],
    [{"accumulator.taps": order} for order in ("by columns", "inner")],
]


class Inference:
    def __init__(self, bench: Bench, family: Family, subject: Subject) -> None:
        self._bench, self._family, self._subject = bench, family, subject
        self.sums = Accumulators(bench, family, subject)
        self._tiers = family.tiers(subject)
        self._known = bench.ways.setdefault((family, subject.is_static), [])

    def borrowed(self, probe: Probe) -> list[Way]:
        """The way of another op, scheme or dtype, if one holds."""
        tight = (way for way in self._known[: -_MOST_STARTS - 1 : -1] if not way.room)
        tight = (w for w in tight if not w.under("accumulator") or self.sums.can_be_predicted(w))
        way = next(filter(probe.holds, tight), None)
        return [] if way is None else self._learnt(Descent([probe], way))

    def tight_ways(self, probe: Probe, starts: Sequence[Way]) -> list[Way]:
        """From the common aspects alone."""
        descent = Descent([probe], PLAIN, (way.tight for way in starts))
        return self._learnt(descent) if descent.through(self._tiers.common) else []

    def new_ways(self, probe: Probe, near: Way, others: Sequence[Probe]) -> list[Way]:
        """`near` is the way of `others`, whose shapes are most like the probe's."""
        if room.plain_fault(probe):
            return []
        starts = [near.tight, *(way.tight for way in self._known[-_MOST_STARTS:])]
        starts = [way.without(way.under("accumulator")) for way in starts]  # which is read anew
        # An engine that rounds the results of one op in some way likely does so with the others.
        others_ways = (way for ways in self._bench.ways.values() for way in ways)
        lasts = sorted({cast for way in others_ways if (cast := way.get("round.outputs"))})
        starts += [PLAIN.taking({"round.outputs": cast}) for cast in lasts]
        descent = Descent([probe], PLAIN, starts)
        if descent.through(self._tiers.common) or self._flushes(descent, probe):
            return self._learnt(descent)
        if way := self._by_adder(probe, descent.way):  # which is quicker than trying them all
            return self._learnt(Descent([probe], way))
        if room.plain_fault(probe, descent.way):
            return []
        if descent.around():
            return self._learnt(descent)
        slow = self._tiers.slow if self.sums.can_be_predicted(descent.way) else ()
        if descent.through(slow) or descent.through(self._tiers.rare, self._least_gain):
            return self._learnt(descent)
        found = descent.pruned().way
        way = self._with_room([probe, *others], near.tight) if near.room else None
        way = way or self._with_narrow_sums(probe, found) or self._with_room([probe], found)
        return [] if way is None else self._learnt(Descent([probe], way), prune=False)

    def extended(self, way: Way, probe: Probe, others: Sequence[Probe]) -> Way | None:
        """`way`, which holds for `others`, with what it lacks for `probe`."""
        probes = [probe, *others]
        if room.plain_fault(probe):
            return None
        descent = Descent(probes[:2] if self._family.axes else probes, way)
        found = descent.through(self._tiers.common) or self._flushes(descent, probe)
        if found and all(other.holds(descent.way) for other in others):
            return descent.renamed().way
        return self._with_room(probes, way.tight)

    def with_denormals(self, way: Way, probe: Probe, others: Sequence[Probe]) -> Way | None:
        """The same for a probe with the tiniest numbers, which shows little else."""
        probes, descent = [probe, *others], Descent([probe], way)
        # A cast to f16 shows in no other data, if the dtype is bf16.
        casts = [a for a in self._tiers.common if all(k.startswith("round.") for k in a[0])]
        found = descent.through(self._tiers.flushing) or descent.through(casts)
        ways = [descent.pruned().way] if found else []
        ways += [room.may_flush(way, places) for places in (["outputs"], self._flushed_places)]
        if held := next((w for w in ways if all(p.holds(w) for p in probes)), None):
            return held
        return self._with_room(probes, way.tight) if way.under("accuracy") else None

    @property
    def _flushed_places(self) -> list[str]:
        keys = (key for aspect in self._tiers.flushing for option in aspect for key in option)
        return [key.removeprefix("flush.") for key in keys if key.startswith("flush.")]

    @property
    def _least_gain(self) -> float:
        """For a rare option to be kept although it leaves an error, such as an accumulator's."""
        return 0.25 if self._family.has_sums else 1.0

    def _flushes(self, descent: Descent, probe: Probe) -> bool:
        return probe.has_denormals and descent.through(self._tiers.flushing)

    def _learnt(self, descent: Descent, prune: bool = True) -> list[Way]:
        """Also what this probe does without, since a probe of another shape may need it."""
        whole = descent.renamed().way
        way = descent.pruned().way if prune else whole
        self._known[:] = [*(other for other in self._known if other != way), way]
        return [way, whole]

    def _with_narrow_sums(self, probe: Probe, found: Way) -> Way | None:
        bare = _without_last_casts(found, probe)
        if bare == found or not self._family.has_sums:
            return None
        options = aspects.narrow_sums("accumulator")
        ways = (room.with_option(bare, option) for option in options)
        return next((w for w in ways if probe.holds(w) and self.sums.is_proven(w, [probe])), None)

    def _with_room(self, probes: Sequence[Probe], found: Way) -> Way | None:
        if room.plain_fault(probes[0], found):
            return None
        starts = [found]
        if any(probe.has_denormals for probe in probes):
            starts += [room.may_flush(found, own) for own in (["outputs"], self._flushed_places)]
        ways = [way for start in starts for way in (start, *self._roomy(probes, start))]
        ways = sorted(room.by_width(probes, ways), key=self.sums.is_last_resort)
        return next((way for way in ways if self.sums.is_proven(way, probes)), None)

    def _roomy(self, probes: Sequence[Probe], way: Way) -> Iterator[Way]:
        options = self._family.rooms(self._subject, probes[0].sizes)
        if self._family.has_products or (self._family.has_sums and not self._subject.is_static):
            options += self._bench.accumulators
        yield from (room.with_option(way, option) for option in options)
        yield from room.either_way(way)
        for functions in self._family.functions(self._subject):
            yield from room.accuracies(probes, way, functions, self._subject.dtype)

    def _by_adder(self, probe: Probe, found: Way) -> Way | None:
        if (option := self.sums.read(probe.sizes)) is None:
            return None
        if not self.sums.can_be_predicted(found):
            option = aspects.in_any_order(option)
        way = room.with_option(found, option)
        if way.room:
            self._bench.accumulators += [option] * (option not in self._bench.accumulators)
            bare = _without_last_casts(way, probe)
            way = bare if "accumulator.format" in option and probe.holds(bare) else way
        descent = Descent([probe], way)
        holds = descent.through([*_ORDERS, *self._tiers.common]) or descent.around()
        return descent.way if holds else None


def _without_last_casts(way: Way, probe: Probe) -> Way:
    """They may only resemble a narrow sum's last addition, unless every output has the format."""
    form = FORMATS.get(str(way.get("round.outputs")).split()[0])
    outputs = probe.fit(PLAIN, rough=True).comparisons[0].observed
    if form is not None and (form.round(outputs) == outputs).all():
        return way
    return way.without(["round.product", "round.outputs"])
