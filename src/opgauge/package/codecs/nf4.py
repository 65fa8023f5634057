"""bitsandbytes' NF4: `T[q] absmax`, in blocks of 64. The first of a pair is the high nibble.

Its scales are plain float32, as without `compress_statistics`.
"""

from opgauge.package.dtypes import Array
from opgauge.package.encoding.fitting import in_groups, inverse, magnitude
from opgauge.package.encoding.layout import Role, float_plane, nibble_plane
from opgauge.package.encoding.numbers import F32, Table
from opgauge.package.encoding.weight import Numbers, WeightFormat

_BLOCK = 64
_NEGATIVE = -1, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036
_POSITIVE = 0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1


def _quantize(matrix: Array) -> Numbers:
    x = in_groups(matrix, _BLOCK)
    scale = magnitude(x)
    return {Role.CODES: x * inverse(scale), Role.SCALE: scale}


FORMATS = [
    WeightFormat(
        "opgauge:nf4",
        "nf4",
        "NF4: 4-bit indices into a table, and a float32 scale for each 64",
        (
            nibble_plane(Role.CODES, Table((*_NEGATIVE, 0, *_POSITIVE)), _BLOCK, high_first=True),
            float_plane(Role.SCALE, F32, _BLOCK),
        ),
        _quantize,
    )
]
