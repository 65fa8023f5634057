"""Ops that move, compare or pick elements. An engine may still store those in a narrower format."""

from typing import Any

import numpy as np

from opgauge.drafts import Draft
from opgauge.drafts.ops.movement import COMPARISONS
from opgauge.fingerprinting import aspects
from opgauge.fingerprinting.aspects import RARE_CASTS, each_rounding, rounding
from opgauge.fingerprinting.data import ProbeData
from opgauge.fingerprinting.family import Family, Subject, Tiers
from opgauge.fingerprinting.probe import Sizes

_ROWS, _COLUMNS = 31, 67
_ARGUMENTS: dict[str, dict[str, Any]] = {
    "pad": {"sides": [1, 2]},
    "split": {"sizes": [16, _ROWS - 16]},
    "repeat_interleave": {"repeats": 2, "dim": 0},
    "topk": {"k": 4},
}


class Movement(Family):
    ops = (*COMPARISONS, *_ARGUMENTS, "index_put")

    def build(self, subject: Subject, sizes: Sizes, data: ProbeData) -> Draft:
        x = data.rows(_ROWS, _COLUMNS) if data.has_denormals else data.normal(_ROWS, _COLUMNS)
        if subject.op in COMPARISONS:  # a cast shows only where it makes two operands equal
            gaps = np.ldexp(data.signs(*x.shape), data.rng.integers(-22, -3, x.shape))
            return subject.draft([[x, x * (1 + gaps)]])
        if subject.op == "index_put":
            return subject.draft([[x]], [np.arange(0, _ROWS - 1, 2)], -x[1::2])
        return subject.draft([[x]], **_ARGUMENTS[subject.op])

    def tiers(self, subject: Subject) -> Tiers:
        both = ("input", "other_inputs")
        common = [rounding(*both), rounding("outputs")]
        return Tiers(common, aspects.flushing(*both), rare=each_rounding(*both, casts=RARE_CASTS))


FAMILIES = [Movement()]
