"""Linears and convolutions: the reference of each, and its fake kernel."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from opgauge.errors import UsageError
from opgauge.lowering.w8a32.arithmetic import dequantize
from opgauge.lowering.w8a32.ops.checks import expect


def real_bias(codes: Tensor | None, scale: float) -> Tensor | None:
    return None if codes is None else dequantize(codes, scale)


def linear(
    input: Tensor, weight: Tensor, w_scale: float, bias: Tensor | None = None, b_scale: float = 1.0
) -> Tensor:
    return functional.linear(
        input, dequantize(weight, w_scale), real_bias(bias, b_scale)
    ).contiguous()


def fake_linear(
    input: Tensor, weight: Tensor, w_scale: float, bias: Tensor | None = None, b_scale: float = 1.0
) -> Tensor:
    expect("weight", weight, torch.int8, "out", "in")
    expect("input", input, torch.float32, *input.shape[:-1], weight.shape[1])
    expect("bias", bias, torch.int8, weight.shape[0])
    return input.new_empty((*input.shape[:-1], weight.shape[0]))


def conv(
    input: Tensor,
    weight: Tensor,
    w_scale: float,
    bias: Tensor | None = None,
    b_scale: float = 1.0,
    *geometry: Any,
) -> Tensor:
    kernel = dequantize(weight, w_scale).permute(1, 2, 0).contiguous()
    signal = input.permute(0, 2, 1).contiguous()
    return functional.conv1d(signal, kernel, real_bias(bias, b_scale), *geometry).contiguous()


def fake_conv(
    input: Tensor,
    weight: Tensor,
    w_scale: float,
    bias: Tensor | None = None,
    b_scale: float = 1.0,
    stride: Sequence[int] = (1,),
    padding: Sequence[int] = (0,),
    dilation: Sequence[int] = (1,),
    groups: int = 1,
) -> Tensor:
    expect("weight", weight, torch.int8, "k", "out", "in / groups")
    taps, channels, width = weight.shape
    _check_geometry(1, channels, bias, stride, padding, dilation, groups)
    expect("input", input, torch.float32, "N", "L", width * groups)
    length = _positions(input.shape[1], taps, stride[0], padding[0], dilation[0])
    return input.new_empty((input.shape[0], channels, length))


def conv2d(
    input: Tensor,
    weight: Tensor,
    w_scale: float,
    bias: Tensor | None = None,
    b_scale: float = 1.0,
    *geometry: Any,
) -> Tensor:
    kernel = dequantize(weight, w_scale)
    return functional.conv2d(input, kernel, real_bias(bias, b_scale), *geometry).contiguous()


def fake_conv2d(
    input: Tensor,
    weight: Tensor,
    w_scale: float,
    bias: Tensor | None = None,
    b_scale: float = 1.0,
    stride: Sequence[int] = (1, 1),
    padding: Sequence[int] = (0, 0),
    dilation: Sequence[int] = (1, 1),
    groups: int = 1,
) -> Tensor:
    expect("weight", weight, torch.int8, "out", "in / groups", "height", "width")
    channels, width, *taps = weight.shape
    _check_geometry(2, channels, bias, stride, padding, dilation, groups)
    expect("input", input, torch.float32, "N", width * groups, "H", "W")
    image = map(_positions, input.shape[2:], taps, stride, padding, dilation)
    return input.new_empty((input.shape[0], channels, *image))


def _check_geometry(
    axes: int,
    channels: int,
    bias: Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
) -> None:
    count = "one number" if axes == 1 else "two numbers"
    for name, value, least in (
        ("stride", stride, 1),
        ("padding", padding, 0),
        ("dilation", dilation, 1),
    ):
        if len(value) != axes or min(value) < least:
            raise UsageError(f"{name} must be {count} of at least {least}, not {list(value)}")
    if groups < 1 or channels % groups:
        raise UsageError(f"{channels} output channels can't be split into {groups} groups")
    expect("bias", bias, torch.int8, channels)


def _positions(size: int, taps: int, stride: int, padding: int, dilation: int) -> int:
    """Of the result, along one axis."""
    length, span = size + 2 * padding, dilation * (taps - 1) + 1
    if length < span:
        raise UsageError(f"the kernel spans {span} steps, but the padded input has only {length}")
    return (length - span) // stride + 1
