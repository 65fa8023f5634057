"""Getting outputs from an engine that runs in a worker process."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from opgauge.engines.registry import labelled, locate
from opgauge.engines.running.host import describe_cpu
from opgauge.engines.running.patience import Patience, past_neighbours, tells_of_a_hang, timed_out
from opgauge.engines.running.spool import Spool
from opgauge.errors import OpgaugeError, UsageError, one_line
from opgauge.judge.observation import NoOutputs, NotRun, Outcome
from opgauge.package import Method, Package
from opgauge.package.dtypes import Array
from opgauge.processes import Child, ChildDied

_START_SECONDS = 120  # at least; importing an engine is not part of any method's time
_MOST_HANGS_IN_PREPARE = 2  # after which methods are loaded without it


class IsolatedEngine:
    """Starts a worker when one is needed, and another after each crash or hang."""

    def __init__(
        self,
        name: str,
        options: Mapping[str, str],
        timeout: float,
        verbose: bool,
        hostile: bool = False,
    ) -> None:
        self.name, engine = labelled(name)
        self._target, self._options = locate(engine), dict(options)
        self._timeout, self._verbose, self._hostile = timeout, verbose, hostile
        self._worker: Child | None = None
        self.description: dict[str, str] = {}
        self.prepares = False  # whether it has the method `prepare`; known once it has started
        self.patience = Patience()
        self._hangs_in_prepare = 0

    def start(self) -> Child:
        if self._worker is None:
            self._worker = Child("opgauge.engines.running.worker", {}, self._verbose)
            search_path = [*sys.path, os.getcwd()]
            self._worker.send((self.name, self._target, self._options, search_path, self._hostile))
            try:
                description, self.prepares = self._receive(max(self._timeout, _START_SECONDS))
                self.description |= describe_cpu() | description
            except (ChildDied, TimeoutError) as error:
                how = str(error) or "did not answer"
                raise UsageError(f"can't start the engine {self.name}: it {how}") from error
        return self._worker

    def close(self) -> None:
        if self._worker is not None:
            self._worker.stop()
            self._worker = None

    def outcomes(
        self, package: Package, methods: Sequence[str], scratch: Path, on_method: Callable[[], None]
    ) -> Spool:
        """Run the methods, keeping their outputs in the file `scratch`."""
        self.patience.start_package()
        waiting = list(methods)
        with Spool(scratch) as spool:
            counted = self._prepare(package.path, list(methods), package.name, on_method)
            while waiting:
                name = waiting.pop(0)
                if worker := self._worker_to_ask():
                    worker.send((package.path, name))
                outcome = self._next_outcome()
                spool.add(name, outcome)
                if _is_hang(outcome):
                    later, neighbours = past_neighbours(waiting)
                    waiting = later + neighbours
                if len(spool) > counted:
                    on_method()
        spool.put_in_order(methods)
        return spool

    def call_each(
        self, calls: Sequence[tuple[Method, Sequence[Sequence[Array]]]]
    ) -> Iterator[Outcome]:
        """Run methods that no package holds, each on its calls. The worker runs ahead of us."""
        self.patience.start_package()
        self._prepare("prepare", [method for method, _ in calls], "a batch", lambda: None)
        sent_to = None
        for number in range(len(calls)):
            worker = self._worker_to_ask()
            if worker and worker is not sent_to:  # at first, and after a crash or a hang
                sent_to = worker
                worker.send(("call", calls[number:]))
            yield self._next_outcome()

    def _worker_to_ask(self) -> Child | None:
        """None if the next method is not to be run, and then `patience` says why."""
        if self.patience.refusal:
            return None
        has_started_before = bool(self.description)
        try:
            return self.start()
        except OpgaugeError as error:  # as when its device has been unplugged
            self.close()
            if not has_started_before:
                raise
            why = one_line(error).removeprefix(f"can't start the engine {self.name}: ")
            self.patience.give_up(NotRun.because(f"the engine could not be started again: {why}"))
            return None

    def _next_outcome(self) -> Outcome:
        if refusal := self.patience.refusal:
            return refusal
        outcome = self._outcome(self._timeout)
        if not isinstance(outcome, NoOutputs):
            self.patience.note_answer()
        elif _is_hang(outcome):
            self.patience.note_hang()
        return outcome

    def _prepare(
        self,
        request: Path | str,
        methods: Sequence[object],
        name: str,
        on_method: Callable[[], None],
    ) -> int:
        """Each step that the engine reports counts as a method done. Returns how many did.

        If it fails, the description says so, and each method is loaded without it.
        """
        worker = self._worker_to_ask()
        if not (worker and self.prepares) or self._hangs_in_prepare >= _MOST_HANGS_IN_PREPARE:
            return 0
        worker.send((request, methods))
        timeout = max(self._timeout, _START_SECONDS)
        for steps in range(len(methods) + 1):
            if (answer := self._outcome(timeout)) is not None:
                break
            timeout = self._timeout
            if steps < len(methods):
                on_method()
        else:
            answer = NoOutputs("error", "it yielded more often than there are methods")
            self.close()
        if isinstance(answer, NoOutputs):
            self.description["prepare"] = f"failed on {name}: {answer.reason}"
            self._hangs_in_prepare += _is_hang(answer)
        return steps

    def _receive(self, timeout: float) -> Any:
        assert self._worker is not None
        answer = self._worker.receive(timeout)
        if isinstance(answer, OpgaugeError):
            raise answer
        return answer

    def _outcome(self, timeout: float) -> Outcome:
        try:
            outcome: Outcome = self._receive(timeout)
        except TimeoutError:
            outcome = NoOutputs("error", f"the engine {timed_out(timeout)}")
            self.close()
        except ChildDied as death:
            outcome = NoOutputs("error", f"the engine crashed: it {death}")
            self.close()
        return outcome


def _is_hang(outcome: Outcome) -> bool:
    return isinstance(outcome, NoOutputs) and tells_of_a_hang(outcome.reason)
