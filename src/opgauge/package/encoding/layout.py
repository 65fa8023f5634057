"""Where the fields of a format lie in its bytes.

Q4_0 has blocks of 32 weights in 18 bytes: an f16 scale, and then nibbles that hold a code plus 8.

    BLOCK = Plane(weights=32, size=18)
    BLOCK.floats(Role.SCALE, F16, at=0)
    BLOCK.field(Role.CODES, Integer(8), packed(32, at=2, width=4, run=16))
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np

from opgauge.package.dtypes import Array
from opgauge.package.encoding.numbers import Float, Number


class Role(StrEnum):
    """What a field is for. A weight is

        tensor scale * scale * sub-block scale * (code - zero point)
        +/- minimum * sub-block minimum

    without the factors and terms that its format lacks.
    """

    CODES = "codes"
    ZERO_POINT = "zero point"
    TENSOR_SCALE = "tensor scale"
    SCALE = "scale"
    SUB_SCALE = "sub-block scale"
    MINIMUM = "minimum"
    SUB_MINIMUM = "sub-block minimum"


SCALES = (Role.TENSOR_SCALE, Role.SCALE, Role.SUB_SCALE)
MINIMUMS = (Role.MINIMUM, Role.SUB_MINIMUM)


@dataclass(frozen=True, eq=False)
class Bits:
    """`width` bits of each item of a field. They never reach across two bytes."""

    width: int
    starts: Array  # for each item, 8 times its byte in the block plus its lowest bit in that byte

    def read(self, blocks: Array) -> Array:
        own: Array = blocks.take(self.starts >> 3, axis=-1)
        if self.width < 8:
            own >>= (self.starts & 7).astype(np.uint8)
            own &= 2**self.width - 1
        return own

    def write(self, blocks: Array, stored: Array) -> None:
        stored = (stored & 2**self.width - 1).astype(np.uint8)
        for shift in np.unique(self.starts & 7).tolist():
            items = np.flatnonzero(self.starts & 7 == shift)
            places: Any = self.starts[items] >> 3
            if (np.diff(places) == 1).all():  # as mostly; a slice is several times as quick
                places = slice(places[0], places[-1] + 1)
            blocks[..., places] |= stored.take(items, axis=-1) << shift


def packed(count: int, at: int, width: int, run: int = 1, high_first: bool = False) -> Bits:
    """`count` items from the byte `at` on, lowest bits first.

    `run` items in a row go into as many bytes, and the next `run` into the next bits of the same
    bytes. So with nibbles and a run of 16, byte j holds the items j and j + 16.
    """
    item, per_byte = np.arange(count), 8 // width
    byte, place = run * (item // (run * per_byte)) + item % run, item // run % per_byte
    return Bits(width, 8 * (at + byte) + width * (per_byte - 1 - place if high_first else place))


@dataclass(frozen=True, eq=False)
class Plane:
    """A row-major grid of blocks of `size` bytes, each for `weights` neighbours of `rows` rows.

    0 stands for all. A block at the edge of the matrix takes its whole size, even if it is not
    full. GGUF has one plane; other formats keep their codes and their scales in separate ones.
    """

    weights: int
    size: int
    rows: int = 1

    def grid(self, shape: tuple[int, int]) -> tuple[int, int]:
        n, k = shape
        return -(-n // self.rows) if self.rows else 1, -(-k // self.weights) if self.weights else 1

    def field(self, role: Role, number: Number, *pieces: Bits) -> Field:
        return Field(role, self, number, pieces)

    def floats(self, role: Role, number: Float, at: int = 0) -> Field:
        """One little-endian number in each block."""
        pieces = (packed(1, at + byte, 8) for byte in range(number.dtype.itemsize))
        return self.field(role, number, *pieces)


def float_plane(role: Role, number: Float, weights: int, rows: int = 1) -> Field:
    """A field with a plane to itself, which is then a plain array of floats."""
    return Plane(weights, number.dtype.itemsize, rows).floats(role, number)


def nibble_plane(role: Role, number: Number, weights: int, high_first: bool = False) -> Field:
    """The same for a nibble for each weight, with neighbours in one byte."""
    nibbles = packed(weights, 0, 4, high_first=high_first)
    return Plane(weights, weights // 2).field(role, number, nibbles)


@dataclass(frozen=True, eq=False)
class Field:
    """Some numbers in each block of a plane, which share its weights out evenly."""

    role: Role
    plane: Plane
    number: Number
    pieces: tuple[Bits, ...]  # of each number, from its lowest bits up

    @property
    def bits(self) -> int:
        return sum(piece.width for piece in self.pieces)

    @property
    def count(self) -> int:
        """In each block."""
        return len(self.pieces[0].starts)

    @property
    def span(self) -> int:
        """How many neighbours in a row share one of its numbers. 0 stands for all."""
        return self.plane.weights // self.count

    @property
    def largest(self) -> float:
        """The greatest magnitude that it can hold."""
        if isinstance(self.number, Float):
            return self.number.largest
        return float(np.nanmax(np.abs(self.number.read(np.arange(2**self.bits), self.bits))))

    def read(self, blocks: Array) -> Array:
        """From bytes [rows, blocks, size] to numbers [rows, blocks * count]."""
        stored, shift = self.pieces[0].read(blocks), self.pieces[0].width
        stored = stored if self.bits <= 8 else stored.astype(np.uint32)
        for piece in self.pieces[1:]:
            stored |= piece.read(blocks).astype(stored.dtype, copy=False) << shift
            shift += piece.width
        stored = stored.reshape(len(blocks), blocks.shape[1] * self.count)
        if self.bits > 8:
            return self.number.read(stored, self.bits)
        # A look-up is several times as quick as a cast from fp8.
        return self.number.read(np.arange(2**self.bits, dtype=np.uint8), self.bits).take(stored)

    def write(self, blocks: Array, numbers: Array) -> None:
        """Into bits that are still clear. Numbers that a last block lacks are stored as 0 bits."""
        stored = self.number.store(numbers.reshape(len(blocks), -1), self.bits)
        if missing := blocks.shape[1] * self.count - stored.shape[1]:
            stored = np.pad(stored, [(0, 0), (0, missing)])
        stored = stored.reshape(*blocks.shape[:2], self.count)
        for piece in self.pieces:
            piece.write(blocks, stored)
            stored = stored >> piece.width
