import numpy as np
from numpy import float16, float32, float64, int8, int32, int64

from tests.support.bugs.building import call, int8_weight, of, per_tensor
from tests.support.bugs.onnxruntime import PADDED_PAST_ITS_STRIDE

CASES = {
    "xnnpack/code-range": per_tensor("quantize", float32([100]), 1.0, 0, (int8, [1]), (-64, 63)),
    "xnnpack/rsqrt-of-zero": of("aten.rsqrt.default", float32([0])),
    "xnnpack/exp-overflow": of("aten.exp.default", float32([88.5])),
    "xnnpack/f16-exp-floor": of("aten.exp.default", float16([-100])),
    "xnnpack/small-scale": per_tensor("quantize", float16([1e-4]), 1e-5, 0, (int8, [1])),
    "xnnpack/sqrt-of-infinity": of("aten.sqrt.default", float32([np.inf])),
    "xnnpack/huge-sigmoid": of("aten.sigmoid.default", float32([1e30])),
    "xnnpack/lost-nan": of("aten.exp.default", float32([np.nan])),
    "xnnpack/output-padding": PADDED_PAST_ITS_STRIDE,
    "portable/add-alpha": call(
        "aten.add.Tensor", (float32, [2]), self=float32([1]), other=float32([10, 20]), alpha=3
    ),
    "portable/int32-codes": per_tensor("dequantize", int32([2**31 - 1]), 1.0, -5, (float32, [1])),
    "portable/f16-scales": call(
        "quantized_decomposed.choose_qparams_per_token_asymmetric.default",
        (float64, [1, 1]),
        (int64, [1, 1]),
        input=float16([[0, 255]]),
        dtype=np.dtype(int8),
    ),
    "portable/f32-scales": call(
        "quantized_decomposed.quantize_per_token.default",
        (int8, [1, 1]),
        input=float32([[3]]),
        scales=float32([[1]]),
        zero_points=int64([[0]]),
        quant_min=-128,
        quant_max=127,
        dtype=np.dtype(int8),
    ),
    "portable/int32-indices": call(
        "aten.embedding.default",
        (float32, [1, 2]),
        weight=int8_weight([[1, 2]], float32([1])),
        indices=int32([0]),
    ),
}
