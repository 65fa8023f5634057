"""The quantize ops, where they are the op under test. `limits` default to all of the codes."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from opgauge.drafts.drafter import Drafter, spec
from opgauge.package import Ref
from opgauge.package.dtypes import F32, F64, Array, DType

Limits: TypeAlias = tuple[int, int] | None
_INT8: DType = np.dtype(np.int8)


def _op(d: Drafter) -> str:
    return f"quantized_decomposed.{d.op}.default"


def _range(codes: DType, limits: Limits) -> dict[str, Any]:
    low, high = limits or (np.iinfo(codes).min, np.iinfo(codes).max)
    return {"quant_min": int(low), "quant_max": int(high), "dtype": np.dtype(codes)}


def _by_token(d: Drafter, scales: Array, zero_points: Array) -> dict[str, Ref]:
    """Both are [..., 1], and the scales are float32 or float64."""
    return {"scales": d.input(scales), "zero_points": d.input(zero_points.astype(np.int64))}


def quantize_per_tensor(
    d: Drafter, x: Array, scale: float, zero_point: int, codes: DType = _INT8, limits: Limits = None
) -> Ref:
    args = {"input": d.activation(x), "scale": float(scale), "zero_point": int(zero_point)}
    return d.node(_op(d), [spec(np.dtype(codes), x.shape)], **args, **_range(codes, limits))[0]


def quantize_per_token(
    d: Drafter,
    x: Array,
    scales: Array,
    zero_points: Array,
    codes: DType = _INT8,
    limits: Limits = None,
) -> Ref:
    args = {"input": d.activation(x), **_by_token(d, scales, zero_points)}
    return d.node(_op(d), [spec(np.dtype(codes), x.shape)], **args, **_range(codes, limits))[0]


def dequantize_per_tensor(
    d: Drafter, codes: Array, scale: float, zero_point: int, limits: Limits = None
) -> Ref:
    args = {"input": d.input(codes), "scale": float(scale), "zero_point": int(zero_point)}
    return d.call(_op(d), codes.shape, **args, **_range(codes.dtype, limits), out_dtype=d.dtype)


def dequantize_per_token(
    d: Drafter, codes: Array, scales: Array, zero_points: Array, limits: Limits = None
) -> Ref:
    args = {"input": d.input(codes), **_by_token(d, scales, zero_points)}
    return d.call(_op(d), codes.shape, **args, **_range(codes.dtype, limits), output_dtype=d.dtype)


def choose_qparams_per_token_asymmetric(d: Drafter, x: Array) -> list[Ref]:
    results = [spec(dtype, (*x.shape[:-1], 1)) for dtype in (F64, np.dtype(np.int64))]
    return d.node(_op(d), results, input=d.activation(x), dtype=_INT8)


def quantize_w8(d: Drafter, *tensors: Array) -> list[Ref]:
    """One weight, or the two biases of a GRU."""
    specs = [*(spec(_INT8, x.shape) for x in tensors), spec(F32, [1])]
    inputs = list(map(d.activation, tensors))
    return d.list_node("opgauge.quantize_w8.default", specs, tensors=inputs)


OPS: dict[str, Callable[..., Any]] = {
    "quantize_per_tensor": quantize_per_tensor,
    "quantize_per_token": quantize_per_token,
    "dequantize_per_tensor": dequantize_per_tensor,
    "dequantize_per_token": dequantize_per_token,
    "choose_qparams_per_token_asymmetric": choose_qparams_per_token_asymmetric,
    "quantize_w8": quantize_w8,
}
