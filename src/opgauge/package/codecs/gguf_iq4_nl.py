"""GGUF's IQ4_NL: `d T[q]`, with a table that is denser near zero."""

from opgauge.package.dtypes import Array
from opgauge.package.encoding.fitting import extreme, in_groups, inverse
from opgauge.package.encoding.gguf import gguf
from opgauge.package.encoding.layout import Plane, Role, packed
from opgauge.package.encoding.numbers import F16, Table
from opgauge.package.encoding.weight import Numbers

_BLOCK = Plane(weights=32, size=18)
_TABLE = Table((-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113))


def _quantize(matrix: Array) -> Numbers:
    x = in_groups(matrix, 32)
    scale = F16.rounded(extreme(x) / -127)
    return {Role.SCALE: scale, Role.CODES: x * inverse(scale)}


FORMATS = [
    gguf(
        "iq4_nl",
        "4-bit indices into a table, and an f16 scale",
        _quantize,
        _BLOCK.floats(Role.SCALE, F16, at=0),
        _BLOCK.field(Role.CODES, _TABLE, packed(32, at=2, width=4, run=16)),
    )
]
