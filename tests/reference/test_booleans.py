"""Ops that take booleans where they usually take numbers."""

import pytest
import torch

import opgauge

MASK, OTHER_MASK = torch.tensor([True, True, False, False]), torch.tensor([True, False] * 2)
NUMBERS = torch.tensor([6, 3, -2, 5])


def test_a_sum_of_masks_is_their_union():
    opgauge.assert_correct(MASK | OTHER_MASK, torch.add, MASK, OTHER_MASK)
    with pytest.raises(AssertionError, match=r"^fail: "):
        opgauge.assert_correct(MASK ^ OTHER_MASK, torch.add, MASK, OTHER_MASK)


@pytest.mark.parametrize("op", [torch.bitwise_and, torch.bitwise_or, torch.bitwise_xor])
@pytest.mark.parametrize("inputs", [(MASK, NUMBERS), (NUMBERS, MASK), (MASK, OTHER_MASK)])
def test_a_mask_is_the_lowest_bit_of_a_bitwise_op(op, inputs):
    opgauge.assert_correct(op(*inputs), op, *inputs)
