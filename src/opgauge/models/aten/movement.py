"""Moving elements. A constant is moved at once, so that a weight stays a constant."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from opgauge.errors import Unsupported
from opgauge.models.aten.elementwise import cast, compare, where
from opgauge.models.tensor import INT64, Tensor, call, constant, require_modest


def reshape(x: Tensor, shape: Sequence[int]) -> Tensor:
    moved = x.array.reshape(shape)
    if moved.shape == x.shape or x.is_constant:
        return x if moved.shape == x.shape else Tensor(moved)
    return call("aten.view_copy.default", self=x, size=list(moved.shape))


def unsqueeze(x: Tensor, *axes: int) -> Tensor:
    return reshape(x, np.expand_dims(x.array, axes).shape)


def squeeze(x: Tensor, axes: Sequence[int] | None) -> Tensor:
    return reshape(x, x.array.squeeze(None if axes is None else tuple(axes)).shape)


def permute(x: Tensor, order: Sequence[int]) -> Tensor:
    order = [axis % x.ndim for axis in order]
    if order == list(range(x.ndim)):
        return x
    if x.stored is not None:
        dequantized: Tensor = x.stored.permuted(order).dequantized()
        return dequantized
    if x.is_constant:
        return Tensor(x.array.transpose(order))
    return call("aten.permute_copy.default", self=x, dims=order)


def moveaxis(x: Tensor, source: int, target: int) -> Tensor:
    order = [axis for axis in range(x.ndim) if axis != source % x.ndim]
    order.insert(target % x.ndim, source)
    return permute(x, order)


def transposed(x: Tensor) -> Tensor:
    """With its last two axes exchanged."""
    return moveaxis(x, -1, -2)


def expand(x: Tensor, shape: Sequence[int]) -> Tensor:
    require_modest(size := list(np.broadcast_shapes(x.shape, tuple(shape))))
    return call("aten.expand_copy.default", self=x, size=size, implicit=False)


def tile(x: Tensor, repeats: Sequence[int]) -> Tensor:
    require_modest([x.size, *repeats])
    return call("aten.repeat.default", self=x, repeats=list(repeats))


def flip(x: Tensor, *axes: int) -> Tensor:
    return call("aten.flip.default", self=x, dims=list(axes))


def sliced(x: Tensor, axis: int, start: int | None, stop: int | None, step: int = 1) -> Tensor:
    """As in Python, so the step may be negative."""
    axis, size = axis % x.ndim, x.shape[axis]
    kept = range(size)[start:stop:step]
    if kept == range(size):
        return x
    if x.is_constant:
        return Tensor(x.array[(*[slice(None)] * axis, slice(start, stop, step))])
    first, last = (min(kept[0], kept[-1]), max(kept[0], kept[-1]) + 1) if kept else (0, 0)
    ends = {"start": first, "end": last, "step": min(abs(step), max(size, 1))}
    y = call("aten.slice_copy.Tensor", self=x, dim=axis, **ends)
    return flip(y, axis) if step < 0 else y


def select(x: Tensor, axis: int, index: int) -> Tensor:
    index = range(x.shape[axis])[index]
    return squeeze(sliced(x, axis, index, index + 1), [axis])


def split(x: Tensor, axis: int, sizes: Sequence[int] | int) -> list[Tensor]:
    """Into parts of these sizes, or into so many equal ones, of which the last may be shorter."""
    if isinstance(sizes, int):
        sizes = [-(-x.shape[axis] // sizes)] * min(sizes, x.shape[axis] + 1024)
    stops = np.cumsum(sizes).tolist()
    return [sliced(x, axis, stop - size, stop) for size, stop in zip(sizes, stops, strict=True)]


def cat(tensors: Sequence[Tensor], axis: int) -> Tensor:
    if all(x.is_constant for x in tensors):
        return Tensor(np.concatenate([x.array for x in tensors], axis))
    return call("aten.cat.default", tensors=list(tensors), dim=axis)


def stack(tensors: Sequence[Tensor], axis: int) -> Tensor:
    return cat([unsqueeze(x, axis) for x in tensors], axis)


def take(x: Tensor, axis: int, indices: Tensor) -> Tensor:
    """As NumPy's. Rows of a constant matrix are an embedding."""
    axis, indices = axis % x.ndim, from_the_start(indices, x.shape[axis])
    if axis == 0 and x.ndim == 2 and (x.is_constant or x.stored is not None):
        rest = {"padding_idx": -1, "scale_grad_by_freq": False, "sparse": False}
        table = x if x.stored is None else x.stored.as_weight()
        return call("aten.embedding.default", weight=table, indices=indices, **rest)
    y = call("aten.index_select.default", self=x, dim=axis, index=reshape(indices, [-1]))
    return reshape(y, [*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]])


def from_the_start(indices: Tensor, size: int) -> Tensor:
    """As int64, and counted from the start."""
    if indices.size and not -size <= indices.array.min() <= indices.array.max() < size:
        raise Unsupported("indices that are out of range")
    indices = cast(indices, INT64)
    if (indices.array >= 0).all():
        return indices
    return where(compare("lt", indices, 0), indices + size, indices)


def pad(x: Tensor, widths: Sequence[Sequence[int]], value: float = 0) -> Tensor:
    """`widths` has a pair for each of the last axes."""
    if not any(any(pair) for pair in widths):
        return x
    sizes = zip(x.shape[-len(widths) :], widths, strict=True)
    require_modest([*x.shape[: -len(widths)], *(size + sum(pair) for size, pair in sizes)])
    listed = [int(width) for pair in reversed(widths) for width in pair]
    return call("aten.constant_pad_nd.default", self=x, pad=listed, value=value)


def pad_from_itself(x: Tensor, widths: Sequence[Sequence[int]], mode: Any) -> Tensor:
    """In one of NumPy's modes. A negative width crops first."""
    for axis, (before, after) in enumerate(widths):
        x = sliced(x, axis, max(-before, 0), x.shape[axis] + min(after, 0))
        if before > 0 or after > 0:
            require_modest([x.size // x.shape[axis], before + x.shape[axis] + after])
            places = np.pad(np.arange(x.shape[axis]), (max(before, 0), max(after, 0)), mode)
            x = take(x, axis, constant(places))
    return x


def flattened(x: Tensor, axis: int) -> Tensor:
    """As a matrix, with the axes before `axis` as its rows."""
    return reshape(x, [math.prod(x.shape[:axis]), math.prod(x.shape[axis:])])
