"""The C calls for W8A32's fused ops."""

import math
from collections.abc import Callable
from typing import Any

import torch

from opgauge.lowering.c.listing import Listing, Operand, View
from opgauge.lowering.c.literals import Code
from opgauge.lowering.c.windows import spans, window
from opgauge.lowering.w8a32 import ops


def _layer(c: Listing, weight: torch.Tensor, w_scale: float, bias: Any, b_scale: float) -> Code:
    arrays = c.array(weight, "weights"), c.array(bias, "bias")
    return c.struct("w8a32_layer", *arrays, *weight.shape[-2:], float(w_scale), float(b_scale))


def _linear(c: Listing, y: View, x: Operand, *layer: Any) -> View:
    rows = math.prod(y.layout.shape[:-1])
    return c.call("w8a32_linear", _layer(c, *layer), rows, c.dense(x), y)


def _conv(c: Listing, y: View, x: Operand, *args: Any) -> View:
    *layer, stride, padding, dilation, groups = args
    signal, taps = c.dense(x), len(layer[0])
    batch, length, _ = signal.layout.shape
    (span,) = spans([length], y.layout.shape[2:], [taps], stride, padding, dilation)
    return c.call(
        "w8a32_conv", _layer(c, *layer), c.struct("span", *span), batch, groups, signal, y
    )


def _conv2d(c: Listing, y: View, x: Operand, weight: torch.Tensor, *args: Any) -> View:
    *rest, stride, padding, dilation, _ = args
    image, by_taps = c.dense(x), weight.permute(2, 3, 0, 1)
    slides = window(c, image, y, 2, weight.shape[2:], stride, padding, dilation)
    return c.call("w8a32_conv2d", _layer(c, by_taps, *rest), slides, image, y)


def _recurrent_layers(c: Listing, *args: Any) -> tuple[Code, Code]:
    """For the input, and for the hidden state."""
    input_weight, input_scale, weight, scale, input_bias, bias_scale, bias = args
    from_input = _layer(c, input_weight, input_scale, input_bias, bias_scale)
    return from_input, _layer(c, weight, scale, bias, bias_scale)


def _gru(c: Listing, y: View, x: Operand, state: Operand, *args: Any) -> View:
    layers = _recurrent_layers(c, *args)
    states = View.new(torch.float32, y.layout.shape[1:])
    batch, steps, _ = states.layout.shape
    c.call("w8a32_gru", *layers, batch, steps, c.dense(x), c.dense(state), states)
    return states.seen_as(states.layout.expand(y.layout.shape))  # the op's two planes are equal


def _lstm(c: Listing, y: View, x: Operand, state: Operand, cell: Operand, *args: Any) -> View:
    layers, (_, batch, steps, _) = _recurrent_layers(c, *args), y.layout.shape
    return c.call("w8a32_lstm", *layers, batch, steps, *map(c.dense, (x, state, cell)), y)


RULES: dict[Any, Callable[..., View]] = {
    ops.LINEAR: _linear,
    ops.CONV: _conv,
    ops.CONV2D: _conv2d,
    ops.GRU: _gru,
    ops.LSTM: _lstm,
}
