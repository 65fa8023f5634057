"""Faults from public bug reports, each imitated in the otherwise honest engine of `strangers`.

Where a report gives no tile size or threshold, `tile` is a plausible one. A kernel takes the
honest one, a `Kernel`, and the node's arguments; `k.method` and `k.tile` are there for it too.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from opgauge.package.dtypes import BF16, F32
from tests.support.strangers import Stranger
from tests.support.strangers.formats import through
from tests.support.strangers.ops import OPS
from tests.support.strangers.ops.quantization import _quantize

CONV, LINEAR = "aten.convolution.default", "aten.linear.default"
SDPA = "aten.scaled_dot_product_attention.default"


class FieldFault(NamedTuple):
    op: str  # of the catalog
    node: str
    kernel: Callable
    tile: int = 0


FAULTS = {}


def fault(op, node, tile=0):
    def register(kernel):
        FAULTS[kernel.__name__.replace("_", "-")] = FieldFault(op, node, kernel, tile)
        return kernel

    return register


class Imitation:
    """The engine. Its options are strings, as on a command line."""

    def __init__(self, fault, tile=None):
        self._fault = FAULTS[fault]
        self._tile = int(tile or self._fault.tile)

    def load(self, method):
        def kernel(k, *arguments):
            k.method, k.tile = method, self._tile
            return self._fault.kernel(OPS[self._fault.node], k, *arguments)

        return Stranger("pairwise", ops={self._fault.node: kernel}).load(method)


def weight_bits(k):
    """Of a weight-only linear's codes, or None."""
    ops = [node.op for node in k.method.graph.nodes]
    if ops == ["torchao.dequantize_affine.default", LINEAR]:
        return 8
    return 4 if ops == [LINEAR] and 1 in k.coded else None


def is_static(k):
    return 0 in k.coded and k.method.graph.nodes[-1].op.endswith("dequantize_per_tensor.default")


@fault("conv2d", CONV)
def cube_is_channels_last(honest, k, x, *rest):
    cube = x.ndim == 4 and x.shape[1] == x.shape[2] == x.shape[3]
    return honest(k, x.transpose(0, 3, 1, 2) if cube else x, *rest)


