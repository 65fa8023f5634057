"""Products, norms, attention and RoPE, in the graphs that llama.cpp builds for them."""

import math
from typing import Any

import numpy as np

from opgauge.engines.ggml.graph import I32, Graph, Node
from opgauge.engines.ggml.weights import stored
from opgauge.engines.helpers.evaluating import Table
from opgauge.engines.helpers.operations import Operation
from opgauge.engines.helpers.plain_forms import attention_scale, plain_norm
from opgauge.errors import Unsupported
from opgauge.package.dtypes import F16, F32, Array

_ROPE_NEIGHBOURS, _ROPE_HALVES = 0, 2
_PRECISION_F32 = 10


def _linear(g: Graph, input: Array, weight: Any, bias: Array | None = None) -> Array:
    matrix, scale = stored(weight)
    if len(matrix.shape) != 2:
        raise Unsupported("a linear whose weight is no matrix")
    y = g.product(matrix, g.floats(_rows(input)))
    y = y if scale is None else g.op("scale", y, scale)
    return g.run(_affine(g, y, None, bias), (*input.shape[:-1], matrix.shape[0]), input.dtype)


def _embedding(g: Graph, op: Operation, weight: Any, indices: Array) -> Array:
    table, scale = stored(weight)
    if ((indices < 0) | (indices >= table.shape[0])).any():  # a GPU would not check
        raise IndexError("an index is outside the table")
    y = g.op("get_rows", g.tensor(table), g.tensor(indices.astype(I32).ravel()))
    y = y if scale is None else g.op("scale", y, scale)
    return g.run(y, (*indices.shape, table.shape[1]), op.output.dtype)


def _matmul(g: Graph, left: Array, right: Array, bias: Array | None = None) -> Array:
    """ggml takes the right side transposed, and repeats it over the batches of the left."""
    if min(left.ndim, right.ndim) < 2:
        raise Unsupported("a product with a vector")
    batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    left, right = (
        np.broadcast_to(x, (*batch, *x.shape[-2:])).reshape(math.prod(batch), *x.shape[-2:])
        for x in (left, right)
    )
    y = g.op("mul_mat", g.tensor(right.mT), g.floats(left))
    y = y if bias is None else g.op("add", y, g.floats(bias))
    return g.run(y, (*batch, left.shape[-2], right.shape[-1]), left.dtype)


def _norm(
    g: Graph,
    op: Operation,
    input: Array,
    normalized_shape: list[int],
    weight: Array | None,
    bias: Array | None = None,
    **_: Any,
) -> Array:
    x = g.floats(_rows(input, len(normalized_shape)))
    y = g.op("rms_norm" if op.name == "rms_norm" else "norm", x, plain_norm(op).eps)
    return g.run(_affine(g, y, weight, bias), input.shape, input.dtype)


def _group_norm(
    g: Graph, input: Array, weight: Any, bias: Any, group: int, eps: float, **_: Any
) -> Array:
    y = g.op("group_norm", g.floats(input.reshape(*input.shape[:2], 1, -1)), group, eps)
    return g.run(_affine(g, y, weight, bias, (-1, 1, 1)), input.shape, input.dtype)


