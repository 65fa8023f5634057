"""The `quantized_decomposed` ops, where they are the op under test."""

import numpy as np

from opgauge.numerics import codes
from opgauge.numerics.formats import F32, F64, FORMATS
from opgauge.numerics.quantizer import Quantizer, Scaling
from opgauge.numerics.value import Value
from opgauge.reference.choices import ROUNDED, UNROUNDED
from opgauge.reference.formula import formula
from opgauge.reference.maths import Maths
from opgauge.reference.sites import Kind

_OPS = "quantized_decomposed."


def _given(m: Maths, scale: float) -> np.ndarray:
    return m.site("given scales", np.array([scale], np.float64), Kind.SCALES)


@formula(_OPS + "quantize_per_tensor", elementwise=True)
def quantize_per_tensor(
    m: Maths,
    x: Value,
    scale: float,
    zero_point: int,
    quant_min: int,
    quant_max: int,
    free_ties: bool = False,
) -> Value:
    """A float64 reciprocal narrowed to float32, and the rest in float32; round, then add."""
    quantizer = m.setting(
        "quantizer", Quantizer((quant_min, quant_max), Scaling(F32, F32), m.dtype)
    )
    free_ties = free_ties or m.setting("free ties", False)
    return codes.quantize(x, _given(m, scale), np.array([float(zero_point)]), quantizer, free_ties)


@formula(_OPS + "quantize_per_token", elementwise=True)
def quantize_per_token(
    m: Maths, x: Value, scales: Value, zero_points: Value, quant_min: int, quant_max: int
) -> Value:
    """The reciprocal in the scale's dtype, and the rest in the promoted one; add, then round."""
    given, inverse = FORMATS[x.dtype], FORMATS[scales.dtype]
    promoted = given if given == inverse else F64 if F64 in (given, inverse) else F32
    scaling = Scaling(promoted, inverse)
    recorded = Quantizer((quant_min, quant_max), scaling, m.dtype, zero_point_first=True)
    scale = m.site("given scales", scales.center, Kind.SCALES)
    quantizer, free_ties = m.setting("quantizer", recorded), m.setting("free ties", False)
    return codes.quantize(x, scale, zero_points.center, quantizer, free_ties)


@formula(_OPS + "dequantize_per_tensor", elementwise=True)
def dequantize_per_tensor(
    m: Maths,
    x: Value,
    scale: float,
    zero_point: int,
    quant_min: int,
    quant_max: int,
    out_dtype: object = None,
) -> Value:
    quantizer = m.setting("dequantizer", Quantizer((quant_min, quant_max), storage=x.dtype))
    # PyTorch casts the codes to the output dtype before it subtracts; an engine need not.
    fl = (m.scope.format if m.choose("codes", (ROUNDED, UNROUNDED)) == ROUNDED else F64).round
    steps = fl(quantizer.centered(fl(x.center), fl(np.array([float(zero_point)]))))
    given = _given(m, scale)
    product = steps * (F64 if m.scope.format is F64 else F32).round(given)
    return codes.dequantized(product, x, given, zero_point, m.dtype)


@formula(_OPS + "dequantize_per_token", elementwise=True)
def dequantize_per_token(
    m: Maths,
    x: Value,
    scales: Value,
    zero_points: Value,
    quant_min: int,
    quant_max: int,
    output_dtype: object = None,
) -> Value:
    quantizer = m.setting("dequantizer", Quantizer((quant_min, quant_max), storage=x.dtype))
    scale, working = m.site("given scales", scales.center, Kind.SCALES), FORMATS[scales.dtype]
    product = working.round(quantizer.centered(x.center, zero_points.center)) * scale
    product = product if working.bits >= F32.bits else working.round(product)
    return codes.dequantized(product, x, scale, zero_points.center, m.dtype)


@formula(_OPS + "choose_qparams_per_token_asymmetric")
def choose_qparams(m: Maths, x: Value) -> tuple[Value, Value]:
    """The range of codes and the floor are fixed in PyTorch, whatever the dtypes."""
    quantizer = m.setting("chooser", Quantizer((-128, 127), floor=2.0**-23))
    own, way = FORMATS[x.dtype], "dtype, divide"
    if own.bits < F32.bits:
        way = m.choose("scales", (way, "float32, divide", "stored, divide", "dtype, reciprocal"))
    working = own if way.startswith("dtype") else F32
    ranged = m.setting("range", x)
    scale, zero_point = codes.choose_qparams(ranged, quantizer, working, way.endswith("reciprocal"))
    scale = scale.rounded(own) if way.startswith("stored") else scale
    return m.setting("chosen parameters", (scale, zero_point), x=x)
