"""Elementwise ops. One that takes several operators is computed in float32, and rounded once."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opgauge.engines.helpers.operations import Operation
from opgauge.engines.tflite.graph import Scaling, Value, cast, constant, operator, per_tensor
from opgauge.engines.tflite.ops.movement import around, reshaped, sliced
from opgauge.errors import Unsupported
from opgauge.package.dtypes import F32, is_float

Operand = Value | float


def apply(kind: str, *operands: Operand, scaling: Scaling | None = None, **options: Any) -> Value:
    """An elementwise operator, with broadcasting. A number takes the dtype of the last value."""
    like = [x for x in operands if isinstance(x, Value)][-1]
    with np.errstate(over="ignore"):
        values = [
            x if isinstance(x, Value) else constant(np.array(x, like.dtype)) for x in operands
        ]
    shape = np.broadcast_shapes(*(x.shape for x in values))
    return operator(kind, values, shape, like, scaling, **options)


add, sub, mul = (partial(apply, kind) for kind in ("ADD", "SUB", "MUL"))


def widened(x: Value) -> Value:
    if not is_float(x.dtype):
        raise Unsupported(f"arithmetic on {x.dtype.name}")
    return cast(x, F32)


def _in_float32(formula: Callable[[Value], Value]) -> Callable[[Value], Value]:
    return lambda input: cast(formula(widened(input)), input.dtype)


def _unary(kind: str, op: Operation, input: Value) -> Value:
    return apply(kind, input, scaling=per_tensor(op.output.quantization))


def _binary(kind: str, op: Operation, input: Value, other: Operand, alpha: float = 1) -> Value:
    if isinstance(other, Value) and alpha == 1:
        # By default, an int16 sum whose scales are powers of two takes an older, narrower kernel.
        options = {"potScaleInt16": False} if kind in ("ADD", "SUB") and input.scaling else {}
        return apply(kind, input, other, scaling=per_tensor(op.output.quantization), **options)
    if isinstance(other, Value):
        other = mul(widened(other), alpha)
    else:
        other *= alpha
    return cast(apply(kind, widened(input), other), input.dtype)


def _gelu(op: Operation, input: Value, approximate: str = "none") -> Value:
    scaling = per_tensor(op.output.quantization)
    return apply("GELU", input, scaling=scaling, approximate=approximate == "tanh")


def _clamp(input: Value, min: Operand | None = None, max: Operand | None = None) -> Value:
    y = input if min is None else apply("MAXIMUM", input, min)
    return y if max is None else apply("MINIMUM", y, max)


def _hardtanh(op: Operation, input: Value, min_val: float, max_val: float) -> Value:
    if (min_val, max_val) == (0, 6) and (input.scaling or input.dtype == F32):
        return _unary("RELU6", op, input)
    return _clamp(input, min_val, max_val)


def _elu(input: Value, scale: float = 1, input_scale: float = 1) -> Value:
    if (scale, input_scale) != (1, 1):
        raise Unsupported("TFLite's ELU has no scales")
    return apply("ELU", input)


def _prelu(input: Value, weight: Value) -> Value:
    x = reshaped(input, around(input.shape, 1 if input.ndim > 1 else 0))
    slopes = reshaped(weight, (math.prod(weight.shape), 1))
    return reshaped(apply("PRELU", x, slopes), input.shape)


def _glu(input: Value, dim: int = -1) -> Value:
    x, half = widened(input), input.shape[dim] // 2
    gate = apply("LOGISTIC", sliced(x, dim, half))
    return cast(mul(sliced(x, dim, 0, half), gate), input.dtype)


def _pow(input: Operand, exponent: Operand) -> Value:
    return apply("SQUARE", input) if exponent == 2 else apply("POW", input, exponent)


_SAME_NAME = "abs ceil cos exp floor log neg relu round rsqrt sin sqrt tanh"
TRANSLATIONS = [
    *((name, partial(_unary, name.upper())) for name in _SAME_NAME.split()),
    *((name, partial(_binary, name.upper())) for name in ("add", "sub", "mul", "div")),
    ("clamp", _clamp),
    ("elu", _elu),
    ("gelu", _gelu),
    ("glu", _glu),
    ("hardswish", partial(_unary, "HARD_SWISH")),
    ("hardtanh", _hardtanh),
    ("leaky_relu", lambda input, negative_slope: apply("LEAKY_RELU", input, alpha=negative_slope)),
    ("log10", _in_float32(lambda x: mul(apply("LOG", x), 1 / math.log(10)))),
    ("log2", _in_float32(lambda x: mul(apply("LOG", x), 1 / math.log(2)))),
    ("maximum", lambda input, other: apply("MAXIMUM", input, other)),
    ("minimum", lambda input, other: apply("MINIMUM", input, other)),
    ("pow", _pow),
    ("prelu", _prelu),
    ("sigmoid", partial(_unary, "LOGISTIC")),
    ("silu", _in_float32(lambda x: mul(x, apply("LOGISTIC", x)))),
]
