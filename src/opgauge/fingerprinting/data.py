"""The numbers that probes are made of."""

import math
import zlib
from enum import StrEnum

import numpy as np

from opgauge.package.dtypes import Array

_FEW = 3  # terms
_EXACT_TERMS = 8  # their sum with a bias stays below 256, where even bf16 holds every integer
_ONES = 256  # and so does that of so many ones, under weights of random signs


class Style(StrEnum):
    MIXED = "mixed"  # rows of several kinds, each of which shows few choices of precision
    RANDOM = "random"  # as a model has them
    SMALL = "small"  # with denormals of f16
    TINY = "tiny"  # and of float32
    SHORT = "short"  # every format holds the operands, but only a wide one their sums
    EXACT = "exact"  # small integers: any precision gets these right, and no fault does
    BINARY = "binary"  # the same with activations of 0 and 1, which a quantizer keeps too


class ProbeData:
    def __init__(self, style: Style, dtype: str, *key: object) -> None:
        """The same `key` gives the same numbers."""
        self.style, self.dtype = style, dtype
        self.rng = np.random.default_rng(zlib.crc32(repr((str(style), *key)).encode()))

    @property
    def is_exact(self) -> bool:
        return self.style in (Style.EXACT, Style.BINARY)

    @property
    def has_denormals(self) -> bool:
        return self.style in (Style.SMALL, Style.TINY)

    def normal(self, *shape: int) -> Array:
        return self.rng.standard_normal(shape)

    def spread(self, *shape: int) -> Array:
        """From 1/4 to 4, with all their bits."""
        sizes: Array = np.ldexp(1 + self.rng.random(shape), self.rng.integers(-2, 2, shape))
        return sizes

    def signs(self, *shape: int) -> Array:
        return self.rng.choice([-1.0, 1.0], shape)

    def rows(self, count: int, size: int, terms: int | None = None) -> Array:
        """Activations. A sum takes in `terms` of a row's elements, or else all of them."""
        if self.style is Style.RANDOM:
            return self.normal(count, size)
        values: Array = self.spread(count, size) * self.signs(count, size)
        if self.style is Style.SHORT:
            return shortened(values * self.spread(count, size), 6)
        if self.is_exact:
            whole = self.rng.choice(
                [1, 2, 3, 7] if self.style is Style.EXACT else [1], (count, size)
            )
            few = np.where(self._some(count, size, _EXACT_TERMS - 2, terms, True), whole, 0.0)
            return np.where(
                np.arange(count)[:, None] % 2, few, self._some(count, size, _ONES, terms)
            )
        if self.has_denormals:
            return values * self.tiny_factors(count, large=self.style is Style.TINY)
        kind = np.arange(count)[:, None] % 4
        values = np.where(kind == 3, np.abs(values), values)  # so that truncation adds up
        values *= np.where(kind == 0, self._some(count, size, 1, terms), 1)
        values *= np.where(kind == 1, self._some(count, size, _FEW, terms, with_ends=True), 1)
        return np.where(np.arange(count)[:, None] // 4 % 2, shortened(values), values)

    def channels(self, count: int, size: int) -> Array:
        """Weights."""
        if self.style is Style.RANDOM:
            return self.normal(count, size) * (self.spread(count, 1) / math.sqrt(size))
        if self.is_exact:
            return self.rng.choice([-2.0, -1.0, 1.0, 2.0], (count, size))
        values: Array = self.spread(count, size) * self.signs(count, size)
        if self.style is Style.SHORT:
            return shortened(values, 6)
        if self.has_denormals:
            return values * self.tiny_factors(count, large=True)
        number = np.arange(count)[:, None]
        values = np.where(number % 5 == 4, np.abs(values), values)
        return np.where(number % 2, shortened(values), values)

    def biases(self, count: int) -> Array:
        if self.is_exact:
            return np.append(127.0, self.rng.integers(-3, 4, count - 1))  # which int8 holds
        values: Array = self.channels(count, 1)[:, 0]
        if self.has_denormals:
            return np.where((np.abs(values) < 2.0**-10) & (np.arange(count) >= 8), values, 0)
        if self.style is Style.MIXED:
            values = np.where(np.arange(count) // 2 % 2, 0, 2 * self.normal(count))
        return values

    def tiny_factors(self, count: int, large: bool = False) -> Array:
        """A column. `large` ones bring a denormal on the other side back among normal numbers."""
        powers = [0, -18, -9] if self.dtype == "f16" else [0, -18, -9, -25, -40]
        powers += [-129, -65] if self.style is Style.TINY else []
        powers += [8] if large else []
        factors: Array = np.ldexp(1.0, np.resize(powers, (count, 1)))
        return factors

    def _some(
        self, count: int, size: int, few: int, terms: int | None, with_ends: bool = False
    ) -> Array:
        """A mask with `few` of every `terms`. A dropped end shows best beside few others."""
        mask = np.zeros((count, size), bool)
        chosen = self.rng.integers(0, size, (count, few * max(size // (terms or size), 1)))
        np.put_along_axis(mask, chosen, True, 1)
        mask[:, [0, -1]] |= with_ends
        return mask


def shortened(values: Array, bits: int = 3) -> Array:
    """With so few significant bits that any format holds them."""
    fractions, exponents = np.frexp(values)
    short: Array = np.ldexp(np.rint(fractions * 2**bits), exponents - bits)
    return short
