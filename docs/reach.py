"""Which causes can be named in each op of the catalog, found by asking them for their edits."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import opgauge
from opgauge.diagnosis.clues import Clues
from opgauge.judge.focus import Focus
from opgauge.judge.observation import Observation, calls_of
from opgauge.judge.trial import Hypothesis, Trial
from opgauge.package import Package

_MOST_INPUTS = 3000  # elements: a larger case has no site that a small one lacks


def causes_within_reach(path: Path) -> set[str]:
    """Those with an edit that reaches a site of one of the package's methods."""
    found, seen = set(), set()
    with np.errstate(all="ignore"):
        for clues in _failures(Package(path)):
            sites = frozenset(site.name for site in clues.every_site)
            if (kind := (sites, clues.whole.comparisons[0].expected.dtype)) not in seen:
                seen.add(kind)
                untried = (c for c in opgauge.causes().values() if c.id not in found)
                found |= {c.id for c in untried if any(map(clues.nodes, c.edits(clues)))}
    return found


def _failures(package: Package) -> Iterator[Clues]:
    """A cause looks at the errors before it proposes anything, so each method gets some."""
    names = [name for name in package.methods if name.endswith(("_f32", "_f16"))]
    calls = {name: calls_of(package, "golden", name) for name in names}
    sizes = {name: sum(x.size for call in calls[name] for x in call.inputs) for name in names}
    most = max(_MOST_INPUTS, min(sizes.values()))  # an op may have no small case
    for name in (name for name in names if sizes[name] <= most):
        outputs = [[(1 - y).astype(y.dtype) for y in call.outputs] for call in calls[name]]
        trial = Trial(Observation.of(package, name, outputs))
        if not (fit := trial.fit(Hypothesis())).inside:
            yield Clues(Focus(trial, Hypothesis(), fit))
