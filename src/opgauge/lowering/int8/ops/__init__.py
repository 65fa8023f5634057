"""The int8 kernels, `torch.ops.opgauge.int8_*`. Their C twins give the same bits.

Images are NHWC, and filters OHWI. `output` is [zero point, lowest code, highest code]. Each kernel
also takes int16 activations, and then gives int16.
"""

import torch

from opgauge.lowering.int8.ops import elements, positions, softmax, windows

__all__ = ["elements", "kernels", "positions", "softmax", "windows"]

kernels = torch.ops.opgauge  # which importing the four modules fills
