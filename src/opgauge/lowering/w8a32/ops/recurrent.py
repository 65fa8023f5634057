"""One layer of a GRU or of an LSTM: the reference of each, and its fake kernel."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from opgauge.lowering.w8a32.arithmetic import dequantize
from opgauge.lowering.w8a32.ops.checks import expect
from opgauge.lowering.w8a32.ops.products import linear, real_bias


def gru(
    inputs: Tensor,
    hidden: Tensor,
    weights_inputs: Tensor,
    w_i_scale: float,
    weights_hidden: Tensor,
    w_h_scale: float,
    bias_inputs: Tensor | None = None,
    b_scale: float = 1.0,
    bias_hidden: Tensor | None = None,
) -> Tensor:
    (batch, steps, _), size = inputs.shape, weights_hidden.shape[1]
    from_inputs = linear(inputs, weights_inputs, w_i_scale, bias_inputs, b_scale)
    weight, bias = dequantize(weights_hidden, w_h_scale), real_bias(bias_hidden, b_scale)
    state, states = hidden.reshape(batch, size), inputs.new_empty((2, batch, steps, size))
    for step in range(steps):
        x_reset, x_update, x_new = from_inputs[:, step].chunk(3, -1)
        h_reset, h_update, h_new = functional.linear(state, weight, bias).chunk(3, -1)
        reset, update = torch.sigmoid(x_reset + h_reset), torch.sigmoid(x_update + h_update)
        new = torch.tanh(x_new + reset * h_new)
        state = (1 - update) * new + update * state
        states[:, :, step] = state
    return states


def lstm(
    inputs: Tensor,
    hidden: Tensor,
    cell: Tensor,
    weights_inputs: Tensor,
    w_i_scale: float,
    weights_hidden: Tensor,
    w_h_scale: float,
    bias_inputs: Tensor | None = None,
    b_scale: float = 1.0,
    bias_hidden: Tensor | None = None,
) -> Tensor:
    (batch, steps, _), size = inputs.shape, weights_hidden.shape[1]
    from_inputs = linear(inputs, weights_inputs, w_i_scale, bias_inputs, b_scale)
    weight, bias = dequantize(weights_hidden, w_h_scale), real_bias(bias_hidden, b_scale)
    state, cell = hidden.reshape(batch, size), cell.reshape(batch, size)
    states = inputs.new_empty((2, batch, steps, size))
    for step in range(steps):
        gates = from_inputs[:, step] + functional.linear(state, weight, bias)
        admit, forget, new, emit = gates.chunk(4, -1)
        cell = torch.sigmoid(forget) * cell + torch.sigmoid(admit) * torch.tanh(new)
        state = torch.sigmoid(emit) * torch.tanh(cell)
        states[0, :, step], states[1, :, step] = state, cell
    return states


def fake_gru(inputs: Tensor, hidden: Tensor, *layer: Any) -> Tensor:
    return _fake(3, inputs, {"hidden": hidden}, *layer)


def fake_lstm(inputs: Tensor, hidden: Tensor, cell: Tensor, *layer: Any) -> Tensor:
    return _fake(4, inputs, {"hidden": hidden, "cell": cell}, *layer)


def _fake(
    gates: int,
    inputs: Tensor,
    states: dict[str, Tensor],
    weights_inputs: Tensor,
    w_i_scale: float,
    weights_hidden: Tensor,
    w_h_scale: float,
    bias_inputs: Tensor | None = None,
    b_scale: float = 1.0,
    bias_hidden: Tensor | None = None,
) -> Tensor:
    expect("inputs", inputs, torch.float32, "batch", "seq", "input")
    expect("weights_hidden", weights_hidden, torch.int8, f"{gates} * hidden", "hidden")
    (batch, steps, width), size = inputs.shape, weights_hidden.shape[1]
    expect("weights_hidden", weights_hidden, torch.int8, gates * size, size)
    expect("weights_inputs", weights_inputs, torch.int8, gates * size, width)
    expect("bias_inputs", bias_inputs, torch.int8, gates * size)
    expect("bias_hidden", bias_hidden, torch.int8, gates * size)
    # nn.GRU's state is [1, batch, hidden], and Cadence's [batch, 1, hidden] or, alone, [hidden].
    forms = [(batch, size), (1, batch, size), (batch, 1, size)]
    for name, state in states.items():
        given = tuple(state.shape) if state.ndim > 1 else (1, *state.shape)
        fits = any(len(form) == len(given) and form == given for form in forms)
        if state.dtype != torch.float32 or not fits:
            expect(name, state, torch.float32, batch, size)
    return inputs.new_empty((2, batch, steps, size))
