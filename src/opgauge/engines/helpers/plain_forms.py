"""Attention and norms in the one form that every engine takes."""

import math
from typing import Any, NamedTuple

import numpy as np

from opgauge.engines.helpers.operations import Operation
from opgauge.package.dtypes import F32, Array


class Attention(NamedTuple):
    """`softmax(query @ key^T * scale + mask) @ value`, with as many heads in all three."""

    query: Array
    key: Array
    value: Array
    mask: Array  # of the queries' dtype, and shaped as the scores; -inf hides a key
    scale: float


def plain_attention(
    query: Array,
    key: Array,
    value: Array,
    attn_mask: Array | None = None,
    is_causal: bool = False,
    scale: float | None = None,
) -> Attention:
    """From the arguments of `scaled_dot_product_attention`."""
    if query.ndim > 2 and key.shape[-3] < query.shape[-3]:
        key, value = (x.repeat(query.shape[-3] // x.shape[-3], axis=-3) for x in (key, value))
    queries, keys = query.shape[-2], key.shape[-2]
    if is_causal:  # PyTorch aligns the first query with the first key
        attn_mask = np.tri(queries, keys, dtype=bool)
    if attn_mask is None:
        attn_mask = np.zeros(())
    elif attn_mask.dtype == bool:
        attn_mask = np.where(attn_mask, 0.0, -np.inf)
    shape = (*np.broadcast_shapes(query.shape[:-2], key.shape[:-2]), queries, keys)
    mask = np.broadcast_to(attn_mask, shape).astype(query.dtype, order="C")
    return Attention(query, key, value, mask, attention_scale(query.shape[-1], scale))


def attention_scale(head_size: int, scale: float | None) -> float:
    return 1 / math.sqrt(head_size) if scale is None else scale


class Norm(NamedTuple):
    """A layer or RMS norm of each row of a [rows, width] matrix."""

    rows: int
    width: int
    weight: Any  # [width], or None; a `Tensor` if it is no constant
    bias: Any
    eps: float


def plain_norm(op: Operation) -> Norm:
    """Of a `layer_norm` or an `rms_norm`, over however many axes."""
    axes, shape, eps = len(op.args["normalized_shape"]), op.output.shape, op.args["eps"]
    weight, bias = (
        given.reshape(-1) if isinstance(given, np.ndarray) else given
        for given in (op.args.get("weight"), op.args.get("bias"))
    )
    if eps is None:  # PyTorch's default is that of the dtype in which it computes
        eps = np.finfo(np.promote_types(op.output.dtype, F32)).eps
    return Norm(math.prod(shape[:-axes]), math.prod(shape[-axes:]), weight, bias, float(eps))
