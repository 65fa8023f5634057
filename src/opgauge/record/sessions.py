"""Where the planning and the recording happen: in a server, or in this process."""

import gc
import platform
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from opgauge.errors import OpgaugeError
from opgauge.processes import ONE_THREAD, Child, ChildDied
from opgauge.record.planner import Planner, runs_user_code
from opgauge.record.selection import Job, Selection
from opgauge.record.server import Send, prepare, record_job

# One thread and one instruction set, so that sums are taken in the same order everywhere.
_PINNED = dict(ONE_THREAD)
if platform.machine().lower() in ("x86_64", "amd64"):
    _PINNED |= {
        "MKL_CBWR": "COMPATIBLE",
        "ONEDNN_MAX_CPU_ISA": "AVX2",
        "ATEN_CPU_CAPABILITY": "avx2",
    }


class ServerSession:
    """Starts the server only when torch is needed. A user's code runs there alone, and once."""

    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self._server: Child | None = None

    def _receive(self) -> Any:
        assert self._server is not None
        try:
            message = self._server.receive()
        except ChildDied as death:
            raise OpgaugeError(f"the recording process {death}") from death
        if isinstance(message, OpgaugeError):
            raise message
        return message

    def _start(self) -> list[Job]:
        self._server = Child("opgauge.record.server", _PINNED)
        self._server.send(self._selection)
        return list(self._receive())

    def plan(self) -> list[Job]:
        return self._start() if runs_user_code(self._selection) else Planner(self._selection).jobs()

    def record(self, folder: Path, jobs: Sequence[Job], size: int, send: Send) -> None:
        if self._server is None:
            self._start()
        assert self._server is not None
        self._server.send((folder, jobs, size))
        pending = len(jobs)
        while pending:
            send(event := self._receive())
            pending -= isinstance(event, tuple)

    def close(self) -> None:
        if self._server is not None:
            self._server.stop()


class InProcessSession:
    """For sources that are objects. No other process has them, and copying a model is dear."""

    def __init__(self, selection: Selection) -> None:
        self._planner = Planner(selection)

    def plan(self) -> list[Job]:
        return self._planner.jobs()

    def record(self, folder: Path, jobs: Sequence[Job], size: int, send: Send) -> None:
        jobs = prepare(self._planner, jobs, send)
        gc.freeze()  # the recorder collects often, and need not look through torch each time
        try:
            for job in jobs:
                send((job.name, record_job(self._planner, folder, job, send)))
        finally:
            gc.unfreeze()

    def close(self) -> None:
        pass
