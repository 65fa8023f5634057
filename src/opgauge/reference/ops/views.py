"""Ops whose result is some of one tensor, in fixed places."""

from functools import partial
from typing import Any

import numpy as np

from opgauge.numerics.movement import move
from opgauge.numerics.selection import where
from opgauge.numerics.value import Value
from opgauge.package.dtypes import Array
from opgauge.reference.formula import formula
from opgauge.reference.maths import Maths
from opgauge.reference.sliding import sliding


@formula("aten.alias", "aten.clone", "aten.contiguous", "aten.detach", "aten.lift_fresh")
def same(m: Maths, x: Value) -> Value:
    return x


@formula("aten.dropout", "aten.native_dropout", only={"train": [False, None]})
def dropout(m: Maths, x: Value, p: float) -> Value:
    return x


@formula("aten.view", "aten._unsafe_view")
def view(m: Maths, x: Value, size: list[int]) -> Value:
    return x.reshape(size)


@formula("aten.reshape")
def reshape(m: Maths, x: Value, shape: list[int]) -> Value:
    return x.reshape(shape)


@formula("aten.squeeze")
def squeeze(m: Maths, x: Value, dim: int | list[int] | None = None) -> Value:
    dims = range(x.ndim) if dim is None else [dim] if isinstance(dim, int) else dim
    gone = {x.axis(d) for d in dims}
    return x.reshape([n for a, n in enumerate(x.shape, -x.ndim) if n != 1 or a not in gone])


@formula("aten.unsqueeze")
def unsqueeze(m: Maths, x: Value, dim: int) -> Value:
    return x.map(lambda a: np.expand_dims(a, dim + 1 if dim >= 0 else dim))


@formula("aten.permute")
def permute(m: Maths, x: Value, dims: list[int]) -> Value:
    return x.moveaxis([x.axis(dim) for dim in dims], range(-x.ndim, 0))


@formula("aten.transpose", "aten.t")
def transpose(m: Maths, x: Value, dim0: int = 0, dim1: int = -1) -> Value:
    return x.map(lambda a: a.swapaxes(x.axis(dim0), x.axis(dim1))) if x.ndim else x


def along(x: Value, dim: int, index: Any) -> tuple[Any, ...]:
    """The subscript that has `index` at the axis `dim`."""
    return (..., index, *[slice(None)] * (-1 - x.axis(dim)))


@formula("aten.select")
def select(m: Maths, x: Value, dim: int, index: int) -> Value:
    return x[along(x, dim, index)]


@formula("aten.slice")
def sliced(
    m: Maths,
    x: Value,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> Value:
    return x[along(x, dim, slice(start, end, step))]


@formula("aten.split_with_sizes", "aten.unsafe_split_with_sizes")
def split(m: Maths, x: Value, split_sizes: list[int], dim: int = 0) -> list[Value]:
    stops = np.cumsum(split_sizes).tolist()
    return [sliced(m, x, dim, stop - n, stop) for n, stop in zip(split_sizes, stops, strict=True)]


@formula("aten.unbind")
def unbind(m: Maths, x: Value, dim: int = 0) -> list[Value]:
    return [select(m, x, dim, index) for index in range(x.shape[dim])]


@formula("aten.flip")
def flip(m: Maths, x: Value, dims: list[int]) -> Value:
    return x.map(lambda a: np.flip(a, tuple(map(x.axis, dims)))) if x.ndim else x


@formula("aten.roll")
def roll(m: Maths, x: Value, shifts: list[int], dims: list[int]) -> Value:
    return x.each_call(lambda a: np.roll(a, shifts, tuple(dims) or None))


@formula("aten.diagonal")
def diagonal(m: Maths, x: Value, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Value:
    return x.map(lambda a: a.diagonal(offset, x.axis(dim1), x.axis(dim2)))


@formula("aten.expand")
def expand(m: Maths, x: Value, size: list[int]) -> Value:
    own = x.with_rank(len(size)).shape
    shape = [ours if wanted == -1 else wanted for ours, wanted in zip(own, size, strict=True)]
    return move(lambda a: np.broadcast_to(a, shape), [x])


@formula("aten.repeat")
def repeat(m: Maths, x: Value, repeats: list[int]) -> Value:
    return move(lambda a: np.tile(a, repeats), [x])


@formula("aten.unfold")
def unfold(m: Maths, x: Value, dimension: int, size: int, step: int) -> Value:
    table = sliding(x.shape[dimension], size, step, 0, 1)
    return move(lambda a: np.moveaxis(a.take(table, dimension), x.axis(dimension), -1), [x])


@formula("aten.as_strided")
def as_strided(
    m: Maths, x: Value, size: list[int], stride: list[int], storage_offset: int | None = None
) -> Value:
    """Of a tensor that is stored in the order of its axes."""
    places = sum(index * step for index, step in zip(np.indices(size), stride, strict=True))
    return move(lambda a: a.ravel()[places + (storage_offset or 0)], [x])


def _padded(mode: str, x: Value, pad: list[int]) -> Value:
    """torch lists the widths from the last axis backwards, and a negative one crops."""
    pairs = [(0, 0)] * (x.ndim - len(pad) // 2) + list(zip(pad[::2], pad[1::2], strict=True))[::-1]

    def grown(a: Array) -> Array:
        a = np.pad(a, np.maximum(pairs, 0), mode)  # type: ignore[call-overload]
        ends = zip(pairs, a.shape, strict=True)
        kept: Array = a[tuple(slice(max(-low, 0), n + min(high, 0)) for (low, high), n in ends)]
        return kept

    return move(grown, [x])


@formula("aten.constant_pad_nd")
def constant_pad(m: Maths, x: Value, pad: list[int], value: Value | None = None) -> Value:
    inside = _padded("constant", x.like(np.ones((1, *x.shape))), pad)
    y = _padded("constant", x, pad)
    return y if value is None or not value.center.any() else where(inside, y, value)


_MODES = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


@formula("aten.pad", only={"mode": ["constant", *_MODES]})
def padded(m: Maths, x: Value, pad: list[int], mode: str, value: Value | None = None) -> Value:
    return constant_pad(m, x, pad, value) if mode == "constant" else _padded(_MODES[mode], x, pad)


def _pad_with(mode: str, m: Maths, x: Value, padding: list[int]) -> Value:
    return _padded(mode, x, padding)


for _name, _mode in (("reflection", "reflect"), ("replication", "edge")):
    formula(*(f"aten.{_name}_pad{rank}d" for rank in (1, 2, 3)))(partial(_pad_with, _mode))
