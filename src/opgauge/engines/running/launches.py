"""All the runs of a program on one package, for as long as patience with it lasts."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from opgauge.engines.running.command_run import CommandRun, Keep
from opgauge.engines.running.patience import Patience
from opgauge.engines.running.restarting import Launch, Restarter
from opgauge.errors import Interrupted, UsageError
from opgauge.judge.observation import INTERRUPTED, NoOutputs, NotRun, Outcome


class _Refused(Exception):
    """Patience has run out."""


class Launches:
    """`start` runs the program on some methods, in `folder`. `keep` takes each outcome."""

    def __init__(
        self,
        start: Callable[[Sequence[str]], CommandRun],
        folder: Path,
        keep: Keep,
        patience: Patience,
    ) -> None:
        self._start, self._folder, self._keep, self._patience = start, folder, keep, patience
        self._unreached: dict[str, None] = {}  # the methods that no launch has got to, in order

    def run(self, methods: Sequence[str], can_restart: bool) -> None:
        """One with its methods built in can't restart: it would crash in the same place again."""
        self._unreached = dict.fromkeys(methods)
        try:
            if can_restart:
                Restarter(self._launch_and_quote, self._keep).run(methods)
            else:
                self._launch(methods, self._keep)
        except (_Refused, UsageError):
            if (refusal := self._patience.refusal) is None:
                raise
            self._leave_out(refusal)
        except KeyboardInterrupt as interrupt:
            if isinstance(interrupt, Interrupted):  # while the program ran
                interrupt.so_far.collect(self._keep_if_finished)
            self._leave_out(INTERRUPTED)
            raise
        finally:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _leave_out(self, why: NotRun) -> None:
        for name in self._unreached:
            self._keep(name, why)

    def _keep_if_finished(self, name: str, outcome: Outcome) -> None:
        if name in self._unreached and not isinstance(outcome, NoOutputs):
            self._keep(name, outcome)
            del self._unreached[name]

    def _launch_and_quote(self, methods: Sequence[str]) -> Launch:
        """The culprit of a crash runs again alone, so that its error quotes only its own words."""
        launch = self._launch(methods, self._keep)
        if launch.culprit and launch.quotes_others and not launch.timed_out:
            alone: dict[str, Outcome] = {}
            if self._launch([launch.culprit], alone.__setitem__).culprit:
                self._keep(launch.culprit, alone[launch.culprit])
        return launch

    def _launch(self, methods: Sequence[str], keep: Keep) -> Launch:
        if self._patience.refusal:
            raise _Refused
        shutil.rmtree(self._folder, ignore_errors=True)  # what the last launch has left
        run = self._start(methods)
        launch = run.collect(keep)
        if run.has_outputs:
            self._patience.note_answer()
        if launch.timed_out:
            self._patience.note_hang()
        for name in set(methods) - set(launch.lost if len(methods) > 1 else ()):
            self._unreached.pop(name, None)
        return launch
