"""Fuzzing the reader of arithmetics."""

import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import opgauge
from opgauge.arithmetics import conditions, statements
from opgauge.arithmetics.files import built_in_names, from_toml, to_toml
from opgauge.package import Package, write_package
from opgauge.verdicts import judge_package
from tests.support.fuzzing.seeds import Seed
from tests.support.fuzzing.target import Target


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
