"""Seeded methods with odd shapes and attributes, to find an adapter's mistakes in translation.

Their data is mild, so that any engine's result is near the reference's.
"""

import numpy as np

from opgauge import drafts
from opgauge.drafts.ops.layers import transposed_size, window_count
from opgauge.numerics.value import Grid


class Dice:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def coin(self):
        return self.pick(False, True)

    def sizes(self, rank):
        return [self.pick(1, 1, 2, 3, 4, 5, 8) for _ in range(rank)]

    def shape(self, least=0, most=7):
        """Now and then empty."""
        shape = self.sizes(self.rng.integers(least, most + 1))
        shape = [min(size, 3) for size in shape] if len(shape) > 4 else shape
        return [0, *shape[1:]] if shape and self.rng.random() < 0.03 else shape

    def between(self, low, high, count):
        return self.rng.integers(low, np.add(high, 1), count).tolist()

    def data(self, *shape):
        return np.asarray(self.rng.uniform(-1, 1, shape))

    def positive(self, *shape):
        return np.asarray(self.rng.uniform(0.5, 2, shape))

    def maybe(self, *shape):
        return self.data(*shape) if self.coin() else None

    def broadcast_from(self, shape):
        return [self.pick(1, n, n) for n in shape[self.rng.integers(len(shape) + 1) :]]


def _function(d, op, scheme):
    x = (d.positive if "log" in op or "sqrt" in op else d.data)(*d.shape())
    return [x], {"approximate": d.pick("none", "tanh")} if op == "gelu" else {}


def _binary(d, op, scheme):
    shape = d.shape()
    operands = [d.data(*d.broadcast_from(shape)), d.positive(*d.broadcast_from(shape))]
    return operands, {"alpha": d.pick(1, 1, -1.5)} if op in ("add", "sub") else {}


def _reduction(d, op, scheme):
    shape = [size or 1 for size in d.shape()]
    axes = [axis - len(shape) * d.coin() for axis in range(len(shape)) if d.coin()]
    return [d.data(*shape), axes or list(range(len(shape))), d.coin()], {}


def _softmax(d, op, scheme):
    shape = d.shape(1)
    return [d.data(*shape), *d.between(-len(shape), len(shape) - 1, 1)], {}


def _norm(d, op, scheme):
    shape = [*d.shape(0, 4), d.pick(3, 8, 17)]
    [axes] = d.between(1, len(shape), 1)
    parameters = [d.maybe(*shape[-axes:]) for _ in range(1 + (op == "layer_norm"))]
    return [d.data(*shape), *parameters], {"axes": axes, "eps": d.pick(1e-5, 0.5)}


def _matrix(d, scheme):
    known = drafts.schemes()[scheme]
    width = max(known.least_width, known.width_step * d.pick(1, 2, 3, 17))
    return d.data(d.pick(1, 2, 5, 8, 19), width)


def _linear(d, op, scheme):
    weight = _matrix(d, scheme)
    return [d.data(*d.shape(0, 4), weight.shape[1]), weight, d.maybe(len(weight))], {}


def _embedding(d, op, scheme):
    weight = _matrix(d, scheme)
    indices = d.rng.integers(len(weight), size=d.shape(0, 5), dtype=d.pick(np.int32, np.int64))
    return [np.asarray(indices), weight], {}


def _bmm(d, op, scheme):
    batch, m, k, n = d.sizes(4)
    return [d.data(batch, m, k), d.data(batch, k, n)], {}


def _convolution(d, op, scheme):
    rank, groups, (ins, outs) = 1 + (op != "conv1d"), d.pick(1, 1, 2, 4, 8), d.sizes(2)
    sizes, kernel = d.between(1, 9, rank), d.between(1, 3, rank)
    stride, padding = d.between(1, 3, rank), d.between(0, 2, rank)
    dilation, ins = d.between(1, d.pick(1, 3), rank), d.pick(1, ins)
    given = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    axes, weight = [sizes, kernel, stride, padding, dilation], (outs * groups, ins, *kernel)
    if op == "conv_transpose2d":
        given["output_padding"] = d.between(0, np.maximum(stride, dilation) - 1, rank)
        counts, weight = map(transposed_size, *axes, given["output_padding"]), (ins * groups, outs)
        weight = (*weight, *kernel)
    else:
        counts = map(window_count, *axes)
    if min(counts) < 1:
        return _convolution(d, op, scheme)
    x = d.data(d.pick(1, 2), ins * groups, *sizes)
    return [x, d.data(*weight), d.maybe(outs * groups)], given


