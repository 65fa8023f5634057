"""Small packages to start from, cut out of recorded ones."""

import io
import tempfile
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from opgauge.package import Method, Package, SampleSet, write_package

_LARGEST = 40_000  # elements; a fuzzer needs many runs more than large ones


class Seed(NamedTuple):
    """One method, with the first sample that calls it."""

    method: Method
    sets: Mapping[str, SampleSet]

    def to_bytes(self) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "seed.ptn"
            write_package(path, [self.method], self.sets, {"version": 1})
            return path.read_bytes()

    def members(self) -> dict[str, bytes]:
        with zipfile.ZipFile(io.BytesIO(self.to_bytes())) as archive:
            return {name: archive.read(name) for name in archive.namelist()}


def size_of(method: Method) -> int:
    specs = [*method.graph.specs.values(), *(c.spec for c in method.constants.values())]
    return sum(spec.least_size for spec in specs)


def cut_seeds(paths: Iterable[Path]) -> list[Seed]:
    """For each sequence of ops, with packed weights and without, a small method that has it."""
    seeds: dict[object, Seed] = {}
    for package in map(Package, sorted(paths)):
        for method in map(package.method, package.methods):
            packed = any(constant.spec.quant for constant in method.constants.values())
            kind, size = (packed, *(node.op for node in method.graph.nodes)), size_of(method)
            # The smallest methods have axes of length 1, which hide most mistakes about shapes.
            if size <= _LARGEST and (
                kind not in seeds or abs(size - 500) < abs(size_of(seeds[kind].method) - 500)
            ):
                stored = {name: package.sample_set(name) for name in package.sets}
                sets = {n: SampleSet([s.calls_of(method.name)[:1]]) for n, s in stored.items()}
                seeds[kind] = Seed(method, sets)
    return list(seeds.values())


def zipped(members: Mapping[str, bytes], compression: int = zipfile.ZIP_STORED) -> bytes:
    """With true checksums, so that damage to a member gets as far as that member's reader."""
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, compression)
    return stream.getvalue()
