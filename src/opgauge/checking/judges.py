"""Judging packages in other processes, while this one goes on running the engines."""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from opgauge.arithmetics.model import Arithmetic
from opgauge.judge.observation import Outcome
from opgauge.pool import JUDGING, Ended, Pool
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
        self._endings: dict[int, Ended] = {}
        self._early: list[Result] = []  # as each method is judged, before causes are looked for
        self._news = threading.Condition()
        self._pool = Pool(JUDGING, size)
        self._thread = ThreadPoolExecutor(1)
        self._collecting = self._thread.submit(self._collect, count, on_method)
        self._collecting.add_done_callback(lambda collecting: self._wake())

    def submit(self, task: JudgeTask) -> None:
        self._tasks.append(task)
        self._pool.submit(tuple(task))  # plain, so that a judge need not import this package

    def results(self) -> list[list[Result]]:
        """Waits for all the tasks, and returns their results in the order they were submitted."""
        self._collecting.result()
        return [_results_of(task, self._endings[n]) for n, task in enumerate(self._tasks)]

    def wait(self, seconds: float | None = None) -> None:
        """For the tasks that have been submitted, but no longer than that."""
        with self._news:
            self._news.wait_for(self._has_all_it_will_get, seconds)

    def results_so_far(self) -> list[Result]:
        """Those that are final. A cause may yet turn an early `fail` into another verdict."""
        with self._news:
            ended = [(self._tasks[n], ending) for n, ending in self._endings.items()]
            early = [r for r in self._early if r.verdict != "fail" or r.worst is None]
        whole = (pair for pair in ended if not isinstance(pair[1].result, Exception))
        return early + [result for pair in whole for result in _results_of(*pair)]

    def close(self) -> None:
        self._pool.interrupt()
        self._thread.shutdown()
        self._pool.close()

    def _has_all_it_will_get(self) -> bool:
        return len(self._endings) >= len(self._tasks) or self._collecting.done()

    def _wake(self) -> None:
        with self._news:
            self._news.notify_all()

    def _collect(self, count: int, on_method: Callable[[], None]) -> None:
        for event in self._pool.events(count):
            with self._news:
                if isinstance(event, Ended):
                    self._endings[event.number] = event
                    self._news.notify_all()
                    continue
                self._early.append(event)
            on_method()


def _results_of(task: JudgeTask, ended: Ended) -> list[Result]:
    if ended.trouble is not None:
        message = f"opgauge failed, not the engine, in judging this package: {ended.trouble}"
        lost = partial(Result, engine=task.engine, package=task.path.stem, message=message)
        return [lost(method=name, verdict="error") for name in task.outcomes]
    if isinstance(ended.result, Exception):
        raise ended.result
    return list(ended.result)