def _pooling(d, op, scheme):
    sizes, kernel, stride = d.between(1, 9, 2), d.between(1, 4, 2), d.between(1, 4, 2)
    padding, ceil = d.between(0, np.array(kernel) // 2, 2), d.coin()
    stride = d.pick(stride, stride, [])
    if min(map(window_count, sizes, kernel, stride or kernel, padding, [1, 1], [ceil] * 2)) < 1:
        return _pooling(d, op, scheme)
    given = {"ceil_mode": ceil}
    if op == "avg_pool2d":
        given |= {"count_include_pad": d.coin(), "divisor_override": d.pick(None, None, 3)}
    return [d.data(*d.sizes(d.pick(1, 2)), *sizes), kernel, stride, padding], given


def _attention(d, op, scheme):
    batch, heads, queries, keys, width, value_width = d.sizes(6)
    shared = d.pick(1, 1, 2)
    q = d.data(batch, heads * shared, queries, width)
    k, v = d.data(batch, heads, keys, width), d.data(batch, heads, keys, value_width)
    shape = [*d.broadcast_from(q.shape[:2]), d.pick(1, queries), keys]
    seen = (d.data(*shape) > 0) | (np.arange(keys) == 0)
    mask = d.pick(None, None, seen, np.where(seen, d.data(*shape), -np.inf))
    return [q, k, v, mask, mask is None and d.coin(), d.pick(None, -0.7)], {}


def _rope(d, op, scheme):
    batch, heads, tokens, pairs = d.sizes(4)
    x = d.data(batch, heads, tokens, 2 * pairs + d.pick(0, 0, 4))
    positions = d.rng.integers(50, size=(d.pick(1, batch), tokens))
    return [x, positions, d.positive(pairs), d.coin(), d.pick(1.0, 1.3)], {}


def _gru(d, op, scheme):
    (batch, steps, width, hidden), count, biases = d.sizes(4), d.pick(1, 2), d.pick(0, 2)
    layers = [
        [d.data(3 * hidden, n), d.data(3 * hidden, hidden)]
        + [d.data(3 * hidden) for _ in range(biases)]
        for n in [width, hidden][:count]
    ]
    x = d.data(*((batch, steps) if (batch_first := d.coin()) else (steps, batch)), width)
    return [x, d.data(count, batch, hidden), layers, batch_first], {}


def _codes(d, op, scheme):
    shape, dtype = d.shape("token" in op), np.dtype(d.pick("int8", "int8", "uint8", "int16"))
    point, limits = d.pick(0, 0, 5), d.pick(None, (0, 100))
    scaling = [0.0123, point]
    if "token" in op:
        rows = (*shape[:-1], 1)
        scaling = [d.positive(*rows).astype(np.float32) / 50, d.rng.integers(point + 1, size=rows)]
    if op.startswith("quantize"):
        return [d.data(*shape), *scaling, dtype, limits], {}
    return [np.asarray(d.rng.integers(100, size=shape), dtype), *scaling], {}


_MAKERS = {
    **dict.fromkeys(["exp", "gelu", "relu", "sigmoid", "silu", "tanh", "sqrt", "rsqrt"], _function),
    **dict.fromkeys(["log", "log2", "log10", "log1p", "relu6"], _function),
    **dict.fromkeys(["add", "sub", "mul", "div"], _binary),
    **dict.fromkeys(["sum", "mean", "amax"], _reduction),
    **dict.fromkeys(["layer_norm", "rms_norm"], _norm),
    **dict.fromkeys(["conv1d", "conv2d", "conv_transpose2d"], _convolution),
    **dict.fromkeys(["avg_pool2d", "max_pool2d"], _pooling),
    **{f"{way}quantize_per_{per}": _codes for way in ("", "de") for per in ("tensor", "token")},
    "bmm": _bmm,
    "embedding": _embedding,
    "gru": _gru,
    "linear": _linear,
    "rope": _rope,
    "sdpa": _attention,
    "softmax": _softmax,
}
PAIRS = [(op, s) for op in _MAKERS for s in drafts.schemes() if drafts.dtypes_under(op, s)]


def odd_draft(op, scheme, dtype, seed):
    d = Dice(seed)
    operands, attributes = _MAKERS[op](d, op, scheme)
    if drafts.schemes()[scheme].calibrated and not operands[0].size:  # nothing to calibrate on
        return odd_draft(op, scheme, dtype, seed + 2**32)
    # Some engines have no zero points.
    symmetric = scheme == "int8" and op in ("linear", "conv1d", "conv2d") and d.coin()
    grids = [Grid(1 / 120, 0), lambda grid: Grid(grid.scale * 4, 0)] if symmetric else ()
    return drafts.draft(op, scheme, dtype, *operands, name=f"s{seed}", grids=grids, **attributes)
