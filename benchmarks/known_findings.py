"""What docs/findings.md says of each engine, as patterns for `package method`."""

from fnmatch import fnmatchcase

from opgauge.results import Result
from tests.support.processors import processor_kind

_ZERO_ROOT = ["rsqrt_float every_code_*", "rsqrt_float off_grid_*", "rsqrt_float then_*"]
_SMALL_SCALE = [f"quantize_per_tensor_float {case}_*_f16" for case in ("*_scale", "denormals")]
_FAR_OUTSIDE = ["quantize_per_* *range*", "quantize_per_* infinities_*"]
_GREATEST = ["amax_float infinities_*", "max_pool2d_float infinities_*"]
_LOGARITHM_OF_ZERO = [f"log*_float {case}_*" for case in ("every_code", "off_grid", "then")]
_EXP_OVERFLOW = ["exp_float near_overflow_*", "exp_float seams_*"]
_HEAD_SIZE_24 = ["sdpa_float causal_more_*_bf16", "sdpa_float read_back_bf16"]
_PLAIN_CPP = [*_HEAD_SIZE_24, "linear_nf4 random_blocks_bf16", "embedding_* *_bf16"]
_HAS_BF16 = processor_kind() == "BF16"

# The methods that each bug can make fail.
BUGS = {
    "xnnpack/code-range": ["quantize_per_tensor_float *_range_*", "*_int8 quant_min_127_f32"],
    "xnnpack/rsqrt-of-zero": _ZERO_ROOT,
    "xnnpack/exp-overflow": ["exp_float near_overflow_f32"],
    "xnnpack/f16-exp-floor": ["exp_float underflow_f16"],
    "xnnpack/small-scale": _SMALL_SCALE,
    "portable/int32-codes": ["dequantize_per_* *_int32_*"],
    "portable/f16-scales": ["choose_qparams_* *_f16"],
    "portable/f32-scales": ["*quantize_per_token_float *_s32_*"],
    "portable/int32-indices": ["embedding_int* int32_indices_*"],
    "onnxruntime/max-pool": ["max_pool2d_float infinities_f32"],
    "onnxruntime/int8-pool-divisor": ["avg_pool2d_int8 ceil_mode*"],
    "litert/int8-div": ["div_int8 *"],
    "litert/int8-sqrt": ["sqrt_int8 *"],
    "litert/int16-sum": ["linear_int16x8 wide_sums_*"],
    "litert/quantize-wraps": _FAR_OUTSIDE,
    "litert/small-scale": _SMALL_SCALE,
    "litert/rsqrt-of-zero": _ZERO_ROOT,
    "litert/exp-overflow": ["exp_float near_overflow_f32"],
    "litert/f16-exp-floor": ["exp_float underflow_f16"],
    "litert/f16-gelu": ["gelu_float tanh_magnitudes_f16", "gelu_float tanh_overflow_f16"],
    "tflite-micro/first-scale": ["*_int8wo *", "dequantize_per_token_float *"],
    "tflite-micro/int8-div": ["div_int8 *"],
    "tflite-micro/quantize-wraps": _FAR_OUTSIDE,
    "tflite-micro/infinities": [
        *("div_float zero_divisor_*", "max_pool2d_float infinities_*", "log10_int8 *"),
        *_LOGARITHM_OF_ZERO,
    ],
    "tflite-micro/greatest": ["amax_float infinities_*"],
    "ncnn/bf16-groups": ["conv*_float grouped_bf16", "conv2d_float depthwise_doubled_bf16"],
    "ncnn/log-of-zero": _LOGARITHM_OF_ZERO,
    "ncnn/rsqrt-of-zero": _ZERO_ROOT,
    "ncnn/zero-divisor": ["div_float zero_divisor_*"],
    "ncnn/exp-ceiling": ["exp_float *overflow_*"],
    "ncnn/log1p": ["log1p_float *"],
    "ncnn/quantize-wraps": _FAR_OUTSIDE,
    "ncnn/greatest": _GREATEST,
    "openvino/int8-clamp": ["*_int8 then_view_permute_clamp_f32", "relu6_int8 *"],
    "openvino/int8-pool-padding": ["avg_pool2d_int8 padded_f32"],
    "openvino/int8-vector": ["linear_int8 unbatched_f32"],
    "openvino/exp-overflow": _EXP_OVERFLOW,
    "openvino/greatest": _GREATEST,
    "openvino/pool-divisor": ["avg_pool2d_* ceil_mode_padded_*"],
    "openvino/empty-row": ["sdpa_float empty_rows_*"],
    "openvino/huge-scale": ["dequantize_per_* infinities_*"],
    "openvino/odd-k": ["linear_int8wo odd_bf16"],
    "openvino/fused-sqrt": ["rms_norm_float two_axes_bf16"],
    # With bf16 units, its kernels round correctly. What is left is rounded by plain C++.
    "openvino/bf16-rounding": _PLAIN_CPP if _HAS_BF16 else ["* *_bf16"],
    "mlx/exp-overflow": _EXP_OVERFLOW,
    "ggml/transposed-batch": ["conv_transpose2d_float batched_*", "conv_transpose2d_float gaps_*"],
    "ggml/greatest": ["max_pool2d_float infinities_*"],
    "ggml/empty-row": ["sdpa_float empty_rows_*"],
}

