"""What is fuzzed. Whatever the bytes, a target returns or raises an OpgaugeError.

The tests run the same targets, briefly and without atheris.
"""

import io
import shutil
import warnings
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

import opgauge
from opgauge.arithmetics import conditions, statements
from opgauge.arithmetics.files import built_in_names, from_toml, to_toml
from opgauge.engines.running.stored import StoredOutputs
from opgauge.errors import Unsupported
from opgauge.exporting.naming import Request
from opgauge.exporting.tensor_files import write_tensor
from opgauge.judge.layer_costs import costs_in
from opgauge.package import Package, write_package
from opgauge.package.reader import CONSTANTS, PROGRAM, set_members
from opgauge.package.selection import select_methods
from opgauge.package.tensors import serialize
from opgauge.reference.interpreter import Reference
from opgauge.verdicts import judge_package
from tests.support.fuzzing.lies import lie
from tests.support.fuzzing.seeds import Seed, zipped


class Target(ABC):
    def __init__(self, seeds: Sequence[Seed], folder: Path) -> None:
        self.seeds, self.members = seeds, [seed.members() for seed in seeds]
        self.folder, self.path = folder, folder / "fuzzed.ptn"

    @abstractmethod
    def corpus(self) -> Iterator[bytes]:
        """Inputs that are accepted."""

    @abstractmethod
    def __call__(self, data: bytes) -> None: ...

    def number(self, data: bytes) -> int:
        """The first byte of an input says which seed the rest is about."""
        return data[0] % len(self.seeds) if data else 0

    def store(self, path: Path, data: bytes) -> None:
        path.unlink(missing_ok=True)  # the last one may still be mapped
        path.write_bytes(data)

    def use(self) -> None:
        """All that `inspect` and `check` read of a package, and its graphs evaluated."""
        opgauge.inspect(self.path)
        package = Package(self.path)
        list(costs_in(package))
        for name in select_methods([self.path], ["*"])[self.path]:
            calls = package.sample_set("golden").calls_of(name)
            with suppress(Unsupported), warnings.catch_warnings(action="ignore"):
                Reference(package.method(name))(*calls[0].inputs)
            judge_package("fuzz", package, {name: [call.outputs for call in calls]}, "ratio")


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


class Arithmetics(Target):
    """An arithmetic's TOML. What is accepted is put into words, written, read again and used."""

    def __init__(self, seeds: Sequence[Seed], folder: Path) -> None:
        super().__init__(seeds, folder)
        self.packages = []
        for number, seed in enumerate(seeds):
            write_package(folder / f"p{number}.ptn", [seed.method], seed.sets)
            self.packages.append(Package(folder / f"p{number}.ptn"))

    def corpus(self) -> Iterator[bytes]:
        for number, name in enumerate(built_in_names()):
            yield bytes([number]) + to_toml(opgauge.arithmetic(name)).encode()

    def __call__(self, data: bytes) -> None:
        path, package = self.folder / "fuzzed.toml", self.packages[self.number(data)]
        self.store(path, data[1:])
        declared = opgauge.arithmetic(path)
        again = from_toml(to_toml(declared))
        assert list(map(str, again.rules)) == list(map(str, declared.rules))
        [name] = package.methods
        outputs = [call.outputs for call in package.sample_set("golden").calls_of(name)]
        if zlib.crc32(data) % 4 == 0:  # it takes as long as a hundred readings
            judge_package("fuzz", package, {name: outputs}, arithmetic=declared)


class Rules(Arithmetics):
    """Well-formed TOML, which damaged bytes seldom are. Each two bytes choose a key and a value."""

    KEYS = ("[[rule]]", *conditions.READERS, *statements.KEYS, "optional", "note", "round")
    ODD = ("0", "-1", "1", "2", "24", "1e308", "nan", "inf", "true", "false", '""', "[]", "[[]]")
    ODD += ("{}", "[{}]", "1979-05-27", '"f16"', '"1..0"', '["f16", 1]', "{ bits = 0 }", '"none"')

    def __init__(self, seeds: Sequence[Seed], folder: Path) -> None:
        super().__init__(seeds, folder)
        self.values: dict[str, list[str]] = {}  # by key, those of the built-in arithmetics
        for line in "".join(to_toml(opgauge.arithmetic(n)) for n in built_in_names()).split("\n"):
            key, _, value = line.partition(" = ")
            self.values.setdefault(key.partition(".")[0], []).append(value)

    def corpus(self) -> Iterator[bytes]:
        operands = self.KEYS.index("round.operands")
        return (bytes([number, operands, 0]) for number in range(len(self.seeds)))

    def __call__(self, data: bytes) -> None:
        rules: list[dict[str, str]] = [{}]
        for which, choice in zip(data[1:80:2], data[2:80:2], strict=False):
            key = self.KEYS[which % len(self.KEYS)]
            usual = self.values.get(key.partition(".")[0]) if choice < 192 else None
            if key == "[[rule]]":
                rules.append({})
            else:
                rules[-1][key] = (usual or self.ODD)[choice % len(usual or self.ODD)]
        tables = ("".join(f"{key} = {value}\n" for key, value in rule.items()) for rule in rules)
        super().__call__(data[:1] + "".join(f"[[rule]]\n{table}" for table in tables).encode())


TARGETS = {
    "arithmetics": Arithmetics,
    "rules": Rules,
    "archive": Archive,
    "graph": Graph,
    "index": Index,
    "lies": Lies,
    "outputs": Outputs,
}
