"""The C call for each int8 kernel. A rule takes the listing, the result and the op's arguments."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from opgauge.lowering.c.listing import Listing, Operand, View
from opgauge.lowering.c.literals import Code
from opgauge.lowering.int8.ops import kernels


def _quantize(c: Listing, y: View, x: Operand, inverse_scale: float, output: list[int]) -> View:
    return c.map("int8_quantize", x, y, float(inverse_scale), c.struct("codes", *output))


def _dequantize(c: Listing, y: View, x: Operand, scale: float, zero: int) -> View:
    return c.map("int8_dequantize", x, y, float(scale), zero)


def _lookup(c: Listing, y: View, x: Operand, table: torch.Tensor) -> View:
    return c.map("int8_lookup", x, y, c.array(table, "table"))


def _clamp(c: Listing, y: View, x: Operand, low: int, high: int) -> View:
    return c.map("int8_clamp", x, y, low, high)


def _permute(c: Listing, y: View, x: Operand, axes: list[int]) -> View:
    view = c.view(x)
    return c.copy(view.seen_as(view.layout.permute(axes)), y)


def _binary(kernel: str, c: Listing, y: View, a: Operand, b: Operand, *parameters: Any) -> View:
    zeros, factor, shift, output = parameters
    multipliers = factor if kernel == "int8_add" else (factor, 0)
    pair = c.struct("int8_pair", *multipliers, shift, *zeros, output)
    return c.call(kernel, pair, *c.broadcast(a, b, y))


def _layer(c: Listing, tensors: tuple[Any, ...], zero: int, output: list[int]) -> Code:
    arrays = map(c.array, tensors, ("weights", "bias", "multipliers", "shifts"))
    weight = tensors[0]
    return c.struct("int8_layer", *arrays, len(weight), weight.shape[-1], zero, output)


def _window(c: Listing, x: View, *spans: Any) -> Code:
    batch, height, width, channels = x.layout.shape
    return c.struct("window", batch, channels, *zip((height, width), *spans, strict=True))


def _linear(c: Listing, y: View, x: Operand, *args: Any) -> View:
    layer, rows = _layer(c, args[:4], *args[4:]), y.layout.numel() // y.layout.shape[-1]
    return c.call("int8_linear", layer, rows, c.dense(x), y)


def _conv(c: Listing, y: View, x: Operand, *args: Any) -> View:
    *tensors, size, stride, padding, dilation, zero, output = args
    image, kernel = c.dense(x), tensors[0].shape[1:3]
    layer = _layer(c, tuple(tensors), zero, output)
    window = _window(c, image, size, kernel, stride, padding, dilation)
    return c.call("int8_conv", layer, window, image, y)


def _max_pool(c: Listing, y: View, x: Operand, *spans: list[int]) -> View:
    image = c.dense(x)
    return c.call("int8_max_pool", _window(c, image, *spans), image, y)


def _average_pool(c: Listing, y: View, x: Operand, *args: Any) -> View:
    image, average = c.dense(x), c.struct("int8_average", *args[4:])
    return c.call("int8_average_pool", average, _window(c, image, *args[:4], (1, 1)), image, y)


def _around(x: View, axis: int) -> tuple[int, int, int]:
    """The number of values before an axis, along it and after it."""
    shape = x.layout.shape
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def _gather(c: Listing, y: View, x: Operand, axis: int, sources: torch.Tensor) -> View:
    dense = c.dense(x)
    blocks, size, run = _around(dense, axis)
    gather = c.struct("gather", c.array(sources, "sources"), blocks, size, len(sources), run)
    return c.call("int8_gather", gather, dense, y)


def _scale_channels(c: Listing, y: View, x: Operand, axis: int, *args: Any) -> View:
    lines, zero, output = args
    sizes = _around(y, axis) if len(lines) > 1 else (1, 1, y.layout.numel())
    how = c.struct("int8_lines", c.array(lines, "lines"), *sizes, zero, output)
    return c.call("int8_scale_channels", how, c.dense(x), y, in_place=True)


def _resample(c: Listing, y: View, x: Operand, *args: Any) -> View:
    image = c.dense(x)
    batch, *plane, channels = image.layout.shape
    axes = [(c.array(t, "taps"), n, *t.shape[:2]) for t, n in zip(args[:2], plane, strict=True)]
    how = c.struct("int8_resampling", batch, channels, *axes, *args[2:])
    return c.call("int8_resample", how, image, y)


def _softmax(kernel: str, c: Listing, y: View, x: Operand, *args: Any) -> View:
    table, factor, shift, output = args
    multipliers = (factor, 0) if kernel == "int8_softmax" else factor
    how = c.struct("int8_exponentials", c.array(table, "table"), *multipliers, shift, output)
    rows, width, _ = _around(y, y.layout.ndim - 1)
    return c.call(kernel, how, rows, width, c.dense(x), y, in_place=True)


RULES: dict[Any, Callable[..., View]] = {
    kernels.int8_quantize.default: _quantize,
    kernels.int8_dequantize.default: _dequantize,
    kernels.int8_lookup.default: _lookup,
    kernels.int8_clamp.default: _clamp,
    kernels.int8_permute.default: _permute,
    kernels.int8_add.default: partial(_binary, "int8_add"),
    kernels.int8_mul.default: partial(_binary, "int8_mul"),
    kernels.int8_div.default: partial(_binary, "int8_div"),
    kernels.int8_linear.default: _linear,
    kernels.int8_conv.default: _conv,
    kernels.int8_max_pool.default: _max_pool,
    kernels.int8_average_pool.default: _average_pool,
    kernels.int8_gather.default: _gather,
    kernels.int8_scale_channels.default: _scale_channels,
    kernels.int8_resample.default: _resample,
    kernels.int8_softmax.default: partial(_softmax, "int8_softmax"),
    kernels.int8_log_softmax.default: partial(_softmax, "int8_log_softmax"),
}
