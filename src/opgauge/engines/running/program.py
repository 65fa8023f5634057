"""Running somebody's program so that nothing of it outlives the run."""

import contextlib
import os
import re
import selectors
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import IO, NamedTuple

from opgauge.engines.running.patience import timed_out
from opgauge.errors import UsageError
from opgauge.exporting import dump
from opgauge.processes import ProcessGroup, describe_exit

_TAIL_BYTES, _TAIL_LINES, _AFTER_A_REPORT = 1000, 10, 3
_POLL_SECONDS, _DRAIN_SECONDS = 0.05, 2.0
# A sanitizer's report starts with what matters, and ends with a page of shadow bytes.
_REPORT = re.compile(rb"(?:ERROR|WARNING): \w+Sanitizer|: runtime error: ")
_TELLING = (rb"(?:READ|WRITE|Read|Write) of size|caused by a", rb"^\s*#0 ", rb"^SUMMARY: ")


class ProgramExit(NamedTuple):
    trouble: str | None  # such as "exited with status 3"
    last_lines: list[str]  # of its error output, or the heart of a sanitizer's report
    timed_out: bool

    @property
    def has_report(self) -> bool:
        """Whether a sanitizer ended it, whose words are then about that end."""
        return any("Sanitizer" in line for line in self.last_lines[:1])


class _Channel:
    """One of the program's output streams. Keeps the lines of a dump, and the end of the rest."""

    def __init__(self, log: IO[bytes], room: int, verbose: bool) -> None:
        self._log, self._room, self._verbose = log, room, verbose
        self._unfinished = self._tail = b""
        self._report: dict[int, bytes] = {}  # the latest one's first line, and its telling ones

    def feed(self, chunk: bytes) -> None:
        text = self._unfinished + chunk
        line_end = max(text.rfind(b"\n"), text.rfind(b"\r"))
        cut = max(line_end + 1, len(text) - dump.MAX_LINE) if chunk else len(text)
        text, self._unfinished = text[:cut], text[cut:]
        if dump.MARKER in text:
            lines = text.splitlines(keepends=True)
            marked = b"".join(line for line in lines if dump.MARKER in line)
            self._room -= self._log.write(marked[: self._room])
            text = b"".join(line for line in lines if dump.MARKER not in line)
        self._tail = (self._tail + text)[-_TAIL_BYTES:]
        if self._report or _REPORT.search(text):
            self._note_report(text)
        if self._verbose:
            sys.stderr.write(text.decode(errors="replace"))

    def _note_report(self, text: bytes) -> None:
        for line in text.splitlines():
            if _REPORT.search(line):
                self._report = {-1: line[:_TAIL_BYTES]}
            for rank, pattern in enumerate(_TELLING if self._report else ()):
                if re.search(pattern, line):
                    self._report.setdefault(rank, line[:_TAIL_BYTES])

    def last_lines(self) -> list[str]:
        self.feed(b"")
        tail = [line for line in self._tail.splitlines() if line.strip()][-_TAIL_LINES:]
        report = list(self._report.values())
        if len(report) == 1:  # a line of UBSan's, after which the program may have gone on
            report += [line for line in tail[-_AFTER_A_REPORT:] if line not in report[0]]
        return [line.decode(errors="replace").expandtabs().rstrip() for line in report or tail]


def run_program(
    arguments: Sequence[str], timeout: float, logs: Path, room: int, verbose: bool
) -> ProgramExit:
    """Run it without a shell. Of a dump that it prints, `room` bytes are kept in `logs`."""
    with contextlib.ExitStack() as stack:
        stdout, stderr = (
            _Channel(stack.enter_context((logs / name).open("wb")), room, verbose)
            for name in ("stdout.log", "stderr.log")
        )
        selector = stack.enter_context(selectors.DefaultSelector())
        group = _start(arguments)
        try:
            for pipe, channel in ((group.process.stdout, stdout), (group.process.stderr, stderr)):
                assert pipe is not None
                selector.register(stack.enter_context(pipe), selectors.EVENT_READ, channel)
            # Not until the pipes close: a server that it starts, as adb does, keeps them open.
            deadline = time.monotonic() + timeout
            while (status := group.process.poll()) is None and time.monotonic() < deadline:
                _read(selector, _POLL_SECONDS if selector.get_map() else _POLL_SECONDS / 10)
        finally:
            group.stop()
        deadline = time.monotonic() + _DRAIN_SECONDS
        while _read(selector, 0) and time.monotonic() < deadline:
            pass
        printed = stdout.last_lines()  # an emulator or a remote shell may have no other stream
        trouble = timed_out(timeout) if status is None else describe_exit(status)
        lines = stderr.last_lines() or printed
        return ProgramExit(None if status == 0 else trouble, lines, status is None)


def _start(arguments: Sequence[str]) -> ProcessGroup:
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    try:
        # With no terminal, ssh fails where it would wait for a password.
        return ProcessGroup(arguments, start_new_session=True, **streams)
    except OSError as error:
        raise UsageError(f"can't run {arguments[0]}: {str(error.strerror).lower()}") from error


def _read(selector: selectors.BaseSelector, seconds: float) -> bool:
    ready = selector.select(seconds)
    for key, _ in ready:
        chunk = os.read(key.fd, 1 << 16)
        key.data.feed(chunk)
        if not chunk:
            selector.unregister(key.fileobj)
    return bool(ready)
