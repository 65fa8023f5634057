"""Quantizing and dequantizing in one op, as quantization-aware training does."""

import numpy as np

from opgauge.numerics import codes
from opgauge.numerics.formats import F32
from opgauge.numerics.quantizer import Quantizer, Scaling
from opgauge.numerics.value import Value
from opgauge.reference.formula import formula
from opgauge.reference.maths import Maths


@formula(
    "aten.fake_quantize_per_tensor_affine",
    "aten.fake_quantize_per_tensor_affine_cachemask",
    elementwise=True,
    wide_numbers=True,
)
def fake_quantize(
    m: Maths, x: Value, scale: Value, zero_point: Value, quant_min: int, quant_max: int
) -> Value:
    recorded = Quantizer((quant_min, quant_max), Scaling(F32, F32, F32), np.dtype(np.int32))
    quantizer = m.setting("quantizer", recorded)
    steps = codes.quantize(x, scale.center, zero_point.center, quantizer, free_ties=True)
    return (steps - zero_point) * scale
