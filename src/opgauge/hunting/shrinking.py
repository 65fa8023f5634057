"""Making a failing case as simple as it can be while it fails in the same way.

Every step lowers `Case.complexity`, so shrinking ends. It stops where no single move fails.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from opgauge.hunting.generator import LIGHT
from opgauge.hunting.inquiry import Inquiry
from opgauge.hunting.parameters import Number, Parameter
from opgauge.hunting.space import Case
from opgauge.hunting.trying import Tried

# In a tiny case a fault can hide by chance, so in the end each move gets several sets of values.
_DRAWS = 3
_LEAST_EFFORT = 0.09  # a crash can afford those sets; a hang or a very heavy case can't
_FIRST_SEEDS = 8


class Shrinker:
    """`best` is always a failure, also if time runs out on the way."""

    def __init__(self, inquiry: Inquiry, failure: Tried) -> None:
        self._inquiry, self.best = inquiry, failure

    def shrink(self, fits: Callable[[Case], bool] = lambda case: True) -> None:
        """Among the cases that `fits`."""
        while self._pass(1, fits):
            pass
        while self._inquiry.effort(self.best.case) > _LEAST_EFFORT and self._pass(_DRAWS, fits):
            pass

    def settle_seed(self) -> None:
        """Then hunts with different seeds end at the very same case."""
        cases = map(self.best.case.reseeded, range(_FIRST_SEEDS))
        self.best = self._inquiry.first(cases, self._inquiry.fails) or self.best

    def consider(self, failure: Tried) -> None:
        """A failure that turned up later, and may be simpler in some way."""
        self.best = min(self.best, failure, key=lambda tried: tried.case.complexity)

    def _pass(self, draws: int, fits: Callable[[Case], bool]) -> bool:
        """Takes moves until none is left. One that did not fail gets no second try in this pass."""
        start, spent = self.best, set[object]()

        def candidates(case: Case) -> Iterator[Case]:
            for move in self._moves(case):
                key = tuple(move.items())
                moved = None if key in spent else case.changed(move)
                if moved and moved.complexity < case.complexity:
                    keys[tuple(moved.settings.values())] = key
                    yield from filter(fits, (moved.reseeded(moved.seed + n) for n in range(draws)))

        def fails(tried: Tried) -> bool:
            spent.add(keys[tuple(tried.case.settings.values())])
            return bool(self._inquiry.fails(tried))

        keys: dict[object, object] = {}  # the move that gave each candidate
        while found := self._inquiry.first(candidates(self.best.case), fails):
            self.best = found
        return self.best is not start

    def _moves(self, case: Case) -> Iterator[Mapping[str, Any]]:
        """The bold ones first, so that the many careful ones are tried on a small case."""
        yield _simplest(*case.value_parameters)
        yield from map(_simplest, case.value_parameters)
        yield from ({"scheme": scheme, "dtype": dtype} for scheme, dtype in case.domain.flavours)
        yield _simplest(*case.attributes)
        sizes = sorted(case.sizes, key=lambda size: -case[size.name])
        yield from map(_simplest, (*sizes, *case.attributes))
        for p in (*sizes, *case.attributes, *case.value_parameters):
            peers = case.sizes if p in sizes else [q for q in case.attributes if _are_twins(p, q)]
            equal = [q.name for q in peers if case[q.name] == case[p.name]]
            for value in sorted({*p.simpler(case[p.name]), *self._hints(case, p)}, key=p.rank):
                if equal[1:]:  # the fault may need them equal
                    yield dict.fromkeys(equal, value)
                yield {p.name: value}

    def _hints(self, case: Case, p: Parameter) -> list[Any]:
        """The lowest sizes with which other cases have failed. Odd tiles need them."""
        if p not in case.sizes:
            return []
        history, fails = self._inquiry.history, self._inquiry.fails
        lower = (t for t in history if t.symptom and 0 < t.case[p.name] < case[p.name])
        return sorted({tried.case[p.name] for tried in lower if fails(tried)})[:3]


def _simplest(*parameters: Parameter) -> dict[str, Any]:
    return {p.name: p.simplest for p in parameters}


def _are_twins(first: Parameter, second: Parameter) -> bool:
    """Such as the strides along both axes."""
    return isinstance(first, Number) and first.name[:-1] == second.name[:-1]


def nearest_pass(inquiry: Inquiry, case: Case, named: list[str]) -> Tried | None:
    """A case that passes and is one step away, if possible in one of the parameters `named`."""
    large = [size for size in case.sizes if case[size.name] > size.least]
    down = [{size.name: case[size.name] - size.step} for size in large]
    down += [
        {s.name: case[s.name] - 1 for s in large if case[s.name] == case[t.name]} for t in large
    ]
    down += [{p.name: value} for p in case.attributes for value in p.simpler(case[p.name])[-1:]]
    down += [_simplest(p) for p in case.value_parameters]
    up = [{s.name: case[s.name] + s.step * n} for n in (1, 2, 3) for s in case.sizes]
    up += [{p.name: band.values[0]} for p in case.attributes for band in p.bands if band.values]
    moves = sorted([*down, *up], key=lambda move: move.keys().isdisjoint(named))
    cases = (c for c in map(case.changed, moves) if c and c.settings != case.settings)
    near = (c for c in cases if c.work < 1.5 * case.work + LIGHT)
    return inquiry.first(near, lambda tried: not tried.symptom and not tried.skipped)
