"""From float32 to int8 codes and back. docs/lowering.md gives the same steps in C++.

A code stands for `float(code) * scale`. A quantizer that departs from a step gets its cause:

- `scale-127.5`: the divisor is 127. torchao's default range of [-128, 127], which ExecuTorch's
  Cadence quantizer uses, gives 127.5.
- `gru-bias-scale`: a GRU's two biases share a scale, which is taken from both together.
- `scale-floor`: the scale is at least 2^-23, so a tensor under 1.5e-5 uses fewer codes.
- `reciprocal`: the scale comes from a division, and not from `largest * (1 / 127.0f)`.
- `divides`: values are multiplied by the inverse. ONNX Runtime's `QuantizeLinear` divides.
- `ties-away`: halves go to even, and `std::round` takes them away from zero.
"""

from collections.abc import Sequence

import torch

from opgauge.errors import UsageError

LARGEST_CODE = 127  # and -127 is the smallest: the range is symmetric, so -128 is never used
SMALLEST_SCALE = 2.0**-23  # torchao's default floor, which an all-zero tensor gets


def shared_scale(tensors: Sequence[torch.Tensor]) -> torch.Tensor:
    """The one float32 scale of `tensors`, with no dimensions."""
    largest = torch.cat([torch.zeros(1), *(tensor.flatten() for tensor in tensors)]).abs().max()
    if not largest.isfinite():
        raise UsageError("a tensor that holds infinities or NaN has no int8 scale")
    return (largest / LARGEST_CODE).clamp(min=SMALLEST_SCALE)


def quantize(tensor: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
    """Times the float32 reciprocal, with halves to even, as `quantize_per_tensor` does it."""
    steps = tensor * scale.reciprocal()
    return steps.round().clamp(-LARGEST_CODE, LARGEST_CODE).to(torch.int8)


def dequantize(codes: torch.Tensor, scale: float) -> torch.Tensor:
    return codes.float() * scale
