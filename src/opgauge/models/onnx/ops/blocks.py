"""ONNX Runtime's weights in blocks of a few bits."""

from typing import Any

import numpy as np

from opgauge.engines.helpers.packing import unpack_codes
from opgauge.errors import Unsupported
from opgauge.models import aten
from opgauge.models.onnx.operator import CONTRIB, Op, first, translates
from opgauge.models.quantization import Quantized
from opgauge.models.tensor import Tensor

_INT8_ACTIVATIONS = 4  # an `accuracy_level`


def _stored(codes: np.ndarray, scales: np.ndarray, points: Any, bits: int, block: int) -> Quantized:
    """From unsigned codes [N, K] and packed zero points. Without any, the middle code is zero."""
    middle = 1 << bits - 1
    if points is None:
        points = np.full(scales.shape, middle)
    elif points.dtype == np.uint8:
        points = unpack_codes(points.reshape(len(codes), -1), bits)[:, : scales.shape[1]]
    elif (points != np.rint(points)).any():
        raise Unsupported("zero points that are no whole numbers")
    signed = (codes.astype(np.int16) - middle).astype(np.int8)
    points = points.reshape(scales.shape).astype(np.int64) - middle
    return Quantized(signed, scales, points, (1, block), (-middle, middle - 1))


@translates("MatMulNBits", domains=[CONTRIB])
def matmul(op: Op, x: Tensor, packed: Tensor, scales: Tensor, *more: Any) -> Tensor:
    points, groups, bias = first(3, more)
    n, k, bits = op["N"], op["K"], op.get("bits", 4)
    op.refuse(reordered_groups=groups, such_a_width=bits not in (2, 4, 8))
    if op["accuracy_level"] == _INT8_ACTIVATIONS:
        op.translation.allowed.add("activations-quantized")
    codes = unpack_codes(packed.array.reshape(n, -1), bits)[:, :k]
    weight = _stored(
        codes, scales.array.reshape(n, -1), points and points.array, bits, op["block_size"]
    )
    return aten.linear(x, weight.as_weight(), bias)


@translates("GatherBlockQuantized", domains=[CONTRIB])
def gather(op: Op, table: Tensor, indices: Tensor, scales: Tensor, points: Any = None) -> Tensor:
    axis, block, bits = op.get("quantize_axis", 1), op.get("block_size", 128), op.get("bits", 4)
    if table.dtype == np.uint8:
        op.refuse(a_table_that_is_no_matrix=table.ndim != 2)
        stored = _stored(
            unpack_codes(table.array, bits), scales.array, points and points.array, bits, block
        )
    else:
        stored = Quantized.of(table.array, scales.array, points.array if points else 0, axis, block)
    if table.ndim == 2 and not op["gather_axis"]:
        return aten.take(stored.as_weight(), 0, indices)
    return aten.take(stored.dequantized(), op.get("gather_axis", 0), indices)
