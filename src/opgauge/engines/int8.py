"""opgauge's int8 kernels, in place of a package's quantize, dequantize and float ops."""

import torch
from torch.fx import GraphModule

from opgauge.engines.helpers.torch_program import as_kernel, example_inputs, rebuild
from opgauge.engines.protocol import Kernel
from opgauge.errors import Unsupported
from opgauge.lowering.int8.aten import QUANTIZE
from opgauge.lowering.int8.manager import PassManager
from opgauge.package import Method


def is_static_int8(method: Method) -> bool:
    return any(node.op == str(QUANTIZE) for node in method.graph.nodes)


def lowered(method: Method) -> GraphModule:
    if not is_static_int8(method):
        raise Unsupported("methods without static int8 activations")
    return PassManager().run(rebuild(method), example_inputs(method))


class Int8Engine:
    def describe(self) -> dict[str, str]:
        return {"torch": torch.__version__}

    def load(self, method: Method) -> Kernel:
        return as_kernel(lowered(method))
