"""Convolution and pooling."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from opgauge.package.dtypes import F32


def _each(values, rank):
    return np.broadcast_to(values, rank)


def _padded(x, before, after, fill):
    """On the last axes. A negative amount crops."""
    sides = [(0, 0)] * (x.ndim - len(before)) + list(zip(before, after, strict=True))
    x = np.pad(x, np.maximum(sides, 0), constant_values=fill)
    return x[tuple(slice(max(-low, 0), high if high < 0 else None) for low, high in sides)]


def _windows(x, size, stride, dilation):
    """[..., *image] as [..., *positions, taps]."""
    rank = len(size)
    view = sliding_window_view(x, tuple((size - 1) * dilation + 1), tuple(range(-rank, 0)))
    view = view[..., *(slice(None, None, step) for step in (*stride, *dilation))]
    return view.reshape(*view.shape[:-rank], -1)


def _transposed_windows(x, size, stride, padding, dilation, extra):
    """For each output, the input that each tap would have scattered there, or zero."""
    spaced = np.zeros((*x.shape[:2], *((np.array(x.shape[2:]) - 1) * stride + 1)), F32)
    spaced[..., *(slice(None, None, step) for step in stride)] = x
    margin = (size - 1) * dilation - padding
    spaced = _padded(spaced, margin, margin + extra, 0)
    return _windows(spaced, size, np.ones_like(size), dilation)[..., ::-1]


def convolution(k, x, weight, bias, stride, padding, dilation, transposed, extra, groups):
    size, rank = np.array(weight.shape[2:]), weight.ndim - 2
    stride, padding, dilation, extra = (_each(v, rank) for v in (stride, padding, dilation, extra))
    x = k.step("image", x)
    if transposed:
        windows = _transposed_windows(x, size, stride, padding, dilation, extra)
        weight = weight.reshape(groups, -1, weight.shape[1], size.prod()).swapaxes(1, 2)
    else:
        x = _padded(x, padding, padding, k.step("padding", 0))
        windows = _windows(x, size, stride, dilation)
    batch, channels, *positions, taps = windows.shape
    terms = channels // groups * taps
    patches = np.moveaxis(windows, 1, -2).reshape(-1, groups, terms).swapaxes(0, 1)
    patches, filters = k.step("activations", patches), weight.reshape(groups, -1, terms)
    y = k.step("sums", k.dot(patches, filters), x=patches, w=filters)
    y = y.swapaxes(0, 1).reshape(batch, *positions, -1)
    if bias is not None:
        y = k.step("before bias", y) + k.step("bias", bias)
    return np.moveaxis(y, -1, 1)


def _pooled(x, size, stride, padding, dilation, ceil, fill, beyond):
    """The windows of a 2-D pooling. Only `ceil` reaches past the padding, and finds `beyond`."""
    size, stride, padding, dilation = (
        _each(v, 2) for v in (size, stride or size, padding, dilation)
    )
    image, span = np.array(x.shape[-2:]), (size - 1) * dilation + 1
    last = (image + 2 * padding - span + ceil * (stride - 1)) // stride
    last -= ceil & (last * stride >= image + padding)
    x = _padded(x, padding, padding, fill)
    x = _padded(x, (0, 0), last * stride + span - x.shape[-2:], beyond)
    return _windows(x, size, stride, dilation)


def average_pool(k, x, size, stride, padding, ceil, count_padding, divisor):
    geometry = (size, stride, padding, 1, ceil)
    counts = _pooled(np.ones(x.shape[-2:], F32), *geometry, count_padding, 0).sum(-1)
    return k.sum(_pooled(x, *geometry, 0, 0)) / (divisor or counts)


def max_pool(k, x, *geometry):
    fill = k.step("pool padding", -np.inf)
    windows = k.step("candidates", _pooled(x, *geometry, fill, -np.inf))
    places = _pooled(np.arange(x.shape[-2] * x.shape[-1]).reshape(x.shape[-2:]), *geometry, -1, -1)
    places = np.broadcast_to(places[..., : windows.shape[-1]], windows.shape)
    largest = windows.max(-1, keepdims=True)
    first = (((windows == largest) | np.isnan(windows)) & (places >= 0)).argmax(-1, keepdims=True)
    return largest[..., 0], np.take_along_axis(places, first, -1)[..., 0]


OPS = {
    "aten.convolution.default": convolution,
    "aten.avg_pool2d.default": average_pool,
    "aten.max_pool2d_with_indices.default": max_pool,
}
