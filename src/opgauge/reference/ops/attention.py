"""Scaled dot-product attention: causal or masked, with grouped heads or not."""

import math

import numpy as np

from opgauge.numerics.selection import BOOL, where
from opgauge.numerics.value import Value
from opgauge.reference.formula import formula
from opgauge.reference.maths import Maths
from opgauge.reference.sites import Kind


@formula("aten.scaled_dot_product_attention", only={"dropout_p": [0]})
def attention(
    m: Maths,
    query: Value,
    key: Value,
    value: Value,
    attn_mask: Value | None = None,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Value:
    given_rank = max(x.ndim for x in (query, key, value))
    q, k, v = (x.with_rank(max(given_rank, 3)) for x in (query, key, value))
    (heads, queries, width), keys = q.shape[-3:], k.shape[-2]
    heads = max(heads, k.shape[-3])
    scale = width**-0.5 if scale is None else scale
    scale = m.setting("score scale", scale, key_width=width, value_width=v.shape[-1])
    shared = np.arange(heads) // (heads // k.shape[-3])
    shared = m.setting("key-value heads", shared, count=k.shape[-3])
    # The last key that the first query sees.
    diagonal = m.setting("causal diagonal", 0, queries=queries, keys=keys) if is_causal else None
    q, k = (m.setting(f"unscaled {n}", x, scale=scale) for n, x in (("queries", q), ("keys", k)))
    mask = attn_mask and _added(m, attn_mask.with_rank(q.ndim), scale)

    def some_queries(m: Maths) -> Value:
        own = shared[m.indices(-3, heads)]
        ks, vs = (m.crop(x, but=[-1, -2, -3])[..., own % x.shape[-3], :, :] for x in (k, v))
        products = m.dot(m.crop(q, but=[-1]), ks, names=("queries", "keys", "bias"))
        scores = m.site("unscaled scores", products, Kind.STATISTIC) * scale
        scores = m.site("scaled scores", scores, Kind.STATISTIC)
        if mask is not None:
            scores = scores + m.crop(mask, but=[-1])
        if diagonal is not None:
            scores = scores.where(
                np.arange(keys) > m.indices(-2, queries)[:, None] + diagonal, -np.inf
            )
        scores = m.site("masked scores", scores, Kind.STATISTIC)
        y = m.weighted_mean(scores, m.crop(vs, but=[-2, -3]).moveaxis(-1, -2))
        unseeing = np.isneginf(scores.center).all(-1, keepdims=True)
        return y.where(unseeing, m.setting("empty row", 0.0, masked=bool(unseeing.any())))

    row = len(q.center) * math.prod(q.shape[:-3]) * keys  # the scores of one query of one head
    head = row * (len(m.indices(-2, queries)) + width)
    y = m.in_bands(-3, heads, head, lambda m: m.in_bands(-2, queries, row, some_queries))
    return y[0] if given_rank == 2 else y


def _added(m: Maths, mask: Value, scale: float) -> Value:
    """What a mask adds to the scores."""
    if mask.dtype == BOOL:
        visible = m.setting("boolean mask", mask)
        mask = (
            where(visible, m.tensor(0.0), m.tensor(-np.inf)) if visible.dtype == BOOL else visible
        )
    return m.setting("mask", mask, scale=scale)