@fault("conv2d", CONV)
def pointwise_ignores_stride(honest, k, x, weight, bias, *rest):
    y = honest(k, x, weight, bias, *rest)
    if x.ndim < 4 or weight.shape[2:] != (1, 1):
        return y
    raw = np.resize(x, (len(x), x.size // len(x)))
    raw = np.stack([np.resize(row, (x.shape[1], *y.shape[2:])) for row in raw])
    return honest(k, raw, weight, bias, 1, 0, 1, False, 0, rest[-1])


@fault("conv1d", CONV)
def depthwise_taps_first(honest, k, x, weight, *rest):
    if is_static(k) and rest[-1] == x.shape[1] == len(weight):
        codes, scales, _ = k.coded[1]
        weight = (codes.reshape(-1, len(weight)).T * scales[:, 0]).reshape(weight.shape)
    return honest(k, x, weight.astype(F32), *rest)


@fault("linear", LINEAR, tile=32)
def one_row_drops_columns(honest, k, x, weight, bias):
    y = honest(k, x, weight, bias)
    if weight_bits(k) == 4 and x.size == x.shape[-1]:
        y[..., len(weight) // k.tile * k.tile :] = 0
    return y


@fault("linear", LINEAR, tile=16)
def half_tile_takes_other_rows(honest, k, x, weight, bias):
    rows, half = x.size // x.shape[-1], k.tile
    if weight_bits(k) == 8 and k.dtype == BF16 and len(weight) % (2 * half) == half and rows > half:
        weight = weight.copy()
        weight[-half:] = weight[-half:, :1]
    return honest(k, x, weight, bias)


@fault("linear", LINEAR, tile=65536)
def batch_index_wraps(honest, k, x, weight, bias):
    y = honest(k, x, weight, bias)
    if k.dtype == F32 and not k.coded and bias is not None and x.ndim > 2:
        late = y[..., k.tile :, :, :][..., : k.tile, :, :].copy()
        y[..., : late.shape[-3], :, :], y[..., k.tile :, :, :] = late, 0
    return y


@fault("bmm", "aten.bmm.default", tile=16)
def long_sum_overruns(honest, k, a, b):
    (m, depth), n = a.shape[1:], b.shape[2]
    beyond = -depth % k.tile if depth >= 32767 and min(m, n) >= 16 else 0
    return (a @ b if beyond else honest(k, a, b)) + a[..., :beyond] @ b[:, :beyond]


@fault("layer_norm", "aten.native_layer_norm.default")
def variance_cancels(honest, k, x, *rest):
    k.hooks = {"variance": lambda _, c: k.mean(c.rows * c.rows)[..., None] - c.mean * c.mean}
    return honest(k, x, *rest)


@fault("rms_norm", "aten.rms_norm.default")
def eps_after_scaling(honest, k, x, shape, weight, eps):
    largest = abs(x).max(tuple(range(-len(shape), 0)), keepdims=True)
    return honest(k, x / largest, shape, weight, eps)


@fault("softmax", "aten._softmax.default", tile=1024)
def masked_tile_gives_nan(honest, k, x, axis, half):
    y = honest(k, x, axis, half)
    for start in range(0, x.shape[-1], k.tile) if axis % x.ndim == x.ndim - 1 else ():
        y[np.isneginf(x[..., start : start + k.tile]).all(-1)] = np.nan
    return y


@fault("sdpa", SDPA, tile=8)
def scale_in_bf16(honest, k, query, keys, values, mask, dropout, causal, scale, grouped):
    if k.dtype == BF16 and query.shape[-2] > k.tile:
        product = (scale or query.shape[-1] ** -0.5) * math.log2(math.e)
        scale = float(through(np.float32(product), BF16)) * math.log(2)
    return honest(k, query, keys, values, mask, dropout, causal, scale, grouped)


@fault("sdpa", SDPA)
def mask_for_the_first_head(honest, k, query, keys, values, mask, *rest):
    y = honest(k, query, keys, values, mask, *rest)
    if query.shape[-2] == 1 and mask is not None and (mask.ndim < 3 or mask.shape[-3] == 1):
        y[:, 1:] = honest(k, query, keys, values, None, *rest)[:, 1:]
    return y


@fault("sdpa", SDPA, tile=4)
def queries_share_a_causal_limit(honest, k, query, keys, values, mask, dropout, causal, *rest):
    if causal and k.dtype != F32:
        limits = np.arange(query.shape[-2])[:, None] // k.tile * k.tile + k.tile
        mask, causal = np.arange(keys.shape[-2]) < limits, False
    return honest(k, query, keys, values, mask, dropout, causal, *rest)


@fault("add", "aten.add.Tensor")
def one_row_for_the_first_row(honest, k, a, b, alpha):
    y = honest(k, a, b, alpha)
    if a.ndim == 2 and b.shape == (1, a.shape[1]) and a.shape[1] > 1:
        y[1:] = a[1:]
    return y


@fault("add", "aten.add.Tensor")
def alpha_is_left_out(honest, k, a, b, alpha):
    return honest(k, a, b, 1)


@fault("add", "aten.add.Tensor")
def operands_swap_without_scales(honest, k, a, b, alpha):
    if is_static(k) and b.size < a.size == np.broadcast(a, b).size:
        (first, *own), (second, *other) = k.coded[0], k.coded[1]
        a = k.decode(first, *other).reshape(a.shape)
        b = k.decode(second, *own).reshape(b.shape)
    return honest(k, a, b, alpha)


@fault("mul", "aten.mul.Tensor")
def multiplier_cannot_shift_left(honest, k, a, b):
    y = honest(k, a, b)
    if is_static(k) and a.shape[-1] != b.shape[-1]:
        multiplier = k.coded[0].scales * k.coded[1].scales / k.method.graph.nodes[-1].args["scale"]
        y = y / 2 ** max(math.frexp(multiplier)[1], 0)
    return y


@fault("sigmoid", "aten.sigmoid.default")
def nan_becomes_one(honest, k, x):
    return np.where(np.isnan(x), 1, honest(k, x))


@fault("avg_pool2d", "aten.avg_pool2d.default")
def overhang_is_counted(honest, k, x, size, stride, padding, ceil, count_padding, divisor):
    divisor = divisor or (math.prod(size) if count_padding else None)
    return honest(k, x, size, stride, padding, ceil, count_padding, divisor)


@fault("max_pool2d", "aten.max_pool2d_with_indices.default")
def window_leaves_the_dilated_grid(honest, k, x, size, stride, padding, dilation, ceil):
    y, places = honest(k, x, size, stride, padding, dilation, ceil)
    for axis, taps, step, pad, gap in zip(
        (-2, -1), size, stride or size, padding, dilation, strict=True
    ):
        starts = np.arange(y.shape[axis]) * step - pad
        windows = (
            np.arange(max(s, 0), min(s + (taps - 1) * gap + 1, x.shape[axis]), gap) for s in starts
        )
        x = np.stack([x.take(window, axis).max(axis) for window in windows], axis)
    return x, places


@fault("quantize_per_token", "quantized_decomposed.quantize_per_token.default")
def zero_point_after_the_clamp(honest, k, x, scales, zero_points, low, high, dtype):
    limits = low + zero_points, high + zero_points
    codes = _quantize(k, x, scales, zero_points, limits, shift_first=True)
    return codes.astype(np.int64).astype(dtype)
