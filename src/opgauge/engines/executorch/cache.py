"""Lowered programs, and the reasons why others didn't lower, kept by content and version."""

import contextlib
import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import numpy as np

import opgauge
from opgauge.files import atomic_write, cache_folder
from opgauge.package import Method, PackedWeight
from opgauge.scratch import scratch_folder

_LIBRARIES = ("executorch", "torch", "torchao")
# Everything of ours whose code decides what a method lowers to. A test holds it to the imports.
SOURCES = (
    "engines/executorch/*.py",
    "engines/helpers/limits.py",
    "engines/helpers/torch_*.py",
    "engines/torch_ops.py",
    "native_ops.py",
    "package/**/*.py",
    "torch_bridge.py",
)


@dataclass(frozen=True)
class Lowered:
    program: bytes = b""  # a .pte file
    operators: tuple[str, ...] = ()  # that it calls outside any delegate
    note: str | None = None
    declined: str | None = None


def versions() -> dict[str, str]:
    return {name: metadata.version(name) for name in _LIBRARIES}


class ProgramCache:
    """An entry is a checksum, a line of JSON and the program. A damaged one counts as absent."""

    def __init__(self, recipe: Mapping[str, object]) -> None:
        root = Path(opgauge.__file__).parent
        sources = [file.read_text("utf-8") for glob in SOURCES for file in sorted(root.glob(glob))]
        self._recipe = json.dumps([recipe, versions(), sources]).encode()
        self._folder = cache_folder() / "executorch"
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            writable = os.access(self._folder, os.W_OK)
        except OSError:
            writable = False
        if not writable:
            self._scratch = contextlib.ExitStack()  # the folder lasts as long as this does
            self._folder = self._scratch.enter_context(scratch_folder())

    def entry(self, method: Method) -> Path:
        """The method's own name plays no part."""
        digest = hashlib.sha256(self._recipe)
        digest.update(repr((method.graph, method.write_backs, method.stateful)).encode())
        for name in method.constants:
            constant = method.constant(name)
            parts = vars(constant).values() if isinstance(constant, PackedWeight) else [constant]
            for part in (name, *parts):
                if isinstance(part, np.ndarray):
                    digest.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
                    part = part.dtype.name, part.shape
                digest.update(repr(part).encode())
        return self._folder / digest.hexdigest()[:32]


def store(entry: Path, lowered: Lowered) -> None:
    header = json.dumps([lowered.operators, lowered.note, lowered.declined]).encode()
    body = b"\n".join([header, lowered.program])
    with atomic_write(entry) as stream:
        stream.writelines([hashlib.sha256(body).digest(), body])


def fetch(entry: Path) -> Lowered | None:
    try:
        with entry.open("rb") as stream:
            checksum, body = stream.read(hashlib.sha256().digest_size), stream.read()
    except OSError:
        return None
    if hashlib.sha256(body).digest() != checksum:
        return None
    header, _, program = body.partition(b"\n")
    operators, note, declined = json.loads(header)
    return Lowered(program, tuple(operators), note, declined)
