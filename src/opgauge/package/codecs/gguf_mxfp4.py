"""GGUF's MXFP4: `2^(e - 127)` times E2M1.

ggml doubles the codes, to make them whole, and halves the scale. It has no NaN and no -0.
"""

from opgauge.package.dtypes import Array
from opgauge.package.encoding.fitting import in_groups, power_of_two_scale
from opgauge.package.encoding.gguf import gguf
from opgauge.package.encoding.layout import Plane, Role, packed
from opgauge.package.encoding.numbers import PowerOfTwo, Table
from opgauge.package.encoding.weight import Numbers

_BLOCK = Plane(weights=32, size=17)
_DOUBLED = Table((0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12))


def _quantize(matrix: Array) -> Numbers:
    x = in_groups(matrix, 32)
    scale = power_of_two_scale(x, 2) / 2
    return {Role.SCALE: scale, Role.CODES: x / scale}


FORMATS = [
    gguf(
        "mxfp4",
        "E2M1 codes and a power of two",
        _quantize,
        _BLOCK.field(Role.SCALE, PowerOfTwo(128, has_nan=False), packed(1, at=0, width=8)),
        _BLOCK.field(Role.CODES, _DOUBLED, packed(32, at=1, width=4, run=16)),
    )
]
