"""Ops without weights: pointwise ones, reductions, products and moves."""

import math
from collections.abc import Callable
from typing import Any

from openvino import opset14 as ops

from opgauge.engines.helpers.evaluating import Table
from opgauge.engines.helpers.geometry import RESHAPES, permutation, reduced_axes
from opgauge.engines.helpers.operations import Operation
from opgauge.engines.openvino.values import Value, as_dtype, integers, part, reshape, transpose
from opgauge.package.dtypes import F32

Translation = Callable[..., Value]


def _unary(node: Translation) -> Translation:
    return lambda op, input: node(as_dtype(input, op.output.dtype))


def _binary(node: Translation) -> Translation:
    def translate(op: Operation, input: Any, other: Any, alpha: float = 1) -> Value:
        input, other, factor = (as_dtype(x, op.output.dtype) for x in (input, other, alpha))
        return node(input, other if alpha == 1 else ops.multiply(other, factor))

    return translate


def _with_number(node: Translation, number: float) -> Translation:
    """`node(x, number)`, with the number in the dtype of x."""
    return lambda op, input: node(*(as_dtype(x, op.output.dtype) for x in (input, number)))


def _logarithm(base: int) -> Translation:
    """In float32, as a 16-bit constant would be the translation's error and not OpenVINO's."""
    return lambda input: ops.divide(ops.log(as_dtype(input, F32)), as_dtype(math.log(base), F32))


def _reduction(node: Translation) -> Translation:
    def translate(op: Operation, input: Value, keepdim: bool = False, dim: Any = None) -> Value:
        return node(as_dtype(input, op.output.dtype), integers(reduced_axes(op)), keepdim)

    return translate


def _clamp(op: Operation, input: Value, min: Any = None, max: Any = None) -> Value:
    y = as_dtype(input, op.output.dtype)
    if isinstance(min, int | float) and isinstance(max, int | float) and min <= max:
        return ops.clamp(y, min, max)
    y = y if min is None else ops.maximum(y, as_dtype(min, op.output.dtype))
    return y if max is None else ops.minimum(y, as_dtype(max, op.output.dtype))


def _slice(input: Value, dim: int, start: int | None, end: int | None, step: int) -> Value:
    return part(input, dim, start or 0, 2**31 - 1 if end is None else end, step)


_UNARY = ("abs", "cos", "erf", "exp", "floor", "log", "relu", "sigmoid", "sin", "sqrt", "tanh")
OPS: Table = {
    **{name: _unary(getattr(ops, name)) for name in _UNARY},
    "ceil": _unary(ops.ceiling),
    "hardswish": _unary(ops.hswish),
    "hardsigmoid": _unary(ops.hsigmoid),
    "neg": _unary(ops.negative),
    "round": _unary(ops.round),
    "silu": _with_number(ops.swish, 1),  # its default beta is f32, whatever the input is
    "rsqrt": _with_number(lambda x, one: ops.divide(one, ops.sqrt(x)), 1),
    "log2": _logarithm(2),
    "log10": _logarithm(10),
    "gelu": lambda input, approximate: ops.gelu(input, "tanh" if approximate == "tanh" else "erf"),
    "clamp": _clamp,
    "hardtanh": lambda op, input, min_val, max_val: _clamp(op, input, min_val, max_val),
    "add": _binary(ops.add),
    "sub": _binary(ops.subtract),
    "mul": _binary(ops.multiply),
    "div": _binary(ops.divide),
    "maximum": _binary(ops.maximum),
    "minimum": _binary(ops.minimum),
    "sum": _reduction(ops.reduce_sum),
    "mean": _reduction(ops.reduce_mean),
    "amax": _reduction(ops.reduce_max),
    "amin": _reduction(ops.reduce_min),
    "softmax": lambda op, input, dim: ops.softmax(as_dtype(input, op.output.dtype), dim),
    "log_softmax": lambda op, input, dim: ops.log_softmax(as_dtype(input, op.output.dtype), dim),
    **dict.fromkeys(("mm", "bmm"), lambda input, mat2: ops.matmul(input, mat2, False, False)),
    "matmul": lambda input, other: ops.matmul(input, other, False, False),
    **dict.fromkeys(RESHAPES, lambda op, input, **_: reshape(input, *op.output.shape)),
    **dict.fromkeys(
        ("permute", "transpose", "t"), lambda op, input, **_: transpose(input, *permutation(op))
    ),
    "expand": lambda op, input, size: ops.broadcast(input, integers(op.output.shape)),
    "cat": lambda op, tensors, dim: ops.concat(
        [as_dtype(x, op.output.dtype) for x in tensors], dim
    ),
    "select": lambda input, dim, index: ops.gather(input, integers(index), integers(dim)),
    "slice": _slice,
}
