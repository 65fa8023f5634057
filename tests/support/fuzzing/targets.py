"""What is fuzzed. Whatever the bytes, a target returns or raises an OpgaugeError.

The tests run the same targets, briefly and without atheris.
"""

import io
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import opgauge
from opgauge.engines.running.stored import StoredOutputs
from opgauge.exporting.naming import Request
from opgauge.exporting.tensor_files import write_tensor
from opgauge.package import Package, write_package
from opgauge.package.reader import CONSTANTS, PROGRAM, set_members
from opgauge.package.tensors import serialize
from opgauge.verdicts import judge_package
from tests.support.fuzzing.arithmetics import Arithmetics, Rules
from tests.support.fuzzing.lies import lie
from tests.support.fuzzing.seeds import Seed, zipped
from tests.support.fuzzing.target import Target


class Archive(Target):
    """The whole file."""

    def corpus(self) -> Iterator[bytes]:
        members = min(self.members, key=lambda members: len(zipped(members)))
        yield self.seeds[self.members.index(members)].to_bytes()
        yield zipped(members, zipfile.ZIP_DEFLATED)
        yield zipped({"a/": b"", **{f"a/{name}": data for name, data in members.items()}})

    def __call__(self, data: bytes) -> None:
        self.store(self.path, data)
        self.use()


class _Members(Target):
    """One member of a sound archive. The second byte says which of `names`."""

    names: Sequence[str]

    def corpus(self) -> Iterator[bytes]:
        for number, members in enumerate(self.members):
            for which, name in enumerate(self.names):
                if name in members:
                    yield bytes([number, which]) + members[name]

    def __call__(self, data: bytes) -> None:
        name = self.names[sum(data[1:2]) % len(self.names)]
        self.store(self.path, zipped(self.members[self.number(data)] | {name: data[2:]}))
        self.use()


class Graph(_Members):
    names = (PROGRAM,)


class Index(_Members):
    """Every JSON document: the indexes, the headers of the tensors, aliases and provenance."""

    names = (*set_members("golden"), *set_members("precise"), CONSTANTS)
    names += ("aliases.json", "opgauge.json")


class Lies(Target):
    """Golden's outputs, judged in full against a graph that the bytes choose lies for."""

    def corpus(self) -> Iterator[bytes]:
        return (bytes([number]) for number in range(len(self.seeds)))

    def __call__(self, data: bytes) -> None:
        (method, sets), choices = self.seeds[self.number(data)], list(data[:0:-1])

        def choose(items: Sequence[Any]) -> Any:
            return items[choices.pop() % len(items) if choices else 0]

        for _ in range(3):
            method = lie(method, choose) if choices else method
        write_package(self.path, [method], sets)
        self.use()
        opgauge.export(self.path, self.folder / "export", format=choose(["c", "npy", "raw"]))
        outputs = [call.outputs for call in sets["golden"].samples[0]]
        judge_package("fuzz", Package(self.path), {method.name: outputs})


def _npz(**arrays: Any) -> bytes:
    stream = io.BytesIO()
    np.savez_compressed(stream, **arrays)
    return stream.getvalue()


class Outputs(Target):
    """One file of a folder of outputs. The second byte says which."""

    def __init__(self, seeds: Sequence[Seed], folder: Path) -> None:
        super().__init__([seed for seed in seeds if len(seed.method.results) == 1][::16], folder)
        self.packages, self.files = [], []
        for number, seed in enumerate(self.seeds):
            write_package(folder / f"p{number}.ptn", [seed.method], seed.sets)
            self.packages.append(Package(folder / f"p{number}.ptn"))
            self.files.append(self._right_answers(self.packages[-1]))

    def _right_answers(self, package: Package) -> list[tuple[str, bytes]]:
        request = Request(package, package.methods[0])
        [[slot]], [golden] = request.slots, package.sample_set("golden")[0][0].outputs
        npy, raw = request.file(slot, ".npy"), request.file(slot, ".bin")
        write_tensor(self.folder / npy, golden)
        data = golden.tobytes()
        lines = [data[at : at + 32].hex() for at in range(0, len(data), 32)]
        lines = [f"begin {raw}", *lines, f"end {zlib.crc32(raw.encode() + data):08x}"]
        return [
            (f"{package.name}.safetensors", b"".join(serialize({slot.key: golden}))),
            (npy, (self.folder / npy).read_bytes()),
            (raw, data),
            (f"{package.name}.npz", _npz(**{slot.key: golden})),
            (request.file(slot, ".npz"), _npz(y=golden)),
            ("serial.log", "".join(f"@og1 {line}\n" for line in lines).encode()),
            ("SERIAL.CAP", "".join(f"@og1 {line}\r" for line in lines).encode("utf-16")),
            (request.status_file, b"unsupported not today"),
        ]

    def corpus(self) -> Iterator[bytes]:
        for number, files in enumerate(self.files):
            yield from (bytes([number, which]) + data for which, (_, data) in enumerate(files))

    def __call__(self, data: bytes) -> None:
        package, files = self.packages[self.number(data)], self.files[self.number(data)]
        outputs = self.folder / "outputs"
        shutil.rmtree(outputs, ignore_errors=True)
        outputs.mkdir()
        name, _ = files[sum(data[1:2]) % len(files)]
        (outputs / name).write_bytes(data[2:])
        source = StoredOutputs(outputs)
        outcomes = source.outcomes(package, package.methods, outputs / "spool", lambda: None)
        # A search for causes takes as long as a hundred other runs, so few inputs get one.
        searched = name.endswith(".bin") and zlib.crc32(data) % 8 == 0
        judge_package("fuzz", package, outcomes, "bound" if searched else "ratio")


TARGETS = {
    "arithmetics": Arithmetics,
    "rules": Rules,
    "archive": Archive,
    "graph": Graph,
    "index": Index,
    "lies": Lies,
    "outputs": Outputs,
}
