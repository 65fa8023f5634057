"""Ops on each element, casts, and tensors made from nothing."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from opgauge.models.tensor import BOOL, Tensor, call, constant, require_modest
from opgauge.package.dtypes import SCALAR_TYPE_IDS, DType

_STORAGE = {"layout": None, "device": None, "pin_memory": None, "non_blocking": False}


def unary(name: str, x: Tensor, dtype: DType | None = None) -> Tensor:
    return call(f"aten.{name}.default", dtype, self=x)


def binary(name: str, x: Tensor, other: Tensor) -> Tensor:
    """`name` has its overload, unless that is the default."""
    return call(f"aten.{name}" if "." in name else f"aten.{name}.default", self=x, other=other)


def compare(name: str, x: Tensor, other: Tensor | float) -> Tensor:
    overload = "Tensor" if isinstance(other, Tensor) else "Scalar"
    return call(f"aten.{name}.{overload}", BOOL, self=x, other=other)


def where(condition: Tensor, x: Tensor, other: Tensor) -> Tensor:
    return call("aten.where.self", x.dtype, condition=condition, self=x, other=other)


def clamp(x: Tensor, low: float | None, high: float | None) -> Tensor:
    return call("aten.clamp.default", self=x, min=low, max=high)


def power(x: Tensor, exponent: Tensor | float) -> Tensor:
    if isinstance(exponent, Tensor) and exponent.is_constant and not exponent.ndim:
        exponent = exponent.item()
    overload = "Tensor" if isinstance(exponent, Tensor) else "Scalar"
    return call(f"aten.pow.Tensor_{overload}", self=x, exponent=exponent)


def whole_quotient(x: Tensor, other: Tensor, rounding: str) -> Tensor:
    return call("aten.div.Tensor_mode", self=x, other=other, rounding_mode=rounding)


def gelu(x: Tensor, tanh: bool) -> Tensor:
    return call("aten.gelu.default", self=x, approximate="tanh" if tanh else "none")


def leaky_relu(x: Tensor, slope: float) -> Tensor:
    return call("aten.leaky_relu.default", self=x, negative_slope=slope)


def elu(x: Tensor, alpha: float = 1.0, scale: float = 1.0, input_scale: float = 1.0) -> Tensor:
    return call("aten.elu.default", self=x, alpha=alpha, scale=scale, input_scale=input_scale)


def softmax(x: Tensor, axis: int, log: bool = False) -> Tensor:
    return call(f"aten._{'log_' * log}softmax.default", self=x, dim=axis, half_to_float=False)


def give_or_take(x: Tensor, amount: Tensor | float) -> Tensor:
    """`x`, with so much more room in its bound. A division may round, so this sign may be any."""
    return x + unary("sign", x.like(3) / 3 - 1) * amount


def clone(x: Tensor) -> Tensor:
    return call("aten.clone.default", self=x, memory_format=None)


def cast(x: Tensor, dtype: DType) -> Tensor:
    if x.dtype == dtype:
        return x
    if x.is_constant and x.dtype.kind == dtype.kind == "i":  # an end of a slice may be 2^63 - 1
        return Tensor(x.array.astype(dtype))
    if x.is_constant and x.dtype not in SCALAR_TYPE_IDS:  # int4 or float8, which no graph holds
        return Tensor(x.array.astype(np.float32).astype(dtype))
    return call("aten._to_copy.default", dtype, self=x, dtype=dtype, **_STORAGE, memory_format=None)


def full(shape: Sequence[int], value: Any, dtype: DType) -> Tensor:
    require_modest(shape)
    return constant(np.full(shape, value, dtype))
