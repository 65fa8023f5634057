"""MLX's affine int4: `s q + bias`, in groups of 64, with both in the dtype of the activations.

The planes are the three arrays of `mlx.core.quantize`.
"""

import numpy as np

from opgauge.package.dtypes import METHOD_DTYPES, Array
from opgauge.package.encoding.fitting import in_groups, span
from opgauge.package.encoding.layout import Role, float_plane, nibble_plane
from opgauge.package.encoding.numbers import UNSIGNED, Float
from opgauge.package.encoding.weight import Numbers, WeightFormat

_GROUP = 64


def _quantize(matrix: Array) -> Numbers:
    """Code 0 is the end of the range that is further from zero, so a scale has either sign. The
    scale is then stretched until zero lies on a code."""
    x = in_groups(matrix, _GROUP)
    low, high = span(x)
    from_below = np.abs(low) > np.abs(high)
    scale = np.maximum((high - low) / 15, np.float32(1e-7))
    scale, edge = np.where(from_below, scale, -scale), np.where(from_below, low, high)
    steps = np.rint(edge / scale)
    scale, bias = np.where(steps != 0, edge / steps, scale), np.where(steps != 0, edge, 0)
    return {Role.CODES: (x - bias) / scale, Role.SCALE: scale, Role.MINIMUM: bias}


FORMATS = [
    WeightFormat(
        f"opgauge:mlx_int4_g64_{name}",
        "int4_mlx_g64",
        "MLX's int4: a scale and a float offset for each group of 64",
        (
            nibble_plane(Role.CODES, UNSIGNED, _GROUP),
            float_plane(Role.SCALE, Float(dtype), _GROUP),
            float_plane(Role.MINIMUM, Float(dtype), _GROUP),
        ),
        _quantize,
        dtypes=(name,),
        negative_scales=True,
    )
    for name, dtype in METHOD_DTYPES.items()
]
