"""Running drafts on an engine or a command, so that a crash or a hang costs only its own."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Self, cast

import numpy as np

from opgauge.checking.providers import OutputProvider
from opgauge.drafts.drafter import Draft
from opgauge.engines.running.isolated import IsolatedEngine
from opgauge.judge.observation import NoOutputs, Outcome
from opgauge.package import Call, Package, SampleSet, write_package
from opgauge.scratch import scratch_folder


def blank_call(draft: Draft, number: int = 0) -> Call:
    """With zeros for outputs, which tell their dtypes and shapes."""
    method = draft.method
    specs = (method.graph.specs[name] for name in method.results)
    outputs = [np.zeros(cast("tuple[int, ...]", spec.shape), spec.dtype) for spec in specs]
    keys = [f"samples[{number}].calls[0].out[{n}]" for n in range(len(outputs))]
    return Call(method.name, draft.calls[number], outputs, output_keys=keys)


class Runner:
    """A context manager. `provider` is an engine or a command, from `choose_providers`."""

    def __init__(self, provider: OutputProvider) -> None:
        self.provider = provider

    def __enter__(self) -> Self:
        try:
            self.provider.start()
        except BaseException:
            self.provider.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.provider.close()

    @property
    def likes_batches(self) -> bool:
        """Whether it launches or builds something for each batch, however small."""
        return not isinstance(self.provider, IsolatedEngine) or self.provider.prepares

    def outcomes(self, drafts: Sequence[Draft]) -> Iterator[Outcome]:
        """One for each draft, in order, as soon as it is there. Read them to the end.

        The methods need names of their own. Neighbours with one op and scheme go together, as a
        package's methods do. Those that the provider's patience leaves out are `NotRun`.
        """
        patience = self.provider.patience
        for _, group in itertools.groupby(drafts, lambda draft: draft.package):
            neighbours = list(group)
            for draft, outcome in zip(neighbours, self._together(neighbours), strict=True):
                if not isinstance(outcome, NoOutputs):
                    patience.remember(partial(self._ask_again, draft))
                yield outcome
            patience.review()

    def _ask_again(self, draft: Draft) -> None:
        list(self._together([draft]))

    def _together(self, drafts: Sequence[Draft]) -> Iterable[Outcome]:
        if isinstance(self.provider, IsolatedEngine):
            return self.provider.call_each([(draft.method, draft.calls) for draft in drafts])
        return self._from_program(drafts)

    def _from_program(self, drafts: Sequence[Draft]) -> list[Outcome]:
        names = [draft.method.name for draft in drafts]
        with scratch_folder() as folder:
            path = folder / f"{drafts[0].package}.ptn"
            samples = SampleSet([[blank_call(d, n)] for d in drafts for n in range(len(d.calls))])
            write_package(path, [draft.method for draft in drafts], {"golden": samples})
            found = self.provider.outcomes(Package(path), names, folder / "0", lambda: None)
            return [found[name] for name in names]
