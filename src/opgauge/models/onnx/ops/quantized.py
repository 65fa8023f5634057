"""Q and DQ, and the operators that take codes."""

import math
from typing import Any

import numpy as np

from opgauge.errors import Unsupported
from opgauge.models import aten, quantization
from opgauge.models.onnx.operator import BOTH_DOMAINS, CONTRIB, Op, first, translates, translations
from opgauge.models.onnx.ops.spatial import convolved
from opgauge.models.onnx.tensors import dtype_of
from opgauge.models.quantization import Quantized, is_integer, limits_of, spread
from opgauge.models.tensor import INT32, Tensor, call, constant
from opgauge.numerics.formats import is_power_of_two
from opgauge.package.dtypes import F32, DType, is_float

_UINT8: DType = np.dtype(np.uint8)


def _are_numbers(*parameters: Tensor | None) -> bool:
    """Whether each is one number that is known exactly, as opposed to computed in this group."""
    return all(p is None or (p.size == 1 and p.source is None) for p in parameters)


def real(
    codes: Tensor, scale: Tensor, point: Tensor | None, axis: int = 1, block: int = 0
) -> Tensor:
    if (
        is_integer(codes.dtype)
        and codes.is_constant
        and not any(p and p.source for p in (scale, point))
    ):
        points = 0 if point is None else point.array
        return Quantized.of(codes.array, scale.array, points, axis, block).dequantized()
    if is_integer(codes.dtype) and _are_numbers(scale, point):
        return quantization.dequantize(
            codes, scale.item(), int(point.item()) if point else 0, scale.dtype
        )
    steps = aten.cast(codes, F32)
    if point is not None:
        steps = steps - spread(aten.cast(point, F32), codes, axis, block)
    return aten.cast(steps * spread(aten.cast(scale, F32), codes, axis, block), scale.dtype)


def coded(x: Tensor, scale: Tensor, point: Tensor, axis: int = 1, block: int = 0) -> Tensor:
    if not is_integer(point.dtype):
        raise Unsupported(f"quantizing to {point.dtype.name}")
    if _are_numbers(scale, point):
        return quantization.quantize(x, scale.item(), int(point.item()), point.dtype)
    scales, points = (spread(aten.cast(p, F32), x, axis, block) for p in (scale, point))
    codes = aten.unary("round", aten.cast(x, F32) / scales) + points
    return aten.cast(aten.clamp(codes, *limits_of(point.dtype)), point.dtype)


@translates("QuantizeLinear", domains=BOTH_DOMAINS)
def quantize(op: Op, x: Tensor, scale: Tensor, point: Tensor | None = None) -> Tensor:
    point = point or constant(0, dtype_of(op["output_dtype"]) if op["output_dtype"] else _UINT8)
    codes = coded(x, scale, point, op.get("axis", 1), op["block_size"] or 0)
    # By a power of two every way to divide is exact, so a tie must go to the even code.
    is_exact = is_power_of_two(scale.array.astype(np.float64)).all()
    return codes if is_exact else quantization.with_free_ties(codes)


@translates("DequantizeLinear", domains=BOTH_DOMAINS)
def dequantize(op: Op, codes: Tensor, scale: Tensor, point: Tensor | None = None) -> Tensor:
    scale = aten.cast(scale, dtype_of(op["output_dtype"])) if op["output_dtype"] else scale
    return real(codes, scale, point, op.get("axis", 1), op["block_size"] or 0)


@translates("DynamicQuantizeLinear")
def quantize_by_range(op: Op, x: Tensor) -> list[Tensor]:
    low = aten.clamp(aten.reduce("amin", x, None, False), None, 0)
    high = aten.clamp(aten.reduce("amax", x, None, False), 0, None)
    if not x.array.any():  # ONNX leaves the scale open, and any gives these codes
        anything = call("aten.empty_like.default", self=high)
        return [aten.full(x.shape, 0, _UINT8), anything, constant(0, _UINT8)]
    scale = (high - low) / 255
    point = aten.cast(aten.unary("round", aten.clamp(-low / scale, 0, 255)), _UINT8)
    if op.translation.wants_causes():
        codes = quantization.with_free_ties(coded(x, Tensor(scale.array), Tensor(point.array)))
        return [codes, scale, point]
    return [coded(x, scale, point), scale, point]


def _centered(op: Op, codes: Tensor, point: Tensor | None, axis: int) -> Tensor:
    """Codes less their zero points: as exact integers, or as an int8 layer that causes know."""
    if op.translation.wants_causes():
        return real(codes, aten.full([point.size if point else 1], 1, F32), point, axis)
    if point is not None and point.ndim < 2:
        point = spread(point, codes, axis)
    if codes.is_constant and (point is None or point.source is None):
        return Tensor(codes.array.astype(INT32) - (0 if point is None else point.array))
    wide = aten.cast(codes, INT32)
    return wide if point is None else wide - aten.cast(point, INT32)


def _as_int32(sums: Tensor) -> Tensor:
    return aten.cast(aten.unary("round", sums), INT32) if is_float(sums.dtype) else sums


