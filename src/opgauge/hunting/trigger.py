"""The simplest condition that separates failing from passing trials, confirmed on fresh ones.

It guesses from the trials so far, runs the cases that could prove the guess wrong, and guesses
again. A guess is confirmed when a quick round and then a thorough one leave it as it was.
"""

import itertools
import logging
import math
import random
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from opgauge.hunting.conditions import Condition, spelled
from opgauge.hunting.experiments import Experiments
from opgauge.hunting.generator import LIGHT
from opgauge.hunting.inquiry import Inquiry
from opgauge.hunting.learning import Table
from opgauge.hunting.parameters import Parameter
from opgauge.hunting.space import Case
from opgauge.hunting.trying import Tried

_MOST_CONDITIONS, _MOST_ON_VALUES, _OTHER_FAULTS = 5, 2, 3
_MOST_ROUNDS, _MOST_TRIALS = 24, 1200  # a heavy case counts as several
_RETRIES = 3  # with other values, where a fault may hide by chance
_RELIABLE = 0.8  # at least this share of the cases inside must fail with the first values
_log = logging.getLogger(__name__)


class Trigger(NamedTuple):
    conditions: list[Condition]  # none if every case fails
    inside: int  # how many fresh cases have confirmed it on each side
    outside: int


class TriggerSearch:
    """`anchor` is the shrunk failure. Of its values, only the parameters `varied` may matter."""

    def __init__(
        self, inquiry: Inquiry, anchor: Tried, varied: Sequence[Parameter], rng: random.Random
    ) -> None:
        self._inquiry, self._anchor, self._rng = inquiry, anchor, rng
        self._experiments, self._by_values = Experiments(anchor.case, varied, rng), bool(varied)
        self._effort = inquiry.effort(anchor.case)
        self._rows: dict[object, Tried] = {}
        self._retried: set[object] = set()
        self.fickle = False  # whether one case has both passed and failed
        for tried in (anchor, *inquiry.history):
            if self._experiments.is_comparable(tried.case):
                self._note(tried)

    def failures(self) -> list[Tried]:
        return list(filter(self._inquiry.fails, self._rows.values()))

    def in_common(self) -> list[Condition]:
        """Of all failures so far. It stands in for a trigger, to tell later failures apart."""
        return self._table().shared(0)

    def find(self) -> Trigger | None:
        guess, fresh = self._guess(), list[tuple[Case, bool | None]]()
        start = len(self._inquiry.history)
        for _ in range(_MOST_ROUNDS):
            _log.debug("after %d cases, the guess is %s", len(self._rows), guess and spelled(guess))
            spent = sum(1 + tried.case.work / LIGHT for tried in self._inquiry.history[start:])
            if guess is None or (spent > _MOST_TRIALS and not fresh):
                return None
            thorough = bool(fresh)
            fresh += self._test(guess, self._thorough(guess) if thorough else self._quick(guess))
            if (better := self._guess()) != guess:
                guess, fresh = better, []
            elif thorough:
                return self._confirmed(guess, fresh)
        return None

    def _key(self, case: Case) -> object:
        """Where values are not in question, a case fails if it does with any."""
        return (case.seed * self._by_values, *case.settings.values())

    def _fails(self, tried: Tried) -> bool | None:
        """As where a kernel meets only padding, a blank pass may be no pass of the faulty code."""
        return None if tried.blank else self._inquiry.fails(tried)

    def _note(self, tried: Tried) -> None:
        if (fails := self._fails(tried)) is not None:
            earlier = self._rows.setdefault(key := self._key(tried.case), tried)
            if fails != self._inquiry.fails(earlier):
                self._rows[key], self.fickle = tried if fails else earlier, True

    def _table(self) -> Table:
        rows = list(self._rows.values())
        measures = [self._experiments.measures(tried.case) for tried in rows]
        marks = [bool(self._inquiry.fails(tried)) for tried in rows]
        return Table(measures, marks, [size.name for size in self._anchor.case.sizes])

    def _guess(self) -> list[Condition] | None:
        if self.fickle and not self._by_values:
            self._retry([t.case for t in self._rows.values() if not self._inquiry.fails(t)], None)
        table = self._table()
        guess = table.explain(0, table.marked, _MOST_CONDITIONS)
        # There is so much to say of values that a few such conditions would fit anything.
        on_values = [c for c in guess or () if c.measure not in self._anchor.case.measures]
        return guess if len(on_values) <= _MOST_ON_VALUES else None

    def _count(self, usual: int, least: int = 2) -> range:
        return range(max(math.ceil(usual * self._effort), least))

    def _quick(self, guess: Sequence[Condition]) -> list[Case | None]:
        make = self._experiments
        cases: list[Case | None] = [make.inside(guess) for _ in self._count(14)]
        for condition in guess:
            cases += [make.just_outside(guess, condition) for _ in self._count(6)]
            cases += make.edges(guess, condition) if condition.is_threshold else ()
            cases += make.rivals(condition)
        return cases

    def _thorough(self, guess: Sequence[Condition]) -> list[Case | None]:
        make, scan = self._experiments, self._experiments.scan(guess)
        # Where failing is what costs, the cases that should pass can all be afforded.
        cheap = self._inquiry.symptom.ends_the_engine and self._anchor.case.work < 50_000
        cases: list[Case | None] = [
            case
            for case in scan
            if self._rng.random() < self._effort or (cheap and not case.meets(guess))
        ]
        cases += [make.inside(guess) for _ in self._count(40, 4)]
        cases += [make.inside(()) for _ in self._count(16)]
        return cases + [make.just_outside(guess, c) for c in guess for _ in self._count(10)]

    def _test(
        self, guess: Sequence[Condition], cases: Sequence[Case | None]
    ) -> list[tuple[Case, bool | None]]:
        """Each new case, and whether it failed at once."""
        results = self._inquiry.run([c for c in cases if c and c is not self._anchor.case])
        for tried in results:
            self._note(tried)
        found = [(tried.case, self._fails(tried)) for tried in results]
        self._retry([case for case, fails in found if fails is False and case.meets(guess)], guess)
        return found

    def _retry(self, passed: Sequence[Case], guess: Sequence[Condition] | None) -> None:
        """A pass is forgotten if the same case fails with other values, inside the guess."""
        left = {key: case for case in passed if (key := self._key(case)) not in self._retried}
        self._retried.update(left)
        for attempt in range(_RETRIES):
            again = {key: case.reseeded(self._rng.getrandbits(32)) for key, case in left.items()}
            again = {k: c for k, c in again.items() if c.meets(guess or ())}
            for key, tried in zip(again, self._inquiry.run(list(again.values())), strict=True):
                if self._inquiry.fails(tried):
                    self._rows[key], self.fickle = tried, True
                    del left[key]
            if not self.fickle and not attempt and len(left) > 2:
                return  # so many don't hide twice by chance

    def _confirmed(
        self, guess: list[Condition], fresh: Sequence[tuple[Case, bool | None]]
    ) -> Trigger | None:
        # By the conditions that a case does not meet, and by whether it failed.
        counts = Counter((tuple(c for c in guess if not case.meets([c])), f) for case, f in fresh)
        hits, misses = counts[(), True], counts[(), False]
        if hits < max(3, _RELIABLE * (hits + misses)):
            return None
        # A condition that only rules out a lucky pass makes no difference to fresh cases.
        if any(counts[(c,), False] < max(1, 0.6 * counts[(c,), True]) for c in guess):
            return None
        if not self._leaves_only_plain_faults(guess):
            return None
        outside = sum(n for (unmet, fails), n in counts.items() if unmet and fails is False)
        return Trigger(guess, hits + misses, outside)

    def _leaves_only_plain_faults(self, guess: list[Condition]) -> bool:
        """Failures outside must be a few faults of their own, and ours no corner of a wide one."""
        table = self._table()
        if not (others := table.marked & ~table.where(*guess)):
            return True
        parts = list(itertools.islice(table.explain_each(others, 4), _OTHER_FAULTS + 1))
        inside = {tuple(t.case.measures.values()) for t in self.failures() if t.case.meets(guess)}
        return len(parts) <= _OTHER_FAULTS and all(c for c, _ in parts) and len(inside) >= 5
