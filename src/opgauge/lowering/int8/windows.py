"""Kernels for the ops that sum or compare many values: linear, convolution and pooling."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Node

from opgauge.lowering.errors import cannot_lower
from opgauge.lowering.graphs import arguments, fake_of
from opgauge.lowering.int8.builder import CHANNELS_LAST, Builder, Value
from opgauge.lowering.int8.elementwise import factor_of_quotient, input_of, parameters_of
from opgauge.lowering.int8.fixed_point import fixed_point
from opgauge.lowering.int8.movement import rescaled
from opgauge.lowering.int8.ops import kernels
from opgauge.lowering.int8.qparams import QParams
from opgauge.lowering.int8.resampling import weighted_taps

_MAX_WINDOW = 2**20  # values in an average, and places that a window skips or reaches over
_MAX_INT16_WINDOW = 2**16  # so that the sum times its multiplier fits 64 bits
_LEAST_MULTIPLIER_BITS = 22


def _constant(builder: Builder, node: Node, name: str, dtype: torch.dtype) -> Value:
    value = builder.values[arguments(node)[name]]
    if not isinstance(value.data, torch.Tensor) or value.data.dtype != dtype:
        raise cannot_lower(node, f"its {name} must be a constant of {dtype}")
    return value


def _layer(
    builder: Builder, node: Node, order: Sequence[int]
) -> tuple[torch.Tensor, torch.Tensor | None, torch.Tensor, torch.Tensor]:
    """The weight, the bias, and each output channel's multiplier and shift."""
    (x, *constants), result = parameters_of(node).inputs, parameters_of(node).output
    value = _constant(builder, node, "weight", torch.int8)
    if len(value.shape) != len(order):
        raise cannot_lower(node, f"its weight must have {len(order)} axes")
    if any(constant.zero_point for constant in constants):
        raise cannot_lower(node, "its weight and bias must be symmetric, with zero point 0")
    weight = builder.dense(value, order)
    bias: Any = None
    assert isinstance(weight, torch.Tensor)
    scales = torch.tensor(constants[0].scales, dtype=torch.float64).expand(len(weight)) * x.scale

    if arguments(node)["bias"] is not None:
        bias = builder.dense(_constant(builder, node, "bias", torch.int32))
        stated = torch.tensor(constants[1].scales, dtype=torch.float64)
        if bias.shape != scales.shape or not torch.allclose(stated, scales, rtol=2**-22, atol=0):
            raise cannot_lower(node, "its bias must be at the input's scale times the weight's")

    bits = _multiplier_bits(node, x, weight)
    factors = (fixed_point(factor, bits=bits) for factor in (scales / result.scale).tolist())
    multipliers, shifts = zip(*factors, strict=True)
    return (
        weight,
        bias,
        torch.tensor(multipliers, dtype=torch.int32),
        torch.tensor(shifts, dtype=torch.int8),
    )


def _multiplier_bits(node: Node, x: QParams, weight: torch.Tensor) -> int:
    """As many as fit 64 bits together with the largest sum of products, and an int32 bias."""
    reach = max(x.quant_max - x.zero_point, x.zero_point - x.quant_min)
    largest = weight[0].numel() * 128 * reach
    if largest >= 2**31:
        largest = int(weight.flatten(1).short().abs().sum(1).max()) * reach
    bits = 63 - (largest + 2**31).bit_length()
    # Sums of int8 are kept in int32, and those of int16 in int64.
    if bits < (31 if x.dtype == torch.int8 else _LEAST_MULTIPLIER_BITS):
        room = "int32" if x.dtype == torch.int8 else "41 bits"
        raise cannot_lower(node, f"a sum of {weight[0].numel()} products could overflow {room}")
    return bits


