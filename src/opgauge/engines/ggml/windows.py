"""Convolutions and pooling. ggml's have two axes, so one with a single axis gets a height of 1."""

from typing import Any

import numpy as np

from opgauge.engines.ggml.graph import Graph
from opgauge.engines.helpers.evaluating import Table
from opgauge.engines.helpers.geometry import POOLS, Window, window
from opgauge.engines.helpers.operations import Operation
from opgauge.errors import Unsupported
from opgauge.package.dtypes import F16, Array

_POOL_MAX, _POOL_AVERAGE = 0, 1


def _planar(op: Operation) -> Window:
    """Width first, as ggml's parameters come."""
    given = window(op)
    if len(given.size) > 2:
        raise Unsupported("windows with three axes")
    if -1 in op.output.shape:
        raise Unsupported("dynamic shapes")
    neutral = Window([1], [1], [0], [1], [0])
    return Window(*([*own[::-1], *rest][:2] for own, rest in zip(given, neutral, strict=True)))


def _as_image(x: Array) -> Array:
    return x if x.ndim == 4 else x[:, :, None]


def _convolution(
    g: Graph, op: Operation, input: Array, weight: Any, bias: Any, groups: int, **given: Any
) -> Array:
    _, stride, padding, dilation, output_padding = _planar(op)
    x, kernel = g.floats(_as_image(input)), _as_image(weight)
    if given["transposed"]:
        if groups > 1 or any(padding + output_padding) or max(dilation) > 1 or len(set(stride)) > 1:
            raise Unsupported("ggml's transposed convolution has one stride, and no other setting")
        y = g.op("conv_transpose_2d_p0", g.floats(kernel, F16), x, stride[0])
    elif groups == 1:
        y = g.op("conv_2d_direct", g.floats(kernel, F16), x, *stride, *padding, *dilation)
    elif weight.shape[:2] == (groups, 1):
        y = g.op("conv_2d_dw_direct", g.floats(kernel), x, *stride, *padding, *dilation)
    else:
        raise Unsupported("ggml's convolutions have one group, or one channel in each")
    y = y if bias is None else g.op("add", y, g.floats(bias.reshape(-1, 1, 1)))
    return g.run(y, op.output.shape, input.dtype)


def _pool(g: Graph, op: Operation, input: Array, **given: Any) -> Array:
    size, stride, padding, dilation, _ = _planar(op)
    if given["ceil_mode"] or given.get("divisor_override") is not None or max(dilation) > 1:
        raise Unsupported("ggml's pooling has no ceil mode, divisor or dilation")
    if any(padding) and not given.get("count_include_pad", True):
        raise Unsupported("ggml's average pooling always counts the padding")
    x = input if "2d" in op.name else np.expand_dims(input, -2)
    kind = _POOL_MAX if op.name.startswith("max") else _POOL_AVERAGE
    y = g.op("pool_2d", g.floats(x, F16), kind, *size, *stride, *padding)
    return g.run(y, op.output.shape, input.dtype)


_POOLING: Table = dict.fromkeys(POOLS, _pool)
OPS: Table = {"convolution": _convolution, **_POOLING}
