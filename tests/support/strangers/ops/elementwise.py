"""Ops without a sum."""

import math

import numpy as np

from opgauge.package.dtypes import F32


def plain(function):
    return lambda k, *args: function(*args)


def unary(function):
    """An op that an int8 engine would look up in a table."""
    return lambda k, x, *options: function(k, k.step("argument", x), *options)


def add(k, a, b, alpha=1):
    return k.multiply_add(k.step("other", b, first=a), alpha, a)


def sigmoid(k, x):
    return k.step("sigmoid", 1 / (1 + np.exp(-x)), x=x)


def tanh(k, x):
    return k.step("tanh", np.tanh(x), x=x)


def gelu(k, x, approximate):
    approximate = k.step("gelu form", approximate)
    if approximate == "sigmoid":
        return x * sigmoid(k, 1.702 * x)
    if approximate == "tanh":
        return 0.5 * x * (1 + tanh(k, math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return 0.5 * x * (1 + np.vectorize(math.erf, [F32])(x * math.sqrt(0.5)))


def relu(k, x):
    return np.maximum(x, k.step("relu floor", np.float32(0)))


def embedding(k, table, indices, padding_index, *_):
    rows = table[k.step("indices", indices, rows=len(table))]
    return k.step("rows", rows, padding=indices == padding_index)


def rope(k, x, positions, frequencies, interleaved=False, scale=1.0):
    positions = k.step("factor", positions.astype(F32))
    angles = positions[:, None, :, None] * k.step("factor", frequencies)
    cos, sin = k.stored(np.cos(angles) * scale), k.stored(np.sin(angles) * scale)
    pairs = len(frequencies)
    first, second = slice(pairs), slice(pairs, 2 * pairs)
    if k.step("interleaved", interleaved):
        first, second = slice(0, 2 * pairs, 2), slice(1, 2 * pairs, 2)
    u, v, y = x[..., first], x[..., second], x.copy()
    y[..., first] = k.multiply_add(u, cos, -v * sin)
    y[..., second] = k.multiply_add(v, cos, u * sin)
    return y


OPS = {
    "aten.add.Tensor": add,
    "aten.sub.Tensor": lambda k, a, b, alpha=1: add(k, a, b, -alpha),
    "aten.mul.Tensor": lambda k, a, b: a * k.step("other", b, first=a),
    "aten.div.Tensor": lambda k, a, b: a / k.step("other", b, first=a),
    "aten.exp.default": unary(plain(np.exp)),
    "aten.log.default": unary(plain(np.log)),
    "aten.log2.default": unary(plain(np.log2)),
    "aten.log10.default": unary(plain(np.log10)),
    "aten.log1p.default": unary(plain(np.log1p)),
    "aten.sqrt.default": unary(plain(np.sqrt)),
    "aten.rsqrt.default": unary(lambda k, x: 1 / np.sqrt(x)),
    "aten.sigmoid.default": unary(sigmoid),
    "aten.silu.default": unary(lambda k, x: x * sigmoid(k, x)),
    "aten.tanh.default": unary(tanh),
    "aten.gelu.default": unary(gelu),
    "aten.relu.default": relu,
    "aten.clamp.default": plain(np.clip),
    "aten.hardtanh.default": plain(np.clip),
    "aten.view.default": plain(np.reshape),
    "aten.permute.default": plain(np.transpose),
    "aten.embedding.default": embedding,
    "native.rope.default": rope,
}
