"""The three ways to get a model's tensors, each of which hands its nodes to the ledger."""

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress

import numpy as np

from opgauge.auditing import one_by_one, rounded_copies
from opgauge.auditing.fusion import Fusions
from opgauge.auditing.groups import Group, groups_of, translated
from opgauge.auditing.inputs import Inputs
from opgauge.auditing.judging import Case
from opgauge.auditing.ledger import Ledger
from opgauge.auditing.store import Store
from opgauge.auditing.tapping import Tapper
from opgauge.checking.providers import OutputProvider
from opgauge.checking.schedule import Progress
from opgauge.drafts import Runner
from opgauge.errors import Unsupported, UsageError
from opgauge.judge.observation import NoOutputs
from opgauge.models.model import Model, Translation
from opgauge.models.tensor import Tensor
from opgauge.package.dtypes import Array
from opgauge.package.spill import SpillFile
from opgauge.report.text import some_of


class Auditor:
    """`file` holds the tensors, and must stay open until the ledger has given its results."""

    def __init__(
        self, model: Model, ledger: Ledger, file: SpillFile, progress: Progress | None
    ) -> None:
        self._model, self._ledger, self._file, self._progress = model, ledger, file, progress

    def of_dump(self, dump: Mapping[str, Array], inputs: Inputs) -> None:
        model, ledger = self._model, self._ledger
        ledger.unreached = NoOutputs("unsupported", "the dump has no tensor that follows it")
        if not (groups := groups_of(model, dump)):
            theirs, ours = (some_of(list(map(repr, names))) for names in (dump, model.producers))
            raise UsageError(
                f"no name in the dump ({theirs}) is one that the model computes ({ours})"
            )
        known = {*model.producers, *model.inputs, *model.constants}
        if strays := [name for name in dump if name not in known]:
            ledger.notes.append(f"The model has no tensor called {some_of(strays)}.")
        tensors = ChainMap[str, Array](inputs.given, dump)  # type: ignore[arg-type]
        unrounded = rounded_copies.are_in(tensors, model, groups, ledger.judge)
        ledger.notes += [rounded_copies.NOTE] * unrounded
        for group in self._counted(groups):
            ledger.enter(Case(group, tensors, tensors, unrounded_inputs=unrounded))

    def with_taps(self, tapper: Tapper, inputs: Inputs) -> None:
        model, ledger = self._model, self._ledger
        with closing(tapper.engine):
            tapper.engine.start()
            chosen, untapped = _first_that_runs(tapper, inputs)
            ledger.notes += inputs.note(chosen)
            store, groups = Store(self._file, chosen), groups_of(model, tapper.tappable())
            for (group, failure), _ in zip(
                tapper.each(groups, store), self._counted(groups), strict=True
            ):
                ledger.enter(Case(group, store, store), failure)
                if failure is not None:  # the nodes after it go on from the reference's results
                    with suppress(Unsupported):
                        self._from_reference(group, store)
            if not all(np.isfinite(store[name]).all() for name in model.outputs if name in store):
                ledger.notes.append("The model's outputs are not all finite on these inputs.")
            if isinstance(untapped, NoOutputs):
                ledger.fail_as_a_whole(untapped)
            elif tapper.fuses and ledger.selection.has_fusions:
                fusions = Fusions(model, tapper, self._file, ledger)
                fusions.search(store, untapped)
                ledger.notes.append(fusions.note())

    def one_by_one(self, provider: OutputProvider, inputs: Inputs) -> None:
        model, ledger, chosen = self._model, self._ledger, next(inputs.choices())
        ledger.notes += inputs.note(chosen)
        if model.format != "gguf":
            ledger.notes.append(
                "The engine got one node at a time, with the reference's activations."
            )
        store, outputs = Store(self._file, chosen), Store(self._file)
        known = model.tappable() - model.inside_integer_kernels() - model.fixed

        def jobs() -> Iterator[one_by_one.Job]:
            for number, group in enumerate(
                self._counted(ledger.selection.needed(groups_of(model, known)))
            ):
                try:
                    results = self._from_reference(group, store)
                    job = one_by_one.Job.of(group, results, f"node{number}")
                except Unsupported as reason:
                    ledger.enter(Case(group, store, {}), NoOutputs("unsupported", str(reason)))
                    continue
                if not job.draft.inputs:
                    ledger.constant.update(group.nodes)
                elif group in ledger.selection:
                    yield job

        with Runner(provider) as runner:
            for group, said in one_by_one.run(jobs(), runner, outputs):
                if isinstance(said, NoOutputs):
                    ledger.enter(Case(group, store, {}), said)
                else:
                    ledger.enter(Case(group, store, outputs, said))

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
