"""What a child process prints. Only the end is kept, to be quoted if it dies.

It is read through a pipe, so a child that prints without end fills neither the disk nor memory.
"""

import contextlib
import ctypes
import os
import sys
import threading
from typing import IO

_KEPT_BYTES = 300
_DRAIN_SECONDS = 1
_FRESH_START = b"\0"  # from the child: what came before is about work that it has finished


class LastWords:
    """The parent's end. Reads `pipe` until it closes. With `verbose`, all of it is shown too."""

    def __init__(self, pipe: IO[bytes], verbose: bool) -> None:
        self._kept = b""
        self._reader = threading.Thread(target=self._read, args=(pipe, verbose), daemon=True)
        self._reader.start()

    def _read(self, pipe: IO[bytes], verbose: bool) -> None:
        with pipe:
            while chunk := os.read(pipe.fileno(), 1 << 16):
                self._kept = (self._kept + chunk).rpartition(_FRESH_START)[2][-_KEPT_BYTES:]
                shown = chunk.replace(_FRESH_START, b"") if verbose else b""
                with contextlib.suppress(OSError):  # nobody reads it any more, as after `| head`
                    while shown:
                        shown = shown[os.write(2, shown) :]

    def wait(self) -> None:
        """Until all is read, once the child has ended."""
        self._reader.join(_DRAIN_SECONDS)

    def last_line(self) -> str:
        self.wait()
        return "".join(self._kept.decode(errors="replace").strip().splitlines()[-1:])


class Printing:
    """The child's end."""

    def __init__(self) -> None:
        self._pipe = os.dup(2)  # of our own, since an engine may send its errors elsewhere
        self._flush_c = None if sys.platform == "win32" else ctypes.CDLL(None).fflush

    def start_afresh(self) -> None:
        """Buffers are emptied first, or an exit during later work would print what they hold."""
        with contextlib.suppress(OSError, ValueError, AttributeError):
            sys.stderr.flush()
        if self._flush_c is not None:
            self._flush_c(None)
        with contextlib.suppress(OSError):
            os.write(self._pipe, _FRESH_START)
