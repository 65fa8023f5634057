"""The C calls for the float ops that models put between W8A32's layers."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from opgauge.lowering.c import pooling_calls, w8a32_calls
from opgauge.lowering.c.listing import Listing, Operand, View
from opgauge.lowering.c.literals import Code
from opgauge.lowering.errors import LoweringError

aten = torch.ops.aten


def _function(name: str, c: Listing, y: View, x: Operand) -> View:
    return c.map("float_map", x, y, Code(name))


def _gelu(c: Listing, y: View, x: Operand, approximate: str) -> View:
    return _function("og_gelu_tanh" if approximate == "tanh" else "og_gelu", c, y, x)


def _clamp(c: Listing, y: View, x: Operand, low: float | None, high: float | None) -> View:
    bounds = -math.inf if low is None else low, math.inf if high is None else high
    return c.map("float_clamp", x, y, *map(float, bounds))


def _leaky_relu(c: Listing, y: View, x: Operand, slope: float) -> View:
    return c.map("float_leaky_relu", x, y, float(slope))


def _binary(sign: str, c: Listing, y: View, a: Any, b: Any, alpha: float = 1) -> View:
    a, b = (torch.tensor(float(v)) if isinstance(v, int | float) else v for v in (a, b))
    if alpha != 1:
        b = _binary("*", c, View.new(torch.float32, c.view(b).layout.shape), b, alpha)
    return c.call("float_binary", Code(f"'{sign}'"), *c.broadcast(a, b, y))


def _prelu(c: Listing, y: View, x: Operand, slopes: Operand) -> View:
    above, below, scaled = (View.new(torch.float32, y.layout.shape) for _ in range(3))
    given = c.view(slopes)
    by_channel = given.seen_as(given.layout.view((-1, *[1] * (y.layout.ndim - 2))[: y.layout.ndim]))
    _binary("*", c, scaled, _clamp(c, below, x, None, 0), by_channel)
    return _binary("+", c, y, _clamp(c, above, x, 0, None), scaled)


def _rows(c: Listing, x: Operand, axes: Sequence[int]) -> tuple[int, int, View]:
    """`x` with `axes` moved to the end, as a number of rows of some width."""
    view = c.view(x)
    moved = view.layout.movedim(tuple(axes), tuple(range(-len(axes), 0)))
    width = math.prod(moved.shape[moved.ndim - len(axes) :])
    return moved.numel() // width, width, c.dense(view.seen_as(moved))


def _mean(c: Listing, y: View, x: Operand, axes: Sequence[int] | None, *_: Any) -> View:
    return c.call("float_mean", *_rows(c, x, axes or range(c.view(x).layout.ndim)), y)


def _softmax(logarithm: bool, c: Listing, y: View, x: Operand, axis: int, *_: Any) -> View:
    rows, width, dense = _rows(c, x, [axis])
    result = View.new(torch.float32, dense.layout.shape)
    c.call("float_softmax", rows, width, logarithm, dense, result, in_place=True)
    return result.seen_as(result.layout.movedim(-1, axis))


def _layer_norm(c: Listing, y: View, x: Operand, shape: Sequence[int], *args: Any) -> View:
    weight, bias, eps = args[:3]
    rows, width, dense = _rows(c, x, range(-len(shape), 0))
    affine = (None if given is None else c.dense(given) for given in (weight, bias))
    return c.call("float_layer_norm", rows, width, float(eps), *affine, dense, y, in_place=True)


def _batch_norm(c: Listing, y: View, x: Operand, *args: Any) -> View:
    """One that follows no convolution: a product and a sum, with constants for each channel."""
    weight, bias, mean, variance, training, _, eps = args[:7]
    if training or any(isinstance(given, View) for given in args):
        raise LoweringError("its statistics, weight and bias must be constants")
    slopes = (1 if weight is None else weight) / (variance.double() + eps).sqrt()
    offsets = (0 if bias is None else bias) - slopes * mean
    by_channel = (-1, *[1] * (y.layout.ndim - 2))
    scaled = View.new(torch.float32, y.layout.shape)
    _binary("*", c, scaled, x, slopes.float().view(by_channel))
    return _binary("+", c, y, scaled, offsets.float().view(by_channel))


_FUNCTIONS = {
    **{name: f"{name}f" for name in ("tanh", "exp", "log", "log2", "log10", "log1p", "sqrt")},
    **{name: f"og_{name}" for name in ("sigmoid", "silu", "rsqrt", "hardsigmoid", "hardswish")},
    "abs": "fabsf",
}

RULES: dict[Any, Callable[..., View]] = {
    **w8a32_calls.RULES,
    **pooling_calls.RULES,
    **{getattr(aten, op).default: partial(_function, name) for op, name in _FUNCTIONS.items()},
    aten.gelu.default: _gelu,
    aten.relu.default: partial(_clamp, low=0, high=None),
    aten.relu6.default: partial(_clamp, low=0, high=6),
    aten.clamp.default: _clamp,
    aten.hardtanh.default: _clamp,
    aten.leaky_relu.default: _leaky_relu,
    aten.prelu.default: _prelu,
    aten.add.Tensor: partial(_binary, "+"),
    aten.sub.Tensor: partial(_binary, "-"),
    aten.mul.Tensor: partial(_binary, "*"),
    aten.div.Tensor: partial(_binary, "/"),
    aten.mean.dim: _mean,
    aten.layer_norm.default: _layer_norm,
    aten.batch_norm.default: _batch_norm,
    aten.softmax.int: partial(_softmax, False),
    aten._softmax.default: partial(_softmax, False),
    aten.log_softmax.int: partial(_softmax, True),
    aten._log_softmax.default: partial(_softmax, True),
}