def linear(builder: Builder, node: Node) -> Value:
    x, parameters = builder.dense(input_of(builder, node)), parameters_of(node)
    codes = parameters.inputs[0].zero_point, parameters.output.codes
    call = builder.call(kernels.int8_linear, x, *_layer(builder, node, (0, 1)), *codes)
    return Value.of(call, fake_of(node).shape)


def _pair(node: Node, sizes: int | Sequence[int]) -> list[int]:
    pair = [sizes] * 2 if isinstance(sizes, int) else [sizes[0], sizes[-1]]
    if max(pair) > _MAX_WINDOW:
        raise cannot_lower(node, f"a window's size, stride or padding exceeds {_MAX_WINDOW}")
    return pair


def _image(builder: Builder, node: Node) -> tuple[Node | torch.Tensor, list[int]]:
    """The input as NHWC, and the height and width of the output."""
    x = input_of(builder, node)
    if len(x.shape) != 4:
        raise cannot_lower(node, "its input is not a batch of images")
    return builder.dense(x, CHANNELS_LAST), list(fake_of(node).shape[2:])


def convolution(builder: Builder, node: Node) -> Value:
    args, parameters = arguments(node), parameters_of(node)
    if args.get("transposed"):
        raise cannot_lower(node, "transposed convolutions have no int8 kernel")
    (x, size), layer = _image(builder, node), _layer(builder, node, CHANNELS_LAST)
    stride, padding, dilation = args["stride"], args["padding"], _pair(node, args["dilation"])
    if isinstance(padding, str):
        reaches = [(k - 1) * d for k, d in zip(layer[0].shape[1:3], dilation, strict=True)]
        padding = [reach // 2 for reach in reaches] if padding == "same" else 0
    window = size, _pair(node, stride), _pair(node, padding), dilation
    codes = parameters.inputs[0].zero_point, parameters.output.codes
    call = builder.call(kernels.int8_conv, x, *layer, *window, *codes)
    return Value.of(call, fake_of(node).shape, CHANNELS_LAST)


def _sizes(node: Node) -> list[tuple[int, int]]:
    """The input's and the output's, for the height and for the width."""
    return list(zip(fake_of(node.args[0]).shape[2:], fake_of(node).shape[2:], strict=True))


def _pooling_window(node: Node) -> list[list[int]]:
    """The kernel, the stride and the padding."""
    args = arguments(node)
    if "kernel_size" in args:
        kernel = args["kernel_size"]
        return [_pair(node, sizes) for sizes in (kernel, args["stride"] or kernel, args["padding"])]
    kernel = [given // wanted for given, wanted in _sizes(node)]
    return [kernel, kernel, [0, 0]]


def max_pool(builder: Builder, node: Node) -> Value:
    window = *_pooling_window(node), _pair(node, arguments(node)["dilation"])
    call = builder.call(kernels.int8_max_pool, *_image(builder, node), *window)
    return rescaled(builder, node, Value.of(call, fake_of(node).shape, CHANNELS_LAST))


def average_pool(builder: Builder, node: Node) -> Value:
    args = arguments(node)
    if "output_size" in args and any(given % wanted for given, wanted in _sizes(node)):
        widest = max(given // wanted + 2 for given, wanted in _sizes(node))
        return weighted_taps(builder, node, widest)  # since its windows differ in size
    window, divisor = _pooling_window(node), args.get("divisor_override") or 0
    (source,), result = parameters_of(node).inputs, parameters_of(node).output
    most = _MAX_WINDOW if source.dtype == torch.int8 else _MAX_INT16_WINDOW
    if math.prod(window[0]) > most or not 0 <= divisor <= most:
        raise cannot_lower(node, f"a window's size or its divisor is not from 1 to {most}")
    call = builder.call(
        kernels.int8_average_pool,
        *_image(builder, node),
        *window,
        bool(args.get("count_include_pad")),
        source.zero_point,
        *factor_of_quotient(node, source.scale),
        result.codes,
        divisor,
    )
    return Value.of(call, fake_of(node).shape, CHANNELS_LAST)
