"""The process pool that recording, lowering and judging share.

Unlike in the standard library's pools, a process that crashes costs only the task that it had,
and a task can send messages while it runs:

    def square(number, send):
        send("halfway")
        return number * number

    list(run_in_pool(square, [3], size=1))  # ["halfway", Ended(number=0, result=9, trouble=None)]

A worker starts in one of two ways. A spawned worker is a new interpreter with one thread for
arithmetic; it ignores Ctrl-C and dies with us. A fork shares the imports that we have already
paid for, and belongs to our process group, so fork only inside a `Child`, whose group dies as one.
"""

import contextlib
import gc
import itertools
import os
import pickle
import pkgutil
import queue
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, TypeAlias

from opgauge.errors import one_line
from opgauge.processes import ONE_THREAD, Child, ChildDied, Parent, describe_exit

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

# Takes a task and a function that sends the caller a message, and returns the task's result.
Work: TypeAlias = Callable[[Any, Callable[[Any], None]], Any]
# macOS has fork, but its system libraries may crash in the copy.
CAN_FORK = sys.platform == "linux" and hasattr(os, "fork")
JUDGING = "opgauge.verdicts.worker:judge"  # named here, so that it can start before any import
_LOST, _INTERRUPTED = object(), object()
_AHEAD: dict[str, list[Child]] = {}  # by their work


class Ended(NamedTuple):
    """The last that is heard of a task."""

    number: int  # tasks are counted from 0, as they are submitted
    result: Any = None
    trouble: str | None = None  # what it raised, or how its process died


class Pool:
    """Runs `work` on each task, in at most `size` processes. Close it when done.

    `fork` is a wish: where there is no fork, workers are spawned, and `work` must be picklable.
    Tasks, messages and results always must. Without `reuse`, each task has a process of its own,
    which is gone before the next starts, and so gives all its memory back.

    `work` may be given as "module:function", to spare this process from importing it.
    """

    def __init__(
        self, work: Work | str, size: int, *, fork: bool = False, reuse: bool = True
    ) -> None:
        self._work, self._size, self._reuse = work, size, reuse
        self._forks = fork and CAN_FORK
        self._numbers = itertools.count()
        self._waiting: deque[tuple[int, Any]] = deque()
        self._idle: list[_Worker] = []
        self._busy: dict[_Worker, int] = {}  # the number of each one's task
        # All that `events` waits for: a worker and what it said, or None and a word from us.
        self._inbox: queue.SimpleQueue[tuple[_Worker | None, Any]] = queue.SimpleQueue()
        if self._forks:
            gc.freeze()  # collecting would copy the pages that the forks share
        else:  # at once, so that they do their imports while the caller prepares the tasks
            self._idle += [self._start() for _ in range(size)]

    def submit(self, task: Any) -> None:
        """Queue a task. Another thread may do so while `events` runs."""
        self._waiting.append((next(self._numbers), task))
        self._inbox.put((None, None))

    def interrupt(self) -> None:
        """Make `events`, running in another thread, return early."""
        self._inbox.put((None, _INTERRUPTED))

    def events(self, count: int) -> Iterator[Any]:
        """Yield what tasks send, and an `Ended` for each, until `count` of them have ended.

        Tasks are handed out only while this runs. Forks are made here, in the caller's thread,
        because torch keeps state for each thread and a fork has only the one that made it.
        """
        while count:
            worker, message = self._inbox.get()
            if message is _INTERRUPTED:
                return
            if worker is not None and (message is _LOST or isinstance(message, Ended)):
                message, count = self._end(worker, message), count - 1
            self._hand_out()
            if worker is not None:
                yield message

    def close(self) -> None:
        """Kill the workers, whether or not they are busy."""
        for worker in [*self._idle, *self._busy]:
            worker.stop()
        if self._forks:
            gc.unfreeze()

    def _start(self) -> "_Worker":
        if self._forks:
            return _Fork(self._work, [w for w in self._busy if isinstance(w, _Fork)])
        ahead = _AHEAD.get(self._work) if isinstance(self._work, str) else None
        return ahead.pop() if ahead else _spawn(self._work)

    def _hand_out(self) -> None:
        while self._waiting and len(self._busy) < self._size:
            worker = self._idle.pop() if self._idle else self._start()
            number, task = self._waiting.popleft()
            self._busy[worker] = number
            threading.Thread(target=self._relay, args=(worker, number, task), daemon=True).start()

    def _relay(self, worker: "_Worker", number: int, task: Any) -> None:
        """Give a worker its task, and pass on what it says until the task has ended."""
        try:
            # As bytes, so that the modules it needs are imported by the worker's main thread.
            worker.send((number, pickle.dumps(task)))
            while not isinstance(message := worker.receive(), Ended):
                self._inbox.put((worker, message))
        except Exception as error:
            died = isinstance(error, ChildDied | EOFError | OSError)
            message = _LOST if died else Ended(number, trouble=one_line(error))
        self._inbox.put((worker, message))

    def _end(self, worker: "_Worker", message: Any) -> Ended:
        number, lost = self._busy[worker], message is _LOST
        ended: Ended = (
            Ended(number, trouble=f"its process {worker.describe_death()}") if lost else message
        )
        if self._reuse and ended.trouble is None:
            self._idle.append(worker)
        else:  # after trouble of any kind, its state can't be trusted
            worker.stop()
        del self._busy[worker]
        return ended


