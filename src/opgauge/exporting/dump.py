"""Files sent as text, as a board with no file system prints them on its serial line.

    @og1 begin NAME
    @og1 0011aabb...
    @og1 end CRC

The last line has the CRC-32 of the name and then the bytes. Other lines, and whatever a terminal
puts before the marker, are ignored.
"""

import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from opgauge.exporting.tensor_files import BadOutput
from opgauge.exporting.text import open_text

MARKER = b"@og1 "
MAX_LINE = 4096
_LINE = re.compile(r"(begin |end |)([\w.-]*)", re.ASCII)


def _lines(stream: TextIO) -> Iterator[tuple[str, str]]:
    """The verb and the word of each marked line."""
    while line := stream.readline(MAX_LINE):
        # The last marker, since a board that is reset leaves a line unfinished.
        _, marker, rest = line.rpartition(MARKER.decode())
        if marker and (found := _LINE.match(rest)):
            yield found[1].strip(), found[2]


def files_in(log: Path) -> Iterator[tuple[str, int]]:
    """The name of each file that a log begins, and where its data starts."""
    with open_text(log) as stream:
        yield from ((word, stream.tell()) for verb, word in _lines(stream) if verb == "begin")


def read_file(log: Path, name: str, start: int, limit: int) -> bytes:
    """At most `limit` bytes of a file that `files_in` found. Raises BadOutput."""
    content = bytearray()
    damaged = BadOutput(f"damaged output: {name} fails its checksum; the line lost or changed text")
    with open_text(log) as stream:
        stream.seek(start)
        for verb, word in _lines(stream):
            if verb == "begin":
                break
            if verb == "end":
                if word != f"{zlib.crc32(content, zlib.crc32(name.encode())):08x}":
                    raise damaged
                return bytes(content)
            try:
                content += bytes.fromhex(word)
            except ValueError as error:
                raise damaged from error
            if len(content) >= limit:
                return bytes(content[:limit])
    raise BadOutput(f"short output: {name} breaks off after {len(content)} bytes")
