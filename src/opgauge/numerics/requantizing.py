"""The ways in which integer kernels scale an accumulator down to a code."""

from typing import Any

import numpy as np

from opgauge.numerics.formats import Rounding, half_up, is_power_of_two
from opgauge.numerics.static import ScaleDown
from opgauge.numerics.value import MULTIPLIER_ERROR
from opgauge.package.dtypes import Array


def in_two_steps(shift_rounding: Rounding, terms: int = 1) -> ScaleDown:
    """With the `terms` of a mean, as TFLite's MEAN: it first splits the multiplier of one term,
    and then divides the fraction by what the shift can't take of their number."""

    def scale_down(low: Array, high: Array, multiplier: Any) -> tuple[Array, Array]:
        # The multiplier is a fraction from 1/2 to 1, and a power of two: the shift.
        exponent = np.frexp(multiplier * terms)[1] - (terms.bit_length() - 1)
        fraction = np.ldexp(multiplier, -exponent)
        shift = np.minimum(exponent, 0)
        error = ~is_power_of_two(multiplier) * MULTIPLIER_ERROR

        def rounded(steps: Array, side: int) -> Array:
            product = np.ldexp(np.rint(steps / multiplier) * fraction, exponent - shift)
            product += side * error * np.abs(product)
            return shift_rounding(np.ldexp(half_up(product), shift))

        return rounded(low, -1), rounded(high, 1)

    return scale_down


def in_any_of(*ways: ScaleDown) -> ScaleDown:
    """Each element in its own, as where vector code leaves the last channels to scalar code."""

    def scale_down(low: Array, high: Array, multiplier: Any) -> tuple[Array, Array]:
        lows, highs = zip(*(way(low, high, multiplier) for way in ways), strict=True)
        return np.minimum.reduce(lows), np.maximum.reduce(highs)

    return scale_down


def with_short_multiplier(bits: int, then: ScaleDown) -> ScaleDown:
    """The multiplier's fraction is rounded to `bits`, and kept below 1."""

    def scale_down(low: Array, high: Array, multiplier: Any) -> tuple[Array, Array]:
        ends: list[Array] = []
        for side in (-1, 1):  # the engine's own multiplier may lie across a tie from ours
            fraction, exponent = np.frexp(multiplier * (1 + side * MULTIPLIER_ERROR / 4))
            whole = np.minimum(half_up(fraction * 2**bits), 2**bits - 1)
            short = np.ldexp(whole, exponent - bits)
            ends += then(low * short / multiplier, high * short / multiplier, short)
        return np.minimum.reduce(ends), np.maximum.reduce(ends)

    return scale_down