def _spawn(work: Work | str) -> Child:
    setup = sys.path, pickle.dumps(work)
    child = Child("opgauge.pool", ONE_THREAD)
    child.send(setup)
    return child


@contextlib.contextmanager
def starting_ahead(work: str, count: int) -> Iterator[None]:
    """Spawns workers for a pool that will be made within, so that they import while we do."""
    _AHEAD[work] = [_spawn(work) for _ in range(count)]
    try:
        yield
    finally:
        for unused in _AHEAD.pop(work):
            unused.stop()


def run_in_pool(
    work: Work, tasks: Sequence[Any], size: int, *, fork: bool = False, reuse: bool = True
) -> Iterator[Any]:
    """The events of a `Pool` that is given all its tasks at once."""
    with contextlib.closing(Pool(work, min(size, len(tasks)), fork=fork, reuse=reuse)) as pool:
        for task in tasks:
            pool.submit(task)
        yield from pool.events(len(tasks))


def _serve(work: Work | str, receive: Callable[[], Any], send: Callable[[Any], None]) -> NoReturn:
    """The life of a worker of either kind."""
    function = pkgutil.resolve_name(work) if isinstance(work, str) else work
    gc.freeze()
    gc.enable()
    while True:
        number, task = receive()
        try:
            send(Ended(number, function(pickle.loads(task), send)))
        except Exception as error:
            send(Ended(number, trouble=one_line(error)))


def _serve_spawned() -> NoReturn:
    """The life of a spawned worker. It needs our search path to find `work` wherever we did."""
    parent = Parent()
    gc.disable()  # importing makes many objects and no garbage; `_serve` turns it on again
    search_path, work = parent.receive()
    sys.path += [folder for folder in search_path if folder not in sys.path]
    _serve(pickle.loads(work), parent.receive, parent.send)


class _Fork:
    """A fork of this process, which is spoken to as a `Child` is."""

    def __init__(self, work: Work | str, others: Sequence["_Fork"]) -> None:
        import multiprocessing  # here, since a spawned worker starts sooner without it

        context = multiprocessing.get_context("fork")
        self._line, theirs = context.Pipe()
        self.send, self.receive = self._line.send, self._line.recv
        self._process = context.Process(target=self._run, args=(work, theirs, others))
        self._process.start()
        theirs.close()

    def _run(self, work: Work | str, line: "Connection", others: Sequence["_Fork"]) -> None:
        for fork in (self, *others):  # or no fork would see the parent's end close when it dies
            fork._line.close()
        with contextlib.suppress(EOFError, OSError):
            _serve(work, line.recv, line.send)

    def describe_death(self) -> str:
        self._process.join()
        return describe_exit(self._process.exitcode)

    def stop(self) -> None:
        self._process.kill()
        self._process.join()
        self._line.close()


_Worker: TypeAlias = Child | _Fork

if __name__ == "__main__":
    # By its own name, since what it sends must not be pickled as a class of `__main__`.
    from opgauge import pool

    pool._serve_spawned()
