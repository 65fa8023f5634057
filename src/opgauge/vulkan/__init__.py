"""Quantize ops as compute shaders, equal to torch bit for bit. NumPy arrays in and out.

Any size and memory layout works. Zero points are whole numbers that fit int32, in an integer or a
float dtype. A scale that isn't positive and finite, a range that doesn't fit `dtype`, a wrong shape
or an unsupported dtype raises `UsageError` before a device is opened. That includes scales of the
shape [N] for an N x N input, with which torch would scale the columns. A missing driver raises
`MissingDependencyError`. The loader's `VK_DRIVER_FILES` selects a driver.

The shaders follow torch where it is surprising:

- With scale 1 and zero point 1, [0.5, 1.5, 2.5] gives [1, 3, 3] per tensor and [2, 2, 4] per token.
- Above 2^24, a float32 sum loses the low bits of the zero point, and the clamp's bounds are rounded
  to float32 too.
- Dequantizing int8 codes per token with int8 zero points wraps: -128 - 5 is 123.
- A float64 product reaches float16 by way of float32.
- Choosing qparams pins one end of the range to -128 or 127.

torch leaves some conversions to integers undefined. Here:

- NaN, or 0 times a reciprocal that overflowed, gives the code of 0: the zero point, clamped.
- A value past the range of `dtype` after the clamp, such as 2^31 for int32, gives the end of that
  range.
- A bound past 65,504 in float16 arithmetic, which torch refuses, is taken as given.
- A token with NaN or +infinity gets torch's scale (NaN or infinity), and the zero point 0.

A float shader that matches torch on one driver proves nothing about another. So
shaders/real_exact.wgsl works on bit patterns, with 32-bit integers and no optional feature, and the
host only prepares each token's parameters and copies bytes. With `exact=False`, float64 steps run
in float32 and the rest is up to the driver. Mesa 26.2 flushes denormals then, and fails the cases
that have them.
"""

from opgauge.vulkan.dequantize import dequantize_per_tensor, dequantize_per_token
from opgauge.vulkan.device import Device, DeviceInfo, devices, open_device
from opgauge.vulkan.qparams import choose_qparams_per_token_asymmetric
from opgauge.vulkan.quantize import quantize_per_tensor, quantize_per_token

__all__ = [
    "Device",
    "DeviceInfo",
    "choose_qparams_per_token_asymmetric",
    "dequantize_per_tensor",
    "dequantize_per_token",
    "devices",
    "open_device",
    "quantize_per_tensor",
    "quantize_per_token",
]
