"""GGUF's Q3_K: `(d (s - 32)) (q - 4)`. So a third bit that is clear makes a code negative."""

from functools import partial

from opgauge.package.encoding.gguf import gguf, sub_blocks_around_zero
from opgauge.package.encoding.layout import Plane, Role, packed
from opgauge.package.encoding.numbers import F16, Integer

_BLOCK = Plane(weights=256, size=110)

FORMATS = [
    gguf(
        "q3_k",
        "3-bit codes; a 6-bit scale for each 16",
        partial(sub_blocks_around_zero, 4, 32),
        _BLOCK.field(
            Role.CODES,
            Integer(4),
            packed(256, at=32, width=2, run=32),
            packed(256, at=0, width=1, run=32),
        ),
        _BLOCK.field(
            Role.SUB_SCALE,
            Integer(32),
            packed(16, at=96, width=4, run=8),
            packed(16, at=104, width=2, run=4),
        ),
        _BLOCK.floats(Role.SCALE, F16, at=108),
    )
]
