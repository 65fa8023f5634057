"""Linear layers and matrix products."""

import math

import numpy as np

from opgauge.engines.helpers.operations import Operation
from opgauge.engines.tflite.graph import Scaling, Value, cast, operator, per_tensor
from opgauge.engines.tflite.ops.elementwise import add, widened
from opgauge.engines.tflite.ops.movement import reshaped
from opgauge.errors import Unsupported


def fully_connected(
    x: Value, weight: Value, bias: Value | None, scaling: Scaling | None = None
) -> Value:
    if weight.ndim != 2 or (bias is not None and bias.shape != weight.shape[:1]):
        raise Unsupported("FULLY_CONNECTED takes a matrix of weights, and a bias for each row")
    rows = reshaped(x, (math.prod(x.shape[:-1]), weight.shape[1]))
    shape = rows.shape[0], weight.shape[0]
    # The flag is read only where floats meet quantized weights. The converter sets it too.
    y = operator(
        "FULLY_CONNECTED", [rows, weight, bias], shape, x, scaling, asymmetricQuantizeInputs=True
    )
    return reshaped(y, (*x.shape[:-1], weight.shape[0]))


def product(a: Value, b: Value, transposed: bool = False) -> Value:
    """`a @ b`, or with the last two axes of `b` swapped."""
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    shape = (*batch, a.shape[-2], b.shape[-2 if transposed else -1])
    return operator("BATCH_MATMUL", [a, b], shape, a, adjY=transposed)


def _linear(op: Operation, input: Value, weight: Value, bias: Value | None = None) -> Value:
    return fully_connected(input, weight, bias, per_tensor(op.output.quantization))


def _matmul(op: Operation, input: Value, other: Value) -> Value:
    a = input if input.ndim > 1 else reshaped(input, (1, *input.shape))
    b = other if other.ndim > 1 else reshaped(other, (*other.shape, 1))
    return reshaped(product(a, b), op.output.shape)


def _addmm(input: Value, mat1: Value, mat2: Value) -> Value:
    return cast(add(product(widened(mat1), widened(mat2)), widened(input)), input.dtype)


TRANSLATIONS = [
    ("addmm", _addmm),
    ("bmm", lambda input, mat2: product(input, mat2)),
    ("linear", _linear),
    ("matmul", _matmul),
    ("mm", lambda input, mat2: product(input, mat2)),
]
