"""W8A32: int8 weights and biases with float32 activations, for linears, convolutions and RNNs.

Importing this package registers the fused ops, which a saved program needs in order to load.
"""

from opgauge.lowering.w8a32.fusion import fuse_w8a32
from opgauge.lowering.w8a32.layers import W8A32Warning
from opgauge.lowering.w8a32.program import lower_w8a32
from opgauge.lowering.w8a32.quantizer import W8A32Quantizer, quantize_w8a32

__all__ = ["W8A32Quantizer", "W8A32Warning", "fuse_w8a32", "lower_w8a32", "quantize_w8a32"]
