"""Recurrent layers. A plain LSTM or GRU is ATen's op; any other is written out step by step."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from opgauge.errors import Unsupported
from opgauge.models import aten, limits
from opgauge.models.tensor import Tensor, call_for_several, constant

Activation = Callable[[Tensor], Tensor]
# From the input's part of the gates and the states to the next states, of which h is the first.
Cell = Callable[[Tensor, list[Tensor]], list[Tensor]]
_OPS_PER_STEP = 32
# Why a layer with quantized weights and float activations has no bound.
QUANTIZES_ITS_STATE = "it quantizes its state at each step, where one tie moves all later ones"


class Weights(NamedTuple):
    """In ATen's order of gates: i, f, g, o in an LSTM, and r, z, n in a GRU."""

    input: Tensor
    hidden: Tensor
    input_bias: Tensor
    hidden_bias: Tensor


def plain(x: Tensor, states: Sequence[Tensor], w: Weights) -> tuple[Tensor, list[Tensor]]:
    """`x` is [time, batch, features]. With two states it is an LSTM, and with one a GRU."""
    first = [aten.unsqueeze(state, 0) for state in states]
    y, *last = call_for_several(
        "aten.lstm.input" if first[1:] else "aten.gru.input",
        [x.dtype] * (1 + len(states)),
        input=x,
        hx=first if first[1:] else first[0],
        params=list(w),
        has_biases=True,
        num_layers=1,
        dropout=0.0,
        train=False,
        bidirectional=False,
        batch_first=False,
    )
    return y, [aten.squeeze(state, [0]) for state in last]


def unrolled(
    x: Tensor, states: list[Tensor], w: Weights, cell: Cell, lengths: np.ndarray | None = None
) -> tuple[Tensor, list[Tensor]]:
    """Past its length, a sequence keeps its states and gives zeros."""
    if x.shape[0] * _OPS_PER_STEP > limits.OPS_PER_NODE:
        raise Unsupported("so many steps of a recurrent layer that is no plain LSTM or GRU")
    from_input, outputs = aten.linear(x, w.input, w.input_bias), []
    for time in range(x.shape[0]):
        new = cell(aten.select(from_input, 0, time), states)
        outputs.append(new[0])
        if lengths is not None and not (running := time < lengths[:, None]).all():
            new = [aten.where(constant(running), *both) for both in zip(new, states, strict=True)]
            outputs[-1] = aten.where(constant(running), new[0], x.like(0))
        states = new
    return aten.stack(outputs, 0), states


def rnn_cell(w: Weights, activation: Activation) -> Cell:
    return lambda given, states: [
        activation(given + aten.linear(states[0], w.hidden, w.hidden_bias))
    ]


def gru_cell(w: Weights, gate: Activation, candidate: Activation, reset_first: bool) -> Cell:
    parts = list(zip(aten.split(w.hidden, 0, 3), aten.split(w.hidden_bias, 0, 3), strict=True))

    def cell(given: Tensor, states: list[Tensor]) -> list[Tensor]:
        (h,), own = states, aten.split(given, -1, 3)
        reset, update = (gate(own[n] + aten.linear(h, *parts[n])) for n in (0, 1))
        gated = (
            aten.linear(h * reset, *parts[2]) if reset_first else aten.linear(h, *parts[2]) * reset
        )
        return [(1 - update) * candidate(own[2] + gated) + update * h]

    return cell


def lstm_cell(
    w: Weights,
    activations: Sequence[Activation],
    peepholes: Sequence[Tensor] | None = None,
    coupled: bool = False,
    cell_limit: float = 0,
) -> Cell:
    """`activations` are for the gates, the candidate and the cell. `peepholes` are i, f and o."""
    gate, candidate, squash = activations

    def peeped(number: int, x: Tensor, c: Tensor) -> Tensor:
        return gate(x if peepholes is None else x + c * peepholes[number])

    def cell(given: Tensor, states: list[Tensor]) -> list[Tensor]:
        h, c = states
        i, f, g, o = aten.split(given + aten.linear(h, w.hidden, w.hidden_bias), -1, 4)
        enter = peeped(0, i, c)
        c = (1 - enter if coupled else peeped(1, f, c)) * c + enter * candidate(g)
        c = aten.clamp(c, -cell_limit, cell_limit) if cell_limit else c
        return [peeped(2, o, c) * squash(c), c]

    return cell
