"""Holding groups to their bounds, and naming the causes."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from opgauge.arithmetics.model import Arithmetic
from opgauge.auditing.groups import Group, translated
from opgauge.errors import PackageError, Unsupported, one_line
from opgauge.judge.choices import settle
from opgauge.judge.observation import NoOutputs, Observation
from opgauge.judge.trial import Hypothesis, Trial
from opgauge.models.assembly import assemble
from opgauge.models.model import Model, Translation
from opgauge.models.tensor import Tensor
from opgauge.package import Call
from opgauge.package.dtypes import Array
from opgauge.results import Finding, Result
from opgauge.verdicts.hearing import Hearing

_SEARCH_SECONDS = 60  # for the causes in all nodes of one op
_NOT_SEARCHED = "No cause was searched for, as other nodes of this op had used up the time."


@dataclass(eq=False)
class Case:
    """A group, with where its inputs and the engine's outputs are."""

    group: Group
    tensors: Mapping[str, Array]
    outputs: Mapping[str, Array]
    note: str | None = None
    # These say which translation is judged; see `Translation`. The judge sets the last two.
    unrounded_inputs: bool = False
    way: int = 0
    for_causes: bool = False

    def translation(self) -> Translation:
        return Translation(
            way=self.way, for_causes=self.for_causes, unrounded_inputs=self.unrounded_inputs
        )


class _Seen(NamedTuple):
    observation: Observation
    translation: Translation
    owners: dict[str, str | None]


@contextmanager
def _damage_alone_is_an_error() -> Iterator[None]:
    """The reference's other complaints are reasons why a node is not judged."""
    try:
        with np.errstate(all="ignore"):
            yield
    except PackageError as error:
        if error.path is not None:
            raise
        raise Unsupported(str(error)) from error


