"""Codes and bf16 numbers as the bytes that engines take."""

import numpy as np
from numpy.typing import DTypeLike

from opgauge.errors import Unsupported
from opgauge.package.dtypes import BF16, Array


def pack_codes(codes: Array, bits: int, *, offset: int = 0, word: DTypeLike = np.uint8) -> Array:
    """`codes + offset` in `bits` bits each, along the last axis, lowest bits first.

    With no offset, negative codes are in two's complement: [1, -2] in 4 bits is the byte 0xE1.
    With `offset=8` it is 0x69. The last word of each row is filled up with zeros.
    """
    if bits not in (1, 2, 4, 8):
        raise Unsupported(f"codes of {bits} bits, which do not fill a byte evenly")
    kind, per_byte = np.dtype(word).newbyteorder("<"), 8 // bits
    fields = (codes.astype(np.uint8) + np.uint8(offset % 256)) & np.uint8(2**bits - 1)
    missing = -codes.shape[-1] % (per_byte * kind.itemsize)
    fields = np.pad(fields, [(0, 0)] * (codes.ndim - 1) + [(0, missing)])
    packed = np.zeros((*fields.shape[:-1], fields.shape[-1] // per_byte), np.uint8)
    for place in range(per_byte):
        packed |= fields[..., place::per_byte] << np.uint8(place * bits)
    return packed.view(kind)


def unpack_codes(packed: Array, bits: int) -> Array:
    """The reverse of `pack_codes` for bytes: a uint8 for each code, with its offset still in it."""
    fields = (packed[..., None] >> np.arange(0, 8, bits, dtype=np.uint8)) & (2**bits - 1)
    codes: Array = fields.reshape(*packed.shape[:-1], packed.shape[-1] * (8 // bits))
    return codes


def bf16_to_bits(array: Array) -> Array:
    """A bf16 array as uint16, for a library that does not know `ml_dtypes`. Others stay as is."""
    return array.view(np.uint16) if array.dtype == BF16 else array


def bf16_from_bits(bits: Array) -> Array:
    """Any array of two-byte elements, read as bf16."""
    return bits.view(BF16)
