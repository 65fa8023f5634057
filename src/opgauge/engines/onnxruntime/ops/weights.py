"""Quantized weights as MatMulNBits and GatherBlockQuantized take them."""

from typing import NamedTuple

import numpy as np

from opgauge.engines.onnxruntime.translator import Operand, Translator
from opgauge.errors import Unsupported
from opgauge.package import Node, PackedWeight
from opgauge.package.dtypes import Array
from opgauge.package.packed import pack_nibbles
from opgauge.reference.stored import DEQUANTIZE_AFFINE, match_stored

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


def quantized_weight(t: Translator, node: Node) -> Blocks | None:
    """The weight of a linear or an embedding, if it is packed or is a dequantized constant."""
    weight, source = node.args["weight"], t.producer(node.args["weight"])
    if weight.name in t.method.constants:
        constant = t.method.constant(weight.name)
        return _blocks(constant) if isinstance(constant, PackedWeight) else None
    if source is None or source.op != DEQUANTIZE_AFFINE:
        return None
    stored = match_stored(node.args.get("weight"), t.view)
    return None if stored is None else _blocks(stored.packed())


def _blocks(weight: PackedWeight) -> Blocks:
    if (weight.quant_min, weight.bits) not in ((-8, 4), (-128, 8)) or len(weight.shape) != 2:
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
    codes = np.pad(weight.packed.reshape(rows, -1), padding).reshape(rows, -1, size * bits // 8)
    zero_points: Operand = ""
    if weight.zero_points is not None and weight.zero_points.any():
        points = weight.zero_points.astype(np.int16).repeat(blocks, axis=1)
        if bits == 8:
            zero_points = (points + 128).astype(np.uint8)
        else:
            zero_points = pack_nibbles(np.pad(points, [(0, 0), (0, points.shape[1] % 2)]), -8)
    scales = weight.scales.repeat(blocks, axis=1)
    return Blocks(weight.shape, bits, size, codes, scales, zero_points)
