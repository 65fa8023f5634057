"""Engines with a fault, for audits."""

import numpy as np
import onnx

from opgauge.engines.helpers.wrapped_model import unwrapped
from opgauge.engines.onnxruntime.model_files import ModelFiles
from tests.support.strangers import FAULTS, Stranger


class WrongWhenFused(ModelFiles):
    """Its second bias is 1% too large, unless the product before it is tapped."""

    def load(self, method):
        content = unwrapped(method)
        model = onnx.load(content) if isinstance(content, str) else onnx.load_from_string(content)
        nodes = {node.name: node for node in model.graph.node}
        if {"1/up", "1/up/bias"} <= nodes.keys() and "1/up:0" not in method.results:
            bias = next(t for t in model.graph.initializer if t.name in nodes["1/up/bias"].input)
            bias.raw_data = (onnx.numpy_helper.to_array(bias) * np.float32(1.01)).tobytes()
        method.graph.nodes[0].args["path"] = None
        [key] = method.data
        method.data[key] = np.frombuffer(model.SerializeToString(), np.uint8)
        return super().load(method)


def drops_bias():
    return FAULTS["bias-dropped"].engine()


class SwapsNibbles(Stranger):
    def load(self, method):
        for name, constant in method.constants.items():
            if (weight := method.encoded(name)) and weight.codec == "gguf:q4_0":
                blocks = weight.data.reshape(-1, 18).copy()
                blocks[:, 2:] = blocks[:, 2:] >> 4 | blocks[:, 2:] << 4
                method.data[constant.key] = blocks.reshape(weight.data.shape)
        return super().load(method)
