"""Fresh cases that test a supposed trigger: inside it, just outside, and on its edges."""

import random
from collections.abc import Iterator, Sequence
from typing import Any

from opgauge.hunting.conditions import Condition, all_hold
from opgauge.hunting.generator import LIGHT, Generator
from opgauge.hunting.parameters import Choice, Number, Parameter, Size
from opgauge.hunting.space import Case
from opgauge.hunting.values import tensor_of

_NOTABLE = (1, 2, 3, 4, 8, 16, 32, 64, 128, 256, 257, 512, 1024, 1025, 4099)
_HEAVIEST = 4_000_000
_ATTEMPTS = 24


class Experiments:
    """All cases have the scheme and the dtype of `anchor`, the shrunk failure.

    They have its kinds of values too, but for the parameters `varied`.
    """

    def __init__(self, anchor: Case, varied: Sequence[Parameter], rng: random.Random) -> None:
        self._anchor, self._varied, self._rng = anchor, varied, rng
        self._generator = Generator(anchor.domain, anchor["scheme"], rng)
        # Some data hides a fault, such as a mask that hides nothing, so it is left alone.
        data = (p for p in anchor.attributes if isinstance(p, Choice) and p.of_data)
        self._fixed = [p.name for p in data if anchor[p.name] == p.simplest]
        self._fixed += [p.name for p in anchor.value_parameters if p not in varied]
        self._parameters = [p for p in anchor.parameters.values() if p.name not in self._fixed]
        self._budget = max(LIGHT / 2, 1.6 * anchor.work)

    def measures(self, case: Case) -> dict[str, Any]:
        tensors = dict.fromkeys(map(tensor_of, self._varied))
        return case.measures | {n: x for t in tensors for n, x in case.value_measures[t].items()}

    def is_comparable(self, case: Case) -> bool:
        """An empty tensor hides any fault in values, so it counts only if the anchor has one."""
        anchor = self._anchor
        same = case.flavour == anchor.flavour and all(case[n] == anchor[n] for n in self._fixed)
        return (
            same and not case.given and all(case[s.name] or not anchor[s.name] for s in case.sizes)
        )

    def inside(self, conditions: Sequence[Condition]) -> Case:
        """The anchor, after many changes that each keep the conditions true."""
        cheap = [c for c in conditions if c.measure in self._anchor.measures]
        for attempt in range(_ATTEMPTS):
            case = self._anchor.reseeded(self._rng.getrandbits(32))
            for p in self._rng.sample(self._parameters, len(self._parameters)):
                # If other values keep falling outside, the anchor's own will do.
                if self._rng.random() < (0.7 - attempt / 10 if p in self._varied else 0.75):
                    options = (self._changed(case, p) for _ in range(3))
                    case = next((c for c in options if c and all_hold(cheap, c.measures)), case)
            if case.meets(conditions):
                return case
        return self._anchor

    def just_outside(self, conditions: Sequence[Condition], broken: Condition) -> Case | None:
        """One for which all the conditions hold but that one."""
        others = [condition for condition in conditions if condition != broken]
        base, named = self.inside(conditions), self._named(broken)
        for _ in range(_ATTEMPTS):
            case = self._changed(base, self._rng.choice(named))
            if case and not case.meets([broken]) and case.meets(others):
                return case
        return None

    def edges(self, conditions: Sequence[Condition], threshold: Condition) -> Iterator[Case]:
        """The nearest on each side of a threshold on sizes, for which the other conditions hold."""
        others = [condition for condition in conditions if condition != threshold]
        base = self._anchor.reseeded(self._rng.getrandbits(32))
        for p in self._named(threshold) if threshold.measure in base.measures else ():
            if isinstance(p, Size) and (flip := self._flip(base, p, threshold)):
                for steps in (range(-1, -130, -1), range(130)):
                    cases = (base.changed({p.name: flip + n * p.step}) for n in steps)
                    near = (c for c in cases if c and c.work < _HEAVIEST and c.meets(others))
                    yield from filter(self.is_comparable, filter(None, [next(near, None)]))

    def rivals(self, condition: Condition) -> Iterator[Case]:
        """Cases by the anchor that tell a condition from its look-alikes, for few trials.

        `K % 2 != 0` looks like `K % 16 != 0`, and `M * N > 255` like `M > 15 and N > 15`.
        """
        base, moves = self._anchor.reseeded(self._rng.getrandbits(32)), []
        if condition.modulus and condition.measure in base.parameters:
            size, tile = base[condition.measure], condition.modulus
            whole = size + -size % tile
            values = (size + 1, size + tile, whole + tile, whole + tile // 2, whole + 2 * tile)
            moves = [{condition.measure: value} for value in values]
        elif " * " in condition.measure:
            for first, second in (condition.names, condition.names[::-1]):
                moves.append({first: -(-base[first] // 2), second: 2 * base[second]})
        yield from filter(self.is_comparable, filter(None, map(base.changed, moves)))

    def scan(self, conditions: Sequence[Condition]) -> list[Case]:
        """Every small value of the sizes that the conditions name, and some of each other size."""
        bases = [self._anchor, *(self.inside(conditions) for _ in range(8))]
        named = {name for condition in conditions for name in condition.names}
        cases = []
        for size in self._anchor.sizes:
            own, values = self._anchor[size.name], set(_NOTABLE[: 7 if size.minor else None])
            if size.name in named:
                values.update(n * size.step for n in range(1, 19 if size.minor else 67))
                values.update(own + (1 << bits) for bits in range(10))
            for value in sorted({size.nearest(value) for value in values}):
                options = (
                    b.changed({size.name: value}) for b in (self._rng.choice(bases), bases[0])
                )
                if case := next((c for c in options if c and c.work <= 4 * self._budget), None):
                    cases.append(case.reseeded(self._rng.getrandbits(32)))
        return list(filter(self.is_comparable, cases))

    def _named(self, condition: Condition) -> list[Parameter]:
        """The parameters that a condition depends on; all that might, if its words don't say."""
        words = condition.names
        if condition.measure not in self._anchor.measures:
            return [p for p in self._varied if {p.name, tensor_of(p)} & set(words)]
        own = [p for p in self._parameters if p not in self._varied]
        return [p for p in own if p.name in words] or own

    def _changed(self, case: Case, p: Parameter) -> Case | None:
        """With a fresh value for one parameter, or a nearby one; at times for all equal sizes."""
        old, rng = case[p.name], self._rng
        value, names = self._generator.value_of(p, case.settings), [p.name]
        if isinstance(p, Size) and rng.random() < 0.25:
            value = max(old + rng.choice([-1, 1]) * p.step * 2 ** rng.randrange(7), 1)
        elif isinstance(p, Number) and p in self._varied and rng.random() < 0.5:
            values = [value for band in p.bands for value in band.values]
            value = min(max(old + rng.choice([-1, -1, 0, 1]), min(values)), max(values))
        if isinstance(p, Size) and old > 1 and rng.random() < 0.4:
            names = [size.name for size in case.sizes if case[size.name] == old]
        changed = case.changed(dict.fromkeys(names, value))
        fits = changed and changed.work <= self._budget and self.is_comparable(changed)
        return changed if fits else None

    def _flip(self, base: Case, size: Size, threshold: Condition) -> int | None:
        """The least value of the size at which the threshold is not as it is at the lowest."""

        def holds(steps: int) -> bool:
            case = base.changed({size.name: steps * size.step})
            return case is not None and threshold.holds(case.measures)

        low, high = size.least // size.step, size.most // size.step
        if (at_lowest := holds(low)) == holds(high):
            return None
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if holds(middle) == at_lowest else (low, middle)
        return high * size.step
