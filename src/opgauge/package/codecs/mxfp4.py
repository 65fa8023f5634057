"""OCP's MXFP4: E2M1 elements times a power of two for each 32, in planes as torchao has them."""

from opgauge.package.dtypes import Array
from opgauge.package.encoding.fitting import in_groups, power_of_two_scale
from opgauge.package.encoding.layout import Plane, Role, nibble_plane, packed
from opgauge.package.encoding.numbers import E2M1, PowerOfTwo
from opgauge.package.encoding.weight import Numbers, WeightFormat

_BLOCK = 32


def _quantize(matrix: Array) -> Numbers:
    x = in_groups(matrix, _BLOCK)
    scale = power_of_two_scale(x, 2)
    return {Role.CODES: x / scale, Role.SCALE: scale}


FORMATS = [
    WeightFormat(
        "opgauge:mxfp4",
        "mxfp4",
        "MXFP4: E2M1 weights, and a power of two for each 32",
        (
            nibble_plane(Role.CODES, E2M1, _BLOCK),
            Plane(_BLOCK, 1).field(Role.SCALE, PowerOfTwo(), packed(1, at=0, width=8)),
        ),
        _quantize,
    )
]
