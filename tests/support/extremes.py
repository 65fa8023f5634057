"""Seeded float methods with ordinary and extreme data, made without torch.

Values are scaled down by powers of two where a result, or a sum in any order, could overflow.
"""

import math
from functools import partial

import numpy as np

from opgauge.package.dtypes import F16, METHOD_DTYPES
from tests.support.extreme_data import ACTIVATIONS, WEIGHTS, normal, pick
from tests.support.graph_draft import Draft

LONG = (3969, 3969, 3969, 3969, 3969, 16384, 16384, 131072)
LONG_SHARE = 0.04


def generate(seed):
    """A method and its inputs. The name gives the op, the kind of data, the seed and the dtype."""
    rng = np.random.default_rng(seed)
    op, build = pick(rng, *BUILDERS)
    suffix, kind = pick(rng, "f32", "f32", "f16", "bf16"), pick(rng, *ACTIVATIONS)
    draw = Draw(rng, METHOD_DTYPES[suffix], kind)
    build(draw)
    return draw.finish(f"{op}-{kind.__name__}-{seed}_{suffix}")


def package_name(method):
    """The name of the catalog's package for the op of a generated method."""
    return f"{method.name.split('-')[0]}_float"


def within(x, limit, size=None):
    """Halved until `size`, which is its largest magnitude unless given, is at most `limit`."""
    size = abs(x).max() if size is None else size
    return x if size <= limit else np.ldexp(x, -math.ceil(math.log2(size / limit)))


class Draw(Draft):
    def __init__(self, rng, dtype, kind):
        super().__init__(dtype)
        self.rng, self.kind, self.pick = rng, kind, partial(pick, rng)
        self.limit = 16000 if dtype == F16 else 1e30
        self.long = rng.random() < LONG_SHARE

    def size(self, most=9):
        """Of an axis that is not summed."""
        return int(self.rng.integers(1, (min(most, 3) if self.long else most) + 1))

    def length(self):
        """Of the axis that is summed."""
        if self.long:
            return self.pick(*LONG)
        return self.pick(self.size(8), self.size(70), self.size(70), 32, 64, 256, self.size(800))

    def rows(self, *shape, limit=math.inf):
        return within(self.kind(self.rng, shape), min(limit, self.limit))

    def weights(self, n, k, largest):
        """For inputs up to `largest`."""
        w = self.pick(*WEIGHTS)(self.rng, (n, k)) * self.pick(1, k**-0.5, k**-0.5, 1 / k)
        w = within(w, 1000)
        return within(w, self.limit, largest * abs(w).sum(-1).max())

    def bias(self, n):
        return self.pick(None, normal(self.rng, n) * self.pick(0.01, 1, 1))


def linear(d, depth=1):
    *batch, k = shape = (*d.pick((), (), (), (2,)), d.size(), d.length())
    values = d.rows(*shape)
    x, largest = d.input(values), abs(values).max()
    for _ in range(depth):
        n = d.size(33)
        w, b = d.weights(n, k, largest), d.bias(n)
        parameters = {"weight": d.parameter(w), "bias": d.parameter(b)}
        x = d.call("aten.linear.default", (*batch, n), input=x, **parameters)
        k, largest = n, largest * abs(w).sum(-1).max() + 5


def chain(d):
    linear(d, d.pick(2, 3, 4, 5))


def bmm(d):
    batch, m, n, k = d.size(3), d.size(), d.size(17), d.length()
    a = d.rows(batch, m, k)
    b = d.weights(batch * n, k, abs(a).max()).reshape(batch, n, k).mT
    d.call("aten.bmm.default", (batch, m, n), self=d.input(a), mat2=d.input(b))


