"""The kernel for ops that take a weighted mean of a few neighbours, along each axis by itself.

Interpolations differ in where they put their corners and how they treat the border. None of that
is repeated here: the op is given test patterns, and its results are the weights.
"""

import math
from typing import Any

import torch
from torch.fx import Node

from opgauge.lowering.errors import cannot_lower
from opgauge.lowering.graphs import fake_of
from opgauge.lowering.int8.builder import CHANNELS_LAST, Builder, Value
from opgauge.lowering.int8.elementwise import input_of, parameters_of
from opgauge.lowering.int8.fixed_point import MAX_SHIFT, common_shift
from opgauge.lowering.int8.ops import kernels

_MOST_TAPS = 256


def interpolation(builder: Builder, node: Node) -> Value:
    return weighted_taps(builder, node, 4)  # as many as a bicubic one has


def weighted_taps(builder: Builder, node: Node, reach: int) -> Value:
    """Along an axis, the inputs of one result lie within `reach` positions."""
    x, shape = input_of(builder, node), fake_of(node).shape
    (source,), result = parameters_of(node).inputs, parameters_of(node).output
    ratio = source.scale / result.scale
    if reach > _MOST_TAPS or ratio > 2**20:
        raise cannot_lower(node, f"it has over {_MOST_TAPS} taps, or scales codes by over 2^20")
    # A code times its two weights must fit 64 bits. Those of the rows take in the change of scale.
    bits = (60 - source.bits) // 2
    row_shift = min(common_shift(bits, ratio), MAX_SHIFT - bits)
    columns = _in_integers(*_taps(node, x.shape, -1, reach), 2.0**bits)
    if len(shape) == 4:
        rows = _in_integers(*_taps(node, x.shape, -2, reach), math.ldexp(ratio, row_shift))
    else:  # a sequence is an image of one row
        x = builder.reshaped(x, (*x.shape[:2], 1, x.shape[2]))
        rows = torch.tensor([[[0, round(math.ldexp(ratio, row_shift))]]], dtype=torch.int32)
    operands = builder.dense(x, CHANNELS_LAST), rows, columns, source.zero_point
    call = builder.call(kernels.int8_resample, *operands, row_shift + bits, result.codes)
    images = Value.of(call, (*shape[:2], len(rows), len(columns)), CHANNELS_LAST)
    return builder.reshaped(images, shape)


def _taps(
    node: Node, shape: tuple[int, ...], axis: int, reach: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """The positions that each result along `axis` reads, and their weights: [results, reach].

    Pattern k is 1 at every position that is k modulo `reach`. A result meets at most one of those,
    and so is that tap's weight. The same pattern times the positions then tells which it was.
    """
    op: Any = node.target
    positions = torch.arange(shape[axis], dtype=torch.float64)
    patterns = (positions % reach == torch.arange(reach)[:, None]).double()

    def response(lines: torch.Tensor) -> torch.Tensor:
        images = lines.view(reach, *[1] * (len(shape) - 2 + axis), -1, *[1] * (-1 - axis))
        given = op(images.expand(1, reach, *shape[2:]), *node.args[1:], **node.kwargs)[0]
        along: torch.Tensor = given.movedim(axis, 0)
        return along.reshape(len(along), reach, -1)[..., 0]

    weights = response(patterns)
    return (response(patterns * positions) / weights).nan_to_num(0, 0, 0).round(), weights


def _in_integers(positions: torch.Tensor, weights: torch.Tensor, factor: float) -> torch.Tensor:
    """[results, taps, 2], with no more taps than some result needs."""
    whole = (weights * factor).round()
    taps = torch.stack([positions * (whole != 0), whole], -1)
    count = max(int(whole.count_nonzero(1).max()), 1)
    largest_first = whole.abs().argsort(dim=1, descending=True, stable=True)[:, :count]
    return taps.take_along_dim(largest_first[..., None], 1).int()
