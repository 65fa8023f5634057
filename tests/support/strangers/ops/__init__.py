"""A function for each op. It takes a Kernel, then the op's arguments with floats in float32."""

from tests.support.strangers.ops import elementwise, products, quantization, reductions, windows

OPS = elementwise.OPS | products.OPS | quantization.OPS | reductions.OPS | windows.OPS
