"""The audit of one model on one engine."""

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np

from opgauge.arithmetics.model import Arithmetic
from opgauge.auditing import findings, one_by_one
from opgauge.auditing.fusion import Fusions
from opgauge.auditing.groups import Group, groups_of, translated
from opgauge.auditing.inputs import Inputs
from opgauge.auditing.judging import Case, Judge
from opgauge.auditing.selection import Selection
from opgauge.auditing.store import Store
from opgauge.auditing.tapping import Tapper
from opgauge.checking.providers import OutputProvider
from opgauge.checking.schedule import Progress
from opgauge.drafts import Runner
from opgauge.errors import Unsupported, UsageError
from opgauge.judge.observation import NoOutputs
from opgauge.models.model import Model, ModelNode, Translation, distinct
from opgauge.models.tensor import Tensor
from opgauge.package.dtypes import Array
from opgauge.package.spill import SpillFile
from opgauge.report.text import some_of
from opgauge.results import Audit, Result

_FUSED = "Each of these nodes passes alone, so the fault is in how the engine fuses them."


class Auditor:
    """A context manager. Call one of the three ways to get tensors, and then `results`."""

    def __init__(
        self,
        model: Model,
        engine: str,
        arithmetic: Arithmetic,
        selection: Selection,
        progress: Progress | None,
    ) -> None:
        self._model, self._engine, self._selection = model, engine, selection
        self._judge, self._progress = Judge(model, engine, arithmetic), progress
        self._file = SpillFile(None)
        self._notes = list(model.notes)
        self._fused: list[Case] = []
        self._settled: set[ModelNode] = set()  # those that give constants, and that nothing ran
        self._others: list[Result] = []  # that belong to no node
        self._unreached = "no tensor that follows it can be tapped"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()

    def of_dump(self, dump: Mapping[str, Array], inputs: Inputs) -> None:
        model, self._unreached = self._model, "the dump has no tensor that follows it"
        if not (groups := groups_of(model, dump)):
            theirs, ours = (
                some_of([repr(n) for n in names][:3]) for names in (dump, model.producers)
            )
            raise UsageError(
                f"no name in the dump ({theirs}) is one of the model's tensors ({ours})"
            )
        known = ChainMap(model.producers, model.inputs, model.constants)  # type: ignore[arg-type]
        if strays := [name for name in dump if name not in known]:
            self._notes.append(f"The model has no tensor called {some_of(strays)}.")
        tensors = ChainMap(inputs.given, dump)  # type: ignore[arg-type]
        for group in self._counted(groups):
            if group in self._selection:
                self._judge.hear(Case(group, tensors, tensors))

    def with_taps(self, tapper: Tapper, inputs: Inputs) -> None:
        model = self._model
        with closing(tapper.engine):
            tapper.engine.start()
            chosen, untapped = _first_that_runs(tapper, inputs)
            self._notes += inputs.note(chosen)
            store, faulty = Store(self._file, chosen), set[ModelNode]()
            groups = groups_of(model, model.tappable())
            for (group, failure), _ in zip(
                tapper.each(groups, store), self._counted(groups), strict=True
            ):
                case = Case(group, store, store)
                if failure is not None:  # the nodes after it go on from the reference's results
                    with suppress(Unsupported):
                        self._from_reference(group, store)
                if group in self._selection:
                    heard = (
                        self._judge.without_outputs(case, failure)
                        if failure
                        else self._judge.hear(case)
                    )
                    faulty.update(
                        group.nodes if heard.verdict in ("fail", "differs", "error") else ()
                    )
            if not all(np.isfinite(store[name]).all() for name in model.outputs if name in store):
                self._notes.append("The model's outputs are not all finite on these inputs.")
            if isinstance(untapped, NoOutputs):
                self._notes.append(f"The model did not run as a whole: {untapped.reason}")
                if not faulty and untapped.verdict == "error":
                    whole = Result(
                        engine=self._engine, package=model.path.stem, method="*", verdict="error"
                    )
                    self._others.append(replace(whole, message=untapped.reason))
            elif tapper.fuses and self._selection.has_fusions:
                fusions, verdicts = Fusions(model, tapper, self._file), []
                for case in fusions.cases(store, untapped):
                    if faulty.isdisjoint(case.group.nodes) and self._selection.matches(case.group):
                        self._fused.append(case)
                        verdicts.append(self._judge.hear(case).verdict)
                self._notes.append(fusions.note(verdicts))

    def one_by_one(self, provider: OutputProvider, inputs: Inputs) -> None:
        model, chosen = self._model, next(inputs.choices())
        self._notes += inputs.note(chosen)
        self._notes.append(
            f"{self._engine} got one node at a time, with the reference's activations."
        )
        store, outputs = Store(self._file, chosen), Store(self._file)
        known = model.tappable() - model.inside_integer_kernels() - model.fixed

        def jobs() -> Iterator[one_by_one.Job]:
            for number, group in enumerate(
                self._counted(self._selection.needed(groups_of(model, known)))
            ):
                try:
                    results = self._from_reference(group, store)
                    job = one_by_one.Job.of(group, results, f"node{number}")
                    if not job.draft.inputs:
                        self._settled.update(group.nodes)
                    elif group in self._selection:
                        yield job
                except Unsupported as reason:
                    if group in self._selection:
                        self._judge.without_outputs(
                            Case(group, store, {}), NoOutputs("unsupported", str(reason))
                        )

        with Runner(provider) as runner:
            for group, said in one_by_one.run(jobs(), runner, outputs):
                if isinstance(said, NoOutputs):
                    self._judge.without_outputs(Case(group, store, {}), said)
                else:
                    self._judge.hear(Case(group, store, outputs, said))

    def results(self, folder: Path | None) -> list[Result]:
        """In the order of the nodes, and one for each that is neither a constant nor in a group."""
        model, heard = self._model, self._judge.results()
        for case in self._fused:
            if (result := heard.pop(case)).verdict in ("fail", "differs"):
                inside = set(case.group.nodes)
                heard = {
                    c: r
                    for c, r in heard.items()
                    if r.verdict != "pass" or not inside.issuperset(c.group.nodes)
                }
                heard[case] = replace(
                    result, details=(*[_FUSED] * (len(result.nodes) > 1), *result.details)
                )
        heard = findings.with_effects(model, heard)
        heard = heard if folder is None else findings.saved(model, heard, folder)
        covered = self._settled.union(node for case in heard for node in case.group.nodes)
        placed = [(model.places[case.group.main[-1]], result) for case, result in heard.items()]
        for node in model.nodes:
            group = Group((node,), (), ())
            if node in covered or node.role == "size" or group not in self._selection:
                continue
            if node.outputs and model.fixed.issuperset(node.outputs):
                self._settled.add(node)
            else:
                blank = self._judge.blank(group)
                placed.append(
                    (
                        model.places[node],
                        replace(blank, verdict="unsupported", message=self._unreached),
                    )
                )
        self._settled -= {node for case in heard for node in case.group.nodes}
        placed.sort(key=lambda pair: pair[0])
        names = distinct(result.method for _, result in placed)
        pairs = zip(placed, names, strict=True)
        return [*(replace(r, method=name, place=at + 1) for (at, r), name in pairs), *self._others]

    def summary(self) -> Audit:
        nodes = self._model.nodes
        constant = sum(node.role == "size" or node in self._settled for node in nodes)
        where = self._engine, self._model.path.stem, self._model.path.name
        return Audit(*where, len(nodes), constant, tuple(self._notes))

    def _from_reference(self, group: Group, store: Store) -> dict[str, Tensor]:
        results = translated(self._model, group, store, Translation())
        store.update({name: y.array for name, y in results.items()})
        return results

    def _counted(self, groups: Sequence[Group]) -> Iterator[Group]:
        for done, group in enumerate(groups):
            if self._progress:
                self._progress(done, len(groups))
            yield group


def _first_that_runs(
    tapper: Tapper, inputs: Inputs
) -> tuple[dict[str, Array], dict[str, Array] | NoOutputs]:
    """Inputs, and the untapped outputs. Made-up ones may be too small for a model's strides."""
    tried = []
    for chosen in inputs.choices():
        tried.append((chosen, tapper.untapped(chosen) if tapper.fuses else {}))
        if not isinstance(tried[-1][1], NoOutputs):
            return tried[-1]
    return tried[0]