_TIES = "reciprocal divides zero-point-order ties-away ties-up"
_NARROW = "narrow-operands narrow-accumulator narrow-output"  # for 16-bit steps of a formula
_INEXACT = "inexact-function special-values"
_FUNCTIONS = "exp_float log*_float *sqrt_float tanh_float sigmoid_float silu_float gelu_float"
_MAXIMA = "amax_float max_pool2d_float"
_XNNPACK = {
    "conv?d_float": "narrow-accumulator",
    "avg_pool2d_float mean_float": _NARROW,
    "quantize_*": f"{_TIES} f16-overflow",
    _FUNCTIONS: _INEXACT,
    "sigmoid_float silu_float": f"flushes-denormals {_NARROW}",
    "softmax_float": f"inexact-function flushes-denormals {_NARROW}",
}
_TFLITE_INT16 = {
    "linear_int16x8 conv?d_int16x8 relu6_int16x8": "short-multiplier",  # relu6, behind a layer
    "mean_int16x8": "double-rounding",
    "sigmoid_int16x8 tanh_int16x8": "inexact-function",
}
# The precision of each node in OpenVINO's runtime graph shows these.
_OPENVINO_IN_BF16 = {
    "linear_float linear_*wo* *_w8a32 bmm_float conv?d_float": "narrow-operands narrow-output",
    "gru_float rope_float": "narrow-operands narrow-output",
    "tanh_float relu6_float": "narrow-operands narrow-output",  # beside convolutions
    "linear_*wo* linear_w8a32": "activations-quantized",
    "linear_int8": "narrow-output",
    "sdpa_* layer_norm_float rms_norm_float": _NARROW,
    "log2_float log10_float": "inexact-function",
    "linear_*fp[48]* linear_nf4 linear_w16a32": "narrow-operands narrow-output",
    "linear_gguf_* linear_int4_partial_*": "activations-quantized narrow-operands narrow-output",
    "embedding_*": "truncates",
}

# The causes that are true of each engine, by patterns for the packages where they are.
CAUSES = {
    "xnnpack": _XNNPACK
    | {
        "linear_8da4w_*": "scales-bf16",
        "dequantize_*": "scales-f16",
        "quantize_per_tensor_float *_int8": "range-127",
    },
    "portable": {"quantize_*": _TIES, "dequantize_*": "wraps", "choose_qparams_*": "scale-floor"},
    "onnxruntime": {
        "linear_onnx_dynamic": "int16-saturation",
        "quantize_*": _TIES,
        "linear_int8 conv?d_int8 tanh_int8": "int16-saturation",
        "sdpa_*": "narrow-accumulator",
        "avg_pool2d_int8": "pool-divisor",
        "max_pool2d_float": "max-start padding-value special-values",
    },
    "litert": _XNNPACK
    | _TFLITE_INT16
    | {
        "linear_int16x8": "wraps",
        "linear_int4wo_* linear_int8wo linear_w8a32": "activations-quantized",
        "linear_int4wo_* linear_8da4w_*": "scales-f16 scales-bf16",
        "embedding_int4wo_*": "scales-f16",
        "quantize_per_*": "wraps",
        "sqrt_int8": "truncates floors",
    },
    "tflite-micro": _TFLITE_INT16
    | {
        "linear_int8 conv?d_int8 mul_int8 mean_int8 tanh_int8 relu6_int8": "double-rounding",
        "*_int8wo dequantize_per_token_float": "scale-index",
        "quantize_*": f"{_TIES} wraps",
        "div_float log2_* log10_* max_pool2d_float": "special-values",
        _MAXIMA: "max-start special-values",
    },
    "ncnn": {
        "linear_float": "narrow-operands",
        "linear_int8wo linear_w8a32": "activations-quantized",
        "quantize_*": f"{_TIES} wraps",
        f"div_float {_FUNCTIONS}": _INEXACT,
        _MAXIMA: "max-start padding-value special-values",
    },
    "openvino": {
        "linear_int8 conv?d_int8 tanh_int8": "int16-saturation",
        "quantize_*": f"{_TIES} near-ties",
        "*_int8": "floors truncates",  # a clamp's limits
        **(_OPENVINO_IN_BF16 if _HAS_BF16 else {"*": "truncates"}),
        "avg_pool2d_*": "pool-divisor",
        "avg_pool2d_int8": "padding-value",
        "sdpa_float": "attention-mask attention-scale masked-row",
        "exp_float dequantize_*": "special-values",
        _MAXIMA: "max-start special-values",
    },
    "ggml": {
        "linear_gguf_* linear_mxfp4 linear_nvfp4": "activations-quantized",
        "linear_w16a32": "narrow-operands",
        "gelu_float": "narrow-operands narrow-output",
        "conv_transpose2d_float": "unwritten",
        "max_pool2d_float": "max-start",
        "sdpa_float": "attention-mask",
    },
    "mlx": {
        "linear_int* linear_gguf_* linear_mx* conv*_float": "narrow-output",
        "embedding_int* embedding_gguf_*": "narrow-operands",
        "sdpa_* softmax_float mean_float avg_pool2d_float": _NARROW,
        "mean_float avg_pool2d_float": "f16-overflow",
        "sigmoid_float silu_float gelu_float": f"inexact-function {_NARROW}",
        "sdpa_float": "masked-row",
        "exp_float": "special-values",
    },
}


def _matches(result: Result, patterns: list[str]) -> bool:
    return any(fnmatchcase(f"{result.package} {result.method}", glob) for glob in patterns)


def bug_of(result: Result) -> str | None:
    own = (bug for bug in BUGS if bug.startswith(f"{result.engine}/"))
    return next((bug for bug in own if _matches(result, BUGS[bug])), None)


def is_true(result: Result, cause: str) -> bool:
    known = CAUSES.get(result.engine, {})
    places = (glob for globs in known if cause in known[globs].split() for glob in globs.split())
    return any(fnmatchcase(result.package, glob) for glob in places)
