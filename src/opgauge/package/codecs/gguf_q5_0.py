"""GGUF's Q5_0: `d (q - 16)`. The fifth bits come first, in one 32-bit word."""

from functools import partial

from opgauge.package.encoding.gguf import around_zero, gguf
from opgauge.package.encoding.layout import Plane, Role, packed
from opgauge.package.encoding.numbers import F16, Integer

_BLOCK = Plane(weights=32, size=22)

FORMATS = [
    gguf(
        "q5_0",
        "5-bit codes and an f16 scale",
        partial(around_zero, 16),
        _BLOCK.floats(Role.SCALE, F16, at=0),
        _BLOCK.field(
            Role.CODES, Integer(16), packed(32, at=6, width=4, run=16), packed(32, at=2, width=1)
        ),
    )
]
