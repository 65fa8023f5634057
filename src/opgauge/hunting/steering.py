"""Keeping away from cases that would teach nothing: those declined, and those known to fail."""

import itertools
import random
from collections import deque
from collections.abc import Sequence
from typing import Any

from opgauge.hunting.conditions import Condition
from opgauge.hunting.generator import Generator
from opgauge.hunting.learning import Table
from opgauge.hunting.space import Case

_REMEMBERED, _FIRST_LESSON = 1000, 24  # trials
_MOST_RULES, _LEAST_SUPPORT = 8, 6
_DOUBT = 0.08  # how often a rule is ignored, which is how a wrong one gets corrected
_REPAIRS = 30


class Steering:
    """Draws the cases of one op under one scheme, and learns what the engine declines."""

    def __init__(self, generator: Generator, rng: random.Random) -> None:
        self._generator, self._rng = generator, rng
        self._rows: deque[tuple[dict[str, Any], bool]] = deque(maxlen=_REMEMBERED)
        self._declined: list[Sequence[Condition]] = []
        self._count, self._next_lesson = 0, _FIRST_LESSON
        self.has_run = False  # whether the engine has taken any case

    def note(self, case: Case, declined: bool) -> None:
        self._rows.append((_measures(case), declined))
        self.has_run |= not declined
        self._count += 1
        if self._count >= self._next_lesson and self.has_run:
            self._next_lesson = self._count * 3 // 2
            self._learn([size.name for size in case.sizes])

    def draw(self, failing: Sequence[Sequence[Condition]]) -> Case:
        """`failing` has, for each known bug, the conditions under which it strikes."""
        if not self.has_run and self._count > 4 and self._rng.random() < 0.7:
            return self._generator.round_case()
        rules = [rule for rule in (*self._declined, *failing) if self._rng.random() > _DOUBT]
        case = self._generator.draw()
        for _ in range(_REPAIRS if rules else 0):
            measures = _measures(case)
            met = next((rule for rule in rules if all(c.holds(measures) for c in rule)), None)
            if met is None:
                break
            case = self._generator.redrawn(case, self._rng.choice(met).names)
        return case

    def _learn(self, sizes: Sequence[str]) -> None:
        rows, declined = zip(*self._rows, strict=True)
        if sum(declined) >= _LEAST_SUPPORT:
            table = Table(rows, declined, sizes)
            parts = itertools.islice(table.explain_each(table.marked, 2), 2 * _MOST_RULES)
            rules = [rule for rule, part in parts if rule and part.bit_count() >= _LEAST_SUPPORT]
            self._declined = list(rules[:_MOST_RULES])


def _measures(case: Case) -> dict[str, Any]:
    return {"dtype": case["dtype"], **case.measures}
