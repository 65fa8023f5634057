"""Linear, through Gemm or MatMulNBits."""

from opgauge.engines.onnxruntime.ops.weights import Blocks, quantized_weight
from opgauge.engines.onnxruntime.translator import Operand, Translator
from opgauge.package import Node, Ref


def _linear(t: Translator, node: Node) -> list[str]:
    x, weight, bias = (node.args[key] for key in ("input", "weight", "bias"))
    if (blocks := quantized_weight(t, node)) is not None:
        return [_matmul_nbits(t, x, blocks, bias)]
    # Gemm and not MatMul then Add, which in f16 could round the product before the bias.
    product = t.op("Gemm", t.rows(x), weight, *([bias] if bias else []), transB=1)
    shape = t.op("Concat", t.op("Shape", x, end=-1), t.op("Shape", product, start=-1), axis=0)
    return [t.op("Reshape", product, shape, allowzero=1)]


def _matmul_nbits(t: Translator, x: Ref, weight: Blocks, bias: Ref | None) -> str:
    n, k = weight.shape
    operands: list[Operand] = [x, weight.codes, weight.scales, weight.zero_points, "", bias or ""]
    sizes = {"K": k, "N": n, "bits": weight.bits, "block_size": weight.size}
    return t.op(
        "MatMulNBits", *operands, domain="com.microsoft", accuracy_level=t.accuracy_level, **sizes
    )


TRANSLATIONS = [("aten.linear.default", _linear)]
