"""GGUF's Q5_K: as Q4_K, with the fifth bits of sub-block j in bit j of 32 more bytes."""

from functools import partial

from opgauge.package.encoding.gguf import gguf, six_bit_fields, sub_blocks_from_minimum
from opgauge.package.encoding.layout import Plane, Role, packed
from opgauge.package.encoding.numbers import F16, UNSIGNED

_BLOCK = Plane(weights=256, size=176)

FORMATS = [
    gguf(
        "q5_k",
        "5-bit codes; a 6-bit scale and minimum for each 32",
        partial(sub_blocks_from_minimum, 32, 31, 63),
        _BLOCK.floats(Role.SCALE, F16, at=0),
        _BLOCK.floats(Role.MINIMUM, F16, at=2),
        *six_bit_fields(_BLOCK, at=4),
        _BLOCK.field(
            Role.CODES,
            UNSIGNED,
            packed(256, at=48, width=4, run=32),
            packed(256, at=16, width=1, run=32),
        ),
    )
]
