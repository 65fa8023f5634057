"""NVFP4: E2M1 elements, times an E4M3 scale for each 16, times a float32 one for the tensor.

The block scales are row-major, and not in the tiles that GPU kernels want.
"""

import numpy as np

from opgauge.package.dtypes import Array
from opgauge.package.encoding.fitting import in_groups, magnitude
from opgauge.package.encoding.layout import Role, float_plane, nibble_plane
from opgauge.package.encoding.numbers import E2M1, E4M3, F32
from opgauge.package.encoding.weight import Numbers, WeightFormat

_BLOCK = 16
_LEAST_BLOCK_SCALE = 2.0**-6  # the smallest normal of E4M3
_LEAST_TENSOR_SCALE = 2.0**-120  # so that no product of the two is denormal


def _quantize(matrix: Array) -> Numbers:
    x = in_groups(matrix, _BLOCK)
    largest = magnitude(x)
    whole = largest.max(keepdims=True) / (E2M1.largest * E4M3.largest)
    whole = np.maximum(whole, _LEAST_TENSOR_SCALE)
    scale = E4M3.rounded(np.maximum(largest / E2M1.largest / whole, _LEAST_BLOCK_SCALE))
    return {Role.CODES: x * (1 / whole / scale), Role.SCALE: scale, Role.TENSOR_SCALE: whole}


FORMATS = [
    WeightFormat(
        "opgauge:nvfp4",
        "nvfp4",
        "NVFP4: E2M1 weights, an E4M3 scale for each 16, and a float32 one for the tensor",
        (
            nibble_plane(Role.CODES, E2M1, _BLOCK),
            float_plane(Role.SCALE, E4M3, _BLOCK),
            float_plane(Role.TENSOR_SCALE, F32, weights=0, rows=0),
        ),
        _quantize,
    )
]
