"""The int4 of ONNX Runtime's MatMulNBits: `s (q - z)`, where a row's last group need not be full.

The planes are that op's inputs. Codes are padded to a whole group, and zero points, two to a
byte, to a whole byte in each row.
"""

from functools import partial

import numpy as np

from opgauge.package.dtypes import METHOD_DTYPES, Array
from opgauge.package.encoding.fitting import in_groups, inverse, span
from opgauge.package.encoding.layout import Plane, Role, float_plane, nibble_plane, packed
from opgauge.package.encoding.numbers import UNSIGNED, Float
from opgauge.package.encoding.weight import Numbers, WeightFormat

_GROUP = 32


def _quantize(stored: Float, matrix: Array) -> Numbers:
    x = in_groups(matrix, _GROUP)
    low, high = span(x)
    low, high = np.minimum(low, 0), np.maximum(high, 0)
    scale = stored.rounded((high - low) / 15)
    zero_point = np.rint(-low * inverse(scale)).clip(0, 15)
    codes = np.rint(x * inverse(scale)) + zero_point
    return {Role.CODES: codes, Role.SCALE: scale, Role.ZERO_POINT: zero_point}


FORMATS = [
    WeightFormat(
        f"opgauge:nbits_int4_g32_{name}",
        "int4_partial_g32",
        "int4 with zero points in groups of 32, of which a row's last need not be full",
        (
            nibble_plane(Role.CODES, UNSIGNED, _GROUP),
            float_plane(Role.SCALE, Float(dtype), _GROUP),
            Plane(2 * _GROUP, 1).field(Role.ZERO_POINT, UNSIGNED, packed(2, at=0, width=4)),
        ),
        partial(_quantize, Float(dtype)),
        dtypes=(name,),
        partial_blocks=True,
    )
    for name, dtype in METHOD_DTYPES.items()
]
