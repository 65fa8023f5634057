"""OCP's MXFP8: E4M3 elements times a power of two for each 32, in planes as torchao has them."""

from opgauge.package.dtypes import Array
from opgauge.package.encoding.fitting import in_groups, power_of_two_scale
from opgauge.package.encoding.layout import Plane, Role, float_plane, packed
from opgauge.package.encoding.numbers import E4M3, PowerOfTwo
from opgauge.package.encoding.weight import Numbers, WeightFormat

_BLOCK = 32


def _quantize(matrix: Array) -> Numbers:
    x = in_groups(matrix, _BLOCK)
    scale = power_of_two_scale(x, 8)
    return {Role.CODES: x / scale, Role.SCALE: scale}


FORMATS = [
    WeightFormat(
        "opgauge:mxfp8",
        "mxfp8",
        "MXFP8: E4M3 weights, and a power of two for each 32",
        (
            float_plane(Role.CODES, E4M3, 1),
            Plane(_BLOCK, 1).field(Role.SCALE, PowerOfTwo(), packed(1, at=0, width=8)),
        ),
        _quantize,
    )
]
