"""Drafts as ordinary packages, whose samples hold the reference's results."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from opgauge.drafts.drafter import Draft
from opgauge.package import Call, Method, SampleSet, write_package
from opgauge.package.dtypes import Array, is_float
from opgauge.reference.interpreter import Reference

SETS = {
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


def write(path: Path, methods: Sequence[Stored], source: str, origin: Mapping[str, Any]) -> None:
    """`origin` goes into the provenance."""
    sets = {
        key: SampleSet([[stored.calls[key]] for stored in methods], text, source)
        for key, text in SETS.items()
    }
    versions = {name: version(name) for name in ("opgauge", "numpy")}
    provenance = {"version": 1, **origin, "versions": versions}
    write_package(path, [stored.method for stored in methods], sets, provenance)
