"""GGUF's Q8_0: `d q`."""

import numpy as np

from opgauge.package.dtypes import Array
from opgauge.package.encoding.fitting import in_groups, inverse, magnitude
from opgauge.package.encoding.gguf import gguf
from opgauge.package.encoding.layout import Plane, Role, packed
from opgauge.package.encoding.numbers import F16, SIGNED
from opgauge.package.encoding.weight import Numbers

_BLOCK = Plane(weights=32, size=34)


def _quantize(matrix: Array) -> Numbers:
    x = in_groups(matrix, 32)
    scale = magnitude(x) / 127
    steps = x * inverse(scale)
    whole = np.trunc(steps)
    return {Role.SCALE: scale, Role.CODES: whole + np.trunc(2 * (steps - whole))}  # ties away


FORMATS = [
    gguf(
        "q8_0",
        "int8 codes and an f16 scale",
        _quantize,
        _BLOCK.floats(Role.SCALE, F16, at=0),
        _BLOCK.field(Role.CODES, SIGNED, packed(32, at=2, width=8)),
    )
]
