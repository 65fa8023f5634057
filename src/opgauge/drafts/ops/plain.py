"""The ops whose operands are all inputs."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from opgauge.drafts.drafter import Drafter
from opgauge.package import Ref
from opgauge.package.dtypes import Array
from opgauge.package.graph import ConstantKind

_LOGARITHMS = ("log", "log2", "log10", "log1p")
_ACTIVATIONS = ("relu", "relu6", "tanh", "sigmoid", "silu", "gelu")
FUNCTIONS = (*_ACTIVATIONS, "exp", "sqrt", "rsqrt", *_LOGARITHMS)


def function(d: Drafter, x: Array, approximate: str = "none") -> Ref:
    if d.op == "relu6":  # which is no core op
        return d.call("aten.hardtanh.default", x.shape, self=d.activation(x), min_val=0, max_val=6)
    options = {"approximate": approximate} if d.op == "gelu" else {}
    return d.call(f"aten.{d.op}.default", x.shape, self=d.activation(x), **options)


def elu(d: Drafter, x: Array, alpha: float = 1.0, scale: float = 1, input_scale: float = 1) -> Ref:
    settings = {"alpha": alpha, "scale": scale, "input_scale": input_scale}
    return d.call("aten.elu.default", x.shape, self=d.activation(x), **settings)


def softplus(d: Drafter, x: Array, beta: float = 1, threshold: float = 20) -> Ref:
    settings = {"beta": beta, "threshold": threshold}
    return d.call("aten.softplus.default", x.shape, self=d.activation(x), **settings)


def binary(d: Drafter, a: Array, b: Array, alpha: float = 1) -> Ref:
    options = {"alpha": alpha} if d.op in ("add", "sub") else {}
    operands = {"self": d.activation(a), "other": d.activation(b)}
    shape = np.broadcast_shapes(a.shape, b.shape)
    return d.call(f"aten.{d.op}.Tensor", shape, **operands, **options)


def reduction(op: str, d: Drafter, x: Array, dim: Sequence[int], keepdim: bool = False) -> Ref:
    axes = {axis % x.ndim for axis in dim}
    shape = [1 if i in axes else n for i, n in enumerate(x.shape) if keepdim or i not in axes]
    options = {} if d.op == "amax" else {"dtype": None}
    return d.call(op, shape, self=d.activation(x), dim=list(dim), keepdim=keepdim, **options)


def softmax(d: Drafter, x: Array, dim: int = -1) -> Ref:
    op = "aten._softmax.default"
    return d.call(op, x.shape, self=d.activation(x), dim=dim, half_to_float=False)


def bmm(d: Drafter, a: Array, b: Array) -> Ref:
    """`a` is [B, M, K] and `b` is [B, K, N]."""
    shape = (*a.shape[:2], b.shape[2])
    return d.call("aten.bmm.default", shape, self=d.activation(a), mat2=d.activation(b))


def sdpa(
    d: Drafter,
    query: Array,
    key: Array,
    value: Array,
    mask: Array | None = None,
    is_causal: bool = False,
    scale: float | None = None,
) -> Ref:
    """Each of the three is [batch, heads, tokens, width]. A mask is boolean, or is added."""
    operands = {"query": d.activation(query), "key": d.activation(key)}
    return d.call(
        "aten.scaled_dot_product_attention.default",
        (*query.shape[:-1], value.shape[-1]),
        **operands,
        value=d.activation(value),
        attn_mask=None if mask is None else d.input(mask if mask.dtype == bool else d.cast(mask)),
        dropout_p=0.0,
        is_causal=is_causal,
        scale=scale,
        enable_gqa=query.shape[-3] != key.shape[-3],
    )


def rope(
    d: Drafter,
    x: Array,
    positions: Array,
    inv_freq: Array,
    interleaved: bool = False,
    attention_scale: float = 1.0,
) -> Ref:
    """`inv_freq` stays in float32 if it is given so, as in models with a long context."""
    frequencies = inv_freq if inv_freq.dtype == np.float32 else d.cast(inv_freq)
    return d.call(
        "native.rope.default",
        x.shape,
        input=d.activation(x),
        position_ids=d.input(positions.astype(np.int64)),
        inv_freq=d.constant("inv_freq", frequencies, ConstantKind.BUFFER),
        interleaved=interleaved,
        attention_scale=attention_scale,
    )


OPS: dict[str, Callable[..., Any]] = {
    "bmm": bmm,
    "elu": elu,
    "softplus": softplus,
    "sdpa": sdpa,
    "sdpa_grouped": sdpa,
    "softmax": softmax,
    "rope": rope,
    "sum": partial(reduction, "aten.sum.dim_IntList"),
    "mean": partial(reduction, "aten.mean.dim"),
    "amax": partial(reduction, "aten.amax.default"),
    **dict.fromkeys(("add", "sub", "mul", "div"), binary),
    **dict.fromkeys(FUNCTIONS, function),
}
