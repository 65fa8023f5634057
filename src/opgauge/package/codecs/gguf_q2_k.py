"""GGUF's Q2_K: `(d s) q - dmin m`. Each 16 weights have a byte, with `s` low and `m` high."""

from functools import partial

from opgauge.package.encoding.gguf import gguf, sub_blocks_from_minimum
from opgauge.package.encoding.layout import Bits, Plane, Role, packed
from opgauge.package.encoding.numbers import F16, UNSIGNED

_BLOCK = Plane(weights=256, size=84)
_BYTES = packed(16, at=0, width=8).starts

FORMATS = [
    gguf(
        "q2_k",
        "2-bit codes; a 4-bit scale and minimum for each 16",
        partial(sub_blocks_from_minimum, 16, 3, 15),
        _BLOCK.field(Role.SUB_SCALE, UNSIGNED, Bits(4, _BYTES)),
        _BLOCK.field(Role.SUB_MINIMUM, UNSIGNED, Bits(4, _BYTES + 4)),
        _BLOCK.field(Role.CODES, UNSIGNED, packed(256, at=16, width=2, run=32)),
        _BLOCK.floats(Role.SCALE, F16, at=80),
        _BLOCK.floats(Role.MINIMUM, F16, at=82),
    )
]
