"""Ops that join tensors, or move elements by an index or a mask."""

from typing import Any

import numpy as np

from opgauge.numerics.movement import move
from opgauge.numerics.value import Value
from opgauge.package.dtypes import Array
from opgauge.reference.formula import formula
from opgauge.reference.maths import Maths
from opgauge.reference.ops.views import along


@formula("aten.cat")
def cat(m: Maths, tensors: list[Value], dim: int = 0) -> Value:
    """torch skips an empty vector, whatever the rank of the others."""
    parts = [x for x in tensors if x.shape != (0,)] or tensors
    return move(lambda *arrays: np.concatenate(arrays, dim), parts)


@formula("aten.stack")
def stack(m: Maths, tensors: list[Value], dim: int = 0) -> Value:
    return move(lambda *arrays: np.stack(arrays, dim), tensors)


@formula("aten.index_select")
def index_select(m: Maths, x: Value, dim: int, index: Value) -> Value:
    return move(lambda a, at: a.take(at.ravel(), dim) if a.ndim else a, [x], [index])


@formula("aten.repeat_interleave")
def repeat_interleave(
    m: Maths,
    repeats: Value,
    x: Value | None = None,
    dim: int | None = None,
    output_size: int | None = None,
) -> Value:
    """Without `x`, it repeats the numbers from 0 on."""
    if x is None:
        x = repeats.like(np.arange(repeats.shape[0], dtype=np.float64)[None])
    return move(lambda a, times: a.repeat(times.astype(np.int64), dim), [x], [repeats])


def reached(index: Array, dim: int) -> tuple[Array, ...]:
    """The subscript of the elements that `gather` and `scatter` take by `index`."""
    places: list[Array] = list(np.indices(index.shape, sparse=True))
    places[dim] = index
    return tuple(places)


@formula("aten.gather")
def gather(m: Maths, x: Value, dim: int, index: Value) -> Value:
    return move(lambda a, at: a[reached(at, dim)], [x], [index])


def subscript(indices: list[Value | None], given: tuple[Array, ...]) -> tuple[Any, ...]:
    """`given` has an array for each index that is not None."""
    arrays = iter(given)
    return tuple(slice(None) if index is None else next(arrays) for index in indices)


@formula("aten.index")
def indexed(m: Maths, x: Value, indices: list[Value | None]) -> Value:
    return move(lambda a, *at: a[subscript(indices, at)], [x], list(filter(None, indices)))


def written(target: Array, places: Any, values: Array) -> Array:
    result = target.copy()
    result[places] = values
    return result


@formula("aten.slice_scatter")
def slice_scatter(
    m: Maths,
    x: Value,
    src: Value,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> Value:
    return move(lambda a, new: written(a, along(x, dim, slice(start, end, step)), new), [x, src])


@formula("aten.select_scatter")
def select_scatter(m: Maths, x: Value, src: Value, dim: int, index: int) -> Value:
    return move(lambda a, new: written(a, along(x, dim, index), new), [x, src])


@formula("aten.index_copy")
def index_copy(m: Maths, x: Value, dim: int, index: Value, source: Value) -> Value:
    return move(lambda a, new, at: written(a, along(x, dim, at), new), [x, source], [index])


@formula("aten.masked_scatter")
def masked_scatter(m: Maths, x: Value, mask: Value, source: Value) -> Value:
    def filled(a: Array, new: Array, chosen: Array) -> Array:
        a, chosen = np.broadcast_arrays(a, chosen)
        return written(a, chosen, new.ravel()[: chosen.sum()])

    return move(filled, [x, source], [mask])


@formula("aten.scatter")
def scatter(
    m: Maths, x: Value, dim: int, index: Value, src: Value | None = None, value: Value | None = None
) -> Value:
    def scattered(a: Array, new: Array, at: Array) -> Array:
        return written(a, reached(at, dim), new[tuple(map(slice, at.shape[: new.ndim]))])

    return move(scattered, [x, src or value or x], [index])
