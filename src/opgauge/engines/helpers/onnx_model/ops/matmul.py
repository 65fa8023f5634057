"""Matrix products other than a linear."""

from opgauge.engines.helpers.onnx_model.translator import Translation, Translator
from opgauge.package import Node


def _product(second: str) -> Translation:
    return lambda t, node: [t.op("MatMul", node.args["self"], node.args[second])]


def _addmm(t: Translator, node: Node) -> list[str]:
    alpha, beta = float(node.args["alpha"]), float(node.args["beta"])
    # With a beta of 0 torch doesn't read the addend, so a NaN in it must not spread.
    addend = [node.args["self"]] if beta else []
    return [t.op("Gemm", node.args["mat1"], node.args["mat2"], *addend, alpha=alpha, beta=beta)]


TRANSLATIONS = [
    ("aten.addmm.default", _addmm),
    ("aten.bmm.default", _product("mat2")),
    ("aten.matmul.default", _product("other")),
    ("aten.mm.default", _product("mat2")),
]
