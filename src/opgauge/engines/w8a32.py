"""opgauge's fused W8A32 ops, in place of a package's dequantize nodes and float layers.

A `w8a32` package holds one `aten.linear`, `aten.convolution` or `aten.gru.input` node, after a
`dequantize_per_tensor` for each weight and bias.
"""

import warnings

import torch
from torch._subclasses import FakeTensorMode
from torch.fx import GraphModule

from opgauge.engines.helpers.torch_program import as_kernel, example_inputs, rebuild
from opgauge.engines.protocol import Kernel
from opgauge.errors import Unsupported
from opgauge.lowering.w8a32 import W8A32Warning, fuse_w8a32, ops
from opgauge.lowering.w8a32.fusion import DEQUANTIZE, is_dequantize
from opgauge.lowering.w8a32.layers import layers
from opgauge.package import Method


def fused(method: Method) -> GraphModule:
    """Declines whatever would have PyTorch's own layers pass for the fused ones."""
    if not {str(ops.QUANTIZE), str(DEQUANTIZE)} & {node.op for node in method.graph.nodes}:
        raise Unsupported("methods without int8 weights that have one scale a tensor")
    module, mode = rebuild(method), FakeTensorMode()
    placeholders = module.graph.find_nodes(op="placeholder")
    for node, tensor in zip(placeholders, example_inputs(method), strict=True):
        node.meta["val"] = mode.from_tensor(tensor)
    try:
        with warnings.catch_warnings(action="error", category=W8A32Warning):
            module = fuse_w8a32(module)
    except W8A32Warning as reason:
        raise Unsupported(str(reason)) from None
    if any(map(is_dequantize, module.graph.nodes)):
        raise Unsupported("quantized values other than a layer's weights and biases")
    if left := layers(module):
        raise Unsupported(f"{left[0].target} with float weights")
    return module


class W8A32Engine:
    def describe(self) -> dict[str, str]:
        return {"torch": torch.__version__, "capability": torch.backends.cpu.get_cpu_capability()}

    def load(self, method: Method) -> Kernel:
        return as_kernel(fused(method))
