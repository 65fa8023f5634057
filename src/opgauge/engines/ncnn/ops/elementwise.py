"""Activations, UnaryOp and BinaryOp."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from opgauge.engines.helpers.limits import require_modest
from opgauge.engines.ncnn.net import MAX_RANK, Nets, Parameters, plain
from opgauge.errors import Unsupported
from opgauge.package.dtypes import Array

# In the order of their numbers.
_UNARY = """abs neg floor ceil square sqrt rsqrt exp log sin cos tan asin acos atan reciprocal tanh
    log10 round trunc sign expm1 sinh asinh cosh acosh atanh log1p""".split()  # noqa: SIM905
_BINARY = ("add", "sub", "mul", "div", "maximum", "minimum", "pow")


def _each(kind: str, parameters: Parameters, nets: Nets, input: Array) -> Array:
    x = input if input.ndim <= MAX_RANK else input.ravel()
    return nets.run(kind, parameters, x).reshape(input.shape)


def unary(name: str, nets: Nets, input: Array) -> Array:
    return _each("UnaryOp", {0: _UNARY.index(name)}, nets, input)


def binary(name: str, nets: Nets, input: Array, other: Array | float, alpha: float = 1) -> Array:
    number = _BINARY.index(name)
    if not isinstance(other, np.ndarray):
        return _each("BinaryOp", {0: number, 1: 1, 2: float(other * alpha)}, nets, input)
    if alpha != 1:
        nets = nets.in_float32()
        other = binary("mul", nets, other, alpha)
    # Between unequal ranks, ncnn may align the first axes, where PyTorch aligns the last.
    rank = max(input.ndim, other.ndim)
    require_modest(math.prod(np.broadcast_shapes(input.shape, other.shape)))
    return nets.run("BinaryOp", {0: number}, *(np.array(x, ndmin=rank) for x in (input, other)))


def _pow(nets: Nets, input: Array | float, exponent: Array | float) -> Array:
    if not isinstance(input, np.ndarray):
        raise Unsupported("a power of a number")
    if not isinstance(exponent, np.ndarray) and exponent == 2:
        return unary("square", nets, input)
    return binary("pow", nets, input, exponent)


def clamp(
    nets: Nets, input: Array, min: Array | float | None = None, max: Array | float | None = None
) -> Array:
    if isinstance(min, float | int) and isinstance(max, float | int) and min <= max:
        return _each("Clip", {0: float(min), 1: float(max)}, nets, input)
    y = input if min is None else binary("maximum", nets, input, min)
    return y if max is None else binary("minimum", nets, y, max)


def _elu(nets: Nets, input: Array, alpha: float, scale: float, input_scale: float) -> Array:
    if (scale, input_scale) != (1, 1):
        raise Unsupported("ncnn's ELU has no scales")
    return _each("ELU", {0: float(alpha)}, nets, input)


def _gelu(nets: Nets, input: Array, approximate: str) -> Array:
    return _each("GELU", {0: approximate == "tanh"}, nets, input)


def _leaky_relu(nets: Nets, input: Array, negative_slope: float) -> Array:
    return _each("ReLU", {0: float(negative_slope)}, nets, input)


def _prelu(nets: Nets, input: Array, weight: Array) -> Array:
    layer = nets.load("PReLU", {0: weight.size}, plain(weight))
    samples = input.reshape(len(input) if input.ndim > 1 else 1, weight.size, -1)
    return np.stack([layer(sample)[0] for sample in samples]).reshape(input.shape)


_HARD = {0: 1 / 6, 1: 0.5}  # the slope and the offset of PyTorch's hard sigmoid
TRANSLATIONS: list[tuple[str, Callable[..., Array]]] = [
    *((name, partial(unary, name)) for name in _UNARY if name != "tanh"),
    *((name, partial(binary, name)) for name in _BINARY if name != "pow"),
    ("clamp", clamp),
    ("elu", _elu),
    ("erf", partial(_each, "Erf", {})),
    ("gelu", _gelu),
    ("glu", lambda nets, input, dim: nets.run("GLU", {0: dim % input.ndim}, input)),
    ("hardsigmoid", partial(_each, "HardSigmoid", _HARD)),
    ("hardswish", partial(_each, "HardSwish", _HARD)),
    ("hardtanh", lambda nets, input, min_val, max_val: clamp(nets, input, min_val, max_val)),
    ("leaky_relu", _leaky_relu),
    ("log2", partial(_each, "Log", {0: 2.0})),
    ("mish", partial(_each, "Mish", {})),
    ("pow", _pow),
    ("prelu", _prelu),
    ("relu", partial(_each, "ReLU", {})),
    ("sigmoid", partial(_each, "Sigmoid", {})),
    ("silu", partial(_each, "Swish", {})),
    ("tanh", partial(_each, "TanH", {})),
]
