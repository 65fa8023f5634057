"""Errors that come from one wrong factor in each row, as from a wrong sum or variance."""

import numpy as np

from opgauge.diagnosis.clues import Clues
from opgauge.diagnosis.edits import times
from opgauge.package.dtypes import Array
from opgauge.reference.sites import Edit

_FEW = 6  # outputs
_DOUBLED = Edit("doubles a norm's factor", "1 / sqrt(variance)", lambda x, site: times(x, 2.0))


def row_factors(clues: Clues) -> Array | None:
    """By what share the factor of each row is off. None if that leaves errors unexplained."""
    parts, shares, left = clues.whole.comparisons, [], 0
    scaled = [part.expected.center for part in parts]
    if clues.nodes(_DOUBLED):  # a norm's factor does not multiply its bias
        doubled = clues.focus.trial.fit(clues.focus.start.with_edit(_DOUBLED), rough=True)
        scaled = [c.expected.center - y for c, y in zip(doubled.comparisons, scaled, strict=True)]
    for part, unit in zip(parts, scaled, strict=True):
        if part.inside:
            continue
        errors = part.observed - part.expected.center
        unit, errors = (np.nan_to_num(a, posinf=0, neginf=0) for a in (unit, errors))
        weights = unit / part.yardstick**2
        share = (weights * errors).sum(-1, keepdims=True) / (weights * unit).sum(-1, keepdims=True)
        shares.append(np.nan_to_num(share))
        left += int((np.abs(errors - shares[-1] * unit) > 1.1 * part.allowance).sum())
    if not shares or left >= min(clues.whole.outside / 4, _FEW):
        return None
    return np.concatenate([share.ravel() for share in shares])
