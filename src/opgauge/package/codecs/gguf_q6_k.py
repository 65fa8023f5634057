"""GGUF's Q6_K: `(d s) (q - 32)`, where `s` is signed."""

from functools import partial

from opgauge.package.encoding.gguf import gguf, sub_blocks_around_zero
from opgauge.package.encoding.layout import Plane, Role, packed
from opgauge.package.encoding.numbers import F16, SIGNED, Integer

_BLOCK = Plane(weights=256, size=210)

FORMATS = [
    gguf(
        "q6_k",
        "6-bit codes; an int8 scale for each 16",
        partial(sub_blocks_around_zero, 32, 128),
        _BLOCK.field(
            Role.CODES,
            Integer(32),
            packed(256, at=0, width=4, run=64),
            packed(256, at=128, width=2, run=32),
        ),
        _BLOCK.field(Role.SUB_SCALE, SIGNED, packed(16, at=192, width=8)),
        _BLOCK.floats(Role.SCALE, F16, at=208),
    )
]
