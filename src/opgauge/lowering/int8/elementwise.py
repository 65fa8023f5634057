"""Kernels for the ops that work value by value."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch.fx import Node

from opgauge.lowering.errors import cannot_lower
from opgauge.lowering.graphs import arguments, dtype_name, fake_of, operands_of
from opgauge.lowering.int8.aten import aten
from opgauge.lowering.int8.builder import Builder, Value
from opgauge.lowering.int8.fixed_point import (
    MAX_DIVISOR_SHIFT,
    fixed_point,
    fixed_point_pair,
    real_to_codes,
)
from opgauge.lowering.int8.ops import kernels
from opgauge.lowering.int8.qparams import Folded, QParams, folded, read_qparams


def parameters_of(node: Node) -> Folded:
    """Codes that were never quantized stand for themselves."""
    plain = QParams.plain(fake_of(node).dtype)
    return folded(node.meta) or Folded((plain,) * len(operands_of(node)), plain)


def input_of(builder: Builder, node: Node) -> Value:
    return builder.values[node.all_input_nodes[0]]


def quantize(builder: Builder, node: Node) -> Value:
    x, parameters = input_of(builder, node), read_qparams(node)
    call = builder.call(kernels.int8_quantize, x.data, 1 / parameters.scale, parameters.codes)
    return replace(x, data=call)


def dequantize(builder: Builder, node: Node) -> Value:
    x, parameters = input_of(builder, node), read_qparams(node)
    args = builder.dense(x), parameters.scale, parameters.zero_point
    return Value.of(builder.call(kernels.int8_dequantize, *args), x.shape)


def activation(builder: Builder, node: Node) -> Value:
    op: Any = node.target
    x = input_of(builder, node)
    return tabulate(builder, node, x, lambda real: op(real, *node.args[1:], **node.kwargs))


def tabulate(
    builder: Builder,
    node: Node,
    x: Value,
    function: Callable[[torch.Tensor], torch.Tensor],
    operand: int = 0,
) -> Value:
    """Apply `function` by a table made in float64, or by less where that does the same.

    `x` has the scale and zero point of the node's operand of that number.
    """
    source, result = parameters_of(node).inputs[operand], parameters_of(node).output
    codes = torch.arange(2**source.bits) - 2 ** (source.bits - 1)
    real = (codes.double() - source.zero_point) * source.scale
    table = real_to_codes(function(real) / result.scale, result.codes)

    possible = (source.quant_min <= codes) & (codes <= source.quant_max)
    given, taken = codes[possible], table[possible].long()
    low, high = int(taken.min()), int(taken.max())
    if torch.equal(taken, given):
        return x
    if torch.equal(taken, given.clamp(low, high)):
        return replace(x, data=builder.call(kernels.int8_clamp, x.data, low, high))
    return replace(x, data=builder.call(kernels.int8_lookup, x.data, table))


def factor_of_quotient(node: Node, scale: float) -> tuple[int, int]:
    """The multiplier and shift that take a quotient of integers, at `scale`, to the result's."""
    result = parameters_of(node).output
    # `fixed_point` stops at 2^29, where the least quotient saturates int8, but not yet int16.
    if result.dtype == torch.int16 and scale / result.scale > 2**29:
        raise cannot_lower(node, "its result's scale is over 2^29 times finer than its operands'")
    return fixed_point(scale / result.scale, MAX_DIVISOR_SHIFT)


def binary(builder: Builder, node: Node) -> Value:
    sources, dtype = operands_of(node), fake_of(node).dtype
    if len(sources) != 2 or fake_of(sources[1]).dtype != dtype:
        raise cannot_lower(node, f"both operands must be {dtype_name(dtype)} tensors")
    shape = fake_of(node).shape
    values = [builder.values[source] for source in sources]
    values = [value.with_rank(len(shape)) for value in values]
    order = Value.leading(values).order

    (a, b), result = parameters_of(node).inputs, parameters_of(node).output
    factors: tuple[Any, ...]
    if node.target is aten.mul.Tensor:
        kernel, factors = kernels.int8_mul, fixed_point(a.scale * b.scale / result.scale)
    elif node.target is aten.div.Tensor:
        kernel, factors = kernels.int8_div, factor_of_quotient(node, a.scale / b.scale)
    else:
        alpha = arguments(node)["alpha"] * (-1 if node.target is aten.sub.Tensor else 1)
        if not abs(alpha) <= torch.finfo(torch.float32).max:
            raise cannot_lower(node, "alpha is not a finite float32")
        ratios = a.scale / result.scale, alpha * b.scale / result.scale
        *pair, shift = fixed_point_pair(*ratios, result.bits)
        kernel, factors = kernels.int8_add, (pair, shift)
    operands = (builder.dense(value, order) for value in values)
    call = builder.call(kernel, *operands, [a.zero_point, b.zero_point], *factors, result.codes)
    return Value.of(call, shape, order)
