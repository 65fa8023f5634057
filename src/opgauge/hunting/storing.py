"""Findings as ordinary packages, whose samples hold the reference's results."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np

from opgauge.drafts import Draft
from opgauge.errors import UsageError
from opgauge.package import Call, Method, Package, SampleSet, write_package
from opgauge.package.dtypes import Array, is_float
from opgauge.reference.interpreter import Reference

_SETS = {
    "golden": "The float64 reference's results, rounded to the method's dtype.",
    "precise": "The float64 reference's results, as they are.",
}


class Stored(NamedTuple):
    method: Method
    calls: dict[str, Call]  # by sample set

    @classmethod
    def of(cls, draft: Draft) -> "Stored":
        reference, name = Reference(draft.method), draft.method.name
        results = reference.run(reference.bind([draft.inputs]), rough=True).results
        with np.errstate(all="ignore"):
            golden = [y.cast()[0] for y in results]
        pairs = zip(results, golden, strict=True)
        precise = [y.center[0] if is_float(own.dtype) else own for y, own in pairs]
        sides = {"golden": golden, "precise": precise}
        return cls(draft.method, {key: Call(name, draft.inputs, y) for key, y in sides.items()})

    def content(self) -> list[bytes]:
        constants = (
            self.method.data[key] for key in sorted(c.key for c in self.method.constants.values())
        )
        arrays: list[Array] = [*constants, *self.calls["golden"].inputs]
        return [repr(self.method.graph.nodes).encode(), *(array.tobytes() for array in arrays)]


def write(path: Path, op: str, scheme: str, methods: Sequence[Stored]) -> None:
    sets = {
        key: SampleSet([[stored.calls[key]] for stored in methods], text, "opgauge hunt")
        for key, text in _SETS.items()
    }
    versions = {name: version(name) for name in ("opgauge", "numpy")}
    provenance = {"version": 1, "op": op, "scheme": scheme, "hunted": True, "versions": versions}
    write_package(path, [stored.method for stored in methods], sets, provenance)


def read(path: Path) -> dict[str, Stored]:
    """What earlier hunts have left there, by name. Raises if the file is anything else."""
    if not path.exists():
        return {}
    package = Package(path)
    if not (package.provenance or {}).get("hunted"):
        raise UsageError(f"{path} was not written by a hunt; choose another --out")
    package.verify()
    found = {}
    for name in package.methods:
        calls = {key: package.sample_set(key).calls_of(name) for key in _SETS}
        if any(len(own) != 1 for own in calls.values()):
            raise UsageError(f"{path} has been changed since a hunt wrote it; choose another --out")
        found[name] = Stored(package.method(name), {key: own[0] for key, own in calls.items()})
    return found
