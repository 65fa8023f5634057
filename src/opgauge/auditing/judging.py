"""Holding groups to their bounds, and naming the causes."""

import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from opgauge.arithmetics.model import Arithmetic
from opgauge.auditing.groups import Group, translated
from opgauge.errors import OpgaugeError, PackageError, Unsupported, one_line
from opgauge.judge.choices import settle
from opgauge.judge.observation import NoOutputs, Observation
from opgauge.judge.trial import Hypothesis, Trial
from opgauge.models.assembly import assemble
from opgauge.models.model import Model, Translation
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
    way: int = 0  # this and `for_causes` say which translation is judged
    for_causes: bool = False


class _Seen(NamedTuple):
    observation: Observation
    translation: Translation
    owners: dict[str, str | None]


class Judge:
    """Nodes of one op are heard together, so that what explains one is tried first on the next."""

    def __init__(self, model: Model, engine: str, arithmetic: Arithmetic) -> None:
        self._model, self._engine, self._arithmetic = model, engine, arithmetic
        self._hearings: dict[tuple[str, frozenset[str]], Hearing] = {}
        self._cases: dict[str, Case] = {}  # by the name of their method
        self._owners: dict[Case, dict[str, str | None]] = {}
        self._seconds: dict[str, float] = defaultdict(float)
        self._results: dict[Case, Result] = {}

    def blank(self, group: Group) -> Result:
        names = tuple(node.name for node in group.members)
        where = {"engine": self._engine, "package": self._model.path.stem, "method": group.name}
        return Result(**where, verdict="pass", op=group.op, nodes=names)  # type: ignore[arg-type]

    def without_outputs(self, case: Case, why: NoOutputs) -> Result:
        self._results[case] = replace(
            self.blank(case.group), verdict=why.verdict, message=why.reason
        )
        return self._results[case]

    def hear(self, case: Case) -> Result:
        """The verdict, which is final. The causes come with `results`."""
        self._cases[key := f"node{len(self._cases)}"] = case
        try:
            with np.errstate(all="ignore"):
                self._results[case] = self._heard(key, case)
        except OpgaugeError as error:
            if isinstance(error, PackageError) and error.path is not None:
                raise  # a damaged file
            return self.without_outputs(case, NoOutputs("unsupported", one_line(error)))
        return self._results[case]

    def results(self) -> dict[Case, Result]:
        with np.errstate(all="ignore"):
            for hearing in self._hearings.values():
                # A node that passes says nothing against a fault in another.
                for key, result in hearing.diagnose(one_kernel=False).items():
                    self._results[self._cases[key]] = result
        return {case: self._in_the_model(case, result) for case, result in self._results.items()}

    def _heard(self, key: str, case: Case) -> Result:
        seen, op = self._see(key), case.group.op
        if seen.translation.only_roughly:
            raise Unsupported(seen.translation.only_roughly)
        if seen.translation.has_two_forms or seen.translation.ways > 1:
            seen = self._fittest(key, case, seen)
        allowed = frozenset(seen.translation.allowed)
        if (op, allowed) not in self._hearings:
            self._hearings[op, allowed] = Hearing(
                lambda key: self._see(key).observation, "bound", allowed, True, self._arithmetic
            )
        blank = replace(self.blank(case.group), method=key, note=case.note)
        start, has_time = time.process_time(), self._seconds[op] < _SEARCH_SECONDS
        result = self._hearings[op, allowed].judge(seen.observation, blank, causes=has_time)
        if result.verdict == "unsupported":
            raise Unsupported(result.message.partition(": ")[2].partition(", and the package")[0])
        if result.verdict == "pass":
            caveat = seen.translation.caveat
            return replace(result, details=(*result.details, caveat)) if caveat else result
        self._seconds[op] += time.process_time() - start
        self._owners[case] = seen.owners
        return result if has_time else replace(result, details=(*result.details, _NOT_SEARCHED))

    def _fittest(self, key: str, case: Case, seen: _Seen) -> _Seen:
        """A way that holds; or else the closest, in the form that shows its fault best."""
        gaps = []
        for case.way in range(seen.translation.ways):
            seen = self._see(key) if case.way else seen
            if self._holds(seen.observation):
                return seen
            pairs = zip(seen.observation.engine[0], seen.observation.golden[0], strict=True)
            gaps.append(sum(np.nansum(np.abs(a.astype(np.float64) - b)) for a, b in pairs))
        case.way, case.for_causes = int(np.argmin(gaps)), True
        seen = self._see(key)
        if seen.translation.has_two_forms and self._holds(seen.observation):
            case.for_causes = False  # its bound is the looser, and misses the fault
            return self._see(key)
        return seen

    def _see(self, key: str) -> _Seen:
        case = self._cases[key]
        translation = Translation(way=case.way, for_causes=case.for_causes)
        results = translated(self._model, case.group, case.tensors, translation)
        names = [name for name in results if name in case.outputs]
        method, inputs, right, owners = assemble(key, [results[name] for name in names])
        call = Call(key, inputs, right, output_keys=names)
        observed = [case.outputs[name] for name in names]
        return _Seen(Observation(method, [call], [observed], [right], None), translation, owners)

    def _holds(self, observation: Observation) -> bool:
        """Also for outputs of a wrong shape, which no other form would explain."""
        pairs = zip(observation.engine[0], observation.golden[0], strict=True)
        if observation.mismatch() or all(np.array_equal(*pair) for pair in pairs):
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
