"""Finding the simplest conditions that tell some trials from the others.

A set of trials is an integer with a bit for each, so that trying a condition costs one `&`.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from opgauge.hunting import vocabulary
from opgauge.hunting.conditions import RELATIONS, Condition, Measures, roundest
from opgauge.package.dtypes import Array

_BEAM, _MOST_STEPS = 6, 20_000
_PLAIN = 3.7  # conditions that cost no more need no rival
# As shares of the trials to be explained: the price of a unit of cost, and the worth of leaving
# none. So conditions are not bent to take in a part of another fault.
_PRICE, _BONUS = 0.15, 0.2


class _Option(NamedTuple):
    condition: Condition
    cost: float
    rows: int


def _bits(flags: Any) -> int:
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


def _first(rows: int) -> int:
    return (rows & -rows).bit_length() - 1


class Table:
    """`marked` says which of the `rows` to explain. `sizes` names the measures that are sizes."""

    def __init__(self, rows: Sequence[Measures], marked: Sequence[bool], sizes: Collection[str]):
        self._rows, self._sizes = rows, sizes
        self.marked, self.unmarked = _bits(marked), _bits(np.logical_not(marked))
        self._columns: dict[str, Array] = {}
        for name in rows[0]:
            values = [row.get(name) for row in rows]
            numeric = all(type(value) in (int, float) for value in values)
            self._columns[name] = np.array(values, None if numeric else object)

    def where(self, *conditions: Condition) -> int:
        rows = self.marked | self.unmarked
        for c in conditions:
            left = self._columns[c.measure]
            if c.relation == "in":
                rows &= _bits([value in c.value for value in left])
            else:
                right = self._columns[c.other] if c.other else c.value
                rows &= _bits(RELATIONS[c.relation](left % c.modulus if c.modulus else left, right))
        return rows

    def explain(self, row: int, among: int, most: int) -> list[Condition] | None:
        """At most `most` conditions that hold for `row`, for as many as can be of the rows `among`,
        and for no unmarked one."""
        options = self._options(row, among)
        found = [self._cover(options, among, most)]
        strained = found[0] is None or _cost(found[0]) > _PLAIN  # there may be several faults
        for part in self._largest_parts(options, among, most) if strained else ():
            found.append(self._cover(self._options(row, part), part, most))

        def worth(chosen: list[_Option]) -> float:
            explained = self.where(*(option.condition for option in chosen)) & among
            share = explained.bit_count() / among.bit_count()
            return share + _BONUS * (explained == among) - _PRICE * _cost(chosen)

        best = max((chosen for chosen in found if chosen is not None), key=worth, default=None)
        return None if best is None else self._polished([option.condition for option in best])

    def explain_each(self, among: int, most: int) -> Iterator[tuple[list[Condition] | None, int]]:
        """Conditions for one part of those rows after another, each with its part."""
        while among:
            conditions = self.explain(row := _first(among), among, most)
            part = 1 << row if conditions is None else among & self.where(*conditions) | 1 << row
            yield conditions, part
            among &= ~part

    def shared(self, row: int) -> list[Condition]:
        """What all the marked rows have in common, if it rules out a good share of the others."""
        options = self._options(row, self.marked)
        options = [o for o in options if o.cost < 1.5 and not self.marked & ~o.rows]
        chosen, left = [], self.unmarked
        while left and options:
            best = min(options, key=lambda o: ((o.rows & left).bit_count(), o.cost))
            if (left & ~best.rows).bit_count() < max(self.unmarked.bit_count() / 8, 4):
                break
            chosen.append(best.condition)
            left &= best.rows
        return chosen

    def _values(self, name: str, rows: int) -> set[Any]:
        packed = np.frombuffer(rows.to_bytes(len(self._rows) // 8 + 1, "little"), np.uint8)
        flags = np.unpackbits(packed, count=len(self._rows), bitorder="little").astype(bool)
        return set(self._columns[name][flags].tolist())

    def _options(self, row: int, among: int) -> list[_Option]:
        """Of conditions that hold for the same rows, only the cheapest."""
        own = self._rows[row]
        offers = list(vocabulary.on_pairs([n for n in own if n in self._sizes], own))
        for axis in ("_h", "_w"):  # such as a stride that is larger than the kernel
            offers += vocabulary.on_pairs([n for n in own if n.endswith(axis)], own)
        for name, column in self._columns.items():
            sides = self._values(name, among), self._values(name, self.unmarked)
            if column.dtype == object:
                offers += vocabulary.on_option(name, own[name], *sides)
            elif len(sides[0] | sides[1]) > 1:
                is_size = column.dtype.kind == "i" and (name in self._sizes or len(sides[1]) > 12)
                offers += vocabulary.on_number(name, own[name], *sides, is_size)
        options: dict[int, _Option] = {}
        for condition, cost in sorted(offers, key=lambda offer: offer[1]):
            rows = self.where(condition) & (among | self.unmarked)
            if self.unmarked & ~rows:
                options.setdefault(rows, _Option(condition, cost, rows))
        return list(options.values())

    def _cover(self, options: Sequence[_Option], among: int, most: int) -> list[_Option] | None:
        """The cheapest options that hold for all of `among`, and together for no unmarked row."""
        usable = [option for option in options if not among & ~option.rows]
        best: list[_Option] | None = None
        steps = 0

        def extend(chosen: list[_Option], left: int) -> None:
            nonlocal best, steps
            if not left:
                best = chosen if best is None or _cost(chosen) < _cost(best) else best
            elif len(chosen) < most and (best is None or _cost(chosen) + 1 < _cost(best)):
                # Some option must rule out the first row that is left.
                able = [option for option in usable if not option.rows & left & -left]
                for option in sorted(able, key=lambda o: (o.rows & left).bit_count()):
                    if (steps := steps + 1) < _MOST_STEPS:
                        extend([*chosen, option], left & option.rows)

        hopeless = self.unmarked
        for option in usable:
            hopeless &= option.rows
        if not hopeless:
            extend([], self.unmarked)
        return best

    def _largest_parts(self, options: Sequence[_Option], among: int, most: int) -> set[int]:
        """The most of `among` that a beam search sets apart with one option, two, and so on."""

        def gain(rows: int) -> float:
            hits = (rows & among).bit_count()
            return hits * (math.log(hits / rows.bit_count()) - prior)

        beam, best, found = [among | self.unmarked], 0, set()
        prior = math.log(among.bit_count() / beam[0].bit_count())
        for _ in range(most):
            parts = dict.fromkeys(rows & option.rows for rows in beam for option in options)
            pure = (rows for rows in parts if not rows & self.unmarked)
            found.add(best := max(best, *pure, 0, key=int.bit_count))
            hopeful = (r for r in parts if (r & among).bit_count() > best.bit_count())
            beam = sorted(hopeful, key=gain, reverse=True)[:_BEAM]
        return found - {0}

    def _polished(self, conditions: list[Condition]) -> list[Condition]:
        """With round thresholds, and in the order of the measures."""
        for number, condition in enumerate(conditions):
            others = conditions[:number] + conditions[number + 1 :]
            if condition.is_threshold and (needed := self.unmarked & self.where(*others)):
                nearest = max if condition.relation == ">=" else min
                excluded = nearest(self._values(condition.measure, needed))
                conditions[number] = roundest(condition, excluded)
        order = list(self._columns)
        return sorted(
            conditions, key=lambda c: (order.index(c.measure), c.modulus, "<" in c.relation)
        )


def _cost(options: Sequence[_Option]) -> float:
    return sum(option.cost for option in options)
