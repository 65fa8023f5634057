"""Standard output and error that outlast their reader.

After `| head`, or once the terminal is closed, what is printed is dropped. The run goes on, so its
reports are written and its exit status is the true one.
"""

import errno
import io
import sys
from typing import Any


class _Droppable(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EIO):
                raise
            return len(data)


def outlast_readers() -> None:
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if isinstance(stream, io.TextIOWrapper):  # names and reasons may be in any script
            stream.reconfigure(errors="backslashreplace")
        # A Windows console is no plain file, and a caller's own stream is left as it is.
        if stream and stream is getattr(sys, f"__{name}__") and sys.platform != "win32":
            stream.flush()
            raw = io.BufferedWriter(_Droppable(stream.fileno(), "w", closefd=False))
            text = io.TextIOWrapper(raw, stream.encoding, stream.errors, line_buffering=True)
            setattr(sys, name, text)
