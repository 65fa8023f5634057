"""Convolutions of any rank: for each group, a dot product with the patches of the input."""

import math
from dataclasses import replace
from functools import reduce

import numpy as np

from opgauge.numerics.dot import Weights
from opgauge.numerics.movement import patches
from opgauge.numerics.value import Value
from opgauge.package.dtypes import Array
from opgauge.reference import layer, sliding
from opgauge.reference.choices import ROUNDED, UNROUNDED
from opgauge.reference.formula import formula
from opgauge.reference.maths import Maths
from opgauge.reference.weights import Weight


@formula("aten.convolution", channel_axis=1)
def convolution(
    m: Maths,
    x: Value,
    weight: Weight,
    bias: Value | None,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    transposed: bool,
    output_padding: list[int],
    groups: int,
) -> Value:
    kernel, rank = weight.shape[2:], len(weight.shape) - 2
    given = (sliding.for_each_axis(a, rank) for a in (stride, padding, dilation, output_padding))
    tables = []
    for size, taps, step, pad, gap, extra in zip(x.shape[2:], kernel, *given, strict=True):
        outputs = (size - 1) * step - 2 * pad + gap * (taps - 1) + extra + 1
        table = sliding.transposed if transposed else sliding.sliding
        tables.append(table(outputs if transposed else size, taps, step, pad, gap))
    if transposed:
        stored = weight
        weight = m.remember("filters", stored.source, lambda: _by_output(m, stored, groups))
    x, k = m.setting("layer input", x, image=True), math.prod(weight.shape[1:])
    m.report_sizes(x.shape[0] * math.prod(map(len, tables)), weight.shape[0], k)
    # PyTorch's transposed convolution adds each tap's products to a 16-bit output in turn.
    by_taps = transposed and m.is_narrow and m.choose("taps", (UNROUNDED, ROUNDED)) == ROUNDED
    row = len(x.center) * x.shape[0] * groups * k * math.prod(map(len, tables[1:]))
    row = row if m.scope.window.sizes.keys().isdisjoint(range(-rank, 0)) else 0

    def some_rows(m: Maths) -> Value:
        return _some_rows(m, x, weight, bias, tables, groups, by_taps)

    return m.in_bands(-rank, len(tables[0]), row, some_rows)


def _by_output(m: Maths, weight: Weight, groups: int) -> Weight:
    """A transposed convolution stores its filters by input channel."""
    inputs, outputs, *kernel = weight.shape
    filters = weight.channels(m).as_values().reshape((groups, inputs // groups, *kernel, outputs))
    filters = filters.moveaxis(-1, -len(kernel) - 2)
    filters = filters.reshape((groups * outputs, inputs // groups, *kernel))
    return Weight(filters.shape, filters)


def _some_rows(
    m: Maths,
    x: Value,
    weight: Weight,
    bias: Value | None,
    tables: list[Array],
    groups: int,
    by_taps: bool,
) -> Value:
    rank, channels = len(tables), weight.shape[0]
    chosen = m.scope.window.indices.get(-rank - 1)
    # Some channels of a grouped convolution are each taken as a group of their own.
    needed = np.arange(groups) if chosen is None or groups == 1 else chosen // (channels // groups)
    tables = [table[m.indices(a, len(table))] for a, table in enumerate(tables, -rank)]
    columns = m.remember("patches", x, lambda: _columns(m, x, tables, groups, needed))
    flat = m.remember("weights", weight.source, lambda: weight.channels(m, chosen))
    filters: Weights = flat.map(lambda a: a.reshape(len(a), len(needed), -1, a.shape[-1]))
    bias = layer.bias_of(m, bias, chosen, x, weight, flat)
    bias = bias and bias.reshape((len(needed), 1, -1))
    if by_taps:
        y = _tap_by_tap(m, columns, filters.value, weight.shape[1])
        y = y if bias is None else y + bias
    else:
        y = m.dot(columns, filters, bias)
    y = y.moveaxis(-1, -2).reshape((y.shape[0], flat.value.shape[0], *map(len, tables)))
    return layer.as_accumulators(y, x, weight, chosen, -rank - 1)


def _tap_by_tap(m: Maths, columns: Value, filters: Value, channels: int) -> Value:
    taps = (slice(first, first + channels) for first in range(0, columns.shape[-1], channels))
    sums = (m.dot(columns[..., tap], filters[..., tap]).rounded(m.scope.format) for tap in taps)
    return reduce(lambda total, one: (total + one).rounded(m.scope.format), sums)


def _columns(m: Maths, x: Value, tables: list[Array], groups: int, needed: Array) -> Value:
    """[batch, groups, positions, taps * channels]."""
    rank = len(tables)
    members = m.setting("channels of groups", np.arange(x.shape[1]).reshape(groups, -1))
    images = m.crop(x, but=range(-rank - 1, 0))
    windows = patches(images, tables, m.setting("padding", 0.0, x=x, tables=tables))
    windows = windows.map(lambda a: np.moveaxis(a.take(members[needed], 2), 3, -1))
    batch, positions = images.shape[0], math.prod(map(len, tables))
    kernel = [table.shape[1] for table in tables]
    windows = windows.reshape((batch, len(needed), positions, *kernel, members.shape[1]))
    windows = m.setting("patches", windows, rank=rank)
    k = math.prod(kernel) * members.shape[1]
    return replace(windows.reshape((batch, len(needed), positions, k)), grid=x.grid)


@formula("aten.col2im")
def col2im(
    m: Maths,
    x: Value,
    output_size: list[int],
    kernel_size: list[int],
    dilation: list[int],
    padding: list[int],
    stride: list[int],
) -> Value:
    """Each output is the sum of the taps that fall on it."""
    axes = list(zip(output_size, kernel_size, stride, padding, dilation, strict=True))
    blocks, taps = [len(sliding.sliding(*axis)) for axis in axes], math.prod(kernel_size)
    images = x.reshape((*x.shape[:-2], x.shape[-2] // taps, taps, *blocks))
    windows = patches(images, [sliding.transposed(*axis) for axis in axes])
    return m.sum_in_place(windows.map(lambda a: a.diagonal(axis1=-4, axis2=-1)))[..., 0]
