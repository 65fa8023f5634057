"""Faulty kernels for single ONNX nodes, in NumPy, and the dump that a device with one would give.

They were written from how kernels go wrong, without sight of the code of the causes. A kernel takes
the right output `y` and the node's inputs. Its labels are the ids that describe it truthfully.
"""

from collections.abc import Callable
from typing import NamedTuple

import ml_dtypes
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from onnx import numpy_helper

from tests.support.models.onnx_models import F32, every_tensor

BF16 = ml_dtypes.bfloat16


class Fault(NamedTuple):
    model: str
    node: str
    what: str
    causes: str  # spaces part them
    kernel: Callable


def dump_with(model, inputs, node_name, kernel):
    """The nodes after the faulty one go on from what it gave."""
    node = next(node for node in model.graph.node if node.name == node_name)
    known = every_tensor(model, inputs)
    stored = {
        t.name: numpy_helper.to_array(t) for t in model.graph.initializer if t.name in node.input
    }
    right = known[node.output[0]]
    with np.errstate(all="ignore"):
        wrong = np.asarray(kernel(right, *({**stored, **known}[name] for name in node.input)))
    assert not np.array_equal(wrong.astype(right.dtype), right), "the fault does not show"
    others = {name: known[name] for name in node.output}
    return every_tensor(
        model, {**inputs, **others, node.output[0]: wrong.astype(right.dtype, order="C")}
    )


def through(x, dtype):
    return x.astype(dtype).astype(F32)


def tf32(x):
    return ((x.view(np.uint32) + 0x1000) & 0xFFFFE000).view(F32)


def zeroed(y, index, value=0):
    y = y.copy()
    y[index] = value
    return y


def summed_in(dtype, a, b):
    total = np.zeros((*a.shape[:-1], b.shape[-1]), dtype)
    for k in range(a.shape[-1]):
        total = (total.astype(F32) + a[..., k, None] * b[..., k, None, :]).astype(dtype)
    return total


def softmax(x, axis=-1, terms=None):
    e = np.exp(x - x.max(axis, keepdims=True))
    return e / e[..., :terms].sum(axis, keepdims=True)


def windows(x, size, pad, stride=1, **how):
    padded = np.pad(x, [(0, 0), (0, 0), pad, pad], **how)
    return sliding_window_view(padded, (size, size), (2, 3))[:, :, ::stride, ::stride]


