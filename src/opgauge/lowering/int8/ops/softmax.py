"""Softmax and its logarithm along the last axis, in integers.

A value is some steps below the largest of its row. For 256 a + b steps, its exponential is
`table[256 + a] * table[b]`, and those are in units of 2^-30. With int8, a is always 0.
"""

from torch import Tensor

from opgauge.lowering.int8.fixed_point import to_codes
from opgauge.lowering.int8.ops.defining import define, same_shape

TABLE_BITS = 30
LOGARITHM_BITS = 24


def _exponentials(x: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
    """The steps below the largest, and their exponentials."""
    below, factors = x.amax(-1, keepdim=True).long() - x, table.long()
    product = factors[256 + (below >> 8)] * factors[below & 255]
    return below, (product + (1 << (TABLE_BITS - 1))) >> TABLE_BITS


@define(same_shape)
def int8_softmax(
    x: Tensor, table: Tensor, multiplier: int, shift: int, output: list[int]
) -> Tensor:
    _, terms = _exponentials(x, table)
    scaled, total = terms * multiplier, terms.sum(-1, keepdim=True)
    # One more bit says whether the division left a rest, so that only a real tie looks like one.
    return to_codes(scaled // total * 2 + (scaled % total != 0), 2 << shift, output)


def _log2(total: Tensor) -> Tensor:
    """Of a sum of at least 1. Squaring a number from 1 to 2 gives its logarithm's next bit."""
    logarithm = total.new_zeros(total.shape)
    while (is_large := total >> (TABLE_BITS + 1) != 0).any():
        total, logarithm = total >> is_large.long(), logarithm + is_large
    for _ in range(LOGARITHM_BITS):
        total = (total * total) >> TABLE_BITS
        bit = total >> (TABLE_BITS + 1)
        total, logarithm = total >> bit, 2 * logarithm + bit
    return logarithm


@define(same_shape)
def int8_log_softmax(
    x: Tensor, table: Tensor, multipliers: list[int], shift: int, output: list[int]
) -> Tensor:
    """`multipliers` are for the steps below the largest, and for the sum's logarithm to base 2."""
    below, terms = _exponentials(x, table)
    logarithm = _log2(terms.sum(-1, keepdim=True))
    return to_codes(-below * multipliers[0] - logarithm * multipliers[1], 1 << shift, output)
