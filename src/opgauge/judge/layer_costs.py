"""What each scheme costs each layer of a captured model."""

import math
import os
from collections.abc import Collection, Iterable, Iterator

import numpy as np

from opgauge.errors import PackageError
from opgauge.judge.observation import calls_of
from opgauge.package import Package
from opgauge.package.dtypes import is_float
from opgauge.package.reader import blaming
from opgauge.package.selection import find_packages
from opgauge.results import LayerCost

# Float32 holds `precise`, so a difference smaller than its rounding can't be seen.
MOST_DB = 150.0


def layer_costs(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
) -> list[LayerCost]:
    """`golden` against `precise`, for each captured layer in some packages or folders of them."""
    return [cost for path in find_packages(paths) for cost in costs_in(Package(path))]


def costs_in(package: Package, methods: Collection[str] | None = None) -> Iterator[LayerCost]:
    noted = package.provenance or {}
    kinds, model, scheme = noted.get("layers"), str(noted.get("op")), str(noted.get("scheme"))
    if not isinstance(kinds, dict) or "precise" not in package.sets:
        return
    coverage = str(noted["coverage"]) if noted.get("coverage") else None
    sets = [name for name in ("precise", "unquantized") if name in package.sets]
    for method in package.methods:
        layer, _, dtype = method.rpartition("_")
        if layer in kinds and (methods is None or method in methods):
            with blaming(package.path):
                costs = [_snr_db(package, method, name) for name in sets]
            package.release()
            kind = str(kinds[layer])
            figures = costs[0], costs[1] if costs[1:] else None
            yield LayerCost(
                package.name, method, model, layer, kind, scheme, dtype, *figures, coverage
            )


def _snr_db(package: Package, method: str, against: str) -> float:
    ours, theirs = (
        [array for call in calls_of(package, name, method) for array in call.outputs or ()]
        for name in ("golden", against)
    )
    if [array.shape for array in ours] != [array.shape for array in theirs]:
        raise PackageError(f"golden and {against} disagree on the samples of {method!r}")
    signal = noise = 0.0
    for golden, precise in zip(ours, theirs, strict=True):
        if is_float(golden.dtype):
            finite = np.isfinite(golden) & np.isfinite(precise)
            exact = precise[finite].astype(np.float64)
            signal += float(np.square(exact).sum())
            noise += float(np.square(golden[finite].astype(np.float64) - exact).sum())
    if not (signal and noise and math.isfinite(signal + noise)):
        return -MOST_DB if noise else MOST_DB
    return max(-MOST_DB, min(10 * (math.log10(signal) - math.log10(noise)), MOST_DB))
