"""Finding a way for a probe that none of the known ways accounts for."""

from collections.abc import Iterator, Sequence

import numpy as np

from opgauge.fingerprinting import adders, aspects, room
from opgauge.fingerprinting.bench import Bench
from opgauge.fingerprinting.data import Data, Style
from opgauge.fingerprinting.family import Family, Subject
from opgauge.fingerprinting.probe import Probe, Sizes
from opgauge.fingerprinting.search import Search
from opgauge.fingerprinting.ways import PLAIN, Aspect, Option, Way

_MOST_STARTS = 12
_FINE_ALIGNMENT = 22  # bits; an accumulator that keeps so many hides no fault
_ORDERS: list[Aspect] = [
    [{"accumulator.fused": False}],
    [{"accumulator.bias": "first"}],
    [{"accumulator.taps": order} for order in ("by columns", "inner")],
]


class Explainer:
    def __init__(self, bench: Bench, family: Family, subject: Subject) -> None:
        self._bench, self._family, self._subject = bench, family, subject
        self._tiers = family.tiers(subject)
        self._known = bench.ways.setdefault((family, subject.scheme == "int8"), [])

    def borrowed(self, probe: Probe) -> list[Way]:
        """The way of another op, scheme or dtype, if one holds."""
        tight = (way for way in self._known[: -_MOST_STARTS - 1 : -1] if not way.room)
        way = next(filter(probe.holds, tight), None)
        return [] if way is None else self._learnt(Search([probe], way))

    def tight_ways(self, probe: Probe, starts: Sequence[Way]) -> list[Way]:
        """From the common aspects alone."""
        search = Search([probe], PLAIN, (way.tight for way in starts))
        return self._learnt(search) if search.through(self._tiers.common) else []

    def new_ways(self, probe: Probe, near: Way, others: Sequence[Probe]) -> list[Way]:
        """`near` is the way of `others`, whose shapes are most like the probe's."""
        if room.plain_fault(probe):
            return []
        starts = [near.tight, *(way.tight for way in self._known[-_MOST_STARTS:])]
        # An engine that rounds the results of one op in some way likely does so with the others.
        others_ways = (way for ways in self._bench.ways.values() for way in ways)
        lasts = sorted({cast for way in others_ways if (cast := way.get("round.outputs"))})
        starts += [PLAIN.taking({"round.outputs": cast}) for cast in lasts]
        search = Search([probe], PLAIN, starts)
        if search.through(self._tiers.common) or self._flushes(search, probe):
            return self._learnt(search)
        if way := self._by_adder(probe, search.way):  # which is quicker than trying them all
            return self._learnt(Search([probe], way))
        if room.plain_fault(probe, search.way):
            return []
        if search.around():
            return self._learnt(search)
        slow = self._tiers.slow if self._has_short_operands(search.way) else ()
        if search.through(slow) or search.through(self._tiers.rare, self._least_gain):
            return self._learnt(search)
        found = search.pruned().way
        way = self._with_room([probe, *others], near.tight) if near.room else None
        way = way or self._with_room([probe], found)
        return [] if way is None else self._learnt(Search([probe], way), prune=False)

    def extended(self, way: Way, probe: Probe, others: Sequence[Probe]) -> Way | None:
        """`way`, which holds for `others`, with what it lacks for `probe`."""
        probes = [probe, *others]
        if room.plain_fault(probe):
            return None
        search = Search(probes[:2] if self._family.axes else probes, way)
        found = search.through(self._tiers.common) or self._flushes(search, probe)
        if found and all(other.holds(search.way) for other in others):
            return search.renamed().way
        return self._with_room(probes, way.tight)

    def with_denormals(self, way: Way, probe: Probe, others: Sequence[Probe]) -> Way | None:
        """The same for a probe with the tiniest numbers, which shows little else."""
        probes, search = [probe, *others], Search([probe], way)
        # A cast to f16 shows in no other data, if the dtype is bf16.
        found = search.through(self._tiers.flushing) or search.through(self._tiers.common)
        ways = [search.pruned().way] if found else []
        ways += [room.may_flush(way, places) for places in (["outputs"], self._flushed_places)]
        if held := next((w for w in ways if all(p.holds(w) for p in probes)), None):
            return held
        return self._with_room(probes, way.tight) if way.under("accuracy") else None

    @property
    def _flushed_places(self) -> list[str]:
        keys = (key for aspect in self._tiers.flushing for option in aspect for key in option)
        return [key.removeprefix("flush.") for key in keys if key.startswith("flush.")]

    def _has_short_operands(self, way: Way) -> bool:
        """If not, a 16-bit sum depends on how its products are rounded, which doesn't show."""
        if not self._family.has_sums:
            return True
        casts = way.get("round.activations") or way.get("round.input"), way.get("round.weights")
        is_short = self._subject.dtype != "f32" or all("16" in str(cast) for cast in casts)
        return (
            is_short and self._subject.scheme == "float" and not way.under("activation_quantizer")
        )

    @property
    def _least_gain(self) -> float:
        """For a rare option to be kept although it leaves an error, such as an accumulator's."""
        return 0.25 if self._family.has_sums else 1.0

    def _flushes(self, search: Search, probe: Probe) -> bool:
        return probe.has_denormals and search.through(self._tiers.flushing)

    def _learnt(self, search: Search, prune: bool = True) -> list[Way]:
        """Also what this probe does without, since a probe of another shape may need it."""
        whole = search.renamed().way
        way = search.pruned().way if prune else whole
        self._known[:] = [*(other for other in self._known if other != way), way]
        return [way, whole]

    def _with_room(self, probes: Sequence[Probe], found: Way) -> Way | None:
        if room.plain_fault(probes[0], found):
            return None
        starts = [found]
        if any(probe.has_denormals for probe in probes):
            starts += [room.may_flush(found, own) for own in (["outputs"], self._flushed_places)]
        ways = [way for start in starts for way in (start, *self._roomy(probes, start))]
        # A short alignment that was not read is more often a 16-bit accumulator.
        ways = sorted(room.by_width(probes, ways), key=_is_coarsely_aligned)
        return next((way for way in ways if self._is_proven(way, probes)), None)

    def _roomy(self, probes: Sequence[Probe], way: Way) -> Iterator[Way]:
        options = self._family.rooms(self._subject, probes[0].sizes)
        if any("accumulator.format" in option for option in options):
            options += self._bench.accumulators
        yield from (room.with_option(way, option) for option in options)
        yield from room.either_way(way)
        for functions in self._family.functions(self._subject):
            yield from room.accuracies(probes, way, functions, self._subject.dtype)

    def with_hidden_adder(self, way: Way, shapes: Sequence[Sizes]) -> Way:
        """A tensor core's truncation is too fine to show in 16-bit outputs, but for a rare one."""
        if way.under("accumulator") or self._subject.quantizes(way):
            return way
        options = (self._adder(sizes) for sizes in shapes)
        option = next((o for o in options if o and "accumulator.format" not in o), None)
        return way.taking(option or {})

    def _adder(self, sizes: Sizes) -> Option | None:
        """The accumulator that the engine's own sums show."""
        family = self._family
        if not family.has_sums or self._subject.scheme == "int8" or sizes["K"] < adders.SHORTEST:
            return None
        rows = adders.experiments(sizes["K"])
        (answer,) = self._bench.run([(sizes, family.sums_of(self._subject, sizes, rows))])
        if not isinstance(answer, Probe):
            return None
        outputs = np.stack([call[0] for call in answer.observation.engine]).astype(np.float64)
        return adders.read(sizes["K"], tuple(family.read_sums(outputs, len(rows))))

    def _by_adder(self, probe: Probe, found: Way) -> Way | None:
        if (option := self._adder(probe.sizes)) is None:
            return None
        if not self._has_short_operands(found):
            option = aspects.in_any_order(option)
        way = room.with_option(found, option)
        if way.room:
            self._bench.accumulators += [option] * (option not in self._bench.accumulators)
        search = Search([probe], way)
        holds = search.through([*_ORDERS, *self._tiers.common]) or search.around()
        return search.way if holds else None

    def _is_proven(self, way: Way, probes: Sequence[Probe]) -> bool:
        """A narrow accumulator in an unknown order would excuse many a small error.

        So it must show as one: the engine is right where every partial sum is a small integer,
        and wrong where only the operands are short, by more than a last rounding.
        """
        is_narrow = "accumulator.format" in way.room or _is_coarsely_aligned(way)
        is_read = way.under("accumulator") in self._bench.accumulators
        if is_read or not (is_narrow and self._family.has_sums):
            return True
        subject, sizes = self._subject, max((p.sizes for p in probes), key=lambda s: s["K"])
        styles = Style.BINARY if subject.quantizes(way) else Style.EXACT, Style.SHORT
        drafts = (self._family.build(subject, sizes, Data(s, subject.dtype, sizes)) for s in styles)
        exact, short = self._bench.run([(sizes, draft) for draft in drafts])
        if not (isinstance(exact, Probe) and isinstance(short, Probe)):
            return False
        stated = (way.get(key) for key in ("accumulator.format", "round.product", "round.outputs"))
        last = (
            "bf16 either way" if any("bf16" in str(cast) for cast in stated) else "f16 either way"
        )
        rounded_late = way.tight.taking({"round.product": last, "round.outputs": last})
        return exact.holds(way.tight) and not short.holds(rounded_late)


def _is_coarsely_aligned(way: Way) -> bool:
    return bool(way.room.get("accumulator.alignment", _FINE_ALIGNMENT) < _FINE_ALIGNMENT)
