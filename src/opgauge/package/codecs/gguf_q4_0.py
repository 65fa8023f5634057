"""GGUF's Q4_0: `d (q - 8)`. Byte j holds the weights j and j + 16."""

from functools import partial

from opgauge.package.encoding.gguf import around_zero, gguf
from opgauge.package.encoding.layout import Plane, Role, packed
from opgauge.package.encoding.numbers import F16, Integer

_BLOCK = Plane(weights=32, size=18)

FORMATS = [
    gguf(
        "q4_0",
        "4-bit codes and an f16 scale",
        partial(around_zero, 8),
        _BLOCK.floats(Role.SCALE, F16, at=0),
        _BLOCK.field(Role.CODES, Integer(8), packed(32, at=2, width=4, run=16)),
    )
]
