"""A linear or an embedding with quantized weights, as MatMulNBits or GatherBlockQuantized."""

from functools import partial
from typing import NamedTuple

import numpy as np

from opgauge.engines.helpers.onnx_model.translator import Operand, Translator, translations
from opgauge.engines.helpers.packing import pack_codes
from opgauge.engines.helpers.tensors import QuantizedConstant, constant_value
from opgauge.errors import Unsupported
from opgauge.package import Node
from opgauge.package.dtypes import Array
from opgauge.reference.stored import DEQUANTIZE_AFFINE

_BLOCK_SIZES = (16, 32, 64, 128, 256)
_USUAL_BLOCK = 32


class Blocks(NamedTuple):
    """Unsigned codes in blocks along the rows of a matrix. The last block may be padded."""

    shape: tuple[int, ...]
    bits: int
    size: int
    codes: Array  # uint8 [rows, blocks, bytes]
    scales: Array  # [rows, blocks]
    zero_points: Operand  # "" for the default, which is the offset that a package stores


def linear(accuracy_level: int, t: Translator, node: Node) -> list[str]:
    if (weight := _quantized_weight(t, node)) is None:
        return translations()["aten.linear.default"](t, node)
    (n, k), x, bias = weight.shape, node.args["input"], node.args["bias"]
    operands: list[Operand] = [x, weight.codes, weight.scales, weight.zero_points, "", bias or ""]
    sizes = {"K": k, "N": n, "bits": weight.bits, "block_size": weight.size}
    sizes["accuracy_level"] = accuracy_level
    return [t.op("MatMulNBits", *operands, domain="com.microsoft", **sizes)]


def embedding(t: Translator, node: Node) -> list[str]:
    if (table := _quantized_weight(t, node)) is None:
        return translations()["aten.embedding.default"](t, node)
    rows, width = table.shape
    codes = table.codes.reshape(rows, -1)[:, : width * table.bits // 8]  # it takes no padding
    operands = codes, node.args["indices"], table.scales, table.zero_points
    sizes = {"bits": table.bits, "block_size": table.size, "gather_axis": 0, "quantize_axis": 1}
    return [t.op("GatherBlockQuantized", *operands, domain="com.microsoft", **sizes)]


def _quantized_weight(t: Translator, node: Node) -> Blocks | None:
    """Only torchao's: the weights of the other schemes stay behind a DequantizeLinear."""
    source = t.producer(node.args["weight"])
    if source is not None and source.op != DEQUANTIZE_AFFINE:
        return None
    weight = constant_value(node.args["weight"], t.view)
    return _blocks(weight) if isinstance(weight, QuantizedConstant) else None


def _blocks(weight: QuantizedConstant) -> Blocks:
    if (weight.limits[0], weight.bits) not in ((-8, 4), (-128, 8)) or len(weight.shape) != 2:
        raise Unsupported("ONNX Runtime takes quantized weights as matrices of int4 or int8")
    (rows, width), group, bits = weight.shape, weight.group_size, weight.bits
    # Any other scale is repeated for blocks of one size. With `accuracy_level` 4 that is also
    # the size of the activations' blocks, which should not depend on the width of a row.
    per_channel = bits == 8 and group == width
    size = group if group in _BLOCK_SIZES and not per_channel else _USUAL_BLOCK
    if group % size and (group != width or width * bits % 8):
        raise Unsupported("ONNX Runtime takes quantized weights in blocks of 16 to 256")
    blocks = -(-group // size)
    padding = [(0, 0), (0, -width % size * bits // 8)]
    pack = partial(pack_codes, bits=bits, offset=-weight.limits[0])
    codes = np.pad(pack(weight.codes), padding).reshape(rows, -1, size * bits // 8)
    zero_points: Operand = ""
    if weight.zero_points.any():
        zero_points = pack(weight.zero_points.repeat(blocks, axis=1))
    scales = weight.scales.repeat(blocks, axis=1)
    return Blocks(weight.shape, bits, size, codes, scales, zero_points)
