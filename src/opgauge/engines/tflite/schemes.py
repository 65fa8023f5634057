"""What TFLite makes of each scheme: which ops work on codes, and how weights are stored."""

from dataclasses import replace
from typing import Any

import numpy as np

from opgauge.engines.helpers.operations import Operation
from opgauge.engines.helpers.tensors import Quantization, QuantizedConstant, Tensor
from opgauge.engines.tflite.graph import (
    INT8,
    INT16,
    INT32,
    INT64,
    Blocks,
    Scaling,
    Value,
    constant,
    converted,
)
from opgauge.engines.tflite.ops.pooling import is_one_average
from opgauge.engines.tflite.runtimes import Runtime
from opgauge.errors import Unsupported
from opgauge.package import EncodedWeight
from opgauge.package.dtypes import F16, F32, DType, short_name

# The ops that are one int8 operator, whose result has a scale of its own.
_RESCALING = {
    **{name: name.upper() for name in ("add", "sub", "mul", "div", "mean", "softmax", "relu")},
    **{name: name.upper() for name in ("abs", "exp", "gelu", "log", "sqrt", "rsqrt", "tanh")},
    "sigmoid": "LOGISTIC",
    "hardswish": "HARD_SWISH",
    "hardtanh": "RELU6",
    "linear": "FULLY_CONNECTED",
    "convolution": "CONV_2D",
}
# The ops that pick codes, so that their result has the scale of their input.
_PICKING = frozenset(
    "amax amin max_pool2d max_pool2d_with_indices permute select slice squeeze unsqueeze view".split()  # noqa: E501, SIM905
)
_FIXED_OUTPUTS = {
    INT8: {"sigmoid": (1 / 256, -128), "softmax": (1 / 256, -128), "tanh": (1 / 128, 0)},
    INT16: dict.fromkeys(("sigmoid", "softmax", "tanh"), (2.0**-15, 0)),
}
_BLOCK = 32  # the size of an int4 block is a multiple of this


def has_integer_form(runtime: Runtime, op: Operation) -> bool:
    """Whether an op from codes to codes can stay so. If not, it is a float op between Q and DQ."""
    tensors, result = [*op.tensors(), op.output], _parameters(op.output.quantization)
    dtype = op.output.dtype
    if dtype not in _FIXED_OUTPUTS or any(tensor.dtype != dtype for tensor in tensors):
        return False
    pads_zeros = op.name == "constant_pad_nd" and op.args["value"] == 0
    if op.name in _PICKING or pads_zeros or (op.name == "avg_pool2d" and is_one_average(op)):
        return all(_parameters(tensor.quantization) == result for tensor in tensors)
    if op.name not in _RESCALING or not runtime.has(_RESCALING[op.name], dtype.name):
        return False
    if op.name in _FIXED_OUTPUTS[dtype]:
        free = runtime.free_output_scales and op.name != "softmax" and dtype == INT8
        return free or result == _FIXED_OUTPUTS[dtype][op.name]
    if op.name == "hardtanh":
        return (op.args["min_val"], op.args["max_val"]) == (0, 6)
    if op.name in ("linear", "convolution"):
        return _is_integer_layer(op)
    operands = [op.args[key] for key in ("input", "other") if key in op.args]
    plain = op.args.get("alpha", 1) == 1 and op.args.get("rounding_mode") is None
    return plain and all(isinstance(operand, Tensor) for operand in operands)


def _parameters(quantization: Quantization | None) -> tuple[float, int] | None:
    return None if quantization is None else (quantization.scale, quantization.zero_point)


def _is_integer_layer(op: Operation) -> bool:
    weight, bias = op.args["weight"], op.args.get("bias")
    if op.args.get("transposed") or not _is_symmetric(weight, INT8) or len(weight.shape) > 4:
        return False
    if weight.limits[0] < -127:  # the kernels add pairs of products in 16 bits
        return False
    # The bias is added to the sum of products as it is, so it needs the scale of that sum.
    of_sums = op.args["input"].quantization.scale * weight.scales.astype(np.float64)
    return bias is None or (
        _is_symmetric(bias, INT32) and np.allclose(bias.scales, of_sums, rtol=2**-22, atol=0)
    )


def _is_symmetric(weight: Any, dtype: np.dtype[Any]) -> bool:
    return (
        isinstance(weight, QuantizedConstant)
        and (weight.codes.dtype, weight.scales.shape[1]) == (dtype, 1)
        and not weight.zero_points.any()
    )


