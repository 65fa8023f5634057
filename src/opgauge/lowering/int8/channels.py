"""A batch norm by itself, and PReLU. In each channel, both are a line on each side of 0."""

import math

import torch
from torch.fx import Node

from opgauge.lowering.errors import cannot_lower
from opgauge.lowering.graphs import arguments, operands_of
from opgauge.lowering.int8.builder import Builder, Value
from opgauge.lowering.int8.elementwise import input_of, parameters_of
from opgauge.lowering.int8.fixed_point import common_shift
from opgauge.lowering.int8.ops import kernels


def batch_norm(builder: Builder, node: Node) -> Value:
    args = arguments(node)
    if args["training"]:
        raise cannot_lower(node, "it has no running statistics, or is in training mode")
    deviations = (_real(builder, node, "running_var") + args["eps"]).sqrt()
    slopes = _real(builder, node, "weight", 1) / deviations
    offsets = _real(builder, node, "bias") - slopes * _real(builder, node, "running_mean")
    return _lines(builder, node, slopes, slopes, offsets)


def prelu(builder: Builder, node: Node) -> Value:
    slopes = _real(builder, node, "weight")
    return _lines(builder, node, torch.ones_like(slopes), slopes, torch.zeros_like(slopes))


def _real(builder: Builder, node: Node, name: str, if_absent: float = 0) -> torch.Tensor:
    """A constant operand in float64, whether the graph has it as floats or as codes."""
    source = arguments(node)[name]
    if source is None:
        return torch.tensor([if_absent], dtype=torch.float64)
    data = builder.dense(builder.values[source])
    if not isinstance(data, torch.Tensor):
        raise cannot_lower(node, f"its {name} must be a constant")
    stated = parameters_of(node).inputs[operands_of(node).index(source)]
    scales = torch.tensor(stated.scales, dtype=torch.float64)
    return (data.double().flatten() - stated.zero_point) * scales


def _lines(
    builder: Builder, node: Node, above: torch.Tensor, below: torch.Tensor, offsets: torch.Tensor
) -> Value:
    source, result = parameters_of(node).inputs[0], parameters_of(node).output
    factors = [above * source.scale, below * source.scale, offsets / 2**result.bits]
    in_steps = torch.stack(factors, 1) / result.scale
    if not (in_steps.abs() < 2**29).all():
        raise cannot_lower(node, "a channel's factor is not finite, or exceeds 2^29 steps")
    lines = []
    for line in in_steps.tolist():
        shift = common_shift(30, *line)
        lines.append([*(round(math.ldexp(factor, shift)) for factor in line), shift])

    x = input_of(builder, node)
    # Where one line serves all channels, there may be no axis for them.
    y = x.with_rank(max(len(x.shape), 2))
    operands = builder.dense(y, y.order), y.order.index(1), torch.tensor(lines, dtype=torch.int32)
    call = builder.call(kernels.int8_scale_channels, *operands, source.zero_point, result.codes)
    return builder.reshaped(Value.of(call, y.shape, y.order), x.shape)
