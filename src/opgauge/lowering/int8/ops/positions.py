"""The kernels that give values other positions: permuting, gathering and resampling."""

import torch
from torch import Tensor

from opgauge.lowering.int8.fixed_point import to_codes
from opgauge.lowering.int8.ops.defining import define


@define(lambda x, axes: [x.shape[axis] for axis in axes])
def int8_permute(x: Tensor, axes: list[int]) -> Tensor:
    return x.permute(axes).clone(memory_format=torch.contiguous_format)


@define(lambda x, axis, sources: [*x.shape[:axis], len(sources), *x.shape[axis + 1 :]])
def int8_gather(x: Tensor, axis: int, sources: Tensor) -> Tensor:
    return x.index_select(axis, sources).contiguous()


@define(lambda x, rows, columns, *_: [len(x), len(rows), len(columns), x.shape[3]])
def int8_resample(
    x: Tensor, rows: Tensor, columns: Tensor, zero: int, shift: int, output: list[int]
) -> Tensor:
    """`rows` and `columns` are [outputs, taps, 2]: each tap's position, and its weight."""
    total = x.long() - zero
    for axis, taps in ((1, rows), (2, columns)):
        positions, weights = taps.long().unbind(-1)
        total = (total.movedim(axis, -1)[..., positions] * weights).sum(-1).movedim(-1, axis)
    return to_codes(total, 1 << shift, output)