def convolution(d, rank):
    size, stride, padding = d.pick(1, 3, 3), d.pick(1, 1, 2), d.pick(0, 1)
    groups = 1 if d.long else d.pick(1, 1, 2, 3)
    channels = d.length() // size**rank if d.long else d.size(8)
    image = [size + d.size() - 1 for _ in range(rank)]
    batch, n = 1 if d.long else d.size(2), groups * d.size(5)
    x = d.rows(batch, groups * channels * math.prod(image)).reshape(batch, -1, *image)
    w = d.weights(n, channels * size**rank, abs(x).max()).reshape(n, channels, *[size] * rank)
    d.call(
        "aten.convolution.default",
        (batch, n, *((side + 2 * padding - size) // stride + 1 for side in image)),
        input=d.input(x),
        weight=d.parameter(w),
        bias=d.parameter(d.bias(n)),
        stride=[stride] * rank,
        padding=[padding] * rank,
        dilation=[1] * rank,
        transposed=False,
        output_padding=[0] * rank,
        groups=groups,
    )


def _along_an_axis(d, x):
    axis = d.pick(-1, -1, 0)
    return np.moveaxis(x, -1, axis), axis


def reduction(d, op):
    x, keep = d.rows(d.size(17), d.length()), d.pick(False, True)
    x, axis = _along_an_axis(d, within(x, d.limit, abs(x).sum(-1).max()))
    shape = x.sum(axis, keepdims=keep).shape
    d.call(op, shape, self=d.input(x), dim=[axis], keepdim=keep, dtype=None)


def softmax(d):
    x, axis = _along_an_axis(d, d.rows(d.size(), d.length()))
    d.call("aten._softmax.default", x.shape, self=d.input(x), dim=axis, half_to_float=False)


def _norm_arguments(d):
    m, n = d.size(), d.length()
    x, weight = d.input(d.rows(m, n, limit=1e15)), d.pick(None, 1 + normal(d.rng, n) / 4)
    return m, n, {"input": x, "normalized_shape": [n], "weight": d.parameter(weight)}


def layer_norm(d):
    m, n, args = _norm_arguments(d)
    args.update(bias=d.parameter(d.bias(n)), eps=d.pick(1e-5, 1e-6))
    d.call("aten.native_layer_norm.default", (m, n), (m, 1), (m, 1), **args)


def rms_norm(d):
    m, n, args = _norm_arguments(d)
    d.call("aten.rms_norm.default", (m, n), **args, eps=d.pick(1e-5, 1e-6))


def attention(d):
    heads, queries, keys = 1 if d.long else d.size(3), d.size(), d.length()
    width = 4 if d.long else d.pick(4, 8, 13, 32)

    def tensor(count):
        """Extreme along the tokens or along the width, or else ordinary."""
        way = d.pick("tokens", "width", None)
        if way == "tokens":
            return d.rows(1, heads, width, count, limit=1e12).mT
        shape = (1, heads, count, width)
        return d.rows(*shape, limit=1e12) if way else normal(d.rng, shape)

    d.call(
        "aten.scaled_dot_product_attention.default",
        (1, heads, queries, width),
        query=d.input(tensor(queries)),
        key=d.input(tensor(keys)),
        value=d.input(tensor(keys)),
        attn_mask=None,
        dropout_p=0.0,
        is_causal=not d.long and d.pick(False, True),
        scale=None,
        enable_gqa=False,
    )


def average_pool(d):
    size = math.isqrt(d.length()) if d.long else d.pick(2, 3, 3, 7)
    stride, padding, channels = d.pick(1, 2, size), d.pick(0, 0, 1), d.size(4)
    image = [size + d.size() - 1 for _ in range(2)]
    x = d.rows(1, channels, math.prod(image)).reshape(1, channels, *image)
    d.call(
        "aten.avg_pool2d.default",
        (1, channels, *((side + 2 * padding - size) // stride + 1 for side in image)),
        self=d.input(x),
        kernel_size=[size] * 2,
        stride=[stride] * 2,
        padding=[padding] * 2,
        ceil_mode=False,
        count_include_pad=d.pick(True, False),
        divisor_override=None,
    )


def unary(d, op):
    x = d.rows(d.size(), d.size(70), limit=1e12)
    if op == "exp":
        x = within(x, math.log(d.limit))
    elif op in ("log", "log1p", "sqrt", "rsqrt"):
        x = np.maximum(abs(x), 1e-7 if d.dtype == F16 else 1e-37)
    options = {"approximate": d.pick("none", "tanh")} if op == "gelu" else {}
    d.call(f"aten.{op}.default", x.shape, self=d.input(x), **options)


def binary(d, op):
    m, n = d.size(), d.size(70)
    limit = d.limit**0.5 if op in ("mul", "div") else d.limit
    a, b = d.rows(m, n, limit=limit), d.rows(d.pick(m, 1), n, limit=limit)
    if op == "div":
        b = np.copysign(np.maximum(abs(b), 1 / limit), b)
    options = {"alpha": 1} if op in ("add", "sub") else {}
    d.call(f"aten.{op}.Tensor", (m, n), self=d.input(a), other=d.input(b), **options)


UNARY = ("exp", "log", "log1p", "sqrt", "rsqrt", "tanh", "sigmoid", "silu", "gelu", "relu")
SUMMING = [
    ("linear", linear),
    ("linear", linear),
    ("linear", chain),
    ("bmm", bmm),
    ("conv1d", partial(convolution, rank=1)),
    ("conv2d", partial(convolution, rank=2)),
    ("sum", partial(reduction, op="aten.sum.dim_IntList")),
    ("mean", partial(reduction, op="aten.mean.dim")),
    ("softmax", softmax),
    ("layer_norm", layer_norm),
    ("rms_norm", rms_norm),
    ("sdpa", attention),
    ("avg_pool2d", average_pool),
]
BUILDERS = [
    *SUMMING * 4,
    *((op, partial(unary, op=op)) for op in UNARY),
    *((op, partial(binary, op=op)) for op in ("add", "sub", "mul", "div")),
]
