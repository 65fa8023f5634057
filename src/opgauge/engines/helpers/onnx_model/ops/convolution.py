"""A float convolution."""

from typing import Any

from opgauge.engines.helpers.onnx_model.translator import Translator
from opgauge.errors import Unsupported
from opgauge.package import Node


def attributes(t: Translator, node: Node) -> dict[str, Any]:
    """Those that Conv, ConvTranspose and QLinearConv have in common."""
    axes = len(t.method.graph.specs[node.outputs[0].name].shape) - 2
    if any(not isinstance(size, int) for key in _BY_AXIS for size in node.args[key]):
        raise Unsupported("a convolution whose geometry is computed")
    found = {name: (node.args[key] * axes)[:axes] for key, name in _BY_AXIS.items()}
    if not node.args["transposed"]:
        del found["output_padding"]
    return found | {"pads": found["pads"] * 2, "group": node.args["groups"]}


def _convolution(t: Translator, node: Node) -> list[str]:
    operands = [node.args[key] for key in ("input", "weight", "bias") if node.args[key]]
    kind = "ConvTranspose" if node.args["transposed"] else "Conv"
    return [t.op(kind, *operands, **attributes(t, node))]


_BY_AXIS = {
    "stride": "strides",
    "padding": "pads",
    "dilation": "dilations",
    "output_padding": "output_padding",
}
TRANSLATIONS = [("aten.convolution.default", _convolution)]
