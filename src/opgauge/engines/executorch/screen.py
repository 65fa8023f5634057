"""Declining at no cost what would surely not lower. A test holds these rules to the real thing."""

from opgauge.errors import Unsupported
from opgauge.package import Codec, Method
from opgauge.package.dtypes import BF16


def screen(method: Method, xnnpack: bool, bf16: bool) -> None:
    for quant in (constant.spec.quant for constant in method.constants.values()):
        if isinstance(quant, Codec):
            raise Unsupported(f"weights packed as {quant.name}")
    ops = {node.op for node in method.graph.nodes}
    packed = any(constant.spec.quant for constant in method.constants.values())
    affine = packed or "torchao.dequantize_affine.default" in ops
    if not xnnpack:
        if affine and "aten.embedding.default" not in ops:
            raise Unsupported("the runtime has no kernels for torchao's affine quantization")
    elif not bf16 and any(spec.dtype == BF16 for spec in method.graph.specs.values()):
        raise Unsupported("by default the partitioner leaves bf16 to portable kernels")
    elif affine and not any(".quantize_" in op for op in ops):
        raise Unsupported("the partitioner takes torchao's weights only with int8 activations")
