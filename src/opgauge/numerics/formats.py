"""Floating-point formats, emulated on float64 arrays.

One float64 operation followed by `round` equals that operation done in the narrower format,
because float64 has more than twice its bits.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from opgauge.package import dtypes
from opgauge.package.dtypes import Array, DType

# Takes a number to a whole number: np.rint, np.trunc, np.floor and so on.
Rounding: TypeAlias = Callable[[Array], Array]

_EXPONENT_BITS = np.int64(0x7FF << 52)


class Format(NamedTuple):
    name: str
    bits: int  # of the significand, with the hidden one
    min_exponent: int
    max_exponent: int

    @property
    def roundoff(self) -> float:
        """The largest relative error of rounding to nearest; `u` in the docs."""
        return 2.0**-self.bits

    @property
    def smallest_normal(self) -> float:
        return 2.0**self.min_exponent

    @property
    def largest(self) -> float:
        return (2 - 2 * self.roundoff) * 2.0**self.max_exponent

    def unbounded(self) -> "Format":
        """The same precision, without overflow or underflow."""
        return self._replace(min_exponent=-960, max_exponent=960)

    def without_overflow(self) -> "Format":
        return self._replace(max_exponent=self.unbounded().max_exponent)

    def ulp(self, x: Array) -> Array:
        """The spacing of this format's numbers at `x`."""
        binade = (np.asarray(x, np.float64).view(np.int64) & _EXPONENT_BITS).view(np.float64)
        binade = np.minimum(np.maximum(binade, self.smallest_normal), 2.0**self.max_exponent)
        spacing: Array = binade * (2 * self.roundoff)
        return spacing

    def round(self, x: Array, rounding: Rounding = np.rint) -> Array:
        if self.bits == F64.bits:
            return x
        if rounding is np.rint and self in DTYPES:
            return np.asarray(x).astype(DTYPES[self]).astype(np.float64)
        spacing = self.ulp(x)
        rounded: Array = rounding(x / spacing) * spacing
        overflows = np.abs(rounded) > self.largest
        return np.where(overflows, rounded * np.inf, rounded) if overflows.any() else rounded


F64 = Format("f64", 53, -1022, 1023)
F32 = Format("f32", 24, -126, 127)
TF32 = Format("tf32", 11, -126, 127)
F16 = Format("f16", 11, -14, 15)
BF16 = Format("bf16", 8, -126, 127)
E4M3 = Format("e4m3", 4, -6, 8)
E5M2 = Format("e5m2", 3, -14, 15)

FORMATS: dict[DType, Format] = {
    dtypes.F64: F64,
    dtypes.F32: F32,
    dtypes.F16: F16,
    dtypes.BF16: BF16,
}
DTYPES = {form: dtype for dtype, form in FORMATS.items()}


def half_away(x: Array) -> Array:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def half_up(x: Array) -> Array:
    whole = np.floor(x)
    return np.where(x - whole >= 0.5, whole + 1, whole)


def cut_if_even(x: Array) -> Array:
    """What comes of adding only the last kept bit, in place of half a step and that bit."""
    return np.where(np.trunc(x) % 2 == 0, np.trunc(x), half_away(x))


def to_odd(x: Array) -> Array:
    whole = np.floor(x)
    return np.where(whole == x, x, whole + (whole % 2 == 0))


def same(a: Array, b: Array) -> Array:
    """`a == b`, but NaN equals NaN."""
    equal: Array = (a == b) | (np.isnan(a) & np.isnan(b))
    return equal


def is_power_of_two(x: Array) -> Array:
    exact: Array = np.frexp(x)[0] == 0.5
    return exact
