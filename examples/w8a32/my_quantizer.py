"""W8A32's weight quantizer as an engine, to check in place of yours:

    opgauge run --ops quantize_w8 --engine my_quantizer.py:MyQuantizer --strict

A method's inputs are one weight, or a GRU's two biases. Its outputs are the int8 codes of each
input, then the scale as a float32 of shape [1]. All must be equal to the bit.
"""

import numpy as np


class MyQuantizer:
    def load(self, method):
        return self.quantize

    def quantize(self, *tensors):
        largest = max(np.abs(x).max() for x in tensors)
        scale = max(largest / np.float32(127), np.float32(2**-23))
        codes = [np.rint(x * (1 / scale)).astype(np.int8) for x in tensors]
        return [*codes, np.array([scale])]
