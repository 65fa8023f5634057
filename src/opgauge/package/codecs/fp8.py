"""fp8 weights times a float32 scale: one for the tensor, each row, or each tile of 128 by 128.

e4m3 is `e4m3fn`. A scale is the largest magnitude over 448, or for e5m2 over 57,344, as in torchao.
Tiles at the edge may be partial.
"""

from functools import partial

import numpy as np

from opgauge.package.dtypes import Array
from opgauge.package.encoding.layout import Plane, Role, float_plane
from opgauge.package.encoding.numbers import E4M3, E5M2, F32, Float
from opgauge.package.encoding.weight import Numbers, WeightFormat

_EXTENTS = {  # of one scale: the weights of a row, and the rows. 0 stands for all.
    "tensor": (0, 0, "one scale"),
    "row": (0, 1, "a scale for each row"),
    "block": (128, 128, "a scale for each tile of 128 by 128"),
}


def _quantize(element: Float, tile: Plane, matrix: Array) -> Numbers:
    (n, k), largest = matrix.shape, np.abs(matrix)
    rows, weights = tile.rows or n, tile.weights or k
    largest = np.maximum.reduceat(largest, np.arange(0, k, weights), axis=1)
    largest = np.maximum.reduceat(largest, np.arange(0, n, rows), axis=0)
    scale = np.maximum(largest / element.largest, np.finfo(np.float32).smallest_normal)
    codes = matrix / scale.repeat(weights, axis=1)[np.arange(n) // rows, :k]
    return {Role.CODES: codes, Role.SCALE: scale}


def _format(name: str, element: Float, extent: str) -> WeightFormat:
    weights, rows, words = _EXTENTS[extent]
    scales = float_plane(Role.SCALE, F32, weights, rows)
    return WeightFormat(
        f"opgauge:fp8_{name}_{extent}",
        f"fp8_{name}_{extent}",
        f"fp8 weights in {name}, with {words}",
        (float_plane(Role.CODES, element, 1), scales),
        partial(_quantize, element, scales.plane),
        partial_blocks=True,
    )


FORMATS = [
    _format(name, element, extent)
    for name, element in (("e4m3", E4M3), ("e5m2", E5M2))
    for extent in _EXTENTS
]