def attention(
    g: Graph,
    query: Array,
    key: Array,
    value: Array,
    attn_mask: Array | None,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool = False,
    *,
    flash: bool = False,
) -> Array:
    """Keys and values stay in their dtype, as in a cache. ggml shares their heads by itself."""
    if query.ndim > 4:
        raise Unsupported("attention with more than one batch dimension")
    q, k, v = (x.reshape(*[1] * (4 - x.ndim), *x.shape) for x in (query, key, value))
    batch, heads, queries, width = q.shape
    if len(k) != batch or k.shape[:3] != v.shape[:3] or not k.size or heads % k.shape[1]:
        raise Unsupported("attention that broadcasts its queries, keys or values")
    mask = _added_mask(attn_mask, is_causal, queries, k.shape[2])
    scale = attention_scale(width, scale)
    if flash:
        mask_node = None if mask is None else g.tensor(_exactly_in_f16(mask))
        y = g.op("flash_attn_ext", g.floats(q), g.tensor(k), g.tensor(v), mask_node, scale, 0, 0)
        g.ggml.flash_attn_ext_set_prec(y, _PRECISION_F32)
        result = g.run(y, (batch, queries, heads, v.shape[-1]), query.dtype).swapaxes(1, 2)
    else:
        scores = g.op("mul_mat", g.tensor(k), g.floats(q))
        g.ggml.mul_mat_set_prec(scores, _PRECISION_F32)
        shares = g.op("soft_max_ext", scores, None if mask is None else g.tensor(mask), scale, 0)
        y = g.op("mul_mat", g.tensor(v.mT), shares)
        result = g.run(y, (batch, heads, queries, v.shape[-1]), query.dtype)
    return result.reshape(*query.shape[:-1], v.shape[-1])


def _added_mask(mask: Array | None, is_causal: bool, queries: int, keys: int) -> Array | None:
    mask = np.tri(queries, keys, dtype=bool) if is_causal else mask
    if mask is None:
        return None
    added = np.where(mask, 0.0, -np.inf) if mask.dtype == bool else mask
    return np.broadcast_to(added, (*added.shape[:-2], queries, keys)).astype(F32)


def _exactly_in_f16(mask: Array) -> Array:
    with np.errstate(over="ignore"):
        narrow = mask.astype(F16)
    if not np.array_equal(narrow, mask, equal_nan=True):
        raise Unsupported("ggml's flash attention takes its mask in f16, which can't hold this one")
    return narrow


def _rope(
    g: Graph,
    input: Array,
    position_ids: Array,
    inv_freq: Array,
    interleaved: bool,
    attention_scale: float,
) -> Array:
    """ggml derives its frequencies from a base, and divides each by a factor. With a base of 1,
    the factors alone give the package's frequencies."""
    batch, heads, tokens, size = input.shape
    positions = np.broadcast_to(position_ids, (batch, tokens)).ravel()
    if size % 2 or (positions.astype(I32) != positions).any():
        raise Unsupported("ggml's RoPE takes an even head size, and positions in int32")
    with np.errstate(divide="ignore", over="ignore"):
        factors = g.tensor(1 / inv_freq.astype(F32))
    x = g.floats(input.swapaxes(1, 2).reshape(batch * tokens, heads, size), F16)
    layout = 2 * inv_freq.size, _ROPE_NEIGHBOURS if interleaved else _ROPE_HALVES
    # The trained length; the base and a scale of the frequencies; no YaRN; a gain; YaRN's ends.
    settings = 1, 1.0, 1.0, 0.0, attention_scale, 32.0, 1.0
    y = g.op("rope_ext", x, g.tensor(positions.astype(I32)), factors, *layout, *settings)
    return g.run(y, (batch, tokens, heads, size), input.dtype).swapaxes(1, 2)


def _rows(x: Array, axes: int = 1) -> Array:
    return x.reshape(math.prod(x.shape[:-axes]), math.prod(x.shape[-axes:]))


def _affine(g: Graph, y: Node, weight: Any, bias: Any, shape: tuple[int, ...] = (-1,)) -> Node:
    for name, given in (("mul", weight), ("add", bias)):
        if given is not None:
            y = g.op(name, y, g.floats(given.reshape(shape)))
    return y


OPS: Table = {
    "linear": _linear,
    "embedding": _embedding,
    **dict.fromkeys(("mm", "bmm"), lambda g, input, mat2: _matmul(g, input, mat2)),
    "matmul": lambda g, input, other: _matmul(g, input, other),
    "addmm": lambda g, input, mat1, mat2: _matmul(g, mat1, mat2, input),
    "layer_norm": _norm,
    "rms_norm": _norm,
    "group_norm": _group_norm,
    "rope": _rope,
}
