"""Arithmetic, functions of one element, comparisons and casts."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from opgauge.errors import Unsupported
from opgauge.models import aten
from opgauge.models.onnx.operator import BOTH_DOMAINS, CONTRIB, Op, translates
from opgauge.models.onnx.tensors import dtype_of
from opgauge.models.tensor import BOOL, Tensor, call
from opgauge.package.dtypes import is_float

_SAME_NAME = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Expm1 Floor HardSwish Log
    Log1p Mish Neg Reciprocal Relu Round Sigmoid Sign Sin Sinh Sqrt Tan Tanh"""
_COMPARISONS = {
    "Equal": "eq",
    "Less": "lt",
    "LessOrEqual": "le",
    "Greater": "gt",
    "GreaterOrEqual": "ge",
}


@translates(*_SAME_NAME.split())
def function(op: Op, x: Tensor) -> Tensor:
    return aten.unary(op.kind.lower(), x)


@translates("Add", "Sub", "Mul", "Div")
def arithmetic(op: Op, a: Tensor, b: Tensor) -> Tensor:
    if op["broadcast"] and op["axis"] is not None:  # before opset 7
        b = aten.reshape(b, [*b.shape, *[1] * (a.ndim - op["axis"] - b.ndim)])
    if op.kind == "Div":
        return a / b if is_float(a.dtype) else aten.whole_quotient(a, b, "trunc")
    return a + b if op.kind == "Add" else a - b if op.kind == "Sub" else a * b


@translates("Pow")
def power(op: Op, x: Tensor, exponent: Tensor) -> Tensor:
    return aten.power(x, exponent) if is_float(x.dtype) else _whole_power(x, exponent)


def _whole_power(x: Tensor, exponent: Tensor) -> Tensor:
    y = aten.power(aten.cast(x, np.dtype(np.float64)), exponent)
    return aten.cast(y if is_float(exponent.dtype) else aten.unary("round", y), x.dtype)


@translates("Mod")
def mod(op: Op, a: Tensor, b: Tensor) -> Tensor:
    return aten.binary("fmod.Tensor" if op["fmod"] else "remainder.Tensor", a, b)


@translates("Sum", "Mean")
def total(op: Op, *terms: Tensor) -> Tensor:
    y = reduce(Tensor.__add__, terms)
    return y if op.kind == "Sum" else y / len(terms)


@translates("Max", "Min")
def extreme(op: Op, *tensors: Tensor) -> Tensor:
    return reduce(lambda a, b: aten.binary(f"{op.kind.lower()}imum", a, b), tensors)


@translates(*_COMPARISONS)
def compare(op: Op, a: Tensor, b: Tensor) -> Tensor:
    return aten.compare(_COMPARISONS[op.kind], a, b)


@translates("And", "Or", "Xor")
def logic(op: Op, a: Tensor, b: Tensor) -> Tensor:
    return aten.binary(f"logical_{op.kind.lower()}", a, b)


@translates("BitwiseAnd", "BitwiseOr", "BitwiseXor")
def bitwise(op: Op, a: Tensor, b: Tensor) -> Tensor:
    return aten.binary(f"bitwise_{op.kind.removeprefix('Bitwise').lower()}.Tensor", a, b)


@translates("BitShift")
def shift(op: Op, x: Tensor, bits: Tensor) -> Tensor:
    op.refuse(a_shift_by_the_whole_width=not np.isin(bits.array, range(8 * x.array.itemsize)).all())
    return aten.binary(f"bitwise_{op['direction'].lower()}_shift.Tensor", x, bits)


@translates("Not", "BitwiseNot")
def negation(op: Op, x: Tensor) -> Tensor:
    return aten.unary("logical_not" if op.kind == "Not" else "bitwise_not", x)


@translates("IsNaN")
def is_nan(op: Op, x: Tensor) -> Tensor:
    return aten.unary("isnan", x, BOOL)


@translates("IsInf")
def is_infinite(op: Op, x: Tensor) -> Tensor:
    ends = (
        math.inf if op["detect_positive"] else math.nan,
        -math.inf if op["detect_negative"] else math.nan,
    )
    return aten.binary("logical_or", *(aten.compare("eq", x, end) for end in ends))


@translates("Where")
def where(op: Op, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return aten.where(condition, a, b)


@translates("Cast", "CastLike")
def cast(op: Op, x: Tensor, like: Tensor | None = None) -> Tensor:
    return aten.cast(x, dtype_of(op["to"]) if like is None else like.dtype)


@translates("Clip")
def clip(op: Op, x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
    ends = [op[name] if end is None else end.item() for name, end in (("min", low), ("max", high))]
    if any(end is not None and end.source is not None for end in (low, high)):
        return call("aten.clamp.Tensor", self=x, min=low, max=high)
    return x if ends == [None, None] else aten.clamp(x, *ends)


@translates("LeakyRelu")
def leaky_relu(op: Op, x: Tensor) -> Tensor:
    return aten.leaky_relu(x, op["alpha"])


@translates("PRelu")
def prelu(op: Op, x: Tensor, slope: Tensor) -> Tensor:
    return aten.where(aten.compare("gt", x, 0), x, x * slope)


@translates("Elu", "Selu", "Celu")
def elu(op: Op, x: Tensor) -> Tensor:
    inner = 1 / op["alpha"] if op.kind == "Celu" else 1.0
    return aten.elu(x, op["alpha"], op.get("gamma", 1.0), inner)


@translates("HardSigmoid")
def hard_sigmoid(op: Op, x: Tensor) -> Tensor:
    return aten.clamp(x * op["alpha"] + op["beta"], 0, 1)


@translates("Softplus")
def softplus(op: Op, x: Tensor) -> Tensor:
    return call("aten.softplus.default", self=x, beta=1, threshold=20)


@translates("Gelu", "BiasGelu", "FastGelu", domains=BOTH_DOMAINS)
def gelu(op: Op, x: Tensor, bias: Tensor | None = None) -> Tensor:
    tanh = op.kind == "FastGelu" or op["approximate"] == "tanh"
    return aten.gelu(x if bias is None else x + bias, tanh)


@translates("Swish", "QuickGelu", domains=BOTH_DOMAINS)
def swish(op: Op, x: Tensor) -> Tensor:
    alpha = op.get("alpha", 1.702)
    return aten.unary("silu", x) if alpha == 1 else x * aten.unary("sigmoid", x * alpha)


@translates("BiasSplitGelu", domains=[CONTRIB])
def bias_split_gelu(op: Op, x: Tensor, bias: Tensor) -> Tensor:
    values, gates = aten.split(x + bias, -1, 2)
    return values * aten.gelu(gates, False)


@translates("BiasAdd", domains=[CONTRIB])
def bias_add(op: Op, x: Tensor, bias: Tensor, skip: Tensor) -> Tensor:
    return x + bias + skip


def fused_activation(name: str | None, parameters: Sequence[float], x: Tensor) -> Tensor:
    """As ONNX Runtime's fused ops and the recurrent layers name it."""
    alpha, beta = (*parameters, None, None)[:2]
    match name:
        case None | "":
            return x
        case "Relu" | "Tanh" | "Sigmoid" | "HardSwish":
            return aten.unary(name.lower(), x)
        case "Clip":
            return aten.clamp(x, alpha, beta)
        case "LeakyRelu":
            return aten.leaky_relu(x, 0.01 if alpha is None else alpha)
        case "HardSigmoid":
            return aten.clamp(x * (alpha or 0.2) + (0.5 if beta is None else beta), 0, 1)
    raise Unsupported(f"the fused activation {name}")
