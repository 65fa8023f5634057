"""Judging several packages at once, each in one of a few processes."""

import queue
import threading
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from opgauge.judge.observation import Outcome
from opgauge.processes import ONE_THREAD, Child, ChildDied
from opgauge.results import Result, Rule


class Task(NamedTuple):
    engine: str
    path: Path
    outcomes: Mapping[str, Outcome]
    rule: Rule
    allow: Collection[str]


class JudgePool:
    """`on_method` is called, from another thread, for each method that has been judged.

    A process that dies costs one package, whose methods become errors.
    """

    def __init__(self, size: int, on_method: Callable[[], None]) -> None:
        self._on_method = on_method
        self._threads = ThreadPoolExecutor(size)
        self._children: list[Child] = []
        self._closed, self._lock = False, threading.Lock()
        self._idle: queue.SimpleQueue[Child] = queue.SimpleQueue()
        for _ in range(size):
            self._idle.put(self._start())

    def submit(self, task: Task) -> Future[list[Result]]:
        return self._threads.submit(self._judge, task)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        with self._lock:
            self._closed = True
        for child in self._children:
            child.stop()
        self._threads.shutdown()

    def _start(self) -> Child:
        self._children.append(Child("opgauge.judge.worker", ONE_THREAD))
        return self._children[-1]

    def _judge(self, task: Task) -> list[Result]:
        child = self._idle.get()
        try:
            child.send(task)
            while (answer := child.receive()) is None:
                self._on_method()
        except ChildDied as death:
            with self._lock:
                child = child if self._closed else self._start()
            message = f"opgauge failed, not the engine: the process judging this package {death}"
            lost = partial(Result, engine=task.engine, package=task.path.stem, message=message)
            return [lost(method=name, verdict="error") for name in task.outcomes]
        finally:
            self._idle.put(child)
        if isinstance(answer, Exception):
            raise answer
        return list(answer)
