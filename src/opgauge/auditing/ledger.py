"""What has been found for one model on one engine, and the results that it comes to."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from opgauge.arithmetics.model import Arithmetic
from opgauge.auditing import findings
from opgauge.auditing.groups import Group
from opgauge.auditing.judging import Case, Judge
from opgauge.auditing.selection import Selection
from opgauge.judge.observation import INTERRUPTED, NoOutputs
from opgauge.models.model import Model, ModelNode, distinct
from opgauge.results import Audit, Result

_FUSED = "Each of these nodes passes alone, so the fault is in how the engine fuses them."


class Ledger:
    def __init__(
        self, model: Model, engine: str, arithmetic: Arithmetic, selection: Selection
    ) -> None:
        self._model, self._engine, self.selection = model, engine, selection
        self.judge, self.notes = Judge(model, engine, arithmetic), list(model.notes)
        self.constant: set[ModelNode] = set()  # those that give constants, so that nothing ran
        self.faulty: set[ModelNode] = set()
        # Why a node is in no group.
        self.unreached = NoOutputs("unsupported", "no tensor that follows it can be tapped")
        self._fused: list[Case] = []
        self._whole: list[Result] = []

    def enter(self, case: Case, failure: NoOutputs | None = None) -> None:
        if case.group in self.selection:
            result = self.judge.without_outputs(case, failure) if failure else self.judge.hear(case)
            if result.verdict in ("fail", "differs", "error"):
                self.faulty.update(case.group.nodes)

    def enter_fused(self, case: Case) -> Result:
        """It gets a result only if it is wrong, and then in place of those of its nodes."""
        result = self.judge.hear(case)
        self._fused.append(case)
        return result

    def fail_as_a_whole(self, why: NoOutputs) -> None:
        """That is a result of its own, unless some node accounts for it."""
        if self.faulty or why.verdict != "error":
            self.notes.append("The model does not run as a whole, so its fusions were not judged.")
        else:
            blank = partial(Result, engine=self._engine, package=self._model.path.stem, method="*")
            self._whole.append(why.as_result(blank))

    def results(self, folder: Path | None) -> list[Result]:
        """In the order of the nodes, and one for each that is neither a constant nor in a group."""
        model, heard = self._model, self._with_fused(self.judge.results())
        if self.unreached is not INTERRUPTED:
            heard = findings.with_effects(model, heard)
        heard = heard if folder is None else findings.saved(model, heard, folder)
        placed = [(model.places[case.group.main[-1]], result) for case, result in heard.items()]
        covered = {node for case in heard for node in case.group.members}
        self.constant -= covered
        for node in (node for node in model.nodes if node not in covered):
            if node.role == "size" or (node.outputs and model.fixed.issuperset(node.outputs)):
                self.constant.add(node)
            elif node not in self.constant and (group := Group((node,), (), ())) in self.selection:
                placed.append(
                    (model.places[node], self.unreached.as_result(partial(self.judge.blank, group)))
                )
        placed.sort(key=lambda pair: pair[0])
        pairs = zip(placed, distinct(result.method for _, result in placed), strict=True)
        return [*(replace(r, method=name, place=at + 1) for (at, r), name in pairs), *self._whole]

    def summary(self) -> Audit:
        """After `results`."""
        path, count = self._model.path, len(self._model.nodes)
        return Audit(
            self._engine, path.stem, path.name, count, len(self.constant), tuple(self.notes)
        )

    def _with_fused(self, heard: dict[Case, Result]) -> dict[Case, Result]:
        fused = {case: heard.pop(case) for case in self._fused}
        wrong = {case: r for case, r in fused.items() if r.verdict in ("fail", "differs")}
        inside = {node for case in wrong for node in case.group.nodes}
        kept = {
            c: r
            for c, r in heard.items()
            if r.verdict != "pass" or not inside.issuperset(c.group.nodes)
        }
        for case, result in wrong.items():
            kept[case] = replace(
                result, details=(*[_FUSED] * (len(result.nodes) > 1), *result.details)
            )
        return dict(
            sorted(kept.items(), key=lambda item: self._model.places[item[0].group.nodes[-1]])
        )
