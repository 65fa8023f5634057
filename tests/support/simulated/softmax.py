"""A softmax in f16 throughout, whose exponentials vanish below the least normal number."""

import numpy as np


def half_softmax(x, axis=-1):
    exponentials = np.exp((x - x.max(axis, keepdims=True)).astype(np.float32)).astype(np.float16)
    exponentials[exponentials < 2.0**-14] = 0
    total = exponentials.sum(axis, np.float32, keepdims=True).astype(np.float16)
    y = exponentials * (1 / total)
    return np.where(y < 2.0**-14, 0, y)


class HalfSoftmax:
    def load(self, method):
        axis = list(method.graph.nodes[0].args.values())[1]
        return lambda x: [half_softmax(x, axis)]
