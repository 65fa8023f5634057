"""GGUF's Q4_1: `d q + m`."""

from functools import partial

from opgauge.package.encoding.gguf import from_minimum, gguf
from opgauge.package.encoding.layout import Plane, Role, packed
from opgauge.package.encoding.numbers import F16, UNSIGNED

_BLOCK = Plane(weights=32, size=20)

FORMATS = [
    gguf(
        "q4_1",
        "4-bit codes, an f16 scale and minimum",
        partial(from_minimum, 15),
        _BLOCK.floats(Role.SCALE, F16, at=0),
        _BLOCK.floats(Role.MINIMUM, F16, at=2),
        _BLOCK.field(Role.CODES, UNSIGNED, packed(32, at=4, width=4, run=16)),
    )
]
