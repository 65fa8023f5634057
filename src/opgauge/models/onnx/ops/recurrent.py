"""RNN, GRU and LSTM."""

from functools import partial
from typing import Any

import numpy as np

from opgauge.models import aten, indexing, recurrence
from opgauge.models.onnx.operator import CONTRIB, Op, first, translates
from opgauge.models.onnx.ops.elementwise import fused_activation
from opgauge.models.onnx.ops.quantized import real
from opgauge.models.tensor import INT64, Tensor

_USUAL = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}
# ONNX has z, r, h and i, o, f, c. These are the places of the gates in ATen's order.
_GATES = {"RNN": [0], "GRU": [1, 0, 2], "LSTM": [0, 2, 3, 1]}
# A model may spell an activation in any case, and `capitalize` gets all but these right.
_INNER_CAPITALS = {"Leakyrelu": "LeakyRelu", "Hardsigmoid": "HardSigmoid"}


@translates(*_USUAL)
def recurrent(op: Op, x: Tensor, w: Tensor, r: Tensor, *more: Any) -> list[Tensor]:
    kind = op.kind.removeprefix("DynamicQuantize")
    bias, lengths, h, c, peepholes = first(5, more)
    op.refuse(parameters_of_activations=op["activation_alpha"] or op["activation_beta"])
    batch_axis = 0 if op["layout"] else 1
    x, ways, size = aten.moveaxis(x, batch_axis, 1), w.shape[0], r.shape[-1]
    zeros = aten.full([ways, x.shape[1], size], 0, x.dtype)
    given = [h, c] if kind == "LSTM" else [h]
    initial = [zeros if state is None else aten.moveaxis(state, batch_axis, 1) for state in given]
    bias = bias or aten.full([ways, 2 * w.shape[1]], 0, x.dtype)
    lengths = lengths or aten.full([x.shape[1]], x.shape[0], INT64)
    outputs, finals = [], []
    for way in range(ways):
        own = [aten.select(part, 0, way) for part in (w, r, bias)]
        parts = (
            aten.split(part, 0, len(_GATES[kind])) for part in (*own[:2], *aten.split(own[2], 0, 2))
        )
        weights = recurrence.Weights(
            *(aten.cat([gates[n] for n in _GATES[kind]], 0) for gates in parts)
        )
        backward = way == 1 or op["direction"] == "reverse"
        sequence = indexing.reverse_sequences(x, lengths, 0, 1) if backward else x
        states = [aten.select(state, 0, way) for state in initial]
        cell, is_plain = _cell(op, kind, way, weights, peepholes and aten.select(peepholes, 0, way))
        if is_plain and (lengths.array == x.shape[0]).all():
            y, last = recurrence.plain(sequence, states, weights)
        else:
            y, last = recurrence.unrolled(sequence, states, weights, cell, lengths.array)
        outputs.append(indexing.reverse_sequences(y, lengths, 0, 1) if backward else y)
        finals.append(last)
    y = aten.stack(outputs, 1)
    last = [aten.moveaxis(aten.stack(each, 0), 1, batch_axis) for each in zip(*finals, strict=True)]
    return [aten.moveaxis(y, 2, 0) if op["layout"] else y, *last]


def _cell(
    op: Op, kind: str, way: int, w: recurrence.Weights, peepholes: Tensor | None
) -> tuple[recurrence.Cell, bool]:
    """Also whether ATen's op has that cell."""
    usual, limit = _USUAL[kind], op["clip"]
    names = [name.capitalize() for name in (op["activations"] or usual * 2)]
    names = names[way * len(usual) :][: len(usual)]

    def activation(number: int, x: Tensor) -> Tensor:
        x = aten.clamp(x, -limit, limit) if limit and number < 2 else x
        return fused_activation(_INNER_CAPITALS.get(names[number], names[number]), (), x)

    functions = [partial(activation, number) for number in range(len(usual))]
    is_plain = names == usual and not limit
    if kind == "RNN":
        return recurrence.rnn_cell(w, functions[0]), False
    if kind == "GRU":
        reset_first = not op["linear_before_reset"]
        cell = recurrence.gru_cell(w, functions[0], functions[1], reset_first)
        return cell, is_plain and not reset_first
    by_gate = None if peepholes is None else [aten.split(peepholes, 0, 3)[n] for n in (0, 2, 1)]
    cell = recurrence.lstm_cell(w, functions, by_gate, bool(op["input_forget"]))
    return cell, is_plain and not by_gate and not op["input_forget"]


@translates("DynamicQuantizeLSTM", domains=[CONTRIB])
def dynamic_lstm(op: Op, x: Tensor, w: Tensor, r: Tensor, *more: Any) -> list[Tensor]:
    op.translation.only_roughly = recurrence.QUANTIZES_ITS_STATE

    def decoded(codes: Tensor, scale: Tensor, point: Tensor) -> Tensor:
        ways = (
            real(aten.select(codes, 0, n), aten.select(scale, 0, n), aten.select(point, 0, n), -1)
            for n in range(codes.shape[0])
        )
        return Tensor(np.stack([way.array.T for way in ways]))

    return recurrent(op, x, decoded(w, *more[5:7]), decoded(r, *more[7:9]), *more[:5])
