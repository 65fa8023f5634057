"""Sums and extremes along axes, softmax and norms."""

from collections.abc import Sequence
from functools import partial

from opgauge.engines.helpers.operations import Operation
from opgauge.engines.helpers.plain_forms import plain_norm
from opgauge.engines.tflite.graph import Scaling, Value, cast, integers, operator, per_tensor
from opgauge.engines.tflite.ops.elementwise import add, apply, mul, sub, widened
from opgauge.engines.tflite.ops.movement import around, permuted, reshaped


def reduced(
    kind: str, x: Value, axes: Sequence[int], keep: bool = True, scaling: Scaling | None = None
) -> Value:
    axes = sorted({axis % x.ndim for axis in axes})
    shape = [1 if a in axes else n for a, n in enumerate(x.shape) if keep or a not in axes]
    return operator(kind, [x, integers(axes)], shape, x, scaling, keepDims=keep)


def _reduction(
    kind: str, op: Operation, input: Value, dim: list[int] | None = None, keepdim: bool = False
) -> Value:
    x, scaling = reshaped(input, input.shape or (1,)), per_tensor(op.output.quantization)
    return reshaped(reduced(kind, x, dim or range(x.ndim), keepdim, scaling), op.output.shape)


def _softmax(kind: str, op: Operation, input: Value, dim: int) -> Value:
    """The operators take the last axis only."""
    options = {"beta": 1.0} if kind == "SOFTMAX" else {}
    along = partial(apply, kind, scaling=per_tensor(op.output.quantization), **options)
    before, size, after = around(input.shape, dim)
    if after == 1:
        return reshaped(along(reshaped(input, (before, size))), input.shape)
    rows = permuted(reshaped(input, (before, size, after)), (0, 2, 1))
    return reshaped(permuted(along(rows), (0, 2, 1)), input.shape)


def _norm(
    centered: bool,
    op: Operation,
    input: Value,
    normalized_shape: list[int],
    eps: float | None,
    weight: Value | None = None,
    bias: Value | None = None,
) -> Value:
    """TFLite has no operator for either norm, and its converters write them out like this."""
    norm = plain_norm(op)
    x = reshaped(widened(input), (norm.rows, norm.width))
    if centered:
        x = sub(x, reduced("MEAN", x, [1]))
    y = mul(x, apply("RSQRT", add(reduced("MEAN", mul(x, x), [1]), norm.eps)))
    for combine, given in ((mul, weight), (add, bias)):
        if given is not None:
            y = combine(y, widened(reshaped(given, [norm.width])))
    return cast(reshaped(y, input.shape), input.dtype)


TRANSLATIONS = [
    ("amax", partial(_reduction, "REDUCE_MAX")),
    ("amin", partial(_reduction, "REDUCE_MIN")),
    ("layer_norm", partial(_norm, True)),
    ("log_softmax", partial(_softmax, "LOG_SOFTMAX")),
    ("mean", partial(_reduction, "MEAN")),
    ("rms_norm", partial(_norm, False)),
    ("softmax", partial(_softmax, "SOFTMAX")),
    ("sum", partial(_reduction, "SUM")),
]
