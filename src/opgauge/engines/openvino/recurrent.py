"""The GRU, as one GRUSequence for each layer."""

from typing import Any

import numpy as np
from openvino import opset14 as ops

from opgauge.engines.helpers.tensors import QuantizedConstant
from opgauge.engines.openvino.values import (
    Value,
    constant,
    integers,
    part,
    reshape,
    shape_of,
    transpose,
)
from opgauge.errors import Unsupported
from opgauge.package.dtypes import F32


def _gru_parameters(parameters: list[Any], size: int) -> list[Value]:
    """Of one direction. OpenVINO's gates are update, reset, new; PyTorch's reset, update, new."""
    order = integers(np.r_[size : 2 * size, :size, 2 * size : 3 * size])
    w, r, *biases = (ops.gather(p, order, integers(0)) for p in parameters)
    bias = ops.convert_like(constant(np.zeros(4 * size, F32)), w)
    if biases:  # it takes the sums of the first two gates' biases
        summed = ops.add(*(part(b, 0, 0, 2 * size) for b in biases))
        bias = ops.concat([summed, *(part(b, 0, 2 * size, 3 * size) for b in biases)], 0)
    return [ops.unsqueeze(p, integers(0)) for p in (w, r, bias)]


def gru(
    input: Value,
    hx: Value,
    params: list[Any],
    has_biases: bool,
    num_layers: int,
    bidirectional: bool,
    batch_first: bool,
) -> tuple[Value, Value]:
    if any(isinstance(p, QuantizedConstant) for p in params):
        raise Unsupported("GRUSequence takes no compressed weights")
    x = input if batch_first else transpose(input, 1, 0, 2)
    (batch, steps, _), size = shape_of(x), shape_of(hx)[-1]
    ways, each, ends = 1 + bidirectional, 4 if has_biases else 2, []
    parameters = [_gru_parameters(params[i : i + each], size) for i in range(0, len(params), each)]
    direction, lengths = "bidirectional" if bidirectional else "forward", integers([steps] * batch)
    for first in range(0, num_layers * ways, ways):
        weights = (
            ops.concat(p, 0) for p in map(list, zip(*parameters[first : first + ways], strict=True))
        )
        start = transpose(part(hx, 0, first, first + ways), 1, 0, 2)
        y = ops.gru_sequence(x, start, lengths, *weights, size, direction, linear_before_reset=True)
        x = reshape(transpose(y.output(0), 0, 2, 1, 3), batch, steps, -1)
        ends.append(transpose(y.output(1), 1, 0, 2))
    return x if batch_first else transpose(x, 1, 0, 2), ops.concat(ends, 0)
