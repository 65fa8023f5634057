"""A package just past each limit. The tests expect the complaints; a benchmark times them."""

import json
import zipfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from opgauge.package import (
    Constant,
    Graph,
    Method,
    Node,
    Output,
    Package,
    Ref,
    TensorSpec,
    limits,
    write_package,
)
from opgauge.package.encode import encode_program
from opgauge.package.reader import PROGRAM, set_members
from tests.support.fuzzing.seeds import zipped

INDEX, DATA = set_members("golden")
_F32 = np.dtype("float32")
_IDENTITY = Graph((), ("x",), ("x",), {"x": TensorSpec(_F32, (1,))})
_KEY = "samples[0].calls[0].in[0]"


def _header(text: bytes) -> bytes:
    return len(text).to_bytes(8, "little") + text


def _tensor(shape: list[int]) -> bytes:
    entry = {"dtype": "F32", "shape": shape, "data_offsets": [0, 0]}
    return _header(json.dumps({_KEY: entry}).encode())


def _write(path: Path, changes: dict[str, bytes], compression: int = zipfile.ZIP_STORED) -> None:
    index = {"version": "1.0", "samples": [{"calls": [{"method": "m", "in": [_KEY], "out": []}]}]}
    members = {PROGRAM: encode_program([Method("m", _IDENTITY)]), INDEX: json.dumps(index).encode()}
    path.write_bytes(zipped(members | {DATA: _tensor([0])} | changes, compression))


def _claiming(path: Path, size: int, compression: int = zipfile.ZIP_STORED) -> None:
    """A program that is said to be `size` bytes. If it is stored, they are a hole in the file."""
    with zipfile.ZipFile(path, "w", compression) as archive:
        archive.writestr(PROGRAM, b"")
        [info] = archive.infolist()
        info.file_size = size
        if compression == zipfile.ZIP_STORED:
            info.compress_size = size
            archive.start_dir += size


def _program(path: Path, *graphs: Graph, name: str = "m") -> None:
    methods = [Method(f"{name}{number or ''}", graph) for number, graph in enumerate(graphs)]
    _write(path, {PROGRAM: encode_program(methods)})


def _recounted(path: Path, graph: Graph, old: int, new: int) -> None:
    """The vector of `old` items is said to have `new`: writing as many would take a minute."""
    program = encode_program(
        [Method(f"m{n or ''}", graph) for n in range(1 if graph.nodes else old)]
    )
    changed = program.replace(old.to_bytes(4, "little"), new.to_bytes(4, "little"))
    _write(path, {PROGRAM: changed})


def _calling(args: dict[str, object], count: int = 1) -> Graph:
    return replace(_IDENTITY, nodes=(Node("n", "op", args, ()),) * count)


def _computing(*shapes: tuple[int, ...]) -> Graph:
    specs = {f"v{number}": TensorSpec(_F32, shape) for number, shape in enumerate(shapes)}
    nodes = (
        Node(name, "aten.repeat.default", {"self": Ref("x")}, (Output(name),)) for name in specs
    )
    return Graph(tuple(nodes), ("x",), ("x",), {**_IDENTITY.specs, **specs})


def _nested(depth: int) -> Graph:
    return _calling({"body": _nested(depth - 1)}) if depth else _IDENTITY


def _many_documents(path: Path) -> None:
    text = b'{"version":"1.0","samples":[],"x":[' + b"0," * (limits.JSON_VALUES - 9) + b"0]}"
    sets = [set_members(f"s{number}") for number in range(limits.JSON_DOCUMENTS + 1)]
    members = {name: data for i, d in sets for name, data in ((i, text), (d, _header(b"{}")))}
    _write(path, members, zipfile.ZIP_DEFLATED)


def _many_members(path: Path) -> None:
    _write(path, {f"{number:01000}": b"" for number in range(limits.DIRECTORY_BYTES // 1000)})


def _one_constant_many_times(path: Path) -> None:
    data = np.zeros(1 << 16, _F32)
    constants = {f"w{number}": Constant("w", TensorSpec(_F32, data.shape)) for number in range(400)}
    write_package(path, [Method("m", _IDENTITY, constants, data={"w": data})], {})


# By the end of the message that refuses it.
EXCESSES: dict[str, Callable[[Path], None]] = {
    "the file is over the limit of 1 TiB": lambda p: _claiming(p, limits.PACKAGE_BYTES),
    "its zip directory is over the limit of 4 MiB": _many_members,
    "members expand to is over the limit of 1 GiB": lambda p: _claiming(
        p, limits.EXPANDED_BYTES + 1, zipfile.ZIP_DEFLATED
    ),
    "program.ptg is over the limit of 1 GiB": lambda p: _claiming(p, limits.PROGRAM_BYTES + 1),
    "index.json is over the limit of 64 MiB": lambda p: _write(
        p, {INDEX: b" " * (limits.JSON_BYTES + 1)}
    ),
    "index.json is over the limit of 2,097,152 values": lambda p: _write(
        p, {INDEX: b"[" + b"[]," * (limits.JSON_BYTES // 3 - 1)}
    ),
    "data.safetensors is over the limit of 128 levels": lambda p: _write(
        p, {DATA: _header(b"[" * 129 + b"]" * 129)}
    ),
    "JSON together is over the limit of 6,291,456 values": _many_documents,
    "data.safetensors is over the limit of 64 dimensions": lambda p: _write(
        p, {DATA: _tensor([0] * 65)}
    ),
    "data.safetensors is over the limit of 2,147,483,647 elements along one axis": lambda p: _write(
        p, {DATA: _tensor([0, 2**31])}
    ),
    "data.safetensors is over the limit of 268,435,456 elements": lambda p: _write(
        p, {DATA: _tensor([0, 2**15, 2**15])}
    ),
    "is over the limit of 131,072 methods": lambda p: _recounted(
        p, _IDENTITY, 777, limits.METHODS + 1
    ),
    "name is over the limit of 1,024 characters": lambda p: _program(p, _IDENTITY, name="m" * 1025),
    "is over the limit of 65,536 nodes": lambda p: _recounted(
        p, _calling({}, 775), 777, limits.NODES + 1
    ),
    "graph is over the limit of 32 levels": lambda p: _program(p, _nested(33)),
    "'m' decodes to is over the limit of 64 MiB": lambda p: _program(
        p, _calling({"sizes": [0] * 10_000}, 300)
    ),
    "the program decodes to is over the limit of": lambda p: _program(
        p, *[_calling({"text": "x" * 100_000}, 500)] * 7
    ),
    "the sum of the constants of method 'm' is over the limit of": _one_constant_many_times,
    "a tensor is over the limit of 64 dimensions": lambda p: _program(p, _computing((1,) * 65)),
    "a tensor is over the limit of 2,147,483,647": lambda p: _program(p, _computing((2**31,))),
    "f32[65536, 65536], is over the limit of 268,435,456 elements": lambda p: _program(
        p, _computing((2**16, 2**16))
    ),
    "of method 'm' is over the limit of 4,294,967,296 elements": lambda p: _program(
        p, _computing(*[(limits.ELEMENTS,)] * limits.TENSORS)
    ),
}


def read_all(path: Path) -> None:
    """Every method and every sample of a package."""
    package = Package(path)
    for name in package.methods:
        package.method(name)
    for samples in map(package.sample_set, package.sets):
        for number in range(len(samples)):
            samples[number]