def with_stored_constants(runtime: Runtime, dequantize_int8: bool, op: Operation) -> Operation:
    """Each quantized constant becomes codes that the operator takes, or a DEQUANTIZE of them."""

    def stored(key: str, value: Any) -> Any:
        if isinstance(value, list):
            return [stored(key, item) for item in value]
        if isinstance(value, EncodedWeight):  # f16, as the converter's float16 quantization has it
            return converted("DEQUANTIZE", constant(value.decode(F16)), F32)
        if not isinstance(value, QuantizedConstant):
            return value
        if op.output.quantization and op.name in ("linear", "convolution"):
            codes = _codes(value)
            is_wide = key == "bias" and op.output.dtype == INT16  # and so are the sums
            return constant(value.codes.astype(INT64), codes.scaling) if is_wide else codes
        if (op.name, key) == ("embedding", "weight"):
            return _table(runtime, value)
        if (op.name, key) == ("linear", "weight"):
            wanted = runtime.int8_weights and not dequantize_int8
            if wanted or value.per == "group" or value.bits <= 4 or "dynamic" in op.args:
                return _beside_floats(runtime, value)
        return _dequantized(value)

    args = {key: stored(key, value) for key, value in op.args.items()}
    # FULLY_CONNECTED quantizes each token whenever it is given floats, and weights that are codes.
    dynamic = args.pop("dynamic", None)
    if dynamic and (dynamic.limits != (-128, 127) or not isinstance(args["weight"], Value)):
        raise Unsupported("TFLite quantizes tokens only to int8, and for quantized weights")
    return replace(op, args=args)


def _codes(weight: QuantizedConstant) -> Value:
    if weight.per == "group":
        raise Unsupported("groups of weights other than int4 blocks in a linear or an embedding")
    if weight.codes.dtype not in (INT8, INT32):
        raise Unsupported("weights whose codes don't fit int8")
    rows = slice(1 if weight.per == "tensor" else None)
    return constant(weight.codes, Scaling(weight.scales[rows, 0], weight.zero_points[rows, 0]))


def _require_dtype(weight: QuantizedConstant, *dtypes: DType) -> None:
    if weight.dtype not in dtypes:
        raise Unsupported(f"TFLite has no quantized weights beside {short_name(weight.dtype)}")


def _dequantized(weight: QuantizedConstant) -> Value:
    if weight.codes.dtype == INT32:  # the bias of a layer with no integer form
        return constant(weight.decode())
    _require_dtype(weight, F32)
    return converted("DEQUANTIZE", _codes(weight), F32)


def _beside_floats(runtime: Runtime, weight: QuantizedConstant) -> Value:
    _require_dtype(weight, F32)
    codes = _blocks_or_codes(weight)
    blocks, least = isinstance(codes.scaling, Blocks), runtime.least_int4_rows
    if not (least if blocks else runtime.int8_weights):
        raise Unsupported(f"{runtime.name} has no kernel for floats and {weight.bits}-bit weights")
    if blocks and least and codes.shape[0] < least:
        raise Unsupported(f"{runtime.name}'s own int4 kernel needs {least} output channels")
    if not blocks and weight.codes.min() < runtime.least_weight:
        raise Unsupported(f"{runtime.name}'s own kernels take int8 weights from -127")
    return codes


def _table(runtime: Runtime, weight: QuantizedConstant) -> Value:
    _require_dtype(weight, F32, F16)
    codes = _blocks_or_codes(weight)
    if runtime.micro and isinstance(codes.scaling, Blocks):
        raise Unsupported(f"{runtime.name} has no EMBEDDING_LOOKUP for int4")
    return codes


def _blocks_or_codes(weight: QuantizedConstant) -> Value:
    if weight.zero_points.any():
        raise Unsupported("TFLite's weights have no zero points")
    if weight.limits[0] < -8 or weight.limits[1] > 7 or weight.group_size % _BLOCK:
        return _codes(weight)
    with np.errstate(over="ignore"):
        scales = weight.scales.astype(F16)
    if not np.all((scales > 0) & np.isfinite(scales)):
        raise Unsupported("TFLite's int4 scales are f16, which can't hold one of these")
    return constant(weight.codes, Blocks(constant(scales), weight.group_size))
