"""Opening a `.ptn` file."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from opgauge.errors import PackageError
from opgauge.package import limits
from opgauge.package.archive import Archive
from opgauge.package.decode import Program
from opgauge.package.documents import Documents
from opgauge.package.dtypes import Array
from opgauge.package.graph import Method
from opgauge.package.samples import SET_NAME, StoredSet
from opgauge.package.tensors import Tensors
from opgauge.package.validation import validate_call, validate_method

PROGRAM, CONSTANTS, PROVENANCE = "program.ptg", "program.safetensors", "opgauge.json"
_ALIASES = "aliases.json"


def set_members(name: str) -> tuple[str, str]:
    return f"samples/{name}/index.json", f"samples/{name}/data.safetensors"


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Put `path` in front of any PackageError that doesn't yet name a file."""
    try:
        yield
    except PackageError as error:
        if error.path is not None:
            raise
        raise PackageError(f"{path}: {error}", path) from error


class Package:
    """A `.ptn` file. Tensors are read-only views of the mapped file; methods decode on demand.

    Raises PackageError for a file that is missing, damaged or something else.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._sets: dict[str, StoredSet] = {}
        self._documents = Documents()
        with blaming(self.path):
            self._archive = Archive(self.path, PROGRAM)
            self._program = Program(self._archive.read(PROGRAM, limits.PROGRAM_BYTES))

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def methods(self) -> tuple[str, ...]:
        return self._program.names

    @cached_property
    def sets(self) -> tuple[str, ...]:
        """The names of the sample sets."""
        folders = (member.rpartition("/")[0] for member in self._archive)
        names = (f.removeprefix("samples/") for f in folders if f.startswith("samples/"))
        return tuple(name for name in dict.fromkeys(names) if SET_NAME.fullmatch(name))

    @cached_property
    def provenance(self) -> dict[str, Any] | None:
        """What opgauge noted when it recorded the package; None if something else wrote it."""
        with blaming(self.path):
            return self._json(PROVENANCE) if PROVENANCE in self._archive else None

    def method(self, name: str) -> Method:
        """Raises Unsupported for one that uses a later part of the format. Others still open."""
        with blaming(self.path):
            method = self._program.method(name, self._constants)
            validate_method(method, self._archive.size)
            return method

    def sample_set(self, name: str) -> StoredSet:
        if name not in self._sets:
            index, data = set_members(name)
            with blaming(self.path):
                if index not in self._archive or data not in self._archive:
                    raise PackageError(f"there is no sample set {name!r}")
                tensors = self._tensors(data)
                self._sets[name] = StoredSet(name, self._json(index), tensors)
        return self._sets[name]

    def verify(self) -> None:
        """Compare every member with its checksum, so that damage isn't blamed on an engine."""
        with blaming(self.path):
            self._archive.verify()

    def validate(self, name: str) -> None:
        """Raise unless the method is well formed and its golden calls fit it."""
        method, samples = self.method(name), self.sample_set("golden")
        with blaming(self.path):
            for call in samples.calls_of(name):
                validate_call(method, call)

    def release(self) -> None:
        """Give back the memory that reading has used so far. Arrays stay valid."""
        self._archive.release()

    @cached_property
    def _constants(self) -> Mapping[str, Array]:
        if CONSTANTS not in self._archive:
            return {}
        tensors = self._tensors(CONSTANTS)
        if _ALIASES in self._archive:
            for key, stored_key in self._json(_ALIASES).items():
                tensors.alias(key, str(stored_key))
        return tensors

    def _tensors(self, name: str) -> Tensors:
        return Tensors(self._archive.view(name), name, self._documents)

    def _json(self, name: str) -> dict[str, Any]:
        return self._documents.load(self._archive.read(name, limits.JSON_BYTES), name)