def convolved(x, w, **how):
    return np.einsum(
        "nchwij,ocij->nohw", windows(x, w.shape[-1], (w.shape[-1] // 2,) * 2, **how), w
    )


def layer_norm(x, w, b, eps=1e-5, less=0):
    variance = x.var(-1, keepdims=True, ddof=less)
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(variance + F32(eps)) * w + b


def integers(*arrays):
    return [array.astype(np.int64) for array in arrays]


def by_range(x, rounding):
    low, high = min(x.min(), 0), max(x.max(), 0)
    scale = (high - low) / F32(255)
    return (rounding(x / scale) + np.rint(-low / scale)).clip(0, 255)


def int8_conv(rounding=np.rint, padding=None, first_scale=False, with_bias=1):
    def kernel(y, x, x_scale, x_point, w, w_scale, w_point, scale, point, bias):
        x, w = integers(x, w)
        outside = 0 if padding is None else padding - int(x_point)
        sums = (
            convolved(x - int(x_point), w, constant_values=outside)
            + with_bias * bias[:, None, None]
        )
        scales = w_scale[:1] if first_scale else w_scale
        return (rounding(sums * (x_scale * scales / scale)[:, None, None]) + point).clip(0, 255)

    return kernel


def int8_matmul(finish, terms=None, corrects=1):
    def kernel(y, a, a_scale, a_point, b, b_scale, b_point, scale, point):
        a, b = integers(a, b)
        sums = (a - corrects * int(a_point))[:, :terms] @ b[:terms]
        return finish(np.rint(sums * (a_scale * b_scale / scale)).astype(np.int64) + int(point))

    return kernel


def int4(codes=lambda low, high: (low - 8, high - 8), scales=lambda s: s):
    def kernel(y, x, packed, stored):
        pairs = np.stack(codes(*integers(packed & 15, packed >> 4)), -1).reshape(
            *packed.shape[:2], -1
        )
        return x @ (pairs * scales(stored.reshape(len(packed), -1))[..., None]).reshape(
            len(packed), -1
        ).T.astype(F32)

    return kernel


def saturated(codes):
    return codes.clip(0, 255)


def _in(model, *faults):
    return [Fault(model, *fault) for fault in faults]


def _layer(number, path):
    return f"/encoder/layer.{number}/{path}"


QUERY, UP, DOWN = "attention/self/query/MatMul", "intermediate/dense/MatMul", "output/dense/MatMul"
SCORES, SOFTMAX = "attention/self/MatMul", "attention/self/Softmax"

IN_MINILM = _in(
    "minilm",
    (
        _layer(0, QUERY),
        "bf16 operands",
        "narrow-operands",
        lambda y, a, b: through(a, BF16) @ through(b, BF16),
    ),
    (_layer(1, UP), "tf32 operands", "narrow-operands", lambda y, a, b: tf32(a) @ tf32(b)),
    (_layer(2, DOWN), "f16 weights", "narrow-operands", lambda y, a, b: a @ through(b, np.float16)),
    (
        _layer(3, QUERY),
        "sums in f16",
        "narrow-accumulator",
        lambda y, a, b: summed_in(np.float16, a, b),
    ),
    (
        _layer(4, SCORES),
        "sums in bf16",
        "narrow-accumulator",
        lambda y, a, b: summed_in(BF16, a, b),
    ),
    (_layer(5, DOWN), "drops the last term", "tail", lambda y, a, b: a[..., :-1] @ b[:-1]),
    (
        _layer(0, SCORES),
        "drops the last 8 terms",
        "tail",
        lambda y, a, b: a[..., :-8] @ b[..., :-8, :],
    ),
    (
        _layer(1, QUERY),
        "skips the last 16 columns",
        "tail unwritten",
        lambda y, *_: zeroed(y, np.s_[..., -16:]),
    ),
    (_layer(2, UP), "skips a tile", "unwritten", lambda y, *_: zeroed(y, np.s_[:, 4:8, 64:96])),
    (_layer(3, UP), "stores in f16", "narrow-output", lambda y, *_: through(y, np.float16)),
    (_layer(4, QUERY), "reads the weights transposed", "layout misplaced", lambda y, a, b: a @ b.T),
    (_layer(5, SCORES), "stores transposed", "layout misplaced", lambda y, *_: y.mT),
    (_layer(0, SOFTMAX), "takes the wrong axis", "layout", lambda y, x: softmax(x, -2)),
    (_layer(1, SOFTMAX), "sums one short", "tail", lambda y, x: softmax(x, terms=-1)),
    (
        _layer(2, SOFTMAX),
        "loads in bf16",
        "narrow-operands",
        lambda y, x: softmax(through(x, BF16)),
    ),
    (
        _layer(3, "output/LayerNorm/ReduceMean"),
        "sums one short",
        "tail",
        lambda y, x: x[..., :-1].sum(-1, keepdims=True) / x.shape[-1],
    ),
    (
        _layer(4, "output/LayerNorm/ReduceMean_1"),
        "divides by n - 1",
        "gain variance",
        lambda y, x: x.sum(-1, keepdims=True) / (x.shape[-1] - 1),
    ),
    (_layer(5, "output/LayerNorm/Div"), "is 0.1% too large", "gain", lambda y, *_: y * F32(1.001)),
    (_layer(0, "output/Add"), "adds 0.01", "offset", lambda y, *_: y + F32(0.01)),
    (
        _layer(1, "intermediate/intermediate_act_fn/Erf"),
        "stores in bf16",
        "narrow-output",
        lambda y, x: through(y, BF16),
    ),
    (
        _layer(2, "attention/self/Transpose"),
        "is shifted by one",
        "misplaced",
        lambda y, x: np.roll(y, 1),
    ),
    (
        _layer(3, "output/LayerNorm/Mul"),
        "leaves NaN in the last row",
        "tail unwritten",
        lambda y, *_: zeroed(y, np.s_[:, -1], np.nan),
    ),
    (
        "/embeddings/word_embeddings/Gather",
        "reads the next row",
        "embedding-index",
        lambda y, table, ids: table[ids + 1],
    ),
)
IN_QUANTIZED_MINILM = _in(
    "minilm int8",
    (
        _layer(0, QUERY) + "_quant",
        "omits the zero point",
        "zero-point-correction",
        lambda y, a, b, p, q: integers(a)[0] @ (integers(b)[0] - q),
    ),
    (
        _layer(1, UP) + "_quant",
        "reads its weights as unsigned",
        "wraps code-value",
        lambda y, a, b, p, q: (integers(a)[0] - p) @ integers(b.view(np.uint8))[0],
    ),
    (
        _layer(2, DOWN) + "_quant",
        "drops the last 4 terms",
        "tail",
        lambda y, a, b, p, q: (integers(a)[0] - p)[..., :-4] @ (integers(b)[0] - q)[:-4],
    ),
    (
        _layer(0, QUERY) + "_quant",
        "sums in 16 bits",
        "wraps narrow-accumulator",
        lambda y, *_: y.astype(np.int16),
    ),
    (
        _layer(4, "attention/self/Reshape_3") + "_output_0_QuantizeLinear",
        "floors",
        "floors truncates",
        lambda y, x: by_range(x, np.floor),
    ),
    (
        _layer(5, "attention/self/Reshape_3") + "_output_0_QuantizeLinear",
        "truncates",
        "truncates",
        lambda y, x: by_range(x, np.trunc),
    ),
)
IN_SMALL_MODELS = [
    *_in(
        "cnn",
        ("stem", "drops the bias", "bias", lambda y, x, w, b: y - b[:, None, None]),
        (
            "stem",
            "flips the kernel",
            "layout",
            lambda y, x, w, b: convolved(x, w[..., ::-1, ::-1]) + b[:, None, None],
        ),
        (
            "pointwise",
            "bf16 operands",
            "narrow-operands",
            lambda y, x, w, b: convolved(through(x, BF16), through(w, BF16)) + b[:, None, None],
        ),
        (
            "depthwise",
            "skips the last 4 channels",
            "tail unwritten",
            lambda y, *_: zeroed(y, np.s_[:, 16:]),
        ),
        (
            "pool",
            "divides by the whole window",
            "pool-divisor",
            lambda y, x: windows(x, 2, (0, 1), 2).sum((-1, -2)) / 4,
        ),
        (
            "max",
            "pads with zero",
            "padding-value",
            lambda y, x: windows(x, 3, (1, 1), 2).max((-1, -2)),
        ),
        (
            "gelu",
            "takes the tanh form",
            "gelu-form",
            lambda y, x: x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x**3))) / 2,
        ),
        ("norm", "divides by n - 1", "variance", lambda y, x, w, b: layer_norm(x, w, b, less=1)),
        (
            "norm",
            "has another epsilon",
            "epsilon",
            lambda y, x, w, b: layer_norm(x, w, b, eps=1e-3),
        ),
        ("head", "adds the bias twice", "bias", lambda y, x, w, b: y + b),
    ),
    *_in(
        "integer cnn",
        ("quantize", "truncates", "truncates", lambda y, x, s, p: saturated(np.trunc(x / s) + p)),
        ("conv", "pads with the code 0", "padding-value", int8_conv(padding=0)),
        ("conv", "takes the first scale", "scale-index", int8_conv(first_scale=True)),
        ("conv", "floors", "floors", int8_conv(rounding=np.floor)),
        ("conv", "drops the bias", "bias", int8_conv(with_bias=0)),
        (
            "matmul",
            "omits the zero point",
            "zero-point-correction",
            int8_matmul(saturated, corrects=0),
        ),
        ("matmul", "drops the last 8 terms", "tail", int8_matmul(saturated, terms=64)),
    ),
    *_in(
        "int4",
        (
            "first",
            "swaps nibbles",
            "nibble-order",
            int4(codes=lambda low, high: (high - 8, low - 8)),
        ),
        (
            "second",
            "reads nibbles as signed",
            "nibble-sign",
            int4(codes=lambda *both: [(n ^ 8) - 8 for n in both]),
        ),
        ("first", "takes a row's first scale", "scale-index", int4(scales=lambda s: s[:, :1])),
        ("second", "keeps scales in bf16", "scales-bf16", int4(scales=lambda s: through(s, BF16))),
    ),
]
FAULTS = [*IN_MINILM, *IN_QUANTIZED_MINILM, *IN_SMALL_MODELS]
