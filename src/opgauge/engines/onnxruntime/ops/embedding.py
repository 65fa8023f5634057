"""Embedding, through Gather or GatherBlockQuantized."""

from opgauge.engines.onnxruntime.ops.weights import quantized_weight
from opgauge.engines.onnxruntime.translator import Translator
from opgauge.package import Node


def _embedding(t: Translator, node: Node) -> list[str]:
    indices, table = node.args["indices"], quantized_weight(t, node)
    if table is None:
        return [t.op("Gather", node.args["weight"], indices)]
    rows, width = table.shape
    codes = table.codes.reshape(rows, -1)[:, : width * table.bits // 8]  # it takes no padding
    operands = codes, indices, table.scales, table.zero_points
    sizes = {"bits": table.bits, "block_size": table.size, "gather_axis": 0, "quantize_axis": 1}
    return [t.op("GatherBlockQuantized", *operands, domain="com.microsoft", **sizes)]


TRANSLATIONS = [("aten.embedding.default", _embedding)]
