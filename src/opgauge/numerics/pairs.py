"""x86's pmaddubsw: unsigned by signed bytes, with each two neighbours added in 16 bits."""

from dataclasses import replace

import numpy as np

from opgauge.numerics.dot import Terms, in_blocks
from opgauge.numerics.value import Value
from opgauge.package.dtypes import Array

_AT_ONCE = 1 << 21  # pairs


def has_bytes(terms: Terms) -> bool:
    """Whether both sides are codes, with one scale for each row and for each channel."""
    x, w = terms.left, terms.right
    if x.codes is None or w.codes is None:
        return False
    return np.shape(x.scales)[-1] == 1 and w.group_size == terms.count


def _in_pairs(codes: Array, run: int | None) -> Array:
    """[..., K] as [..., pairs, 2]. A run of odd length ends in a zero."""
    runs = in_blocks(in_blocks(codes, run or codes.shape[-1]), 2)
    return runs.reshape(*codes.shape[:-1], -1, 2).astype(np.float32)


def saturated(total: Value, terms: Terms, run: int | None) -> Value:
    """`total`, less what the pairs lose. No pair reaches from one `run` of terms into the next."""
    x, w = terms.left, terms.right
    assert x.codes is not None and w.codes is not None and w.scales is not None  # noqa: PT018
    left, right = _in_pairs(x.codes + 128, run), _in_pairs(w.codes, run)
    count = min(left.shape[-3], max(total.center.size * left.shape[-2] // _AT_ONCE, 1))
    lost = []
    for rows in np.array_split(left, max(count, 1), axis=-3):
        pairs = sum(rows[..., None, :, n] * right[..., None, :, :, n] for n in (0, 1))
        lost.append((np.clip(pairs, -(2**15), 2**15 - 1) - pairs).sum(-1, dtype=np.float64))
    error = np.concatenate(lost, -2) * x.scales * w.scales.mT
    # What saturates depends on the zero point, so a row where that is a toss-up shows nothing.
    slack = np.where(x.zero_point_doubt, np.inf, total.slack) if not total.rough else total.slack
    return replace(total, center=total.center + error, slack=slack)
