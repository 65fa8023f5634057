"""Activation functions."""

import numpy as np

from opgauge.numerics.selection import at_most, clamp, either, less, where
from opgauge.numerics.value import Value
from opgauge.reference import open_nan
from opgauge.reference.formula import formula
from opgauge.reference.maths import Maths
from opgauge.reference.rows import Rows, axes_of


def _clamped(m: Maths, x: Value, low: Value | float | None, high: Value | float | None) -> Value:
    return clamp(x, *m.setting("clamp ends", (low, high), x=x))


@formula("aten.relu", elementwise=True)
def relu(m: Maths, x: Value) -> Value:
    return _clamped(m, open_nan.as_floor(m, x, 0), 0, None)


@formula("aten.clamp", "aten.clip", "aten.clamp_min", "aten.clamp_max", elementwise=True)
def clamped(m: Maths, x: Value, min: Value | None = None, max: Value | None = None) -> Value:
    return _clamped(m, x, min, max)


@formula("aten.hardtanh", elementwise=True)
def hardtanh(m: Maths, x: Value, min_val: Value, max_val: Value) -> Value:
    is_relu6 = (min_val.center == 0).all() and (max_val.center == 6).all()
    return _clamped(m, open_nan.as_floor(m, x, 0) if is_relu6 else x, min_val, max_val)


@formula("aten.relu6", elementwise=True)
def relu6(m: Maths, x: Value) -> Value:
    return _clamped(m, open_nan.as_floor(m, x, 0), 0, 6)


@formula("aten.leaky_relu", elementwise=True, wide_numbers=True)
def leaky_relu(m: Maths, x: Value, negative_slope: Value) -> Value:
    return where(less(0, x), x, x * negative_slope)


@formula("aten._prelu_kernel", elementwise=True)
def prelu_kernel(m: Maths, x: Value, weight: Value) -> Value:
    return leaky_relu(m, x, weight)


@formula("aten.prelu", channel_axis=1)
def prelu(m: Maths, x: Value, weight: Value) -> Value:
    by_channel = weight.reshape((-1, *[1] * (x.ndim - 2)) if x.ndim else ())
    return leaky_relu(m, x, by_channel)


@formula("aten.threshold", elementwise=True, wide_numbers=True)
def threshold(m: Maths, x: Value, threshold: Value, value: Value) -> Value:
    return where(at_most(x, threshold), value.rounded(m.scope.format), x)


@formula("aten.gelu", elementwise=True, only={"approximate": ["none", "tanh"]})
def gelu(m: Maths, x: Value, approximate: str = "none") -> Value:
    y = m.apply("gelu" if approximate == "none" else "gelu_tanh", x)
    return open_nan.as_limit(m, y, np.isneginf(x.center))


@formula("aten.silu", elementwise=True)
def silu(m: Maths, x: Value) -> Value:
    y = m.apply("silu", x)
    y = either(y, x * m.apply("sigmoid", x).rounded(m.scope.format)) if m.is_narrow else y
    return open_nan.as_limit(m, y, np.isneginf(x.center))


@formula("aten.elu", elementwise=True)
def elu(m: Maths, x: Value, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Value:
    return where(less(0, x), x * scale, (m.apply("exp", x * input_scale) - 1) * (alpha * scale))


@formula("aten.selu", elementwise=True)
def selu(m: Maths, x: Value) -> Value:
    return elu(m, x, 1.6732632423543772, 1.0507009873554805)


@formula("aten.celu", elementwise=True)
def celu(m: Maths, x: Value, alpha: float = 1) -> Value:
    return elu(m, x, alpha, 1, 1 / alpha)


@formula("aten.softplus", elementwise=True)
def softplus(m: Maths, x: Value, beta: float = 1, threshold: float = 20) -> Value:
    scaled = x * beta
    return where(less(threshold, scaled), scaled, m.apply("softplus", scaled)) / beta


@formula("aten.mish", elementwise=True)
def mish(m: Maths, x: Value) -> Value:
    return x * m.apply("tanh", m.apply("softplus", x))


@formula("aten.log_sigmoid", "aten.log_sigmoid_forward", elementwise=True)
def log_sigmoid(m: Maths, x: Value) -> Value:
    return -m.apply("softplus", -x)


@formula("aten.hardsigmoid", elementwise=True)
def hardsigmoid(m: Maths, x: Value) -> Value:
    return clamp(either((x + 3) / 6, x / 6 + 0.5), 0, 1) * 1.0


@formula("aten.hardswish", elementwise=True)
def hardswish(m: Maths, x: Value) -> Value:
    return x * hardsigmoid(m, x)


@formula("aten.hardshrink", elementwise=True)
def hardshrink(m: Maths, x: Value, lambd: Value) -> Value:
    return where(at_most(m.apply("abs", x), lambd), 0, x)


@formula("aten.softshrink", elementwise=True, wide_numbers=True)
def softshrink(m: Maths, x: Value, lambd: Value) -> Value:
    return x - clamp(x, -lambd, lambd)


@formula("aten.glu")
def glu(m: Maths, x: Value, dim: int = -1) -> Value:
    rows, half = Rows(x, axes_of(x, dim)), x.shape[dim] // 2
    gate = m.may_round("gate", m.apply("sigmoid", rows.value[..., half:]))
    return rows.resized(rows.value[..., :half] * gate)
