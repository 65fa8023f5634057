"""Linear, through Gemm."""

from opgauge.engines.helpers.onnx_model.translator import Translator
from opgauge.package import Node


def _linear(t: Translator, node: Node) -> list[str]:
    x, weight, bias = (node.args[key] for key in ("input", "weight", "bias"))
    # Gemm and not MatMul then Add, which in f16 could round the product before the bias.
    product = t.op("Gemm", t.rows(x), weight, *([bias] if bias else []), transB=1)
    shape = t.op("Concat", t.op("Shape", x, end=-1), t.op("Shape", product, start=-1), axis=0)
    return [t.op("Reshape", product, shape, allowzero=1)]


TRANSLATIONS = [("aten.linear.default", _linear)]
