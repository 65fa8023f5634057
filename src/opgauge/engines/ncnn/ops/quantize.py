"""ncnn's int8: codes from -127 to 127, no zero point, and scales stored as their reciprocals."""

import numpy as np

from opgauge.engines.helpers.operations import Operation, quantization_of
from opgauge.engines.helpers.tensors import QuantizedConstant
from opgauge.engines.ncnn.net import Nets, plain
from opgauge.engines.ncnn.ops.elementwise import clamp
from opgauge.errors import Unsupported
from opgauge.package.dtypes import F32, Array


def reciprocals(scales: Array | float) -> Array:
    wide, least = np.array(scales, np.float64), float(np.finfo(F32).smallest_normal)
    if not np.all((least <= wide) & (wide <= 1 / least)):
        raise Unsupported("ncnn's scales are positive, with a normal float32 as their reciprocal")
    return 1 / wide


def require_symmetric(zero_points: Array | int) -> None:
    if np.any(zero_points):
        raise Unsupported("ncnn's int8 has no zero point")


def symmetric_codes(weight: QuantizedConstant) -> Array:
    require_symmetric(weight.zero_points)
    if weight.codes.dtype != np.int8:
        raise Unsupported("weights whose codes don't fit int8")
    return weight.codes


def floats(constant: Array | QuantizedConstant) -> Array:
    """A bias, which ncnn keeps in float32 in every scheme."""
    return constant.decode() if isinstance(constant, QuantizedConstant) else constant


def integer_operands(op: Operation, codes: Array, weight: object) -> tuple[Array, Array, float]:
    """Of an int8 layer: its input, its weight's codes, and its input's scale.

    The layer takes floats and quantizes them itself, which gives these codes again.
    """
    quantization = op.args["input"].quantization
    require_symmetric(quantization.zero_point)
    if not isinstance(weight, QuantizedConstant) or weight.per == "group":
        raise Unsupported("ncnn's int8 layers take int8 weights with a scale for each channel")
    if codes.dtype != np.int8 or min(codes.min(), symmetric_codes(weight).min()) < -127:
        raise Unsupported("ncnn's codes are int8, and never -128")
    return codes * np.float32(quantization.scale), weight.codes, quantization.scale


def quantized(nets: Nets, op: Operation, x: Array, scales: Array, limits: tuple[int, int]) -> Array:
    """There is one scale, or one for each row."""
    if op.output.dtype != np.int8:
        raise Unsupported("ncnn's codes are int8, and never -128")
    rows, factors = x.reshape(scales.size, -1), reciprocals(scales).reshape(-1, 1)
    if limits[0] < -127 and np.any(rows.astype(np.float64) * factors < -127.49):
        raise Unsupported("ncnn's codes are int8, and never -128")
    codes = nets.run("Quantize", {0: scales.size}, rows, weights=plain(factors))
    if limits[0] > -127 or limits[1] < 127:
        codes = clamp(nets.in_float32(), codes, *limits)
    return codes.reshape(x.shape)


def requantized(nets: Nets, op: Operation, y: Array) -> Array:
    """The float result of a layer, as codes if the op gives codes."""
    if (to := op.output.quantization) is None:
        return y
    require_symmetric(to.zero_point)
    return quantized(nets, op, y, np.array([to.scale]), to.limits)


def _dequantized(nets: Nets, codes: Array, scales: Array) -> Array:
    """Dequantize reads int32, as it is made for sums."""
    if not np.can_cast(codes.dtype, np.int32):
        raise Unsupported("codes that don't fit int32")
    rows = codes.astype(np.int32).reshape(scales.size, -1)
    values = nets.in_float32().run("Dequantize", {0: scales.size}, rows, weights=plain(scales))
    return values.reshape(codes.shape)


def _require_per_token(x: Array, scales: Array, zero_points: Array) -> None:
    require_symmetric(zero_points)
    if scales.size * (x.shape or (1,))[-1] != x.size:
        raise Unsupported("scales that are not one for each token")


def _quantize_per_token(
    nets: Nets,
    op: Operation,
    input: Array,
    scales: Array,
    zero_points: Array,
    quant_min: int,
    quant_max: int,
) -> Array:
    _require_per_token(input, scales, zero_points)
    return quantized(nets, op, input, scales, (quant_min, quant_max))


def _dequantize_per_token(
    nets: Nets, input: Array, scales: Array, zero_points: Array, **_: object
) -> Array:
    _require_per_token(input, scales, zero_points)
    return _dequantized(nets, input, scales)


def _dequantize(nets: Nets, op: Operation, input: Array, **_: object) -> Array:
    given = quantization_of(op)
    require_symmetric(given.zero_point)
    return _dequantized(nets, input, np.array([given.scale]))


TRANSLATIONS = [
    ("dequantize_per_tensor", _dequantize),
    ("dequantize_per_token", _dequantize_per_token),
    ("quantize_per_tensor", lambda nets, op, input, **_: requantized(nets, op, input)),
    ("quantize_per_token", _quantize_per_token),
]
