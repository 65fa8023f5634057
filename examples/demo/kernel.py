"""A linear kernel with one deliberate shortcut and one bug. docs/tutorial.md finds both."""

import numpy as np
from ml_dtypes import bfloat16

from opgauge import Unsupported

TILE = 16


def linear(x, weight):
    rows = x.reshape(-1, x.shape[-1]).astype(bfloat16).astype(np.float32)
    weight = weight.astype(bfloat16).astype(np.float32)
    y = np.zeros((len(rows), len(weight)), np.float32)
    end = len(weight)
    if len(rows) == 1 and end > TILE:  # the fast path for decoding
        end -= end % TILE
    for start in range(0, end, TILE):
        y[:, start : start + TILE] = rows @ weight[start : start + TILE].T
    return y.reshape(*x.shape[:-1], len(weight))


class Engine:
    """Hands the kernel what opgauge generates, and declines the rest."""

    def load(self, method):
        node, *others = method.graph.nodes
        if others or node.op != "aten.linear.default":
            raise Unsupported("only a linear")
        weight = method.constant(node.args["weight"].name)
        if not isinstance(weight, np.ndarray) or weight.dtype != np.float32 or not weight.size:
            raise Unsupported("only float32 weights")
        bias = method.constant(node.args["bias"].name) if node.args["bias"] else np.float32(0)
        return lambda x: linear(x, weight) + bias
