"""An engine for convolutions, elementwise ops and static int8 graphs, with faults to switch on.

It is written as a device would do it, in float32 and in integers with fixed-point multipliers,
and shares no code with the reference.
"""

import math
from typing import NamedTuple

import numpy as np

from opgauge.package import Ref

F32 = np.float32
# The ops of the catalog that it is tried on.
ACTIVATIONS = [
    "relu",
    "tanh",
    "sigmoid",
    "silu",
    "gelu",
    "log",
    "log2",
    "log10",
    "log1p",
    "sqrt",
    "rsqrt",
]
OPS = ["conv1d", "conv2d", "add", "mul", "div", *ACTIVATIONS]


class Codes(NamedTuple):
    """What a dequantize node stands for."""

    q: np.ndarray
    scale: object
    zero_point: int


class Sums(NamedTuple):
    """Integer accumulators, and what one of their units is worth."""

    total: np.ndarray
    scale: object


def real(value):
    if not isinstance(value, Codes):
        return value
    scale = np.reshape(value.scale, (-1, *[1] * (value.q.ndim - 1))).astype(F32)
    return (value.q - value.zero_point).astype(F32) * scale


class GraphKernel:
    """`quirks` name the faults, or the honest choices, that it makes."""

    def __init__(self, *quirks):
        self.quirks = set(quirks)

    def has(self, quirk):
        return quirk in self.quirks

    def load(self, method):
        def run(*inputs):
            values = {name: method.constant(name) for name in method.constants}
            values |= dict(zip(method.graph.inputs, inputs, strict=True))
            for node in method.graph.nodes:
                args = [values[a.name] if isinstance(a, Ref) else a for a in node.args.values()]
                args = [self.widened(a) for a in args]
                name, output = node.op.split(".")[1].removesuffix("_copy"), node.outputs[0].name
                with np.errstate(all="ignore"):
                    op = getattr(self, name, None)
                    values[output] = op(*args) if op else self.activation(name, *args)
            return [real(values[n]).astype(method.graph.specs[n].dtype) for n in method.results]

        return run

    def widened(self, value):
        if not isinstance(value, np.ndarray) or value.itemsize > 4 or value.dtype.kind in "iu":
            return value
        return (value.astype(np.float16) if self.has("f16 operands") else value).astype(F32)

    def dequantize_per_tensor(self, q, scale, zero_point, *rest):
        return Codes(q.astype(np.int64), scale, zero_point)

    def dequantize_per_channel(self, q, scales, *rest):
        return Codes(q.astype(np.int64), scales.astype(np.float64), 0)

    def quantize_per_tensor(self, x, scale, zero_point, low, high, dtype):
        if isinstance(x, Codes):  # after a view or a clamp
            return x.q
        if not isinstance(x, Sums):
            steps = x / F32(scale) if self.has("divides") else x * F32(1 / scale)
            return (np.rint(np.nan_to_num(steps)) + zero_point).clip(low, high).astype(np.int64)
        steps = self.scaled_down(x.total, np.asarray(x.scale / scale))
        if self.has("wraps"):
            return (steps + zero_point).astype(np.int8)
        if self.has("clamps first"):
            steps = steps.clip(low, high)
        return (steps + zero_point).clip(low + self.has("stops at -127"), high)

    def scaled_down(self, total, multiplier):
        if self.has("float requantization"):
            return np.rint(total.astype(F32) * multiplier.astype(F32)).astype(np.int64)
        fraction, exponent = np.frexp(multiplier)
        product, shift = total * np.rint(fraction * 2**31).astype(np.int64), -exponent.astype(int)
        high = (product + (1 << 30)) >> 31
        if self.has("plain shift") and (shift > 0).all():
            return high >> shift
        if self.has("rounds twice") and (shift > 0).all():
            return np.sign(high) * ((np.abs(high) + (1 << shift >> 1)) >> shift)
        return (product + (0 if self.has("floors") else 1 << (30 + shift))) >> (31 + shift)

    def products(self, rows, weight):
        """[rows, K] by [N, K]."""
        if self.has("short K"):
            rows = rows * (np.arange(rows.shape[1]) < rows.shape[1] // 4 * 4).astype(rows.dtype)
        if self.has("pmaddubsw") and rows.dtype.kind == "i":
            terms = np.pad((rows[:, None] + 128) * weight, [(0, 0), (0, 0), (0, rows.shape[1] % 2)])
            pairs = (terms[..., ::2] + terms[..., 1::2]).clip(-32768, 32767)
            return pairs.sum(-1) - 128 * weight.sum(-1)
        if self.has("term by term") and rows.dtype.kind == "f":
            return np.stack([np.cumsum(row * weight, axis=-1)[:, -1] for row in rows])
        return rows @ weight.T

    def weighted(self, x, weight, bias, products):
        """`products` takes the input, the weight and what to pad with, and gives [..., N]."""
        if self.has("no bias"):
            bias = None
        if not isinstance(x, Codes) or self.has("float kernels"):
            if self.has("bias by the weight's scale") and isinstance(bias, Codes):
                bias = bias._replace(scale=weight.scale)
            return products(real(x), real(weight), 0) + (0 if bias is None else real(bias))
        total = products(x.q, weight.q, 0 if self.has("pads with 0") else x.zero_point)
        if not self.has("no correction"):
            total -= x.zero_point * weight.q.reshape(len(weight.q), -1).sum(-1)
        scales = weight.scale[:1] if self.has("first scale") else weight.scale
        return Sums(total + (0 if bias is None else bias.q), x.scale * scales)

    def linear(self, x, weight, bias):
        def products(x, weight, fill):
            return self.products(x.reshape(-1, x.shape[-1]), weight).reshape(*x.shape[:-1], -1)

        return self.weighted(x, weight, bias, products)

    def convolution(self, x, weight, bias, stride, padding, dilation, _, __, groups):
        def products(x, weight, fill):
            if self.has("reads channels-last"):
                x = np.moveaxis(x.reshape(x.shape[0], *x.shape[2:], x.shape[1]), -1, 1)
            if self.has("flips the kernel"):
                weight = np.flip(weight, range(2, weight.ndim))
            x = np.pad(x, [(0, 0), (0, 0), *((p, p) for p in padding)], constant_values=fill)
            taps, columns = weight.shape[2:], []
            for tap in np.ndindex(*taps):
                axes = zip(tap, taps, x.shape[2:], stride, dilation, strict=True)
                cuts = [slice(t * d, n - (k - 1 - t) * d, s) for t, k, n, s, d in axes]
                columns.append(np.moveaxis(x[:, :, *cuts], 1, -1))
            patches = np.split(np.stack(columns, -2), groups, axis=-1)
            filters = np.split(np.moveaxis(weight, 1, -1).reshape(len(weight), -1), groups)
            sums = [
                self.products(part.reshape(-1, w.shape[1]), w)
                for part, w in zip(patches, filters, strict=True)
            ]
            return np.hstack(sums).reshape(*columns[0].shape[:-1], -1)

        y = self.weighted(x, weight, bias, products)
        if not isinstance(y, Sums):
            return np.moveaxis(y, -1, 1)
        return Sums(np.moveaxis(y.total, -1, 1), y.scale.reshape(-1, *[1] * len(stride)))

    def operands(self, a, b):
        if isinstance(a, Codes):
            if self.has("first scale"):
                b = b._replace(scale=a.scale)
            if self.has("no correction"):
                a, b = a._replace(zero_point=0), b._replace(zero_point=0)
        elif self.has("cycles"):
            shape = np.broadcast_shapes(a.shape, b.shape)
            a, b = np.resize(a, shape), np.resize(b, shape)
        return a, b

    def add(self, a, b, alpha):
        a, b = self.operands(a, b)
        if not isinstance(a, Codes) or self.has("float kernels"):
            return self.stored(real(a) + real(b))
        unit = max(a.scale, b.scale) / 2**20  # multipliers of 20 bits
        return Sums(sum((x.q - x.zero_point) * round(x.scale / unit) for x in (a, b)), unit)

    def mul(self, a, b):
        a, b = self.operands(a, b)
        if not isinstance(a, Codes) or self.has("float kernels"):
            return self.stored(real(a) * real(b))
        return Sums((a.q - a.zero_point) * (b.q - b.zero_point), a.scale * b.scale)

    def div(self, a, b):
        a, b = map(real, self.operands(a, b))
        return self.stored(a * (1 / b) if self.has("reciprocal") else a / b)

    def stored(self, y):
        y = np.array(y)
        if self.has("short tail"):
            y.reshape(-1)[y.size // 8 * 8 :] = 0
        return y

    def view(self, x, shape):
        return x._replace(q=x.q.reshape(shape)) if isinstance(x, Codes) else x.reshape(shape)

    def permute(self, x, order):
        return x._replace(q=x.q.transpose(order)) if isinstance(x, Codes) else x.transpose(order)

    def clamp(self, x, low, high):
        if not isinstance(x, Codes):
            return x.clip(F32(low), F32(high))
        zero = 0 if self.has("relu at code 0") else x.zero_point
        ends = (np.clip(np.rint(end / x.scale) + zero, -128, 127) for end in (low, high))
        return x._replace(q=x.q.clip(*map(int, ends)))

    def relu(self, x):
        return self.clamp(x, 0, np.inf)

    def tanh_of(self, x):
        if self.has("naive exp"):
            return (np.exp(2 * x) - 1) / (np.exp(2 * x) + 1)
        return 2 / (1 + np.exp(-2 * x)) - 1 if self.has("by identities") else np.tanh(x)

    def sigmoid_of(self, x):
        if self.has("naive exp"):
            return np.exp(x) / (1 + np.exp(x))
        return (1 + np.tanh(x / 2)) / 2 if self.has("by identities") else 1 / (1 + np.exp(-x))

    def activation(self, name, x, approximate="none"):
        if isinstance(x, Codes) and self.has("table off by one"):
            x = x._replace(q=np.minimum(x.q + 1, 127))
        x = real(x)
        if name == "gelu" and (approximate == "tanh" or self.has("tanh gelu")):
            inner = F32(math.sqrt(2 / math.pi)) * (x + F32(0.044715) * x * x * x)
            return self.stored(x / 2 * (1 + self.tanh_of(inner)))
        functions = {
            "tanh": self.tanh_of,
            "sigmoid": self.sigmoid_of,
            "silu": lambda x: x * self.sigmoid_of(x),
            "gelu": lambda x: x / 2 * (1 + np.vectorize(math.erf, [F32])(x / F32(2**0.5))),
            "rsqrt": lambda x: 1 / np.sqrt(x),
        }
        if self.has("by identities"):
            functions["log2"] = lambda x: np.log(x) * F32(1 / math.log(2))
        if self.has("log of a sum"):
            functions["log1p"] = lambda x: np.log(1 + x)
        return self.stored((functions.get(name) or getattr(np, name))(x))


HONEST = [
    (),
    ("divides", "float requantization", "reciprocal", "by identities"),
    ("float kernels", "term by term"),
]

WEIGHTED = ["linear_int8", "conv1d_int8", "conv2d_int8"]
TABLES = [
    f"{op}_int8" for op in ("tanh", "sigmoid", "silu", "gelu", "log", "log1p", "sqrt", "rsqrt")
]
BINARY = ["add_int8", "mul_int8", "div_int8"]

# Each quirk, the cause that it should be given (None: it is outside the table), and where.
FAULTS = [
    ("rounds twice", "double-rounding", WEIGHTED),
    ("floors", "floors", [*WEIGHTED, "add_int8", "mul_int8"]),
    ("plain shift", "floors", ["conv2d_int8", "mul_int8"]),
    ("wraps", "wraps", [*WEIGHTED, "add_int8", "mul_int8"]),
    ("clamps first", "clamp-ignores-zero-point", [*WEIGHTED, "add_int8", "mul_int8"]),
    ("stops at -127", "range-127", [*WEIGHTED, "add_int8", "mul_int8"]),
    ("pmaddubsw", "int16-saturation", WEIGHTED),
    ("no correction", "zero-point-correction", [*WEIGHTED, *BINARY]),
    ("first scale", "scale-index", [*WEIGHTED, *BINARY]),
    ("no bias", "bias", [*WEIGHTED, "conv1d_w8a32", "conv2d_float"]),
    ("bias by the weight's scale", "bias", ["linear_w8a32", "conv1d_w8a32"]),
    ("pads with 0", "padding-value", WEIGHTED[1:]),
    ("short K", "tail", ["linear_int8", "conv2d_int8", "conv1d_w8a32", "conv2d_float"]),
    ("reads channels-last", "layout", ["conv2d_int8", "conv1d_w8a32", "conv2d_float"]),
    ("flips the kernel", "layout", ["conv2d_int8", "conv1d_float"]),
    ("cycles", "layout", ["add_float", "mul_float", "div_float"]),
    ("short tail", "tail", ["add_float", "div_int8", "tanh_float", "sigmoid_int8"]),
    ("f16 operands", "narrow-operands", ["conv2d_float", "mul_float", "tanh_float"]),
    ("relu at code 0", "clamp-ignores-zero-point", ["relu_int8"]),
    ("table off by one", "table-index", TABLES),
    (
        "naive exp",
        "activation-overflow",
        [f"{op}_float" for op in ("tanh", "sigmoid", "silu", "gelu")],
    ),
    ("naive exp", "activation-overflow", ["tanh_int8", "sigmoid_int8"]),
    ("tanh gelu", "gelu-form", ["gelu_float"]),
    ("log of a sum", "inexact-function", ["log1p_float"]),
]
