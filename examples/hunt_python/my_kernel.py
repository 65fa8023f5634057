"""An int4 linear with a bug in its path for one row. docs/hunting.md finds it."""

import numpy as np

from opgauge import Unsupported
from opgauge.package import PackedWeight


class Kernel:
    def load(self, method):
        node, *others = method.graph.nodes
        weight = node.args.get("weight") and method.constant(node.args["weight"].name)
        if others or node.op != "aten.linear.default" or not isinstance(weight, PackedWeight):
            raise Unsupported("only a linear with int4 weights")
        w = weight.decode().astype(np.float32)
        bias = method.constant(node.args["bias"].name) if node.args["bias"] else 0

        def linear(x):
            y = x.astype(np.float32) @ w.T + np.float32(bias)
            if y.size == len(w) > 16:
                y[..., len(w) // 16 * 16 :] = 0
            return y.astype(x.dtype)

        return linear
