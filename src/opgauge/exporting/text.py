"""Text that a device or a terminal has saved."""

from pathlib import Path
from typing import TextIO

import webencodings

_LONGEST_MARK = 3  # bytes


def decoded(content: bytes) -> str:
    """As UTF-8, unless a byte-order mark says otherwise, as PowerShell's does."""
    text: str = webencodings.decode(content, "utf-8")[0]
    return text


def open_text(path: Path) -> TextIO:
    """The same for a file that may be large. Its lines may end in any of the three ways."""
    with path.open("rb") as stream:
        _, encoding = webencodings.decode(stream.read(_LONGEST_MARK), "utf-8")
    return path.open(encoding=encoding.codec_info.name, errors="replace")
