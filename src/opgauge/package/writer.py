"""Writing a `.ptn` file.

All tensor data starts at a file offset divisible by 64, widest elements first, as ExecuTorch's
sample readers require. Writing needs room for the package twice in its folder.
"""

import contextlib
import itertools
import json
import os
import struct
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from opgauge.errors import PackageError, UsageError
from opgauge.files import atomic_write
from opgauge.package.archive import LOCAL_HEADER_SIZE
from opgauge.package.documents import Documents
from opgauge.package.encode import encode_program
from opgauge.package.graph import Method
from opgauge.package.reader import CONSTANTS, PROGRAM, PROVENANCE, set_members
from opgauge.package.samples import SET_NAME, SampleSet, index_entry
from opgauge.package.spill import SpilledTensor, SpillFile
from opgauge.package.tensors import ALIGNMENT, lay_out

_ALIGNMENT_FIELD = 0xD935  # the zip extra field that pads a member to an alignment
_ZIP64_FIELD_SIZE = 20


def write_package(
    path: str | os.PathLike[str],
    methods: Sequence[Method],
    sets: Mapping[str, SampleSet],
    provenance: Mapping[str, Any] | None = None,
) -> None:
    """Write a package atomically. Equal arguments give equal bytes."""
    with PackageWriter(path, provenance) as writer:
        for method in methods:
            writer.add_method(method)
        for name, sample_set in sets.items():
            writer.add_samples(name, sample_set)


@dataclass
class _Set:
    labels: dict[str, str]
    entries: list[dict[str, Any]] = field(default_factory=list)
    tensors: dict[str, SpilledTensor] = field(default_factory=dict)


class _Member(NamedTuple):
    head: bytes
    tensors: Sequence[SpilledTensor] = ()


class PackageWriter:
    """Takes a package a piece at a time, and keeps none of its tensors in memory.

    The package replaces `path` when the `with` block ends without an exception. Until then its
    tensors wait in a temporary file in the same folder, and `provenance` may be set.
    """

    def __init__(
        self, path: str | os.PathLike[str], provenance: Mapping[str, Any] | None = None
    ) -> None:
        self._path, self.provenance = Path(path), provenance
        self._discarded = False
        self._methods: dict[str, Method] = {}
        self._constants: dict[str, SpilledTensor] = {}
        self._sets: dict[str, _Set] = {}
        # Not the system's temporary folder, which is often held in memory.
        special = self._path.exists() and not self._path.is_file()
        self._spill = SpillFile(None if special else self._path.resolve().parent)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *details: object) -> None:
        with contextlib.closing(self._spill):
            if error is None and not self._discarded:
                self._write()

    def discard(self) -> None:
        """Leave `path` as it is."""
        self._discarded = True

    def add_method(self, method: Method) -> None:
        if method.name in self._methods:
            raise UsageError("two methods have the same name")
        for key in (constant.key for constant in method.constants.values()):
            array = method.data[key]
            if key not in self._constants:
                self._constants[key] = self._spill.put(array)
            elif not self._spill.holds(self._constants[key], array):
                raise UsageError(f"two methods hold different data under {key!r}")
        self._methods[method.name] = replace(method, data={})

    def add_samples(self, name: str, samples: SampleSet) -> None:
        """Append to the set `name`. It takes its description and source from its first part."""
        if not SET_NAME.fullmatch(name):
            raise UsageError(f"the set name {name!r} may hold only letters, digits, _ and -")
        if not samples.samples or not all(samples.samples):
            raise UsageError(f"the set {name!r} needs a sample, and each sample a call")
        labels = {"description": samples.description, "source": samples.source}
        stored = self._sets.setdefault(name, _Set({k: v for k, v in labels.items() if v}))
        for sample in samples.samples:
            entry, tensors = index_entry(sample, len(stored.entries))
            stored.tensors.update({key: self._spill.put(array) for key, array in tensors.items()})
            stored.entries.append(entry)

    def _members(self) -> Iterator[tuple[str, _Member]]:
        yield PROGRAM, _Member(encode_program(self._methods.values()))
        if self._constants:
            yield CONSTANTS, _safetensors(self._constants)
        for name, stored in self._sets.items():
            index = {"version": "1.0", **stored.labels, "samples": stored.entries}
            index_member, data_member = set_members(name)
            yield index_member, _Member(json.dumps(index, separators=(",", ":")).encode())
            yield data_member, _safetensors(stored.tensors)
        if self.provenance is not None:
            text = json.dumps(self.provenance, indent=1, sort_keys=True)
            yield PROVENANCE, _Member(text.encode())

    def _write(self) -> None:
        members, documents = dict(self._members()), Documents()
        try:
            for name in sorted(members.keys() - {PROGRAM}):
                head = members[name].head
                documents.admit(head if name.endswith(".json") else head[8:], name)
        except PackageError as error:
            raise UsageError(f"the package could not be read back: {error}; split it") from error
        with atomic_write(self._path) as stream, zipfile.ZipFile(stream, "w") as archive:
            for name, (head, tensors) in members.items():
                size = len(head) + sum(tensor.nbytes for tensor in tensors)
                pieces = itertools.chain([head], *map(self._spill.chunks, tensors))
                _write_aligned(archive, stream.tell(), name, size, pieces)


def _safetensors(tensors: Mapping[str, SpilledTensor]) -> _Member:
    header, keys = lay_out(tensors)
    return _Member(header, [tensors[key] for key in keys])


def _write_aligned(
    archive: zipfile.ZipFile, offset: int, name: str, size: int, pieces: Iterable[bytes]
) -> None:
    info = zipfile.ZipInfo(name, date_time=(1980, 1, 1, 0, 0, 0))
    info.create_system = 3  # Unix on every platform, for equal bytes
    info.external_attr = 0o644 << 16
    zip64 = size > zipfile.ZIP64_LIMIT
    start = offset + LOCAL_HEADER_SIZE + len(name) + 6 + zip64 * _ZIP64_FIELD_SIZE
    padding = -start % ALIGNMENT
    info.extra = struct.pack("<3H", _ALIGNMENT_FIELD, 2 + padding, ALIGNMENT) + bytes(padding)
    with archive.open(info, "w", force_zip64=zip64) as member:
        for piece in pieces:
            member.write(piece)
