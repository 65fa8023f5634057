"""The process that imports torch once, then forks a process for each package.

It is started afresh, because the instruction set must be pinned before torch is loaded. Given a
selection, it answers with the jobs or an error. Given some of them, it answers with `Event`s.
"""

import contextlib
import gc
import importlib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeAlias

from opgauge.errors import OpgaugeError, one_line
from opgauge.pool import CAN_FORK, Ended, run_in_pool
from opgauge.processes import Parent
from opgauge.record.planner import Planner
from opgauge.record.selection import Job, JobResult, Selection

# First the number of methods to expect; then None for each one done, and each job's outcome.
Event: TypeAlias = int | tuple[str, JobResult] | None
Send: TypeAlias = Callable[[Event], None]

_FEW_JOBS = 2


def record_job(planner: Planner, folder: Path, job: Job, send: Send) -> JobResult:
    from opgauge.record.recorder import record_package

    try:
        path, seed = job.path(folder), job.provenance["seed"]
        work, tick = planner.work(job), partial(send, None)
        return record_package(path, job.op, work, job.provenance, seed, tick)
    except OSError as error:
        reason = (error.strerror or str(error)).lower()
        return JobResult("failed", error=f"can't write it: {reason}")
    except Exception as error:
        return JobResult("failed", error=one_line(error))


def prepare(planner: Planner, jobs: Sequence[Job], send: Send) -> list[Job]:
    """Do once what the jobs share. Returns those that have something to record."""
    works = {job.name: planner.work(job) for job in jobs}
    send(sum(len(work.selected) for work in works.values()))
    for name, work in works.items():
        if not work.selected:
            send((name, JobResult("empty", skipped=work.skipped)))
            continue
        with contextlib.suppress(Exception):  # `quantize` will raise it, for its packages alone
            work.scheme.preload()
    return [job for job in jobs if works[job.name].selected]


def _warm_up(planner: Planner, jobs: Sequence[Job]) -> None:
    """A process's first `torch.export` takes half a second, which each fork would spend again.

    Never with a user's code, whose crash must cost only its package.
    """
    from opgauge.record.recorder import rehearse

    by_scheme: dict[str, list[Job]] = {}
    for job in (job for job in jobs if "user_code" not in job.provenance):
        by_scheme.setdefault(job.scheme, []).append(job)
    for group in (group for group in by_scheme.values() if len(group) > _FEW_JOBS):
        with contextlib.suppress(Exception):  # its job will report it
            rehearse(planner.work(group[0]))


def _record(plan: Planner | Selection, folder: Path, job: Job, send: Send) -> JobResult:
    """A fork has the planner. A spawned process must make its own."""
    return record_job(plan if isinstance(plan, Planner) else Planner(plan), folder, job, send)


def main() -> None:
    parent = Parent()
    selection = parent.receive()
    # Importing torch makes a million objects and no garbage. Collecting meanwhile doubles the
    # time it takes, and collecting later would copy the pages that the forks share.
    gc.disable()
    importlib.import_module("opgauge.record.recorder")
    if selection.sources:  # a model that is being loaded may leave much garbage
        gc.freeze()
        gc.enable()
    try:
        planner = Planner(selection)
        parent.send(planner.jobs())
        folder, jobs, size = parent.receive()
        gc.disable()
        jobs = prepare(planner, jobs, parent.send)
    except OpgaugeError as error:
        parent.send(error)
        return
    _warm_up(planner, jobs)
    work = partial(_record, planner if CAN_FORK else selection, folder)
    for event in run_in_pool(work, jobs, size, fork=True, reuse=False):
        if isinstance(event, Ended):
            event = (
                jobs[event.number].name,
                event.result or JobResult("failed", error=event.trouble),
            )
        parent.send(event)


if __name__ == "__main__":
    # By its own name, since a spawned worker can't find a function of our `__main__`.
    from opgauge.record import server

    server.main()
