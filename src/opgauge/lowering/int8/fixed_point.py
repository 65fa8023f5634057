"""Real factors as integers, and the single rounding that every kernel ends in."""

import math

import torch

MAX_SHIFT = 62
# A divisor is shifted left by this at most, and must stay within 64 bits. A factor so small that
# it needs more makes every quotient round to zero.
MAX_DIVISOR_SHIFT = 39


def fixed_point(factor: float, max_shift: int = MAX_SHIFT, bits: int = 31) -> tuple[int, int]:
    """(multiplier, shift), with factor = multiplier / 2^shift and a multiplier of `bits` bits."""
    factor = min(factor, 2.0 ** (bits - 2))  # where the smallest step saturates already
    shift = min(bits - math.frexp(factor)[1], max_shift)
    return min(round(math.ldexp(factor, shift)), 2**bits - 1), shift


def common_shift(bits: int, *factors: float) -> int:
    """The largest that leaves all these factors within `bits` bits."""
    return min(bits - math.frexp(max(map(abs, factors)))[1], MAX_SHIFT)


def fixed_point_pair(first: float, second: float, code_bits: int) -> tuple[int, int, int]:
    """Two multipliers and their common shift, for the terms of a sum. For int8 they have 52 bits.

    The width keeps the smaller term exact enough when the larger one is zero or cancels.
    """
    shift = common_shift(60 - code_bits, first, second)
    return round(math.ldexp(first, shift)), round(math.ldexp(second, shift)), max(shift, 1)


def dtype_of(output: list[int]) -> torch.dtype:
    """Of the codes that [zero point, lowest code, highest code] describes."""
    return torch.int8 if output[2] <= 127 else torch.int16


def to_codes(
    numerator: torch.Tensor, denominator: torch.Tensor | int, output: list[int]
) -> torch.Tensor:
    """Divide int64 by a positive integer, round half to even, add the zero point and saturate."""
    zero_point, low, high = output
    quotient = numerator.div(denominator, rounding_mode="floor")
    remainder = numerator.remainder(denominator)
    quotient += remainder + (quotient & 1) > denominator - remainder
    return (quotient + zero_point).clamp(low, high).to(dtype_of(output)).contiguous()


def real_to_codes(steps: torch.Tensor, output: list[int]) -> torch.Tensor:
    """Round a real number of steps. An infinity saturates, and NaN gives the zero point."""
    zero_point, low, high = output
    codes = steps.nan_to_num(0.0).round() + zero_point
    return codes.clamp(low, high).to(dtype_of(output)).contiguous()
