"""Getting the outputs of the selected methods, while other processes judge them."""

import errno
import itertools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import TypeAlias

from opgauge.arithmetics.model import Arithmetic
from opgauge.checking.judges import Judges, JudgeTask
from opgauge.checking.providers import OutputProvider
from opgauge.errors import Interrupted
from opgauge.judge.observation import INTERRUPTED, NoOutputs, NotRun, Outcome
from opgauge.package import Package
from opgauge.resources import pool_size
from opgauge.results import Result, Rule
from opgauge.scratch import scratch_folder

Progress: TypeAlias = Callable[[int, int], None]

_BYTES_PER_JUDGE = 300 << 20
_GRACE_SECONDS = 7  # for the judges, after Ctrl-C. CI systems allow about ten before they kill.
_NOT_JUDGED = "not judged: the run was interrupted"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Schedule:
    """Each of the selected methods under each provider. `run` it once."""

    def __init__(
        self,
        providers: Collection[OutputProvider],
        selected: Mapping[Path, Sequence[str]],
        rule: Rule,
        arithmetic: Arithmetic,
        progress: Progress | None,
    ) -> None:
        self._providers, self._selected, self._progress = providers, selected, progress
        self._task = partial(JudgeTask, rule=rule, arithmetic=arithmetic)
        self._count = len(providers) * sum(map(len, selected.values()))
        self._steps = itertools.count()
        self._outcomes: dict[tuple[str, Path], Mapping[str, Outcome]] = {}
        self._not_run = INTERRUPTED  # what stands for a method that the run did not get to
        self.was_interrupted = False

    def run(self) -> list[tuple[OutputProvider, Path, Result]]:
        """A result for every method, even after Ctrl-C, which sets `was_interrupted`."""
        pairs = list(itertools.product(self._providers, self._selected))
        if not pairs:
            return []
        self._tick()
        with ExitStack() as stack:
            scratch = stack.enter_context(scratch_folder())
            size = min(pool_size(0, _BYTES_PER_JUDGE), len(pairs))
            judges = stack.enter_context(closing(Judges(size, len(pairs), self._tick)))
            try:
                results = self._results(judges, scratch)
            except KeyboardInterrupt:
                self.was_interrupted = True
                with suppress(KeyboardInterrupt):  # a second one ends the wait
                    judges.wait(_GRACE_SECONDS)
                results = judges.results_so_far()
            judged = {result.key: result for result in results}
            return [
                (p, path, judged.get((p.name, path.stem, name)) or self._unjudged(p, path, name))
                for p, path in pairs
                for name in self._selected[path]
            ]

    def _tick(self) -> None:
        """Each method is run, and then judged."""
        if self._progress:
            self._progress(next(self._steps) // 2, self._count)

    def _results(self, judges: Judges, scratch: Path) -> list[Result]:
        """Of all methods, or of the packages whose outputs had room in `scratch`."""
        try:
            self._get_outputs(judges, (scratch / str(n) for n in itertools.count()))
        except OSError as error:
            if error.errno not in _NO_ROOM or not self._outcomes:
                raise
            why = f"outputs can't be kept in {scratch.parent}: {str(error.strerror).lower()}"
            self._not_run = NotRun.because(why)
            judges.wait()
            return judges.results_so_far()
        return list(itertools.chain(*judges.results()))

    def _get_outputs(self, judges: Judges, spools: Iterator[Path]) -> None:
        def submit(provider: OutputProvider, path: Path, outcomes: Mapping[str, Outcome]) -> None:
            self._outcomes[provider.name, path] = outcomes
            judges.submit(self._task(provider.name, path, outcomes))

        with ExitStack() as stack:
            for provider in self._providers:
                stack.enter_context(closing(provider)).start()
            for provider in self._providers:
                for path, names in self._selected.items():
                    provider.patience.review()
                    try:
                        outcomes = provider.outcomes(Package(path), names, next(spools), self._tick)
                    except Interrupted as interrupt:
                        submit(provider, path, interrupt.so_far)
                        raise
                    submit(provider, path, outcomes)
                    if answered := next(filter(partial(_has_outputs, outcomes), names), None):
                        ask = partial(_ask_again, provider, path, answered, spools)
                        provider.patience.remember(ask)
                provider.close()

    def _unjudged(self, provider: OutputProvider, path: Path, name: str) -> Result:
        outcome = self._outcomes.get((provider.name, path), {}).get(name, self._not_run)
        blank = partial(Result, engine=provider.name, package=path.stem, method=name)
        if isinstance(outcome, NoOutputs):
            return outcome.as_result(blank)
        return blank(verdict="error", message=_NOT_JUDGED, left_out=True)


def _has_outputs(outcomes: Mapping[str, Outcome], name: str) -> bool:
    return not isinstance(outcomes[name], NoOutputs)


def _ask_again(provider: OutputProvider, path: Path, name: str, spools: Iterator[Path]) -> None:
    provider.outcomes(Package(path), [name], next(spools), lambda: None)
