"""A function for each op. It takes a Kernel, then the op's arguments with floats in float32."""

from tests.support.strangers.ops import (
    elementwise,
    later,
    products,
    quantization,
    reductions,
    windows,
)

OPS = later.OPS | elementwise.OPS | products.OPS | quantization.OPS | reductions.OPS | windows.OPS
