"""W8A32's quantizer, through QuantizeLinear."""

import numpy as np

from opgauge.engines.helpers.onnx_model.translator import Translator
from opgauge.package import Node
from opgauge.package.dtypes import F32


def _quantize_w8(t: Translator, node: Node) -> list[str]:
    tensors = node.args["tensors"]
    largest = t.op("Max", *(t.op("ReduceMax", t.op("Abs", x), keepdims=0) for x in tensors))
    scale = t.op("Max", t.op("Div", largest, np.array(127, F32)), np.array(2.0**-23, F32))
    # No value is larger than 127 steps, so the clamp at -128 is never reached.
    codes = [t.op("QuantizeLinear", x, scale, np.array(0, np.int8)) for x in tensors]
    return [*codes, t.vector(scale, F32)]


TRANSLATIONS = [("opgauge.quantize_w8.default", _quantize_w8)]
