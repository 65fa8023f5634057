"""The kernels that sum or compare many values: linear, convolution and pooling.

A window's `padding` is what lies before the image; `size`, the output's height and width, implies
the rest.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from opgauge.lowering.int8.fixed_point import to_codes
from opgauge.lowering.int8.ops.defining import define


def _pooled(x: Tensor, size: list[int], *_: Any) -> list[int]:
    return [x.shape[0], *size, x.shape[3]]


def _requantize(
    sums: Tensor, bias: Tensor | None, multipliers: Tensor, shifts: Tensor, output: list[int]
) -> Tensor:
    """`sums` are whole numbers in float64, where they are exact and matrix products are fast."""
    total = sums.long() if bias is None else sums.long() + bias
    return to_codes(total * multipliers, 1 << shifts.long(), output)


@define(lambda x, weight, *_: [*x.shape[:-1], weight.shape[0]])
def int8_linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    multipliers: Tensor,
    shifts: Tensor,
    zero: int,
    output: list[int],
) -> Tensor:
    sums = functional.linear(x.double() - zero, weight.double())
    return _requantize(sums, bias, multipliers, shifts, output)


def _covered(x: Tensor, fill: float, *window: list[int]) -> Tensor:
    """`x` as NCHW, padded or cut to just what the windows cover."""
    edges: list[int] = []
    for length, size, kernel, stride, padding, dilation in zip(x.shape[1:3], *window, strict=True):
        edges[:0] = padding, (size - 1) * stride + (kernel - 1) * dilation + 1 - padding - length
    return functional.pad(x.permute(0, 3, 1, 2), edges, value=fill)


@define(lambda x, weight, bias, multipliers, shifts, size, *_: [len(x), *size, len(weight)])
def int8_conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    multipliers: Tensor,
    shifts: Tensor,
    size: list[int],
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    zero: int,
    output: list[int],
) -> Tensor:
    image = _covered(x.double() - zero, 0, size, list(weight.shape[1:3]), stride, padding, dilation)
    filters, groups = weight.double().permute(0, 3, 1, 2), x.shape[3] // weight.shape[3]
    sums = functional.conv2d(image, filters, None, stride, 0, dilation, groups)
    return _requantize(sums.permute(0, 2, 3, 1), bias, multipliers, shifts, output)


@define(_pooled)
def int8_max_pool(
    x: Tensor,
    size: list[int],
    kernel: list[int],
    stride: list[int],
    padding: list[int],
    dilation: list[int],
) -> Tensor:
    image = _covered(x.float(), torch.iinfo(x.dtype).min, size, kernel, stride, padding, dilation)
    pooled = functional.max_pool2d(image, kernel, stride, 0, dilation)
    return pooled.permute(0, 2, 3, 1).to(x.dtype).contiguous()


@define(_pooled)
def int8_average_pool(
    x: Tensor,
    size: list[int],
    kernel: list[int],
    stride: list[int],
    padding: list[int],
    count_padding: bool,
    zero: int,
    multiplier: int,
    shift: int,
    output: list[int],
    divisor: int = 0,
) -> Tensor:
    """A `divisor` other than 0 stands for every window's count."""

    def sums(values: Tensor, before: list[int]) -> Tensor:
        image = _covered(values.double(), 0, size, kernel, stride, before, [1, 1])
        totals = functional.avg_pool2d(image, kernel, stride, divisor_override=1)
        return totals.permute(0, 2, 3, 1).long()

    counted = [count_padding * amount for amount in padding]
    ones = torch.ones(1, x.shape[1] + 2 * counted[0], x.shape[2] + 2 * counted[1], 1)
    counts = divisor or sums(ones, [0, 0] if count_padding else padding)
    return to_codes(sums(x.long() - zero, padding) * multiplier, counts << shift, output)
