"""The returned files in a folder, whether they lie there, in a `.npz` file, or as text in a log.

An output may come back as `.npy` (format 1.0 to 3.0), as `.npz` with one array or as raw `.bin`,
whichever format was exported. For bf16, a `.npy` file may have any two-byte integer or void dtype.
"""

import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from opgauge.errors import PackageError
from opgauge.exporting import dump
from opgauge.exporting.naming import RETURNED_FILE
from opgauge.exporting.npz import Npz
from opgauge.exporting.tensor_files import BadOutput

_LOG_SUFFIXES = (".log", ".txt", ".cap")
_TENSOR_SUFFIXES = (".safetensors", ".npz", ".npy", ".bin", ".ptn")
_NUMPYS_SUFFIXES = re.compile(r"(\.npy|\.bin)?(\.npz)?$")  # savez adds its own to any name


class Copy(NamedTuple):
    name: str  # as the manifest has it
    path: Path  # of the file that holds it
    reader: Callable[[int], bytes]

    def read(self, limit: int) -> bytes:
        try:
            return self.reader(limit)
        except OSError as error:
            raise BadOutput(f"damaged output: can't read {self.path.name}") from error


def copies_in(folder: Path) -> list[Copy]:
    """Terminals give their logs all sorts of names. So that a backup is not taken for a second
    copy, files of unknown kinds are read as logs only if the others hold nothing.
    """
    # Regular files only: reading a pipe or a device might never end. macOS adds the ._ files.
    files = [p for p in sorted(folder.iterdir()) if os.path.isfile(p) and p.name[:2] != "._"]
    if found := [copy for path in files for copy in _copies_of(path)]:
        return found
    known = _LOG_SUFFIXES + _TENSOR_SUFFIXES
    others = (p for p in files if p.suffix.lower() not in known and os.access(p, os.R_OK))
    return [copy for path in others for copy in _in_log(path)]


def _copies_of(path: Path) -> Iterator[Copy]:
    name = path.name.lower()  # a board's FAT card may have it in capitals
    if name.endswith(_LOG_SUFFIXES):
        yield from _in_log(path)
    elif name.endswith(".npz"):
        yield from _in_npz(path)
    elif RETURNED_FILE.fullmatch(name):
        yield Copy(name, path, partial(_read_start, path))


def _read_start(path: Path, limit: int) -> bytes:
    with path.open("rb") as stream:
        return stream.read(limit)


def _in_log(path: Path) -> Iterator[Copy]:
    for name, start in dump.files_in(path):
        yield Copy(name, path, partial(dump.read_file, path, name, start))


def _in_npz(path: Path) -> Iterator[Copy]:
    """One that is named as an output holds that alone. In another, the keys are such names."""
    own = _as_npy(path.name)
    try:
        archive = Npz(path)
    except PackageError:  # if it is named as a package, that package's reader reports it
        yield from [Copy(own, path, partial(_refuse, path, "is no whole .npz file"))] if own else ()
        return
    if own and len(archive.keys) != 1:
        yield Copy(own, path, partial(_refuse, path, f"holds {len(archive.keys)} arrays, not one"))
        return
    for key in archive.keys:
        if name := own or _as_npy(key):
            yield Copy(name, path, partial(archive.read, key))


def _as_npy(name: str) -> str | None:
    """The name of the output that it stands for, if any."""
    name = _NUMPYS_SUFFIXES.sub(".npy", name.lower(), count=1)
    return name if RETURNED_FILE.fullmatch(name) else None


def _refuse(path: Path, problem: str, limit: int) -> bytes:
    raise BadOutput(f"damaged output: {path.name} {problem}")
