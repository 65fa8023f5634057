"""The ops of W8A32. Importing this module registers them under `torch.ops.opgauge`.

Each has a reference implementation, and a fake kernel that checks the arguments and gives the
result's shape. Where ExecuTorch has a `cadence::` op of the name, the arguments start as its do.

Unlike those, these take any size, and biases may be None. Cadence's Python reference reads a
linear's weight as [in, out], against its own fake kernel: transpose it to compare.

Weights and biases are int8, and everything else is float32. A recurrent op is one layer: stacked
layers are a chain of ops, and a cell is one step. A GRU's weights are [3 hidden, input] and [3
hidden, hidden], its final state is `result[1, :, -1]`, and its step is PyTorch's:

    r  = sigmoid(W_ir x + b_ir + W_hr h + b_hr)
    z  = sigmoid(W_iz x + b_iz + W_hz h + b_hz)
    n  = tanh(W_in x + b_in + r * (W_hn h + b_hn))
    h' = (1 - z) * n + z * h
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from opgauge.errors import UsageError
from opgauge.lowering.w8a32.arithmetic import quantize, shared_scale
from opgauge.lowering.w8a32.ops import products, recurrent
from opgauge.lowering.w8a32.ops.checks import expect

_LIBRARY = torch.library.Library("opgauge", "FRAGMENT")


def _define(schema: str, reference: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    def checked(*args: Any, **kwargs: Any) -> Any:
        fake(*args, **kwargs)
        return reference(*args, **kwargs)

    name = _LIBRARY.define(schema, tags=[torch.Tag.pt2_compliant_tag])
    _LIBRARY.impl(name, checked, "CompositeExplicitAutograd")
    torch.library.register_fake(f"opgauge::{name}", fake, lib=_LIBRARY)
    return getattr(torch.ops.opgauge, name).default


def _quantize_w8(tensors: Sequence[Tensor]) -> list[Tensor]:
    scale = shared_scale(tensors)
    return [*(quantize(tensor, scale).contiguous() for tensor in tensors), scale.reshape(1)]


def _fake_quantize_w8(tensors: Sequence[Tensor]) -> list[Tensor]:
    if not tensors:
        raise UsageError("quantize_w8 needs at least one tensor")
    for tensor in tensors:
        expect("a tensor to quantize", tensor, torch.float32, *tensor.shape)
    return [*(t.new_empty(t.shape, dtype=torch.int8) for t in tensors), tensors[0].new_empty(1)]


# [..., in] and [out, in] give [..., out].
LINEAR = _define(
    "quantized_w8a32_linear(Tensor input, Tensor weight, float w_scale, Tensor? bias=None, "
    "float b_scale=1.0) -> Tensor",
    products.linear,
    products.fake_linear,
)
# [N, L, C] and [k, out, in / groups] give [N, out, L'].
CONV = _define(
    "quantized_w8a32_conv(Tensor input, Tensor weight, float w_scale, Tensor? bias=None, "
    "float b_scale=1.0, int[1] stride=1, int[1] padding=0, int[1] dilation=1, int groups=1) "
    "-> Tensor",
    products.conv,
    products.fake_conv,
)
# [N, C, H, W] and [out, in / groups, height, width] give [N, out, H', W'], as in ATen.
CONV2D = _define(
    "quantized_w8a32_conv2d(Tensor input, Tensor weight, float w_scale, Tensor? bias=None, "
    "float b_scale=1.0, int[2] stride=1, int[2] padding=0, int[2] dilation=1, int groups=1) "
    "-> Tensor",
    products.conv2d,
    products.fake_conv2d,
)
# [batch, seq, input] and [batch, hidden] give [2, batch, seq, hidden]: every step's state, twice.
# The rows of weights and biases are the reset, update and new gates, in that order.
GRU = _define(
    "quantized_w8a32_gru(Tensor inputs, Tensor hidden, Tensor weights_inputs, float w_i_scale, "
    "Tensor weights_hidden, float w_h_scale, Tensor? bias_inputs=None, float b_scale=1.0, "
    "Tensor? bias_hidden=None) -> Tensor",
    recurrent.gru,
    recurrent.fake_gru,
)
# As the GRU, but the result's planes are every step's hidden state and every step's cell.
# The rows of weights and biases are the input, forget, cell and output gates, in that order.
LSTM = _define(
    "quantized_w8a32_lstm(Tensor inputs, Tensor hidden, Tensor cell, Tensor weights_inputs, "
    "float w_i_scale, Tensor weights_hidden, float w_h_scale, Tensor? bias_inputs=None, "
    "float b_scale=1.0, Tensor? bias_hidden=None) -> Tensor",
    recurrent.lstm,
    recurrent.fake_lstm,
)
# Float tensors that share a scale give the codes of each, and then the scale as float32 [1].
QUANTIZE = _define("quantize_w8(Tensor[] tensors) -> Tensor[]", _quantize_w8, _fake_quantize_w8)
