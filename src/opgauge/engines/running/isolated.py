"""Getting outputs from an engine that runs in a worker process."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from opgauge.engines.registry import labelled, locate
from opgauge.engines.running.host import describe_cpu
from opgauge.engines.running.spool import Spool
from opgauge.errors import OpgaugeError, UsageError
from opgauge.judge.observation import NoOutputs, Outcome
from opgauge.package import Method, Package
from opgauge.package.dtypes import Array
from opgauge.processes import Child, ChildDied

_START_SECONDS = 120  # at least; importing an engine is not part of any method's time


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
        spool = Spool(scratch)
        counted = self._prepare(package.path, list(methods), package.name, on_method)
        for number, name in enumerate(methods):
            self.start().send((package.path, name))
            spool.add(name, self._outcome(self._timeout))
            if number >= counted:
                on_method()
        return spool

    def call_each(
        self, calls: Sequence[tuple[Method, Sequence[Sequence[Array]]]]
    ) -> Iterator[Outcome]:
        """Run methods that no package holds, each on its calls. The worker runs ahead of us."""
        self.start()
        if self.prepares:
            self._prepare("prepare", [method for method, _ in calls], "a batch", lambda: None)
        sent_to = None
        for number in range(len(calls)):
            if self.start() is not sent_to:  # at first, and after a crash or a hang
                sent_to = self.start()
                sent_to.send(("call", calls[number:]))
            yield self._outcome(self._timeout)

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
        self.start().send((request, methods))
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
            outcome = NoOutputs("error", f"the engine timed out after {timeout:g} s")
            self.close()
        except ChildDied as death:
            outcome = NoOutputs("error", f"the engine crashed: it {death}")
            self.close()
        return outcome
