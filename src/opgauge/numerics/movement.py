"""Moving the elements of several tensors, or by indices. Each keeps the error that it had."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from opgauge.numerics.value import Value, all_slack, nonzero, promoted
from opgauge.package.dtypes import Array

# For one call. Takes the tensors to move, and then the indices or masks.
Move: TypeAlias = Callable[..., Array]


def move(function: Move, tensors: Sequence[Value], keys: Sequence[Value] = ()) -> Value:
    """`function` must only copy elements, or put zeros between them."""
    given = [*tensors, *keys]
    calls, rough = max(len(x.center) for x in given), any(x.rough for x in given)
    pending = all(x.pending for x in tensors)
    # An element may be copied to many places, where its error does not average out.
    tensors = [all_slack(x if pending else x.held()) for x in tensors]

    def moved(arrays: Sequence[Any], places: Sequence[Array]) -> Array:
        whole = zip([*arrays, *places], given, strict=True)
        operands = [np.broadcast_to(array, (calls, *x.shape)) for array, x in whole]
        return np.stack([function(*(a[call, ...] for a in operands)) for call in range(calls)])

    places = [key.center.astype(np.bool_ if key.dtype == np.bool_ else np.int64) for key in keys]
    center = moved([x.center for x in tensors], places)
    slack: Array | float = 0.0
    if not rough and any(nonzero(x.slack) for x in tensors):
        slack = moved([x.slack for x in tensors], places)
    if not rough and not all(key.exact for key in keys):
        # Where an index hangs on a tie, the result may be any element. Those places are found by
        # moving labels, once by the indices and once by others.
        labels = [np.arange(x.center.size).reshape(x.center.shape) + 1.0 for x in tensors]
        labels = [label + number / len(labels) for number, label in enumerate(labels)]
        others = [_other(place, key) for place, key in zip(places, keys, strict=True)]
        slack = np.where(moved(labels, places) != moved(labels, others), np.inf, slack)
    grids = {x.grid if x.is_codes else None for x in tensors}
    grid = grids.pop() if len(grids) == 1 else None
    return Value(center, promoted(*tensors), slack, 0.0, grid, pending, rough)


def _other(places: Array, key: Value) -> Array:
    other: Array = np.where(key.slack > 0, np.where(places > 0, places - 1.0, 1), places)
    return other.astype(places.dtype)


def joined(parts: Sequence[Value], axis: int) -> Value:
    """The parts of one result, put together again."""
    if len(parts) == 1:
        return parts[0]
    calls = max(len(part.center) for part in parts)

    def join(field: Callable[[Value], Any]) -> Any:
        if not any(isinstance(field(part), np.ndarray) or field(part) for part in parts):
            return 0.0
        return np.concatenate([np.broadcast_to(field(p), (calls, *p.shape)) for p in parts], axis)

    first, grid = parts[0], parts[0].grid
    if grid is not None and isinstance(grid.scale, np.ndarray):
        grid = grid._replace(scale=join(lambda part: part.grid.scale if part.grid else 0.0))
    center, slack, sigma = (
        join(lambda p: p.center),
        join(lambda p: p.slack),
        join(lambda p: p.sigma),
    )
    return Value(center, first.dtype, slack, sigma, grid, first.pending, first.rough)


def patches(x: Value, tables: Sequence[Array], fill: float = 0.0) -> Value:
    """The windows of a convolution or a pooling over the last axes, as [..., outputs..., taps].

    Each axis has a table [outputs, taps] of the indices that its windows read. Where an index
    lies outside the tensor, the window holds `fill`.
    """
    count = len(tables)

    def gather(array: Array) -> Array:
        for number, table in enumerate(tables):
            array = array.take(table, array.ndim - count + number, mode="clip")
        pairs = range(array.ndim - 2 * count, array.ndim)  # outputs, taps, outputs, taps...
        array = array.transpose(*range(pairs[0]), *pairs[::2], *pairs[1::2])
        return array.reshape(*array.shape[:-count], math.prod(array.shape[-count:]))

    outside = outside_of(tables, x.shape[-count:])
    windows = all_slack(x).map(gather)
    return windows.where(outside, fill) if outside.any() else windows


def outside_of(tables: Sequence[Array], sizes: Sequence[int]) -> Array:
    """Which taps of `patches` lie outside the tensor, as [outputs..., taps]."""
    masks = [(table < 0) | (table >= size) for table, size in zip(tables, sizes, strict=True)]
    return combined(masks, np.logical_or)


def combined(tables: Sequence[Array], combine: Callable[[Array, Array], Array]) -> Array:
    """From a table [outputs, taps] for each axis, one table [outputs..., taps] for all."""
    whole = tables[0]
    for table in tables[1:]:
        whole = combine(whole[..., None, :, None], table[:, None, :])
        whole = whole.reshape(*whole.shape[:-2], math.prod(whole.shape[-2:]))
    return whole
