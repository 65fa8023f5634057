"""Ops that only rearrange a tensor. Most become another view of its buffer, and cost nothing."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from opgauge.lowering.c.listing import Listing, Operand, View
from opgauge.lowering.errors import LoweringError
from opgauge.lowering.graphs import DROPOUTS

aten = torch.ops.aten

# With their `_copy` twins: nothing is ever written twice, so a view is as good as a copy.
VIEWS = {
    *("permute", "transpose", "t", "select", "slice", "narrow", "expand", "squeeze", "unsqueeze"),
    *("split", "split_with_sizes", "chunk", "unbind"),
}

# The index that a position outside an axis of some length is filled from.
_SOURCES: dict[str, Callable[[int, int], int]] = {
    "reflect": lambda index, length: -index if index < 0 else 2 * (length - 1) - index,
    "replicate": lambda index, length: 0 if index < 0 else length - 1,
    "circular": lambda index, length: index % length,
}
_MAX_COPIES = 256  # each such position is one call


def viewed(op: Any, x: View, *args: Any) -> View | list[View]:
    """ATen works out the strides, on a tensor that has no data."""
    packet = getattr(aten, op._opname.removesuffix("_copy"))
    layouts = getattr(packet, op._overloadname)(x.layout, *args)
    return list(map(x.seen_as, layouts)) if isinstance(layouts, list) else x.seen_as(layouts)


def _same(c: Listing, y: View, x: View, *_: Any) -> View:
    return x


def _dropout(c: Listing, y: View, x: View, probability: float, training: bool) -> View:
    if training:
        raise LoweringError("dropout is in training mode")
    return x


def _reshape(c: Listing, y: View, x: View, *_: Any) -> View:
    try:
        return x.seen_as(x.layout.view(y.layout.shape))
    except (RuntimeError, ValueError):  # no strides describe it
        dense = c.dense(x)
        return dense.seen_as(dense.layout.view(y.layout.shape))


def _cat(c: Listing, y: View, parts: Sequence[Operand], axis: int) -> View:
    start = 0
    for part in map(c.view, parts):
        length = part.layout.shape[axis]
        c.copy(part, y.seen_as(y.layout.narrow(axis, start, length)))
        start += length
    return y


def _stack(c: Listing, y: View, parts: Sequence[Operand], axis: int) -> View:
    views = [view.seen_as(view.layout.unsqueeze(axis)) for view in map(c.view, parts)]
    return views[0] if len(views) == 1 else _cat(c, y, views, axis)


def _pad(c: Listing, y: View, x: View, amounts: Sequence[int], mode: str, fill: Any = 0) -> View:
    if min(amounts, default=0) < 0:
        raise LoweringError("negative padding has no C kernel; slice instead")
    if mode != "constant":
        return _pad_from_inside(c, x, amounts, _SOURCES[mode])
    c.copy(torch.tensor(fill or 0, dtype=y.buffer.dtype), y)
    inside = y.layout
    for number, before in enumerate(amounts[::2], 1):
        inside = inside.narrow(-number, before, x.layout.shape[-number])
    c.copy(x, y.seen_as(inside))
    return y


def _pad_from_inside(
    c: Listing, x: View, amounts: Sequence[int], source: Callable[[int, int], int]
) -> View:
    if max(amounts, default=0) > _MAX_COPIES:
        raise LoweringError(f"only constant padding may be wider than {_MAX_COPIES}")
    for number, (before, after) in enumerate(zip(amounts[::2], amounts[1::2], strict=True), 1):
        shape = list(x.layout.shape)
        length = shape[-number]
        outside = [*range(-before, 0), *range(length, length + after)]
        parts = [x.seen_as(x.layout.narrow(-number, source(i, length), 1)) for i in outside]
        parts.insert(before, x)
        shape[-number] += before + after
        x = _cat(c, View.new(x.buffer.dtype, shape), parts, -number)
    return x


RULES: dict[Any, Callable[..., View]] = {
    aten.clone.default: _same,
    aten.contiguous.default: _same,
    aten.alias.default: _same,
    aten.detach.default: _same,
    **dict.fromkeys(DROPOUTS, _dropout),
    aten.view.default: _reshape,
    aten.view_copy.default: _reshape,
    aten._unsafe_view.default: _reshape,
    aten.reshape.default: _reshape,
    aten.flatten.using_ints: _reshape,
    aten.unflatten.int: _reshape,
    aten.cat.default: _cat,
    aten.stack.default: _stack,
    aten.constant_pad_nd.default: lambda c, y, x, sizes, fill: _pad(
        c, y, x, sizes, "constant", fill
    ),
    aten.reflection_pad1d.default: partial(_pad, mode="reflect"),
    aten.replication_pad1d.default: partial(_pad, mode="replicate"),
    aten.pad.default: _pad,
}
