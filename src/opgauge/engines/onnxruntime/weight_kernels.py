"""A linear or an embedding with quantized weights, in the op that ONNX Runtime has for them."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from opgauge.engines.helpers.onnx_model.translator import Operand, Translator, translations
from opgauge.engines.helpers.packing import pack_codes
from opgauge.engines.helpers.tensors import QuantizedConstant, constant_value
from opgauge.engines.onnxruntime.encoded_weights import decoded, gathered, has_small_floats
from opgauge.errors import Unsupported
from opgauge.package import EncodedWeight, Node
from opgauge.package.dtypes import F32, Array, DType
from opgauge.package.encoding.layout import Role
from opgauge.reference.patterns import rewritten
from opgauge.reference.stored import DEQUANTIZE_AFFINE

_BLOCK_SIZES = (16, 32, 64, 128, 256)
_USUAL_BLOCK = 32
_NF4 = 1  # MatMulBnb4's `quant_type`


class Blocks(NamedTuple):
    """Unsigned codes in blocks along the rows of a matrix. The last block may be padded."""

    shape: tuple[int, ...]
    bits: int
    size: int
    codes: Array  # uint8 [rows, blocks, bytes]
    scales: Array  # [rows, blocks]
    zero_points: Operand  # "" for the default, which is the offset that a package stores


def linear(accuracy_level: int, t: Translator, node: Node) -> list[str]:
    if y := _dynamic_linear(t, node) or _nf4_linear(t, node):
        return [t.op("Add", y, node.args["bias"]) if node.args["bias"] else y]
    if (weight := _quantized_weight(t, node)) is None:
        return _in_float(t, node, "aten.linear.default")
    (n, k), x, bias = weight.shape, node.args["input"], node.args["bias"]
    operands: list[Operand] = [x, weight.codes, weight.scales, weight.zero_points, "", bias or ""]
    sizes = {"K": k, "N": n, "bits": weight.bits, "block_size": weight.size}
    sizes["accuracy_level"] = accuracy_level
    return [t.op("MatMulNBits", *operands, domain="com.microsoft", **sizes)]


def embedding(t: Translator, node: Node) -> list[str]:
    if (encoded := _encoded(t, node)) and has_small_floats(encoded):
        return [gathered(t, encoded, node.args["indices"], t.result_dtype(node))]
    if (table := _quantized_weight(t, node)) is None:
        return _in_float(t, node, "aten.embedding.default")
    rows, width = table.shape
    if width * table.bits % 8:
        raise Unsupported("GatherBlockQuantized takes rows of whole bytes")
    codes = table.codes.reshape(rows, -1)[:, : width * table.bits // 8]  # it takes no padding
    operands = codes, node.args["indices"], table.scales, table.zero_points
    sizes = {"bits": table.bits, "block_size": table.size, "gather_axis": 0, "quantize_axis": 1}
    return [t.op("GatherBlockQuantized", *operands, domain="com.microsoft", **sizes)]


def _in_float(t: Translator, node: Node, op: str) -> list[str]:
    if encoded := _encoded(t, node):
        weight = decoded(t, encoded, t.result_dtype(node))
        node = replace(node, args={**node.args, "weight": weight})
    return translations()[op](t, node)


def _dynamic_linear(t: Translator, node: Node) -> str | None:
    """As its `quantize_dynamic` writes it. The session then fuses these ops into one."""
    whole = rewritten(node, t.view).args
    quantizer = whole.get("quantizer")
    if quantizer is None or (quantizer.block, quantizer.limits) != (0, (0, 255)):
        return None
    weight = constant_value(whole["weight"], t.view)
    if not isinstance(weight, QuantizedConstant) or weight.dtype != F32:
        return None
    if weight.per == "group" or weight.zero_points.any() or weight.codes.dtype != np.int8:
        return None
    codes, scale, zero_point = t.several(3, "DynamicQuantizeLinear", whole["input"])
    sums = t.op("MatMulInteger", codes, weight.codes.T, zero_point, np.array(0, np.int8))
    t.notes.append("integer kernel MatMulInteger")
    return t.op("Mul", t.cast(sums, F32), t.op("Mul", scale, weight.scales[:, 0].astype(F32)))


def _nf4_linear(t: Translator, node: Node) -> str | None:
    weight = _encoded(t, node)
    if weight is None or weight.format.scheme != "nf4":
        return None
    if t.result_dtype(node) != F32:
        raise Unsupported("ONNX Runtime's MatMulBnb4 takes only float32 on the CPU")
    (n, k), planes = weight.shape, (weight.plane_of(Role.CODES), weight.numbers(Role.SCALE))
    sizes = {"K": k, "N": n, "block_size": weight.group_size, "quant_type": _NF4}
    operands = node.args["input"], *(plane.ravel() for plane in planes)
    return t.op("MatMulBnb4", *operands, domain="com.microsoft", **sizes)


def _encoded(t: Translator, node: Node) -> EncodedWeight | None:
    return t.method.encoded(node.args["weight"].name)


def _as_stored(weight: EncodedWeight, dtype: DType) -> Blocks:
    """The planes of `int4_partial_g32` are the op's inputs."""
    size = weight.group_size
    codes = weight.plane_of(Role.CODES).reshape(weight.shape[0], -1, size // 2)
    scales, points = weight.numbers(Role.SCALE).astype(dtype), weight.plane_of(Role.ZERO_POINT)
    return Blocks(weight.shape, 4, size, codes, scales, points)


def _quantized_weight(t: Translator, node: Node) -> Blocks | None:
    """Only torchao's and its own: those of the other schemes stay behind a DequantizeLinear."""
    if encoded := _encoded(t, node):
        is_its_own = encoded.format.scheme == "int4_partial_g32"
        return _as_stored(encoded, t.result_dtype(node)) if is_its_own else None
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
