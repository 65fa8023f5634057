"""How the bits of a field read as a number, and how a number is rounded to such bits."""

from dataclasses import dataclass
from typing import Protocol

import ml_dtypes
import numpy as np

from opgauge.package import dtypes
from opgauge.package.dtypes import Array, DType


class Number(Protocol):
    def read(self, stored: Array, bits: int) -> Array:
        """The numbers, as float32, that unsigned integers of `bits` bits stand for."""

    def store(self, numbers: Array, bits: int) -> Array:
        """The unsigned integers that come nearest. What is out of range saturates."""


@dataclass(frozen=True)
class Integer:
    """The stored bits less `bias`, or else two's complement."""

    bias: int = 0
    signed: bool = False

    def read(self, stored: Array, bits: int) -> Array:
        half = 1 << bits - 1 if self.signed else 0
        numbers: Array = (stored ^ half).astype(np.float32) - np.float32(self.bias + half)
        return numbers

    def store(self, numbers: Array, bits: int) -> Array:
        half = 1 << bits - 1 if self.signed else 0
        unsigned = np.fmin(np.fmax(np.rint(numbers) + (self.bias + half), 0), 2**bits - 1)
        stored: Array = unsigned.astype(np.uint8) ^ half
        return stored


@dataclass(frozen=True)
class Float:
    dtype: DType

    @property
    def largest(self) -> float:
        return float(ml_dtypes.finfo(self.dtype).max)  # type: ignore[no-untyped-call]

    def read(self, stored: Array, bits: int) -> Array:
        return stored.astype(f"u{self.dtype.itemsize}").view(self.dtype).astype(np.float32)

    def store(self, numbers: Array, bits: int) -> Array:
        # Libraries disagree on what a cast makes of too large a number, so none is left to it.
        inside: Array = numbers.clip(-self.largest, self.largest).astype(self.dtype)
        return inside.view(f"u{self.dtype.itemsize}")

    def rounded(self, numbers: Array) -> Array:
        """As a decoder will see them."""
        return self.read(self.store(numbers, 0), 0)


@dataclass(frozen=True)
class Table:
    """The stored bits are an index. A number halfway between two entries goes toward zero."""

    values: tuple[float, ...]

    def read(self, stored: Array, bits: int) -> Array:
        return np.array(self.values, np.float32).take(stored)

    def store(self, numbers: Array, bits: int) -> Array:
        ascending, places = np.unique(np.array(self.values, np.float32), return_index=True)
        rank = np.zeros(numbers.shape, np.uint8)
        for middle in (ascending[:-1] + ascending[1:]) / 2:
            rank += numbers > middle if middle > 0 else numbers >= middle
        return places.astype(np.uint8).take(rank)


@dataclass(frozen=True)
class PowerOfTwo:
    """E8M0: two to the power of the stored byte less `bias`. It has no zero and no sign."""

    bias: int = 127
    has_nan: bool = True  # in place of the largest

    def read(self, stored: Array, bits: int) -> Array:
        with np.errstate(over="ignore"):
            powers = np.ldexp(np.float32(1), stored.astype(np.int32) - self.bias)
        return np.where(self.has_nan & (stored == 255), np.float32(np.nan), powers)

    def store(self, numbers: Array, bits: int) -> Array:
        """Rounds down."""
        exponents = np.where(numbers != 0, np.frexp(numbers)[1] - 1 + self.bias, 0)
        stored: Array = exponents.clip(0, 254).astype(np.uint8)
        return stored


UNSIGNED, SIGNED = Integer(), Integer(signed=True)
F32, F16, BF16 = Float(dtypes.F32), Float(dtypes.F16), Float(dtypes.BF16)
E4M3, E5M2 = Float(np.dtype(ml_dtypes.float8_e4m3fn)), Float(np.dtype(ml_dtypes.float8_e5m2))
E2M1 = Float(np.dtype(ml_dtypes.float4_e2m1fn))
