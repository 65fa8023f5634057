"""An engine with one kernel, for a linear with quantized weights and float activations."""

import numpy as np

from opgauge.engines import QuantizedConstant, Unsupported, layer


class WeightOnly:
    def load(self, method):
        found = layer(method)
        weight, bias = found.weight, found.bias
        if found.op != "linear" or found.input_quantization:
            raise Unsupported("only a linear with float activations")
        if not isinstance(weight, QuantizedConstant):
            raise Unsupported("only quantized weights")
        codes = weight.codes.reshape(*weight.scales.shape, -1) - weight.zero_points[..., None]
        bias = bias.decode() if isinstance(bias, QuantizedConstant) else bias

        def kernel(x):
            groups = x.astype(np.float32).reshape(*x.shape[:-1], -1, weight.group_size)
            sums = np.einsum("...gk,ngk->...ng", groups, codes.astype(np.float32))
            y = (sums * weight.scales.astype(np.float32)).sum(-1)
            return (y if bias is None else y + bias.astype(np.float32)).astype(x.dtype)

        return kernel
