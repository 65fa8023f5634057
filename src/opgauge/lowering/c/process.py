"""A running image of the runner, and the pipes to it."""

import contextlib
import re
import subprocess
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from opgauge.lowering.errors import TargetError
from opgauge.processes import ProcessGroup, describe_exit
from opgauge.scratch import scratch_folder


def _stop(group: ProcessGroup, log: IO[bytes]) -> None:
    group.stop()
    for stream in (group.process.stdin, group.process.stdout, log):
        with contextlib.suppress(OSError):
            assert stream is not None
            stream.close()


class RunnerProcess:
    def __init__(self, launcher: Sequence[str], image: bytes) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed in `stop`)
        with scratch_folder() as folder:
            path = Path(folder, "image")
            path.write_bytes(image)
            path.chmod(0o700)
            group = ProcessGroup(
                [*launcher, str(path)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
            )
            self._process = group.process
            self.stop = weakref.finalize(self, _stop, group, self._log)
            self.exchange(b"", 4)  # its greeting: the image is loaded, and its file can go

    def exchange(self, request: bytes, reply_bytes: int) -> bytes:
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        try:
            with contextlib.suppress(BrokenPipeError):  # the short reply reports it
                self._process.stdin.write(request)
                self._process.stdin.flush()
            reply = self._process.stdout.read(reply_bytes)
            if len(reply) != reply_bytes:
                raise TargetError(self._last_words())
        except BaseException:  # after Ctrl-C too, the next reply would be this request's
            self.stop()
            raise
        return reply

    def _last_words(self) -> str:
        ending = f"the compiled program {describe_exit(self._process.wait())}"
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        findings = [line for line in lines if re.search("SUMMARY|runtime error|fatal", line)]
        return ": ".join([ending, *(findings[:1] or lines[-1:])])
