"""How much a fit says: an edit that predicts little could have fitted by chance."""

import math

import numpy as np

from opgauge.judge.bound import Comparison, Fit
from opgauge.judge.choices import settle
from opgauge.judge.trial import Hypothesis, Trial
from opgauge.package.dtypes import Array
from opgauge.reference.sites import Edit

# For each edit of an explanation: 8 because the search tries some 2^8, and 8 to spare.
ENOUGH_BITS = 16
MOST_BITS = 8  # from one element


def evidence(trial: Trial, hypothesis: Hypothesis, start: Hypothesis) -> dict[Edit, float]:
    """For each edit of a hypothesis that fits, in bits, how unlikely that is to be chance.

    The bits are those it takes to say which elements the edit moves, and where to.
    """
    fit, bits = trial.fit(hypothesis), {}
    for edit in hypothesis.edits:
        others = tuple(other for other in hypothesis.edits if other != edit)
        without = (
            settle(trial, hypothesis._replace(edits=others))[1] if others else trial.fit(start)
        )
        bits[edit] = sum(map(_bits, fit.comparisons, without.comparisons))
    return bits


def _bits(ours: Comparison, theirs: Comparison) -> float:
    value = ours.expected
    blur = value.slack + value.sigma + (ours.half_ulp if value.is_float else 0.5)
    blur = blur + (value.grid.scale / 2 if value.grid and value.is_codes else 0)
    blur = np.where(np.isfinite(value.center), np.maximum(blur, abs(ours.difference)), 1)
    moved = (np.abs(theirs.difference) / blur).ravel()
    # Equal floats are the same sum over again, and no news. Equal codes need not be.
    if value.is_float and value.grid is None:
        pairs = np.nan_to_num(ours.observed) + 1j * np.nan_to_num(theirs.expected.center)
        chosen = np.flatnonzero(moved > 1)[: 1 << 14]  # far more than enough
        distinct = chosen[np.unique(pairs.ravel()[chosen], return_index=True)[1]]
        n, moved = round(moved.size * len(distinct) / max(len(chosen), 1)), moved[distinct]
    else:
        n, moved = moved.size, moved[moved > 1]
    # Whatever the cause, the codes one step off are those near a tie: no news there.
    k = moved.size if value.grid is None else np.count_nonzero(moved > 3)
    places = math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
    return float(places / math.log(2) + np.minimum(np.log2(moved), MOST_BITS).sum())


def ignores_its_input(recorded: Fit) -> bool:
    """Such an engine matches an edit that skips everything by accident."""
    return all(
        _is_flat(c.observed) or (_rows_alike(c.observed) and not _rows_alike(c.expected.center))
        for c in recorded.comparisons
    )


def _is_flat(outputs: Array) -> bool:
    return not np.nan_to_num(outputs).any()


def _rows_alike(outputs: Array) -> bool:
    matrix = outputs.reshape(-1, max(outputs.shape[-1], 1) if outputs.ndim > 1 else 1)
    matrix = np.nan_to_num(matrix.T if len(matrix) == 1 else matrix)
    return bool((matrix == matrix[:1]).all())
