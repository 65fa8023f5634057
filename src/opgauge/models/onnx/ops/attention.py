"""Attention and rotary embeddings, in the standard's form and in ONNX Runtime's."""

from typing import Any

import numpy as np

from opgauge.models import aten
from opgauge.models.onnx.operator import CONTRIB, Op, first, translates
from opgauge.models.onnx.ops.quantized import real
from opgauge.models.tensor import BOOL, Tensor, call, constant


def _by_head(x: Tensor, heads: int) -> Tensor:
    """From [batch, tokens, heads * size] to [batch, heads, tokens, size]."""
    if x.ndim == 4:
        return x
    return aten.permute(aten.reshape(x, [*x.shape[:2], heads, -1]), [0, 2, 1, 3])


def _merged(x: Tensor) -> Tensor:
    return aten.reshape(aten.permute(x, [0, 2, 1, 3]), [x.shape[0], x.shape[2], -1])


def _attended(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, scale: float | None, cap: float = 0
) -> Tensor:
    """`mask` says what is visible, or is added to the scores."""
    if not cap:
        args = {"attn_mask": mask, "dropout_p": 0.0, "is_causal": False, "scale": scale or None}
        name, grouped = "aten.scaled_dot_product_attention.default", q.shape[1] != k.shape[1]
        return call(name, query=q, key=k, value=v, **args, enable_gqa=grouped)
    shared = constant(np.arange(q.shape[1]) // (q.shape[1] // k.shape[1]))
    k, v = aten.take(k, 1, shared), aten.take(v, 1, shared)
    scores = aten.matmul(q, aten.transposed(k)) * (scale or q.shape[-1] ** -0.5)
    scores = aten.unary("tanh", scores / cap) * cap
    if mask is not None:
        scores = aten.where(mask, scores, q.like(-np.inf)) if mask.dtype == BOOL else scores + mask
    return aten.matmul(aten.softmax(scores, -1), v)


def _mask(q: Tensor, visible: np.ndarray, bias: Tensor | None) -> Tensor | None:
    if visible.all():
        return bias
    return (
        constant(visible) if bias is None else aten.where(constant(visible), bias, q.like(-np.inf))
    )


def _visible(op: Op, queries: int, keys: int, padding: Tensor | None) -> np.ndarray:
    """For ONNX Runtime's ops, whose last query stands at the last key."""
    visible: np.ndarray = np.tri(queries, keys, keys - queries, bool) | (not op["unidirectional"])
    if padding is None:
        return visible
    kept = padding.array
    if kept.ndim == 1:  # the number of keys in each sequence
        kept = np.arange(keys) < kept[:, None]
    kept = (kept != 0)[:, None] if kept.ndim == 3 else (kept != 0)[:, None, None]
    op.refuse(a_query_that_sees_nothing=not (visible & kept).any(-1).all())
    both: np.ndarray = visible & kept
    return both


@translates("Attention")
def attention(op: Op, *inputs: Any) -> list[Any]:
    q, k, v, mask, *others = (*inputs, None)
    special = op["is_causal"] or op["softcap"] or any(op.outputs[1:]) or any(others)
    special = special or any(op.get(f"{side}_window_size", -1) != -1 for side in ("left", "right"))
    if special or (mask is not None and mask.shape[-1] != k.shape[-2]):
        return op.expanded(inputs)
    k, v = (_by_head(x, op["kv_num_heads"]) for x in (k, v))
    y = _attended(_by_head(q, op["q_num_heads"]), k, v, mask, op["scale"])
    return [y if q.ndim == 4 else _merged(y)]


@translates("MultiHeadAttention", domains=[CONTRIB])
def multi_head(op: Op, q: Tensor, *more: Any) -> list[Tensor]:
    k, v, bias, padding, added, past_k, past_v, *others = first(12, more)
    op.refuse(packed_inputs=v is None, a_shared_cache=any(others))
    if bias is not None:
        for_q, for_k, for_v = aten.split(bias, 0, [q.shape[-1], q.shape[-1], bias.size])
        q, k, v = q + for_q, k if k.ndim == 4 else k + for_k, v if v.ndim == 4 else v + for_v
    q, k, v = (_by_head(x, op["num_heads"]) for x in (q, k, v))
    if past_k is not None:
        k, v = aten.cat([past_k, k], 2), aten.cat([past_v, v], 2)
    mask = _mask(q, _visible(op, q.shape[2], k.shape[2], padding), added)
    return [_merged(_attended(q, k, v, mask, op["scale"])), k, v]


@translates("Attention", domains=[CONTRIB])
def projected_attention(op: Op, x: Tensor, weight: Tensor, *more: Any) -> list[Tensor]:
    bias, padding, past, added, length = first(5, more)
    op.refuse(rotary_embedding=op["do_rotary"], a_shared_cache=length)
    op.refuse(
        such_a_mask=padding is not None and (padding.shape[0] != x.shape[0] or padding.ndim > 3)
    )
    q, k, v = aten.split(
        aten.linear(x, aten.transposed(weight), bias), -1, op["qkv_hidden_sizes"] or 3
    )
    cache = [past and aten.select(past, 0, number) for number in (0, 1)]
    y, k, v = multi_head(op, q, k, v, None, padding, added, *cache)
    return [y, aten.stack([k, v], 0)] if any(op.outputs[1:]) else [y]


@translates("QAttention", domains=[CONTRIB])
def quantized_attention(
    op: Op, x: Tensor, weight: Tensor, bias: Tensor, *more: Any
) -> list[Tensor]:
    x_scale, scale, padding, x_point, point, past = first(6, more)
    x, weight = real(x, x_scale, x_point), real(weight, scale, point, -1)
    return projected_attention(op, x, weight, bias, padding, past)


def _rotated(x: Tensor, cos: Tensor, sin: Tensor, places: Tensor, interleaved: bool) -> Tensor:
    """`x` is [batch, heads, tokens, size], and `places` [batch, tokens]."""
    cos, sin = (aten.unsqueeze(aten.take(table, 0, places), 1) for table in (cos, sin))
    pairs = cos.shape[-1]
    turning, rest = aten.split(x, -1, [2 * pairs, x.shape[-1] - 2 * pairs])
    halves = [aten.sliced(turning, -1, n, None, 2) for n in (0, 1)] if interleaved else None
    u, v = halves or aten.split(turning, -1, 2)
    turned = aten.stack([u * cos - v * sin, v * cos + u * sin], -1 if interleaved else -2)
    return aten.cat([aten.reshape(turned, turning.shape), rest], -1)


@translates("RotaryEmbedding", domains=[CONTRIB])
def rotary(op: Op, x: Tensor, places: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    heads = _by_head(x, op["num_heads"] or x.shape[-1] // (2 * cos.shape[-1]))
    if places.size == 1:  # that of the first token
        places = constant(places.item() + np.arange(heads.shape[2])[None])
    y = _rotated(heads, cos, sin, places, op["interleaved"])
    return y if x.ndim == 4 else _merged(y)


@translates("GroupQueryAttention", domains=[CONTRIB])
def grouped_attention(op: Op, q: Tensor, k: Any, v: Any, *more: Any) -> list[Any]:
    past_k, past_v, last_keys, _, cos, sin, places, added, *others = first(16, more)
    heads, shared, tokens = op["num_heads"], op["kv_num_heads"], q.shape[1]
    lengths = set(last_keys.ints())
    op.refuse(sequences_of_unequal_length=len(lengths) > 1, sinks_or_a_quantized_cache=any(others))
    op.refuse(smooth_softmax=op.get("smooth_softmax", -1) > 0, padding=min(lengths) + 1 < tokens)
    keys = lengths.pop() + 1
    if k is None:
        q, k, v = aten.split(_by_head(q, heads + 2 * shared), 1, [heads, shared, shared])
    q, k, v = _by_head(q, heads), _by_head(k, shared), _by_head(v, shared)
    at = np.arange(keys - tokens, keys)
    if op["do_rotary"]:
        places = places or constant(at[None])
        q, k = (_rotated(x, cos, sin, places, op["rotary_interleaved"]) for x in (q, k))
    if past_k is not None:
        pairs = ((past_k, k), (past_v, v))
        k, v = (aten.cat([aten.sliced(past, 2, 0, keys - tokens), new], 2) for past, new in pairs)
    distance, window = at[:, None] - np.arange(keys), op.get("local_window_size", -1)
    visible = (distance >= 0) & (distance < (window if window > 0 else keys))
    mask = _mask(q, visible, added and aten.sliced(added, -1, 0, keys))
    y = _merged(_attended(q, k, v, mask, op["scale"], op["softcap"]))
    # What a longer cache holds past its last key is the engine's choice.
    return [y, k, v] if past_k is None or past_k.shape[2] <= keys else [y]