@translates("MatMulInteger")
def integer_matmul(
    op: Op, a: Tensor, b: Tensor, a_point: Any = None, b_point: Any = None
) -> Tensor:
    return _as_int32(aten.matmul(_centered(op, a, a_point, -2), _centered(op, b, b_point, -1)))


@translates("ConvInteger")
def integer_conv(op: Op, x: Tensor, w: Tensor, x_point: Any = None, w_point: Any = None) -> Tensor:
    return _as_int32(
        convolved(op, _centered(op, x, x_point, 1), _centered(op, w, w_point, 0), None)
    )


def _bias(codes: Tensor | None, *scales: Tensor, gain: float = 1) -> Tensor | None:
    """An int32 bias counts in the units of the sums."""
    unit = math.prod(scale.array.astype(np.float64) for scale in scales) * gain
    return codes and real(codes, constant(unit, F32), None, -1)


def _wide(scale: Tensor) -> Tensor:
    return scale if scale.dtype == F32 else constant(scale.array, F32)


@translates("QLinearMatMul")
def qlinear_matmul(op: Op, *inputs: Tensor) -> Tensor:
    a, a_scale, a_point, b, b_scale, b_point, scale, point = inputs
    left, right = real(a, _wide(a_scale), a_point, -2), real(b, _wide(b_scale), b_point, -1)
    return coded(aten.matmul(left, right), scale, point, -2)


@translates("QLinearConv", domains=BOTH_DOMAINS)
def qlinear_conv(op: Op, *inputs: Any) -> Tensor:
    x, x_scale, x_point, w, w_scale, w_point, scale, point, bias = first(9, inputs)
    channels = -1 if op["channels_last"] else 1
    image = real(aten.moveaxis(x, channels, 1), x_scale, x_point)
    weight = real(w, w_scale, w_point, 0)
    y = convolved(op, image, weight, _bias(bias, x_scale, w_scale))
    return aten.moveaxis(coded(y, scale, point), 1, channels)


@translates("QGemm", domains=[CONTRIB])
def qgemm(op: Op, *inputs: Any) -> Tensor:
    a, a_scale, a_point, b, b_scale, b_point, bias, scale, point = first(9, inputs)
    left = real(aten.transposed(a) if op["transA"] else a, a_scale, a_point)
    weight = real(b if op["transB"] else aten.transposed(b), b_scale, b_point, 0)
    y = aten.linear(left, weight, _bias(bias, a_scale, b_scale))
    y = y if op.get("alpha", 1) == 1 else y * op["alpha"]
    return y if scale is None else coded(y, scale, point or a.like(0))


@translates("MatMulIntegerToFloat", domains=[CONTRIB])
def integer_matmul_to_float(op: Op, a: Tensor, b: Tensor, *more: Any) -> Tensor:
    a_scale, b_scale, a_point, b_point, bias = first(5, more)
    left, right = real(a, a_scale, a_point, -2), real(b, b_scale, b_point, -1)
    if right.ndim == 2:
        return aten.linear(left, aten.transposed(right), bias)
    return aten.matmul(left, right) + bias if bias else aten.matmul(left, right)


@translates("DynamicQuantizeMatMul", domains=[CONTRIB])
def dynamic_matmul(op: Op, x: Tensor, b: Tensor, b_scale: Tensor, *more: Any) -> Tensor:
    a, a_scale, a_point = quantize_by_range(op, x)
    a_scale = a_scale if x.array.any() else x.like(1)
    return integer_matmul_to_float(op, a, b, a_scale, b_scale, a_point, *more)


@translates("QLinearAdd", "QLinearMul", domains=[CONTRIB])
def qlinear_pair(op: Op, *inputs: Any) -> Tensor:
    a, b = real(*inputs[:3]), real(*inputs[3:6])
    scale, point = first(2, inputs[6:])
    return coded(a + b if op.kind == "QLinearAdd" else a * b, scale, point or inputs[0].like(0))


_UNARY = ("AveragePool", "GlobalAveragePool", "LeakyRelu", "Sigmoid", "Softmax", "ReduceMean")


@translates(*(f"QLinear{kind}" for kind in _UNARY), domains=[CONTRIB])
def qlinear_unary(
    op: Op, x: Tensor, x_scale: Tensor, x_point: Any, scale: Tensor, point: Any = None
) -> Tensor:
    channels, rest = (-1, 1) if op["channels_last"] else (0, 0)
    inner = op.as_standard(op.kind.removeprefix("QLinear"), op.get("opset", 13))
    y = translations()["", inner.kind](
        inner, real(aten.moveaxis(x, channels, rest), x_scale, x_point)
    )
    return aten.moveaxis(coded(y, scale, point or x.like(0)), rest, channels)


@translates("QLinearConcat", domains=[CONTRIB])
def qlinear_concat(op: Op, scale: Tensor, point: Tensor, *inputs: Any) -> Tensor:
    parts = (real(*inputs[n : n + 3]) for n in range(0, len(inputs), 3))
    return aten.cat([coded(part, scale, point) for part in parts], op["axis"])


@translates("QLinearWhere", domains=[CONTRIB])
def qlinear_where(op: Op, condition: Tensor, *inputs: Any) -> Tensor:
    return coded(aten.where(condition, real(*inputs[:3]), real(*inputs[3:6])), *inputs[6:8])
