"""Starting `record`, finding its processes, and seeing what is left when one is killed."""

import contextlib
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import psutil

from opgauge.processes import has_ended


def start(folder: Path, selection: Sequence[str]) -> psutil.Popen:
    command = [sys.executable, "-m", "opgauge", "record", "--out", str(folder), *selection]
    return psutil.Popen(
        command,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=heed_signals,
    )


def heed_signals() -> None:
    """A shell's background job, or nohup, would hand down that they are to be ignored."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


def generations(command: psutil.Popen) -> list[list[psutil.Process]]:
    """The command, its server and the server's forks, once there are such forks."""
    while command.poll() is None:
        with contextlib.suppress(psutil.Error):
            for server in command.children():
                forks = server.children()
                time.sleep(0.02)  # importing torch starts other programs, which fork first
                if forks := [fork for fork in forks if fork.cmdline() == server.cmdline()]:
                    return [[command], [server], forks]
        time.sleep(0.02)
    return [[], [], []]


def survivors(family: Sequence[psutil.Process], seconds: float = 10) -> list[psutil.Process]:
    deadline = time.monotonic() + seconds
    while (alive := [p for p in family if not has_ended(p)]) and time.monotonic() < deadline:
        time.sleep(0.01)
    return alive


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def contents(folder: Path, pattern: str = "*") -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in folder.glob(pattern)}
