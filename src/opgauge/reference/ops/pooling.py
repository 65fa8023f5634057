"""Max and average pooling, plain and adaptive, in one to three dimensions."""

import math
from functools import partial

import numpy as np

from opgauge.numerics.movement import combined, outside_of, patches
from opgauge.numerics.selection import largest, place_of_largest
from opgauge.numerics.value import Value
from opgauge.package.dtypes import Array
from opgauge.reference import open_nan, sliding
from opgauge.reference.formula import formula
from opgauge.reference.maths import Maths

Sizes = int | list[int]


def _tables(x: Value, rank: int, ceil: bool, *given: Sizes) -> list[Array]:
    kernel, stride, padding, dilation = (sliding.for_each_axis(g, rank) for g in given)
    axes = zip(x.shape[-rank:], kernel, stride or kernel, padding, dilation, strict=True)
    return [sliding.sliding(*axis, ceil) for axis in axes]


def _adaptive(x: Value, rank: int, output_size: Sizes) -> list[Array]:
    sizes = zip(x.shape[-rank:], sliding.for_each_axis(output_size, rank), strict=True)
    return [sliding.adaptive(size, outputs) for size, outputs in sizes]


def _in_window(m: Maths, x: Value, tables: list[Array]) -> tuple[Value, list[Array]]:
    rank = len(tables)
    cropped = [table[m.indices(axis, len(table))] for axis, table in enumerate(tables, -rank)]
    return m.crop(x, but=range(-rank, 0)), cropped


def _largest(m: Maths, x: Value, tables: list[Array]) -> tuple[Value, Value]:
    """The indices count within one channel."""
    (x, tables), plane = _in_window(m, x, tables), x.shape[-len(tables) :]
    windows = m.setting("candidates", patches(x, tables, m.setting("pool padding", -np.inf, x=x)))
    windows = open_nan.as_lowest(m, windows)
    places = [
        table.clip(0, size - 1) * math.prod(plane[axis + 1 :])
        for axis, (table, size) in enumerate(zip(tables, plane, strict=True))
    ]
    return largest(windows)[..., 0], place_of_largest(windows, combined(places, np.add))[..., 0]


def _max_pool(
    rank: int,
    m: Maths,
    x: Value,
    kernel_size: Sizes,
    stride: Sizes,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
) -> tuple[Value, Value]:
    return _largest(m, x, _tables(x, rank, ceil_mode, kernel_size, stride, padding, dilation))


def _adaptive_max_pool(rank: int, m: Maths, x: Value, output_size: Sizes) -> tuple[Value, Value]:
    return _largest(m, x, _adaptive(x, rank, output_size))


def _avg_pool(
    rank: int,
    m: Maths,
    x: Value,
    kernel_size: Sizes,
    stride: Sizes,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Value:
    x, tables = _in_window(m, x, _tables(x, rank, ceil_mode, kernel_size, stride, padding, 1))
    pads, plane = sliding.for_each_axis(padding, rank), x.shape[-rank:]
    inside = (~outside_of(tables, plane)).sum(-1)
    # With ceil_mode a window may reach past the padding, and that part never counts.
    shifted = [table + pad for table, pad in zip(tables, pads, strict=True)]
    with_padding = [n + 2 * pad for n, pad in zip(plane, pads, strict=True)]
    padded = (~outside_of(shifted, with_padding)).sum(-1)
    windows = patches(x, tables, m.setting("padding", 0.0, x=x, tables=tables))
    divisor = divisor_override or (padded if count_include_pad else inside)
    counts = {"inside": inside, "padded": padded, "kernel": windows.shape[-1]}
    divisor = m.setting("divisor", m.setting("pool divisor", divisor, **counts))
    return m.sum(windows)[..., 0] / m.tensor(divisor)


def _adaptive_avg_pool(rank: int, m: Maths, x: Value, output_size: Sizes) -> Value:
    x, tables = _in_window(m, x, _adaptive(x, rank, output_size))
    windows = patches(x, tables)
    if rank == 3:  # there PyTorch sums in the dtype, and divides by each size in turn
        total = m.loosely_rounded_steps(m.sum_in_place(windows)[..., 0], 2)
    else:
        total = m.sum(windows)[..., 0]
    return total / m.tensor((~outside_of(tables, x.shape[-rank:])).sum(-1))


for _rank in (1, 2, 3):
    for _names, _function in {
        ("max_pool{}d", "max_pool{}d_with_indices"): _max_pool,
        ("adaptive_max_pool{}d",): _adaptive_max_pool,
        ("avg_pool{}d",): _avg_pool,
        ("adaptive_avg_pool{}d", "_adaptive_avg_pool{}d")[: min(_rank, 2)]: _adaptive_avg_pool,
    }.items():
        _ops = (f"aten.{name.format(_rank)}" for name in _names)
        formula(*_ops, channel_axis=-1 - _rank)(partial(_function, _rank))  # type: ignore[arg-type, operator, misc]
