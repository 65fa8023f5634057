"""Showing on standard error how far long work has come."""

import sys
import threading
import time
from typing import Any

_QUIET_SECONDS = 5  # between lines, where there is no terminal to draw a bar on


class ProgressDisplay:
    """Call it with the methods done and their total, from any thread."""

    def __init__(self, label: str, unit: str = "methods") -> None:
        self.label, self._unit = label, unit
        self._last_line = time.monotonic()
        self._bar: Any = None
        self._lock = threading.Lock()

    def __enter__(self) -> "ProgressDisplay":
        return self

    def __exit__(self, *exception: object) -> None:
        self.clear()

    def clear(self) -> None:
        if self._bar is not None:
            self._bar.stop()
            self._bar = None

    def __call__(self, done: int, total: int) -> None:
        with self._lock:
            self._show(done, total)

    def _show(self, done: int, total: int) -> None:
        if sys.stderr.isatty():
            self._bar = self._bar or self._start_bar()
            self._bar.update(self._bar.task_ids[0], completed=done, total=total)
        elif time.monotonic() - self._last_line >= _QUIET_SECONDS:
            self._last_line = time.monotonic()
            print(f"{self.label}: {done} of {total} {self._unit}", file=sys.stderr, flush=True)

    def _start_bar(self) -> Any:
        from rich import progress
        from rich.console import Console

        columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn()
        bar = progress.Progress(self.label, *columns, console=Console(stderr=True), transient=True)
        bar.add_task(self.label)
        bar.start()
        return bar


class HuntDisplay(ProgressDisplay):
    """Call it with the trials and the findings so far."""

    def __init__(self) -> None:
        super().__init__("hunting")

    def _show(self, done: int, total: int) -> None:
        text = f"{self.label}: {done:,} trials, {total} found"
        if sys.stderr.isatty():
            self._bar = self._bar or self._start_bar()
            self._bar.update(text)
        elif time.monotonic() - self._last_line >= _QUIET_SECONDS:
            self._last_line = time.monotonic()
            print(text, file=sys.stderr, flush=True)

    def _start_bar(self) -> Any:
        from rich.console import Console

        status = Console(stderr=True).status(self.label)
        status.start()
        return status
