"""The parts that a simulated matrix unit is put together from."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from opgauge.package.dtypes import BF16, F16, F32
from tests.support.strangers.summation import blocks

DTYPES = {"f32": F32, "f16": F16, "bf16": BF16}
_DROPPED_BITS = {"tf32": 13, "bf16": 16}


class Cast(NamedTuple):
    """From float32 to a narrower format, and back."""

    to: str
    truncates: bool = False

    def __call__(self, x):
        x = np.array(x, F32)
        if self.to == "f16":
            y = x.astype(F16)
            if self.truncates:
                y = np.where(abs(y.astype(F32)) > abs(x), np.nextafter(y, np.float16(0)), y)
            return y.astype(F32)
        bits, dropped = x.view(np.uint32), _DROPPED_BITS[self.to]
        if not self.truncates:
            bits = bits + (1 << dropped - 1) - 1 + (bits >> dropped & 1)
        return np.where(np.isfinite(x), np.array(bits >> dropped << dropped).view(F32), x)


class Codes(NamedTuple):
    """An int8 quantizer of activations. It returns what the codes stand for."""

    symmetric: bool
    block: int | None = None  # None: a whole row

    def __call__(self, x):
        parts = blocks(x, self.block or x.shape[-1])
        low = np.minimum(parts.min(-1, keepdims=True), 0)
        high = np.maximum(parts.max(-1, keepdims=True), 0)
        if self.symmetric:
            scale, first, zero_point = np.maximum(high, -low) / np.float32(127), -127, 0
            scale[scale == 0] = 1
        else:
            scale, first = (high - low) / np.float32(255), -128
            scale[scale == 0] = 1
            zero_point = first - np.rint(low / scale)
        codes = (np.rint(parts / scale) + zero_point).clip(first, 127)
        return ((codes - zero_point) * scale).reshape(*x.shape[:-1], -1)[..., : x.shape[-1]]


class Blocks(NamedTuple):
    """A tensor core's adder: it aligns a block of products to the largest, and cuts the rest."""

    length: int
    fraction_bits: int
    truncates: bool = True  # the sum of each block; or else it rounds that to nearest

    def __call__(self, left, right, start=0.0):
        """[..., M, K] by [..., N, K]."""
        left, right = left[..., :, None, :].astype(float), right[..., None, :, :].astype(float)
        total = np.zeros(np.broadcast_shapes(left.shape, right.shape)[:-1]) + start
        for first in range(0, left.shape[-1], self.length):
            a, b = (x[..., first : first + self.length] for x in (left, right))
            terms = np.concatenate([a * b, total[..., None]], -1)
            powers = np.concatenate([_power(a) + _power(b), _power(total)[..., None]], -1)
            top = np.where(terms != 0, powers, -400).max(-1, keepdims=True)
            grain = 2.0 ** (top - self.fraction_bits)
            total = (np.trunc(terms / grain) * grain).sum(-1)
            grain = 2.0 ** (_power(total) - min(self.fraction_bits, 23))
            total = (np.trunc if self.truncates else np.rint)(total / grain) * grain
        return total.astype(F32)


def _power(x):
    return np.frexp(x)[1] - 1


@dataclass(frozen=True)
class Unit:
    """How one kernel of products computes. The default is an honest one."""

    activations: Cast | None = None
    weights: Cast | None = None
    scales: tuple[Cast, ...] = ()
    bias: Cast | None = None
    before_bias: Cast | None = None  # of the finished sum
    outputs: Cast | None = None
    quantizer: Codes | None = None
    accumulator: Blocks | str = "f32"  # or the name of a 16-bit dtype
    flushes: bool = False
    rounds_twice: bool = False  # when it requantizes


def requantized_twice(accumulators, multipliers):
    """As gemmlowp does it: a rounding multiply into the high word, then a rounding shift."""
    fractions, powers = np.frexp(multipliers)
    fixed, shift = np.rint(fractions * 2**31).astype(np.int64), np.maximum(-powers, 0)
    high = ((accumulators.astype(np.int64) << np.maximum(powers, 0)) * fixed + 2**30) >> 31
    half = (np.int64(1) << shift) >> 1
    return np.sign(high) * ((abs(high) + half) >> shift)
