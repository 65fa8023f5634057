"""Arithmetic, functions of one element, comparisons and reductions."""

from functools import reduce

from opgauge.models import aten, windows
from opgauge.models.tensor import Tensor
from opgauge.models.tflite.operator import Op, translates
from opgauge.package.dtypes import is_float

_SAME_NAME = "ABS CEIL COS EXP FLOOR LOG LOGICAL_NOT NEG RELU ROUND RSQRT SIGN SIN SQRT TANH"
_FUNCTIONS = {"LOGISTIC": "sigmoid", "HARD_SWISH": "hardswish"}
_CLAMPS = {"RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1), "RELU_0_TO_1": (0, 1)}
_PAIRS = {
    **{name: name.lower() for name in ("MAXIMUM", "MINIMUM", "LOGICAL_AND", "LOGICAL_OR", "ATAN2")},
    "FLOOR_MOD": "remainder.Tensor",
    "BITWISE_XOR": "bitwise_xor.Tensor",
    "RIGHT_SHIFT": "bitwise_right_shift.Tensor",
}
_COMPARISONS = {
    "EQUAL": "eq",
    "NOT_EQUAL": "ne",
    "LESS": "lt",
    "LESS_EQUAL": "le",
    "GREATER": "gt",
    "GREATER_EQUAL": "ge",
}
_REDUCTIONS = {
    "SUM": "sum",
    "MEAN": "mean",
    "REDUCE_PROD": "prod",
    "REDUCE_MAX": "amax",
    "REDUCE_MIN": "amin",
    "REDUCE_ANY": "any",
    "REDUCE_ALL": "all",
}


@translates("QUANTIZE", "DEQUANTIZE", "CAST")
def converted(op: Op, x: Tensor) -> Tensor:
    """The types of its tensors say it all."""
    return x


@translates(*_SAME_NAME.split(), *_FUNCTIONS)
def function(op: Op, x: Tensor) -> Tensor:
    return aten.unary(_FUNCTIONS.get(op.kind, op.kind.lower()), x)


@translates(*_CLAMPS)
def clamp(op: Op, x: Tensor) -> Tensor:
    return aten.clamp(x, *_CLAMPS[op.kind])


@translates("SQUARE")
def square(op: Op, x: Tensor) -> Tensor:
    return aten.power(x, 2)


@translates("ELU")
def elu(op: Op, x: Tensor) -> Tensor:
    return aten.elu(x)


@translates("GELU")
def gelu(op: Op, x: Tensor) -> Tensor:
    return aten.gelu(x, bool(op["approximate"]))


@translates("LEAKY_RELU")
def leaky_relu(op: Op, x: Tensor) -> Tensor:
    return aten.leaky_relu(x, op["alpha"])


@translates("PRELU")
def prelu(op: Op, x: Tensor, slope: Tensor) -> Tensor:
    return aten.where(aten.compare("gt", x, 0), x, x * slope)


@translates("ADD", "ADD_N")
def add(op: Op, *terms: Tensor) -> Tensor:
    return reduce(Tensor.__add__, terms)


@translates("SUB", "SQUARED_DIFFERENCE")
def subtract(op: Op, a: Tensor, b: Tensor) -> Tensor:
    return a - b if op.kind == "SUB" else aten.power(a - b, 2)


@translates("MUL")
def multiply(op: Op, a: Tensor, b: Tensor) -> Tensor:
    return a * b


@translates("DIV", "FLOOR_DIV")
def divide(op: Op, a: Tensor, b: Tensor) -> Tensor:
    if op.kind == "DIV" and is_float(a.dtype):
        return a / b
    return aten.whole_quotient(a, b, "trunc" if op.kind == "DIV" else "floor")


@translates("POW")
def power(op: Op, x: Tensor, exponent: Tensor) -> Tensor:
    return aten.power(x, exponent)


@translates(*_PAIRS)
def pair(op: Op, a: Tensor, b: Tensor) -> Tensor:
    return aten.binary(_PAIRS[op.kind], a, b)


@translates(*_COMPARISONS)
def compare(op: Op, a: Tensor, b: Tensor) -> Tensor:
    return aten.compare(_COMPARISONS[op.kind], a, b)


@translates("SELECT", "SELECT_V2", moves=True)
def select(op: Op, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    if op.kind == "SELECT" and condition.ndim == 1:  # it chooses along the first axis
        condition = aten.reshape(condition, [-1, *[1] * (a.ndim - 1)])
    return aten.where(condition, a, b)


@translates(*_REDUCTIONS)
def reduction(op: Op, x: Tensor, axes: Tensor) -> Tensor:
    return aten.reduce(_REDUCTIONS[op.kind], x, axes.ints(), bool(op["keepDims"]))


@translates("ARG_MAX", "ARG_MIN")
def place(op: Op, x: Tensor, axis: Tensor) -> Tensor:
    return aten.place_of(op.kind[4:].lower(), x, axis.item(), False)


@translates("TOPK_V2")
def top(op: Op, x: Tensor, k: Tensor) -> list[Tensor]:
    return aten.top(x, k.item(), -1)


@translates("CUMSUM")
def cumsum(op: Op, x: Tensor, axis: Tensor) -> Tensor:
    return aten.scan("cumsum", x, axis.item(), op["exclusive"], op["reverse"])


@translates("SOFTMAX", "LOG_SOFTMAX")
def softmax(op: Op, x: Tensor) -> Tensor:
    if op.kind == "SOFTMAX" and op["beta"] != 1:
        x = x * op["beta"]
    return aten.softmax(x, -1, op.kind == "LOG_SOFTMAX")


@translates("L2_NORMALIZATION")
def l2_norm(op: Op, x: Tensor) -> Tensor:
    norm = aten.unary("sqrt", aten.reduce("sum", aten.power(x, 2), [-1], True))
    return x / aten.clamp(norm, 1e-6, None)


@translates("LOCAL_RESPONSE_NORMALIZATION")
def local_response_norm(op: Op, x: Tensor) -> Tensor:
    sums = windows.neighbours_summed(x * x, -1, op["radius"], op["radius"])
    return x / aten.power(sums * op["alpha"] + op["bias"], op["beta"])
