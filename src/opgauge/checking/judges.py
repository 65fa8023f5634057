"""Judging packages in other processes, while this one goes on running the engines."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from opgauge.arithmetics.model import Arithmetic
from opgauge.judge.observation import Outcome
from opgauge.pool import Ended, Pool
from opgauge.results import Result, Rule


class JudgeTask(NamedTuple):
    engine: str
    path: Path
    outcomes: Mapping[str, Outcome]
    rule: Rule
    arithmetic: Arithmetic


class Judges:
    """Expects `count` tasks. `on_method` is called, from another thread, for each judged method.

    A process that dies costs one package, whose methods become errors.
    """

    def __init__(self, size: int, count: int, on_method: Callable[[], None]) -> None:
        self._tasks: list[JudgeTask] = []
        self._pool = Pool("opgauge.verdicts.worker:judge", size)
        self._thread = ThreadPoolExecutor(1)
        self._endings = self._thread.submit(self._collect, count, on_method)

    def submit(self, task: JudgeTask) -> None:
        self._tasks.append(task)
        self._pool.submit(tuple(task))  # plain, so that a judge need not import this package

    def results(self) -> list[list[Result]]:
        """Waits for all the tasks, and returns their results in the order they were submitted."""
        endings = self._endings.result()
        return [_results_of(task, endings[number]) for number, task in enumerate(self._tasks)]

    def close(self) -> None:
        self._pool.interrupt()
        self._thread.shutdown()
        self._pool.close()

    def _collect(self, count: int, on_method: Callable[[], None]) -> dict[int, Ended]:
        endings = {}
        for event in self._pool.events(count):
            if isinstance(event, Ended):
                endings[event.number] = event
            else:
                on_method()
        return endings


def _results_of(task: JudgeTask, ended: Ended) -> list[Result]:
    if ended.trouble is not None:
        message = f"opgauge failed, not the engine, in judging this package: {ended.trouble}"
        lost = partial(Result, engine=task.engine, package=task.path.stem, message=message)
        return [lost(method=name, verdict="error") for name in task.outcomes]
    if isinstance(ended.result, Exception):
        raise ended.result
    return list(ended.result)
