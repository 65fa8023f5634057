"""The probes that ask an engine about its accumulator alone."""

from collections.abc import Sequence

import numpy as np

from opgauge.fingerprinting import adders
from opgauge.fingerprinting.bench import Bench
from opgauge.fingerprinting.data import ProbeData, Style
from opgauge.fingerprinting.family import Family, Subject
from opgauge.fingerprinting.probe import Probe, Sizes
from opgauge.fingerprinting.ways import Option, Way

_FINE_ALIGNMENT = 22  # bits; an accumulator that keeps so many hides no fault


def _is_coarsely_aligned(way: Way) -> bool:
    return bool(way.room.get("accumulator.alignment", _FINE_ALIGNMENT) < _FINE_ALIGNMENT)


class Accumulators:
    def __init__(self, bench: Bench, family: Family, subject: Subject) -> None:
        self._bench, self._family, self._subject = bench, family, subject

    def read(self, sizes: Sizes) -> Option | None:
        """The one that the engine's own sums show, if it is a special one."""
        family = self._family
        if not family.has_sums or self._subject.is_static or sizes["K"] < adders.SHORTEST:
            return None
        rows = adders.experiments(sizes["K"])
        (answer,) = self._bench.run([(sizes, family.sums_of(self._subject, sizes, rows))])
        if not isinstance(answer, Probe):
            return None
        outputs = np.stack([call[0] for call in answer.observation.engine]).astype(np.float64)
        return adders.read(sizes["K"], tuple(family.read_sums(outputs, len(rows))))

    def with_hidden(self, way: Way, shapes: Sequence[Sizes]) -> Way:
        """A tensor core's truncation is too fine to show in 16-bit outputs, but for a rare one."""
        if way.under("accumulator") or self._subject.quantizes(way):
            return way
        options = map(self.read, shapes)
        return way.taking(next((o for o in options if o and "accumulator.format" not in o), {}))

    def can_be_predicted(self, way: Way) -> bool:
        """A 16-bit sum of longer operands depends on how its products are rounded on the way."""
        if not self._family.has_sums:
            return True
        if self._subject.scheme != "float" or self._subject.quantizes(way):
            return False
        casts = way.get("round.activations") or way.get("round.input"), way.get("round.weights")
        return self._subject.dtype != "f32" or all("16" in str(cast) for cast in casts)

    def is_last_resort(self, way: Way) -> bool:
        """A short alignment that was not read is more often a 16-bit sum."""
        return (
            _is_coarsely_aligned(way) and way.under("accumulator") not in self._bench.accumulators
        )

    def is_proven(self, way: Way, probes: Sequence[Probe]) -> bool:
        """A narrow accumulator in an unknown order would excuse many a small error.

        So it must show as one: the engine is right where every partial sum is a small integer,
        and wrong where only the operands are short, by more than a last rounding.
        """
        is_narrow = "accumulator.format" in way.room or _is_coarsely_aligned(way)
        is_known = way.under("accumulator") in self._bench.accumulators
        if is_known or not (is_narrow and self._family.has_sums):
            return True
        subject, sizes = self._subject, max((p.sizes for p in probes), key=lambda s: s["K"])
        styles = Style.BINARY if subject.quantizes(way) else Style.EXACT, Style.SHORT
        data = (ProbeData(style, subject.dtype, sizes) for style in styles)
        exact, short = self._bench.run(
            [(sizes, self._family.build(subject, sizes, d)) for d in data]
        )
        if not (isinstance(exact, Probe) and isinstance(short, Probe)):
            return False
        stated = (way.get(key) for key in ("accumulator.format", "round.product", "round.outputs"))
        last = "bf16" if any("bf16" in str(cast) for cast in stated) else "f16"
        late = dict.fromkeys(["round.product", "round.outputs"], f"{last} either way")
        is_proven = exact.holds(way.tight) and not short.holds(way.tight.taking(late))
        self._bench.accumulators += [way.under("accumulator")] * is_proven
        return is_proven
