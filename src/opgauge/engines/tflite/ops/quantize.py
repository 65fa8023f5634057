"""QUANTIZE and DEQUANTIZE."""

import math

import numpy as np

from opgauge.engines.helpers.operations import Operation
from opgauge.engines.helpers.tensors import Quantization
from opgauge.engines.tflite.graph import (
    Scaling,
    Value,
    cast,
    constant,
    converted,
    operator,
    per_tensor,
)
from opgauge.engines.tflite.ops.movement import copied, reshaped
from opgauge.errors import Unsupported
from opgauge.package.dtypes import F32, DType


def held_to(codes: Value, quantization: Quantization | None) -> Value:
    """TFLite's codes always have their dtype's whole range, so a narrower one is two more ops."""
    return codes if quantization is None else _clamped(codes, *quantization.limits)


def _clamped(codes: Value, low: int, high: int) -> Value:
    whole = np.iinfo(codes.dtype)
    for kind, end, needed in (
        ("MAXIMUM", low, low > whole.min),
        ("MINIMUM", high, high < whole.max),
    ):
        if needed:
            limit = constant(np.array(end, codes.dtype), codes.scaling)
            codes = operator(kind, [codes, limit], codes.shape, codes)
    return codes


def _checked(scaling: object, dtype: DType) -> Scaling:
    if not isinstance(scaling, Scaling):
        raise Unsupported("codes whose scale is not a constant")
    whole, points = np.iinfo(dtype), scaling.zero_points
    if dtype.itemsize == 2 and points.any():
        raise Unsupported("TFLite's int16 has no zero point")
    if points.min() < whole.min or points.max() > whole.max:
        raise Unsupported("a zero point that is no code")
    return scaling


def _quantize(op: Operation, input: Value, **_: object) -> Value:
    scaling = _checked(per_tensor(op.output.quantization), op.output.dtype)
    return converted("QUANTIZE", input, op.output.dtype, scaling)


def _dequantize(op: Operation, input: Value, **_: object) -> Value:
    _checked(input.scaling, input.dtype)
    return cast(converted("DEQUANTIZE", input, F32), op.output.dtype)


def _by_row(x: Value, scales: Value, zero_points: Value, dtype: DType) -> tuple[Value, Scaling]:
    """A matrix with a row for each token, and its scaling."""
    if scales.data is None or zero_points.data is None:
        raise Unsupported("TFLite's scales are constants, and can't be computed")
    tokens = math.prod(x.shape[:-1])
    if not x.shape or not scales.data.size == zero_points.data.size == tokens:
        raise Unsupported("scales that are not one for each token")
    scaling = _checked(Scaling(scales.data.ravel(), zero_points.data.ravel()), dtype)
    return reshaped(x, (tokens, x.shape[-1])), scaling


def _relabelled(codes: Value, shape: tuple[int, ...], scaling: Scaling | None) -> Value:
    """The same codes with another scaling, as RESHAPE only copies."""
    return copied(codes, shape, Value(shape, codes.dtype, scaling))


def _quantize_per_token(
    op: Operation, input: Value, scales: Value, zero_points: Value, quant_min: int, quant_max: int
) -> Value:
    rows, scaling = _by_row(input, scales, zero_points, op.output.dtype)
    codes = converted("QUANTIZE", rows, op.output.dtype, scaling)
    return _clamped(_relabelled(codes, input.shape, None), quant_min, quant_max)


def _dequantize_per_token(
    op: Operation, input: Value, scales: Value, zero_points: Value, **_: object
) -> Value:
    rows, scaling = _by_row(input, scales, zero_points, input.dtype)
    values = converted("DEQUANTIZE", _relabelled(input, rows.shape, scaling), F32)
    return cast(reshaped(values, input.shape), op.output.dtype)


TRANSLATIONS = [
    ("dequantize_per_tensor", _dequantize),
    ("dequantize_per_token", _dequantize_per_token),
    ("quantize_per_tensor", _quantize),
    ("quantize_per_token", _quantize_per_token),
]
