"""Ops without weights: pointwise ones, reductions, products and moves."""

from collections.abc import Callable
from typing import Any

import mlx.core as mx
from mlx import nn

from opgauge.engines.helpers.evaluating import Table
from opgauge.engines.helpers.geometry import RESHAPES, permutation, reduced_axes
from opgauge.engines.helpers.operations import Operation
from opgauge.engines.mlx.values import Value, floats, mlx_dtype

Function = Callable[..., Value]


def _unary(function: Function) -> Function:
    return lambda input: function(floats(input))


def _binary(function: Function) -> Function:
    def apply(input: Any, other: Any, alpha: float = 1) -> Value:
        return function(floats(input), floats(other) if alpha == 1 else floats(other) * alpha)

    return apply


def _reduction(function: Function) -> Function:
    def apply(op: Operation, input: Value, keepdim: bool = False, dim: Any = None) -> Value:
        return function(input.astype(mlx_dtype(op.output.dtype)), reduced_axes(op), keepdim)

    return apply


def softmax(op: Operation, input: Value, dim: int, *, precise: bool = False) -> Value:
    return mx.softmax(input.astype(mlx_dtype(op.output.dtype)), dim, precise=precise)


def _slice(input: Value, dim: int, start: int | None, end: int | None, step: int) -> Value:
    within = slice(*slice(start, end, step).indices(input.shape[dim]))
    return input[(slice(None),) * (dim % input.ndim) + (within,)]


_IN_CORE = (
    *("abs", "ceil", "cos", "erf", "exp", "expm1", "floor", "log", "log10", "log1p", "log2"),
    *("reciprocal", "round", "rsqrt", "sigmoid", "sin", "sqrt", "square", "tanh"),
)
OPS: Table = {
    **{name: _unary(getattr(mx, name)) for name in _IN_CORE},
    **{name: _unary(getattr(nn, name)) for name in ("hardswish", "log_sigmoid", "relu", "silu")},
    "neg": _unary(mx.negative),
    "gelu": lambda input, approximate: (nn.gelu_approx if approximate == "tanh" else nn.gelu)(
        input
    ),
    "leaky_relu": lambda input, negative_slope: nn.leaky_relu(input, negative_slope),
    "clamp": lambda input, min=None, max=None: mx.clip(input, min, max),
    "hardtanh": lambda input, min_val, max_val: mx.clip(input, min_val, max_val),
    "add": _binary(mx.add),
    "sub": _binary(mx.subtract),
    "mul": _binary(mx.multiply),
    "div": _binary(mx.divide),
    "maximum": _binary(mx.maximum),
    "minimum": _binary(mx.minimum),
    "sum": _reduction(mx.sum),
    "mean": _reduction(mx.mean),
    "amax": _reduction(mx.max),
    "amin": _reduction(mx.min),
    "softmax": softmax,
    "log_softmax": lambda input, dim: nn.log_softmax(input, dim),
    **dict.fromkeys(("mm", "bmm"), lambda input, mat2: input @ floats(mat2)),
    "matmul": lambda input, other: input @ floats(other),
    "addmm": lambda input, mat1, mat2, alpha, beta: mx.addmm(input, mat1, mat2, alpha, beta),
    **dict.fromkeys(RESHAPES, lambda op, input, **_: floats(input).reshape(op.output.shape)),
    **dict.fromkeys(
        ("permute", "transpose", "t"),
        lambda op, input, **_: mx.transpose(floats(input), permutation(op)),
    ),
    "expand": lambda op, input, size: mx.broadcast_to(input, op.output.shape),
    "cat": lambda tensors, dim: mx.concatenate(tensors, dim),
    "select": lambda input, dim, index: mx.take(input, index, dim),
    "slice": _slice,
}
