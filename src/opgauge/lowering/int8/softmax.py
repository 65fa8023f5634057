"""The kernels for softmax and its logarithm, along any axis."""

import math
from typing import Any

import torch
from torch.fx import Node

from opgauge.lowering.errors import cannot_lower
from opgauge.lowering.graphs import arguments
from opgauge.lowering.int8.aten import SOFTMAXES
from opgauge.lowering.int8.builder import Builder, Value
from opgauge.lowering.int8.elementwise import input_of, parameters_of
from opgauge.lowering.int8.fixed_point import MAX_SHIFT, common_shift, fixed_point
from opgauge.lowering.int8.ops import kernels
from opgauge.lowering.int8.ops.softmax import LOGARITHM_BITS, TABLE_BITS
from opgauge.lowering.int8.qparams import QParams

# Each term may be off by the table's last bit. In a longer row, that adds up to more than the
# roundings of float32 would.
_LONGEST_ROW = 2**20
_FINEST_SCALE = 2.0**-29  # of a result; a step of it is two units of the table


def softmax(builder: Builder, node: Node) -> Value:
    x = input_of(builder, node)
    (source,), result = parameters_of(node).inputs, parameters_of(node).output
    rows = x.with_rank(max(len(x.shape), 1))
    axis = arguments(node)["dim"] % len(rows.shape)
    if rows.shape[axis] > _LONGEST_ROW or result.scale < _FINEST_SCALE:
        raise cannot_lower(node, "its rows exceed 2^20 values, or its scale is below 2^-29")
    factors: tuple[Any, int]
    if node.target in SOFTMAXES:
        kernel, factors = kernels.int8_softmax, fixed_point(1 / result.scale, MAX_SHIFT - 1)
    else:
        kernel, factors = kernels.int8_log_softmax, _logarithm_factors(source, result)
    order = [*(other for other in rows.order if other != axis), axis]
    call = builder.call(kernel, builder.dense(rows, order), _table(source), *factors, result.codes)
    return builder.reshaped(Value.of(call, rows.shape, order), x.shape)


def _table(source: QParams) -> torch.Tensor:
    below = torch.cat([torch.arange(256), torch.arange(0, 2**source.bits, 256)]).double()
    return torch.round(torch.exp(-below * source.scale) * 2**TABLE_BITS).int()


def _logarithm_factors(source: QParams, result: QParams) -> tuple[list[int], int]:
    of_steps = min(source.scale / result.scale, 2.0**result.bits)  # one step saturates by then
    of_logarithm = math.log(2) / 2**LOGARITHM_BITS / result.scale
    # The logarithm has at most 29 bits, so each product stays below 2^61.
    shift = min(common_shift(61 - source.bits, of_steps), common_shift(32, of_logarithm))
    return [round(math.ldexp(factor, shift)) for factor in (of_steps, of_logarithm)], shift
