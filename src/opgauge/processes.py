"""Child Python processes that exchange messages with their parent and die with it."""

import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from typing import IO, Any

import psutil

from opgauge.last_words import LastWords, Printing

# glibc would otherwise hand each large temporary back to the kernel, and then spend more time
# on page faults than on arithmetic. Idle OpenBLAS threads would spin on the other workers' cores.
WORKER = {
    **dict.fromkeys(["MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"], str(32 << 20)),
    "OPENBLAS_THREAD_TIMEOUT": "4",
}
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
_PATIENCE = 5  # seconds that a dying process is waited for


class ChildDied(Exception):
    """The message says how, with the last thing that it printed since its last message."""


def describe_exit(code: int | None) -> str:
    if code is None or code >= 0:
        return f"exited with status {code}"
    name = next((known.name for known in signal.Signals if known == -code), f"signal {-code}")
    return f"was killed by {name}" + (" (out of memory?)" if name == "SIGKILL" else "")


def _read_messages(stream: IO[bytes], inbox: "queue.SimpleQueue[Any]") -> None:
    with contextlib.suppress(Exception), stream:  # however it ends, the other side is gone
        while True:
            inbox.put(pickle.load(stream))
    inbox.put(ChildDied)


def _tie(lifeline: int, group: int) -> None:
    """Have the kernel kill `group` when the other end of the pipe `lifeline` closes.

    `Parent` watches for our death too, but can't act while an engine holds the interpreter lock.
    """
    if sys.platform == "linux":
        import fcntl

        with contextlib.suppress(OSError):  # a sandbox may lack this
            fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(lifeline, fcntl.F_SETOWN, -group)
            fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def _signal_group(group: int, name: str) -> None:
    if sys.platform != "win32":
        with contextlib.suppress(OSError):  # it is empty
            os.killpg(group, signal.Signals[name])


def _kill_family(pid: int) -> set[psutil.Process]:
    """A leader's descendants, and the rest of its group, which keeps those whose parent died."""
    family = set()
    with contextlib.suppress(psutil.Error):
        family.update(psutil.Process(pid).children(recursive=True))
    for other in psutil.pids() if sys.platform != "win32" else ():
        with contextlib.suppress(psutil.Error, OSError):
            if other != pid and os.getpgid(other) == pid:
                family.add(psutil.Process(other))
    for process in family:
        with contextlib.suppress(psutil.Error):
            process.kill()
    return family


def has_ended(process: psutil.Process) -> bool:
    """Not `psutil.wait_procs`: in a container, nobody may ever collect an orphan."""
    try:
        return bool(process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1)
    except psutil.Error:
        return True


class ProcessGroup:
    """A program and all that it starts. On Linux they die with us, however we end.

    Ctrl-C does not reach them. `options` are those of `subprocess.Popen`.
    """

    def __init__(self, arguments: Sequence[str], **options: Any) -> None:
        theirs, ours = os.pipe()
        self._lifeline = os.fdopen(ours, "wb")
        if sys.platform != "win32":
            options["pass_fds"] = [theirs]
            options["process_group"] = None if options.get("start_new_session") else 0
        try:
            self.process: subprocess.Popen[bytes] = subprocess.Popen(arguments, **options)
            _tie(theirs, self.process.pid)
        except BaseException:
            self._lifeline.close()
            raise
        finally:
            os.close(theirs)

    def stop(self) -> None:
        """Kill them all, and wait until they are gone."""
        if self._lifeline.closed:
            return
        _signal_group(self.process.pid, "SIGSTOP")  # so that they start no more
        family = _kill_family(self.process.pid)
        _signal_group(self.process.pid, "SIGKILL")
        self.process.kill()
        self.process.wait()
        deadline = time.monotonic() + _PATIENCE
        while not all(map(has_ended, family)) and time.monotonic() < deadline:
            time.sleep(0.002)
        self._lifeline.close()


class Child:
    """Runs `python -m module`, which talks back through `Parent`.

    What the child prints is kept out of our output, unless `verbose` is set.
    """

    def __init__(self, module: str, env: Mapping[str, str], verbose: bool = False) -> None:
        # -P keeps the working folder off the path, where a file could shadow a library.
        self._group = ProcessGroup(
            [sys.executable, "-P", "-m", module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**WORKER, **os.environ, **env},
        )
        self._process = self._group.process
        assert self._process.stderr is not None
        self._last_words = LastWords(self._process.stderr, verbose)
        self._inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        arguments = (self._process.stdout, self._inbox)
        threading.Thread(target=_read_messages, args=arguments, daemon=True).start()

    def send(self, message: object) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(OSError, ValueError):  # `receive` reports the death
            pickle.dump(message, self._process.stdin)
            self._process.stdin.flush()

    def receive(self, timeout: float | None = None) -> Any:
        """The next message. Raises TimeoutError or ChildDied."""
        try:
            message = self._inbox.get(timeout=timeout)
        except queue.Empty:
            raise TimeoutError from None
        if message is not ChildDied:
            return message
        self._inbox.put(ChildDied)  # for whoever asks next
        raise ChildDied(self.describe_death())

    def describe_death(self) -> str:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_PATIENCE)
        ending = describe_exit(self._process.poll())
        self._group.stop()  # what it has started would keep the pipe open
        line = self._last_words.last_line()
        return f"{ending}, after printing: {line}" if line else ending

    def stop(self) -> None:
        """Kill the child and everything it started."""
        self._group.stop()
        self._last_words.wait()
        with contextlib.suppress(OSError):
            assert self._process.stdin is not None
            self._process.stdin.close()


class Parent:
    """The child's end. Takes over the standard streams, so that stray prints do no harm."""

    def __init__(self) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C does
        if sys.platform != "win32":
            signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # we print from the background
            os.register_at_fork(after_in_child=self._leave_the_line)
        incoming, self._outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._printing = Printing()
        sys.stdout = sys.stderr
        self._inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=self._listen, args=[incoming], daemon=True).start()

    def _listen(self, incoming: IO[bytes]) -> None:
        _read_messages(incoming, self._inbox)
        _kill_family(os.getpid())
        os._exit(1)  # the parent is gone, and our main thread may be stuck

    def _leave_the_line(self) -> None:
        """A fork that kept our end open would hide our death from the parent."""
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), self._outgoing.fileno(), inheritable=False)

    def receive(self) -> Any:
        return self._inbox.get()

    def send(self, message: object) -> None:
        self._printing.start_afresh()
        self._outgoing.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
        self._outgoing.flush()
