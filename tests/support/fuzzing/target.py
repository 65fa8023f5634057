"""What every target of the fuzzer has."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import opgauge
from opgauge.errors import Unsupported
from opgauge.judge.layer_costs import costs_in
from opgauge.package import Package
from opgauge.package.selection import select_methods
from opgauge.reference.interpreter import Reference
from opgauge.verdicts import judge_package
from tests.support.fuzzing.seeds import Seed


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
