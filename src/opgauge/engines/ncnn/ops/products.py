"""Linear layers, matrix products and embeddings."""

import math

import numpy as np

from opgauge.engines.helpers.limits import require_modest
from opgauge.engines.helpers.operations import Operation
from opgauge.engines.helpers.packing import pack_codes
from opgauge.engines.helpers.tensors import QuantizedConstant
from opgauge.engines.ncnn.net import Nets, plain, raw, tagged
from opgauge.engines.ncnn.ops.quantize import (
    floats,
    integer_operands,
    reciprocals,
    requantized,
    symmetric_codes,
)
from opgauge.errors import Unsupported
from opgauge.package.dtypes import Array

Weight = Array | QuantizedConstant
_BLOCKS = (32, 64, 128)


def _linear(nets: Nets, op: Operation, input: Array, weight: Weight, bias: Weight | None) -> Array:
    if len(weight.shape) != 2 or (bias is not None and bias.shape != weight.shape[:1]):
        raise Unsupported("ncnn takes a matrix of weights, and a bias for each row")
    rows, addend = input.reshape(-1, weight.shape[1]), None if bias is None else floats(bias)
    if op.output.quantization:
        rows, codes, scale = integer_operands(op, rows, weight)
        scales = plain(reciprocals(weight.scales)) + plain(reciprocals(scale))  # type: ignore[union-attr]
        y = requantized(nets, op, _inner_product(nets, rows, codes, addend, scales))
    elif isinstance(weight, QuantizedConstant):
        y = _gemm_of_blocks(nets, rows, weight, addend)
    else:
        y = _inner_product(nets, rows, weight, addend)
    return y.reshape(*input.shape[:-1], weight.shape[0])


def _inner_product(
    nets: Nets, rows: Array, weight: Array, bias: Array | None, scales: bytes = b""
) -> Array:
    parameters = {0: len(weight), 1: bias is not None, 2: weight.size, 8: 2 * bool(scales)}
    stored = tagged(weight) + (b"" if bias is None else plain(bias)) + scales
    return nets.run("InnerProduct", parameters, rows if len(rows) > 1 else rows[0], weights=stored)


def _gemm_of_blocks(
    nets: Nets, rows: Array, weight: QuantizedConstant, bias: Array | None
) -> Array:
    """The form that `ncnnllm2int` writes. A longer group's scale is repeated for its blocks."""
    codes, group = symmetric_codes(weight), weight.group_size
    block = group if group in _BLOCKS else _BLOCKS[0]
    if weight.per == "group" and group % block:
        raise Unsupported("ncnn's blocks have 32, 64 or 128 weights")
    bits = 4 if weight.limits[0] >= -8 and weight.limits[1] <= 7 else 8
    scales = reciprocals(weight.scales).repeat(-(-group // block), axis=1)
    stored = raw(pack_codes(codes, bits)) + (b"" if bias is None else tagged(bias)) + plain(scales)
    parameters = {3: 1, 5: 1, 6: 1}  # the weights are transposed; they and the bias are stored
    parameters |= {8: codes.shape[0], 9: codes.shape[1], 18: 100 * bits + _BLOCKS.index(block)}
    parameters[10] = -1 if bias is None else 4  # no bias, or one for each column
    return nets.run("Gemm", parameters, rows, weights=stored)


def _matmul(nets: Nets, input: Array, other: Array) -> Array:
    batch = np.broadcast_shapes(input.shape[:-2], other.shape[:-2])
    require_modest(math.prod((*batch, *input.shape[-2:-1], *other.shape[1:][-1:])))
    return nets.run("MatMul", {}, input, other)


def _addmm(nets: Nets, input: Array, mat1: Array, mat2: Array) -> Array:
    return nets.run("Gemm", {}, mat1, mat2, np.broadcast_to(input, (len(mat1), mat2.shape[1])))


def _embedding(nets: Nets, weight: Weight, indices: Array) -> Array:
    words, width = weight.shape
    parameters = {0: width, 1: words, 3: words * width}
    if not isinstance(weight, QuantizedConstant):
        stored = tagged(weight)
    elif weight.per == "tensor":
        stored = tagged(symmetric_codes(weight)) + plain(reciprocals(weight.scales[0]))
        parameters[18] = 2
    else:
        raise Unsupported("ncnn's Embed has one scale for the whole table")
    rows = nets.run("Embed", parameters, indices.astype(np.int32).ravel(), weights=stored)
    return rows.reshape(*indices.shape, width)


TRANSLATIONS = [
    ("addmm", _addmm),
    ("bmm", lambda nets, input, mat2: _matmul(nets, input, mat2)),
    ("embedding", _embedding),
    ("linear", _linear),
    ("matmul", _matmul),
    ("mm", lambda nets, input, mat2: _matmul(nets, input, mat2)),
]