class Judge:
    """Nodes of one op are heard together, so that what explains one is tried first on the next."""

    def __init__(self, model: Model, engine: str, arithmetic: Arithmetic) -> None:
        self._model, self._engine, self._arithmetic = model, engine, arithmetic
        self._hearings: dict[tuple[str, frozenset[str]], Hearing] = {}
        self._cases: dict[str, Case] = {}  # by the name of their method
        self._owners: dict[Case, dict[str, str | None]] = {}
        self._seconds: dict[str, float] = defaultdict(float)
        self._results: dict[Case, Result] = {}

    def blank(self, group: Group, **fields: Any) -> Result:
        where = {"engine": self._engine, "package": self._model.path.stem, "method": group.name}
        names = tuple(node.name for node in group.members)
        return Result(**{"verdict": "pass", **where, **fields}, op=group.op, nodes=names)

    def without_outputs(self, case: Case, why: NoOutputs) -> Result:
        self._results[case] = why.as_result(partial(self.blank, case.group))
        return self._results[case]

    def hear(self, case: Case) -> Result:
        """The verdict, which is final. The causes come with `results`."""
        self._cases[key := f"node{len(self._cases)}"] = case
        try:
            with _damage_alone_is_an_error():
                self._results[case] = self._heard(key, case)
        except Unsupported as reason:
            return self.without_outputs(case, NoOutputs("unsupported", one_line(reason)))
        return self._results[case]

    def is_outside(self, case: Case) -> bool:
        """Whether it misses its bound. That is quick, and leaves no result."""
        with suppress(Unsupported), _damage_alone_is_an_error():
            seen = self._see("node", case)
            if seen.translation.only_roughly or seen.translation.allowed:
                return False
            return not self._fittest("node", case, seen)[1]
        return False

    def results(self) -> dict[Case, Result]:
        with np.errstate(all="ignore"):
            for hearing in self._hearings.values():
                # A node that passes says nothing against a fault in another.
                for key, result in hearing.diagnose(one_kernel=False).items():
                    self._results[self._cases[key]] = result
        return {case: self._in_the_model(case, result) for case, result in self._results.items()}

    def _heard(self, key: str, case: Case) -> Result:
        case.way, case.for_causes, op = 0, False, case.group.op
        translation = case.translation()
        results = translated(self._model, case.group, case.tensors, translation)
        if all(y.is_constant and _same(y.array, case.outputs.get(n)) for n, y in results.items()):
            return self.blank(case.group, rule="bound", resolution=0.0)  # in any dtype, at any size
        seen = _seen(key, case, results, translation)
        if seen.translation.only_roughly:
            raise Unsupported(seen.translation.only_roughly)
        if seen.translation.has_two_forms or seen.translation.ways > 1:
            seen = self._fittest(key, case, seen)[0]
        allowed = frozenset(seen.translation.allowed)
        if (op, allowed) not in self._hearings:
            self._hearings[op, allowed] = Hearing(
                lambda key: self._see(key, self._cases[key]).observation,
                "bound",
                allowed,
                True,
                self._arithmetic,
            )
        blank = self.blank(case.group, method=key, note=case.note)
        start, has_time = time.process_time(), self._seconds[op] < _SEARCH_SECONDS
        result = self._hearings[op, allowed].judge_or_raise(seen.observation, blank, has_time)
        if result.verdict == "pass":
            if caveat := seen.translation.caveat:
                return replace(result, details=(*result.details, f"The engine {caveat}."))
            return result
        self._seconds[op] += time.process_time() - start
        self._owners[case] = seen.owners
        return result if has_time else replace(result, details=(*result.details, _NOT_SEARCHED))

    def _fittest(self, key: str, case: Case, seen: _Seen) -> tuple[_Seen, bool]:
        """A way that holds, and True; or else the closest, in the form that shows its fault."""
        if seen.observation.mismatch():
            return seen, False
        gaps = []
        for way in range(seen.translation.ways):
            case.way = way  # it keeps the one that holds
            seen = self._see(key, case) if way else seen
            if self._holds(seen.observation):
                return seen, True
            pairs = zip(seen.observation.engine[0], seen.observation.golden[0], strict=True)
            gaps.append(sum(np.nansum(np.abs(a.astype(np.float64) - b)) for a, b in pairs))
        case.way, case.for_causes = int(np.argmin(gaps)), seen.translation.has_two_forms
        if case.for_causes and self._holds(self._see(key, case).observation):
            case.for_causes = False  # its bound is the looser, and misses the fault
        return self._see(key, case), False

    def _see(self, key: str, case: Case) -> _Seen:
        translation = case.translation()
        results = translated(self._model, case.group, case.tensors, translation)
        return _seen(key, case, results, translation)

    def _holds(self, observation: Observation) -> bool:
        if all(map(np.array_equal, observation.engine[0], observation.golden[0])):
            return True
        trial = Trial(observation, self._arithmetic)
        with trial.guard():
            return settle(trial, Hypothesis())[1].holds

    def _in_the_model(self, case: Case, result: Result) -> Result:
        """With the model's names in place of those of the method that it was translated to."""
        owners = self._owners.get(case, {}) if case.group.main[1:] else {}

        def placed(findings: tuple[Finding, ...]) -> tuple[Finding, ...]:
            inner = ((finding.node or "").split(" or ") for finding in findings)
            outer = (dict.fromkeys(filter(None, map(owners.get, names))) for names in inner)
            both = zip(findings, outer, strict=True)
            return tuple(replace(f, node=" or ".join(names) or None) for f, names in both)

        return replace(
            result,
            method=case.group.name,
            causes=placed(result.causes),
            allowed=placed(result.allowed),
            candidates=tuple(map(placed, result.candidates)),
        )


def _seen(key: str, case: Case, results: Mapping[str, Tensor], translation: Translation) -> _Seen:
    names = [name for name in results if name in case.outputs]
    method, inputs, right, owners = assemble(key, [results[name] for name in names])
    call, observed = Call(key, inputs, right, output_keys=names), [case.outputs[n] for n in names]
    return _Seen(Observation(method, [call], [observed], [right], None), translation, owners)


def _same(array: Array, other: Array | None) -> bool:
    return other is not None and array.dtype == other.dtype and np.array_equal(array, other)
