"""Quantizing, dequantizing and choosing scales."""

from collections.abc import Callable

import numpy as np

from opgauge.engines.helpers.onnx_model.translator import Operand, Translation, Translator
from opgauge.engines.helpers.tensors import QuantizedConstant, constant_value
from opgauge.errors import Unsupported
from opgauge.package import Node, Ref
from opgauge.package.dtypes import F32, F64

_INT32, _INT64 = np.dtype(np.int32), np.dtype(np.int64)


def _quantize(t: Translator, node: Node, x: Operand, scale: Operand, zero_point: Operand) -> str:
    """Parameters are scalars, or vectors with an entry for each row of a matrix."""
    dtype = t.result_dtype(node)
    if dtype.itemsize > 2:
        raise Unsupported(f"ONNX's QuantizeLinear has no {dtype.name} output")
    codes = t.op("QuantizeLinear", t.cast(x, F32), scale, zero_point, axis=0)
    return within_limits(t, node, codes)


def within_limits(t: Translator, node: Node, codes: str) -> str:
    """ONNX saturates only at the ends of the dtype, and a quantize node may have nearer ones."""
    dtype = t.result_dtype(node)
    limits = node.args["quant_min"], node.args["quant_max"]
    if limits != (np.iinfo(dtype).min, np.iinfo(dtype).max):
        clipped = t.op("Clip", t.cast(codes, _INT32), *(np.array(end, _INT32) for end in limits))
        codes = t.cast(clipped, dtype)
    return codes


def _dequantize(t: Translator, node: Node, x: Operand, scale: Operand, zero_point: Operand) -> str:
    if t.dtype(node.args["input"].name) == _INT32:  # DequantizeLinear takes no zero point for it
        if isinstance(scale, str):
            scale, zero_point = (t.op("Unsqueeze", p, np.array([1])) for p in (scale, zero_point))
        steps = t.op("Sub", t.cast(x, _INT64), t.cast(zero_point, _INT64))
        values = t.op("Mul", t.cast(steps, F32), scale)
    else:
        values = t.op("DequantizeLinear", x, scale, zero_point, axis=0)
    return t.cast(values, t.result_dtype(node))


Conversion = Callable[[Translator, Node, Operand, Operand, Operand], str]


def _per_tensor(convert: Conversion) -> Translation:
    def translate(t: Translator, node: Node) -> list[str]:
        zero_point = np.array(node.args["zero_point"], node.args["dtype"])
        return [convert(t, node, node.args["input"], np.array(node.args["scale"], F32), zero_point)]

    return translate


def _per_token(convert: Conversion, scale: str, zero_point: str, dtype: str) -> Translation:
    """The last three are what the op calls those arguments."""

    def translate(t: Translator, node: Node) -> list[str]:
        _require_per_token(t, node)
        zero_points = t.vector(node.args[zero_point], node.args[dtype])
        x, scales = node.args["input"], t.vector(node.args[scale], F32)
        rows = convert(t, node, t.rows(x), scales, zero_points)
        return [t.op("Reshape", rows, t.op("Shape", x), allowzero=1)]

    return translate


def _per_channel(t: Translator, node: Node) -> list[str]:
    x, scales, zero_points = (node.args[key] for key in ("input", "scales", "zero_points"))
    points = t.cast(zero_points, t.dtype(x.name)) if zero_points else ""
    values = t.op("DequantizeLinear", x, t.cast(scales, F32), points, axis=node.args["axis"])
    return [t.cast(values, t.result_dtype(node))]


def _dequantize_affine(t: Translator, node: Node) -> list[str]:
    weight = constant_value(Ref(node.outputs[0].name), t.view)
    if isinstance(weight, QuantizedConstant):
        return [t.dequantized(weight)]
    return _per_token(_dequantize, "scale", "zero_point", "input_dtype")(t, node)


def _require_per_token(t: Translator, node: Node) -> None:
    spec = t.method.graph.specs.get(node.args["input"].name)
    per_token = spec and [1] * (len(spec.shape) - 1) + [spec.shape[-1]]
    if spec is None or node.args.get("block_size", per_token) != per_token:
        raise Unsupported(f"{node.op} of a constant, or in blocks other than tokens")


def _range(t: Translator, node: Node, steps: int, floor: float) -> tuple[str, str, str]:
    """Each token's scale, and its least and greatest values in steps of that. All float32."""
    x, zero, last = t.cast(node.args["input"], F32), np.array(0, F32), np.array([-1])
    keep = int(node.args.get("keepdim", True))
    low = t.op("Min", t.op("ReduceMin", x, last, keepdims=keep), zero)
    high = t.op("Max", t.op("ReduceMax", x, last, keepdims=keep), zero)
    scale = t.op("Div", t.op("Sub", high, low), np.array(steps, F32))
    scale = t.op("Max", scale, np.array(floor, F32))
    return scale, t.op("Div", low, scale), t.op("Div", high, scale)


def _choose_affine(t: Translator, node: Node) -> list[str]:
    _require_per_token(t, node)
    if node.args["mapping_type"] != "ASYMMETRIC":
        raise Unsupported("symmetric dynamic quantization")
    low, high = (np.array(node.args[key], F32) for key in ("quant_min", "quant_max"))
    floor = node.args["eps"] or np.finfo(t.dtype(node.args["input"].name)).smallest_normal
    scale, low_steps, _ = _range(t, node, int(high - low), float(floor))
    zero_point = t.op("Clip", t.op("Sub", low, t.op("Round", low_steps)), low, high)
    return [t.cast(scale, t.result_dtype(node)), t.cast(zero_point, t.result_dtype(node, 1))]


def _choose_per_token(t: Translator, node: Node) -> list[str]:
    scale, low_steps, high_steps = _range(t, node, 255, 2.0**-23)
    low, high = np.array(-128, F32), np.array(127, F32)
    lean = t.op("Add", t.op("Add", low, low_steps), t.op("Add", high, high_steps))
    from_low = t.op("Greater", lean, np.array(0, F32))
    point = t.op("Where", from_low, t.op("Sub", low, low_steps), t.op("Sub", high, high_steps))
    return [t.cast(scale, F64), t.cast(t.op("Round", t.op("Clip", point, low, high)), _INT64)]


_DECOMPOSED = ("scales", "zero_points", "dtype")
_OPS: dict[str, Translation] = {
    "torchao.choose_qparams_affine.default": _choose_affine,
    "torchao.quantize_affine.default": _per_token(_quantize, "scale", "zero_point", "output_dtype"),
    "torchao.dequantize_affine.default": _dequantize_affine,
    "quantized_decomposed.quantize_per_tensor.default": _per_tensor(_quantize),
    "quantized_decomposed.dequantize_per_tensor.default": _per_tensor(_dequantize),
    "quantized_decomposed.dequantize_per_channel.default": _per_channel,
    "quantized_decomposed.quantize_per_token.default": _per_token(_quantize, *_DECOMPOSED),
    "quantized_decomposed.dequantize_per_token.default": _per_token(_dequantize, *_DECOMPOSED),
    "quantized_decomposed.choose_qparams_per_token_asymmetric.default": _choose_per_token,
}
TRANSLATIONS = list(_OPS.items())
