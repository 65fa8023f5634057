"""An engine that computes in another precision on purpose, for `opgauge fingerprint` to find."""

import numpy as np
from ml_dtypes import bfloat16

from opgauge import Unsupported


class Npu:
    """Its matrix unit takes bf16. A single row goes to a vector unit, with weights in f16."""

    def load(self, method):
        node, *rest = method.graph.nodes
        if rest or node.op != "aten.linear.default" or len(method.constants) > 2:
            raise Unsupported("only a float linear")
        weight = method.constant(node.args["weight"].name)
        bias = method.constant(node.args["bias"].name) if node.args["bias"] else 0

        def kernel(x):
            types = (x.dtype, np.float16) if x.size == x.shape[-1] else (bfloat16, bfloat16)
            a, b = x.astype(types[0]).astype(np.float32), weight.astype(types[1]).astype(np.float32)
            return (a @ b.T + bias).astype(x.dtype)

        return kernel
