"""Ops that move elements by indices or in blocks, which formats share and ATen spells otherwise."""

import math
from collections.abc import Sequence

import numpy as np

from opgauge.models import aten
from opgauge.models.tensor import INT64, Tensor, call, constant, require_modest


def _flat_places(indices: Tensor, sizes: Sequence[int]) -> Tensor:
    """`indices` has an index into each of `sizes` along its last axis."""
    places = aten.full(indices.shape[:-1], 0, INT64)
    for number, size in enumerate(sizes):
        places = places * size + aten.from_the_start(aten.select(indices, -1, number), size)
    return places


def gather_nd(x: Tensor, indices: Tensor, batch_axes: int = 0) -> Tensor:
    end = batch_axes + indices.shape[-1]
    batch, indexed = x.shape[:batch_axes], x.shape[batch_axes:end]
    starts = np.arange(math.prod(batch)) * math.prod(indexed)
    starts = starts.reshape([*batch, *[1] * (indices.ndim - 1 - batch_axes)])
    places = _flat_places(indices, indexed) + constant(starts, INT64)
    return aten.take(aten.reshape(x, [math.prod(x.shape[:end]), *x.shape[end:]]), 0, places)


def scatter(x: Tensor, axis: int, indices: Tensor, updates: Tensor, how: str | None) -> Tensor:
    """`how` is sum, prod, amax or amin, or None to overwrite."""
    args = {"self": x, "dim": axis, "index": aten.from_the_start(indices, x.shape[axis])}
    if how is None:
        return call("aten.scatter.src", **args, src=updates)
    return call("aten.scatter_reduce.two", **args, src=updates, reduce=how, include_self=True)


def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, how: str | None) -> Tensor:
    rows = aten.flattened(x, indices.shape[-1])
    places = aten.reshape(_flat_places(indices, x.shape[: indices.shape[-1]]), [-1, 1])
    updates = aten.reshape(updates, [places.size, rows.shape[1]])
    return aten.reshape(scatter(rows, 0, aten.expand(places, updates.shape), updates, how), x.shape)


def gather_elements(x: Tensor, axis: int, indices: Tensor) -> Tensor:
    index = aten.from_the_start(indices, x.shape[axis])
    return call("aten.gather.default", self=x, dim=axis, index=index, sparse_grad=False)


def one_hot(indices: Tensor, depth: int, on: Tensor, off: Tensor, axis: int) -> Tensor:
    require_modest([indices.size, depth])
    classes = constant(np.arange(depth), indices.dtype)
    chosen = aten.compare("eq", aten.unsqueeze(indices, -1), classes)
    return aten.moveaxis(aten.where(chosen, on, off), -1, axis)


def reverse_sequences(x: Tensor, lengths: Tensor, time_axis: int, batch_axis: int) -> Tensor:
    times, ends = np.arange(x.shape[time_axis])[:, None], lengths.array.astype(np.int64)
    table = np.where(times < ends, ends - 1 - times, times)  # [time, batch]
    table = table if time_axis < batch_axis else table.T
    others = tuple(axis for axis in range(x.ndim) if axis not in (time_axis, batch_axis))
    places = np.broadcast_to(np.expand_dims(table, others), x.shape)
    return gather_elements(x, time_axis, constant(places))


def rearranged(x: Tensor, split: Sequence[int], order: Sequence[int], to: Sequence[int]) -> Tensor:
    return aten.reshape(aten.permute(aten.reshape(x, split), order), to)


def counting(start: Tensor, limit: Tensor, step: Tensor) -> Tensor:
    count = max(math.ceil((limit.item() - start.item()) / step.item()), 0)
    require_modest([count])
    if start.dtype.kind in "iu" or not count:
        return start.like(np.arange(count)) * step + start
    # A kernel may add the step again and again, which this sum allows for.
    terms = aten.cat([aten.reshape(start, [1]), aten.expand(step, [count - 1])], 0)
    return aten.scan("cumsum", terms, 0, False, False)
