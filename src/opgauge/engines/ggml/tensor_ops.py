"""Ops without weights: pointwise ones, those along rows, and moves."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opgauge.engines.ggml.graph import Graph, sizes
from opgauge.engines.ggml.library import UNARY
from opgauge.engines.helpers.evaluating import Table
from opgauge.engines.helpers.geometry import RESHAPES, permutation, reduced_axes
from opgauge.engines.helpers.operations import Operation
from opgauge.errors import Unsupported
from opgauge.package.dtypes import F16, F32, Array

Function = Callable[..., Array]


def _pointwise(g: Graph, name: str, x: Array, *settings: Any) -> Array:
    """ggml has these in f16 too, on every back end."""
    rows = x.reshape(math.prod(x.shape[:-1]), math.prod(x.shape[-1:]))
    return g.run(g.op(name, g.floats(rows, F16), *settings), x.shape, x.dtype)


def _unary(name: str) -> Function:
    return lambda g, input: _pointwise(g, name, input)


def _gelu(g: Graph, input: Array, approximate: str) -> Array:
    return _pointwise(g, "gelu" if approximate == "tanh" else "gelu_erf", input)


def _elu(g: Graph, input: Array, scale: float, input_scale: float) -> Array:
    if (scale, input_scale) != (1, 1):
        raise Unsupported("ggml's ELU has no settings")
    return _pointwise(g, "elu", input)


def _softplus(g: Graph, input: Array, threshold: float) -> Array:
    if threshold != 20:
        raise Unsupported("ggml's softplus has the threshold 20")
    return _pointwise(g, "softplus", input)


def _clamp(g: Graph, input: Array, min: Any = None, max: Any = None) -> Array:
    if isinstance(min, np.ndarray) or isinstance(max, np.ndarray):
        raise Unsupported("a clamp between tensors")
    ends = -math.inf if min is None else min, math.inf if max is None else max
    return _pointwise(g, "clamp", input, *ends)


def _binary(g: Graph, op: Operation, input: Any, other: Any, alpha: float = 1) -> Array:
    """ggml repeats the second operand by itself, and the first only when it is told to."""
    a, b = (x if isinstance(x, np.ndarray) else np.array(x, F32) for x in (input, other))
    shape = np.broadcast_shapes(a.shape, b.shape)
    native = [F16] if a.dtype == b.dtype == op.output.dtype and alpha == 1 else []
    left, right = g.floats(a, *native), g.floats(b, *native)
    left = left if a.size == math.prod(shape) else g.op("repeat_4d", left, *sizes(shape))
    right = right if alpha == 1 else g.op("scale", right, alpha)
    return g.run(g.op(op.name, left, right), shape, op.output.dtype)


def _along_rows(g: Graph, op: Operation, name: str, x: Array, axes: list[int]) -> Array:
    """ggml works along the last axis, so NumPy first moves `axes` there."""
    last = list(range(x.ndim - len(axes), x.ndim))
    moved = np.moveaxis(x, sorted(axes), last)
    outer, inner = moved.shape[: x.ndim - len(axes)], moved.shape[x.ndim - len(axes) :]
    y = g.op(name, g.floats(moved.reshape(math.prod(outer), math.prod(inner))))
    inner = (1,) * len(axes) if name in ("sum_rows", "mean") else inner
    return np.moveaxis(g.run(y, (*outer, *inner), op.output.dtype), last, sorted(axes))


def _scan(name: str) -> Function:
    return lambda g, op, input, dim: _along_rows(g, op, name, input, reduced_axes(op))


def _reduction(name: str) -> Function:
    def apply(
        g: Graph, op: Operation, input: Array, dim: Any = None, keepdim: bool = False
    ) -> Array:
        y = _along_rows(g, op, name, input, reduced_axes(op))
        return y if keepdim else y.squeeze(tuple(reduced_axes(op)))

    return apply


def _reshape(g: Graph, op: Operation, input: Array, **_: Any) -> Array:
    if op.output.shape.count(-1) > 1:
        raise Unsupported("a view with several dynamic sizes")
    x = input.reshape(op.output.shape)
    if x.dtype == op.output.dtype:
        return x
    return g.run(g.op("cont", g.floats(x.ravel())), x.shape, op.output.dtype)


def _permute(g: Graph, op: Operation, input: Array, **_: Any) -> Array:
    """ggml is told where each axis goes, and PyTorch where each comes from."""
    order, x = permutation(op), g.tensor(input)
    places = [input.ndim - 1 - order.index(axis) for axis in reversed(range(input.ndim))]
    y = g.op("cont", g.op("permute", x, *places, *range(input.ndim, 4)))
    return g.run(y, [input.shape[axis] for axis in order], input.dtype)


def _cat(g: Graph, op: Operation, tensors: list[Array], dim: int) -> Array:
    shape, y = list(tensors[0].shape), g.floats(tensors[0])
    for more in tensors[1:]:
        y = g.op("concat", y, g.floats(more), more.ndim - 1 - dim % more.ndim)
        shape[dim] += more.shape[dim]
    return g.run(y, shape, op.output.dtype)


# Its `round` is left out, which takes ties away from zero and so is another op than PyTorch's.
OPS: Table = {
    **{name: _unary(name) for name in UNARY},
    "sign": _unary("sgn"),
    "square": _unary("sqr"),
    "gelu": _gelu,
    "elu": _elu,
    "softplus": _softplus,
    "leaky_relu": lambda g, input, negative_slope: _pointwise(
        g, "leaky_relu", input, negative_slope, False
    ),
    "clamp": _clamp,
    "hardtanh": lambda g, input, min_val, max_val: _clamp(g, input, min_val, max_val),
    **dict.fromkeys(("add", "sub", "mul", "div"), _binary),
    "softmax": _scan("soft_max"),
    "cumsum": _scan("cumsum"),
    "sum": _reduction("sum_rows"),
    "mean": _reduction("mean"),
    **dict.fromkeys(RESHAPES, _reshape),
    **dict.fromkeys(("permute", "transpose", "t"), _permute),
    "cat": _cat,
}
