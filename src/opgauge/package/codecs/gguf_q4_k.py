"""GGUF's Q4_K: `(d s) q - dmin m`. Two sub-blocks share 32 bytes, the first in the low nibbles."""

from functools import partial

from opgauge.package.encoding.gguf import gguf, six_bit_fields, sub_blocks_from_minimum
from opgauge.package.encoding.layout import Plane, Role, packed
from opgauge.package.encoding.numbers import F16, UNSIGNED

_BLOCK = Plane(weights=256, size=144)

FORMATS = [
    gguf(
        "q4_k",
        "4-bit codes; a 6-bit scale and minimum for each 32",
        partial(sub_blocks_from_minimum, 32, 15, 63),
        _BLOCK.floats(Role.SCALE, F16, at=0),
        _BLOCK.floats(Role.MINIMUM, F16, at=2),
        *six_bit_fields(_BLOCK, at=4),
        _BLOCK.field(Role.CODES, UNSIGNED, packed(256, at=16, width=4, run=32)),
    )
]
