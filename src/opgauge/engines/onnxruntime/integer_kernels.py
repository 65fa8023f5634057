"""An op between dequantize and quantize nodes as one of ONNX Runtime's integer kernels.

Activations are uint8 and weights int8: the pair that its x86 kernels are written for, and that
it converts signed activations to there.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from opgauge.engines.helpers.onnx_model.ops.convolution import attributes
from opgauge.engines.helpers.onnx_model.ops.quantize import within_limits
from opgauge.engines.helpers.onnx_model.ops.resampling import window_of
from opgauge.engines.helpers.onnx_model.translator import Operand, Translator, translations
from opgauge.engines.helpers.tensors import QuantizedConstant, constant_value
from opgauge.package import Node
from opgauge.package.dtypes import F32, Array

_INT8, _UINT8, _INT32 = map(np.dtype, (np.int8, np.uint8, np.int32))
_DEQUANTIZE = "quantized_decomposed.dequantize_per_tensor.default"
_MOVES = ("view", "view_copy", "reshape", "permute", "permute_copy", "flatten")


class _NoKernel(Exception):
    pass


def quantize(t: Translator, node: Node) -> list[str]:
    codes = _integer_codes(t, node)
    return [within_limits(t, node, codes)] if codes else translations()[node.op](t, node)


def _integer_codes(t: Translator, quantize: Node) -> str | None:
    """The int8 result of a quantize node, if an integer kernel can stand for it and its op."""
    op = t.producer(quantize.args["input"])
    if op is None:
        return None
    name = op.op.split(".")[1]
    try:
        if op.op not in _KERNELS or t.result_dtype(quantize) != _INT8:
            raise _NoKernel
        kind, codes = _KERNELS[op.op](t, op, _parameters(quantize))
    except _NoKernel:
        t.notes += [] if name in _MOVES else [f"Q/DQ around a float {name}"]
        return None
    t.notes.append(f"integer kernel {kind}")
    return _shifted(t, codes, -128, _INT8)


def _shifted(t: Translator, codes: Operand, by: int, dtype: Any) -> str:
    return t.cast(t.op("Add", t.cast(codes, _INT32), np.array(by, _INT32)), dtype)


def _parameters(node: Node) -> list[Operand]:
    return [np.array(node.args["scale"], F32), np.array(node.args["zero_point"] + 128, _UINT8)]


def _activations(t: Translator, value: Any) -> list[Operand]:
    node = t.producer(value)
    if node is None or node.op != _DEQUANTIZE:
        raise _NoKernel
    if t.dtype(node.args["input"].name) != _INT8:
        raise _NoKernel
    return [_shifted(t, node.args["input"], 128, _UINT8), *_parameters(node)]


def _constants(t: Translator, value: Any, dtype: Any) -> tuple[Array, Array]:
    """The codes and scales of a constant that is symmetric in each channel."""
    found = constant_value(value, t.view)
    if not isinstance(found, QuantizedConstant) or found.per != "channel":
        raise _NoKernel
    if found.codes.dtype != dtype or found.zero_points.any():
        raise _NoKernel
    return found.codes, found.scales[:, 0].astype(F32)


def _weighted(t: Translator, op: Node) -> tuple[list[Operand], list[Operand], Operand]:
    x, (codes, scales) = _activations(t, op.args["input"]), _constants(t, op.args["weight"], _INT8)
    weight: list[Operand] = [codes, scales, np.zeros(len(scales), _INT8)]
    if op.args["bias"] is None:
        return x, weight, ""
    bias, bias_scales = _constants(t, op.args["bias"], _INT32)
    if not np.allclose(bias_scales, np.asarray(x[1]) * scales, rtol=2**-22, atol=0):
        raise _NoKernel  # the kernels add it to their accumulators
    return x, weight, bias


def _linear(t: Translator, op: Node, result: list[Operand]) -> tuple[str, str]:
    (x, *parameters), weight, bias = _weighted(t, op)
    operands = t.rows(x), *parameters, *weight, bias, *result
    rows = t.op("QGemm", *operands, domain="com.microsoft", transB=1)
    shape = t.op("Concat", t.op("Shape", x, end=-1), t.op("Shape", rows, start=-1), axis=0)
    return "QGemm", t.op("Reshape", rows, shape, allowzero=1)


def _convolution(t: Translator, op: Node, result: list[Operand]) -> tuple[str, str]:
    if op.args["transposed"]:
        raise _NoKernel
    x, weight, bias = _weighted(t, op)
    return "QLinearConv", t.op("QLinearConv", *x, *weight, *result, bias, **attributes(t, op))


def _softmax(t: Translator, op: Node, result: list[Operand]) -> tuple[str, str]:
    if not t.shape(op.args["self"].name):
        raise _NoKernel
    operands = *_activations(t, op.args["self"]), *result
    options = {"domain": "com.microsoft", "axis": op.args["dim"], "opset": 13}
    return "QLinearSoftmax", t.op("QLinearSoftmax", *operands, **options)


def _average_pool(t: Translator, op: Node, result: list[Operand]) -> tuple[str, str]:
    if op.args["divisor_override"] is not None or len(t.shape(op.args["self"].name)) != 4:
        raise _NoKernel
    window = window_of(t, op, 2) | {"count_include_pad": int(op.args["count_include_pad"])}
    del window["dilations"]
    operands, kind = (*_activations(t, op.args["self"]), *result), "QLinearAveragePool"
    return kind, t.op(kind, *operands, domain="com.microsoft", **window)


def _max_pool(t: Translator, op: Node, result: list[Operand]) -> tuple[str, str]:
    """It picks codes, so the result must have the input's scale and zero point."""
    x, *parameters = _activations(t, op.args["self"])
    if parameters != result or len(t.shape(op.args["self"].name)) != 4:
        raise _NoKernel
    return "MaxPool", t.op("MaxPool", x, **window_of(t, op, 2))


def _mean(t: Translator, op: Node, result: list[Operand]) -> tuple[str, str]:
    """Only a mean over the positions of images has a kernel."""
    rank = len(t.shape(op.args["self"].name))
    if rank != 4 or sorted(axis % rank for axis in op.args["dim"] or ()) != [2, 3]:
        raise _NoKernel
    operands, kind = (*_activations(t, op.args["self"]), *result), "QLinearGlobalAveragePool"
    means = t.op(kind, *operands, domain="com.microsoft", channels_last=0)
    return kind, means if op.args["keepdim"] else t.op("Squeeze", means, np.array([2, 3]))


Kernel = Callable[[Translator, Node, list[Operand]], tuple[str, str]]


def _elementwise(kind: str, *keys: str) -> Kernel:
    def kernel(t: Translator, op: Node, result: list[Operand]) -> tuple[str, str]:
        if op.args.get("alpha", 1) != 1:
            raise _NoKernel
        operands = [operand for key in keys for operand in _activations(t, op.args[key])]
        return kind, t.op(kind, *operands, *result, domain="com.microsoft")

    return kernel


_KERNELS: dict[str, Kernel] = {
    "aten.linear.default": _linear,
    "aten.convolution.default": _convolution,
    "aten.add.Tensor": _elementwise("QLinearAdd", "self", "other"),
    "aten.mul.Tensor": _elementwise("QLinearMul", "self", "other"),
    "aten.sigmoid.default": _elementwise("QLinearSigmoid", "self"),
    "aten._softmax.default": _softmax,
    "aten.avg_pool2d.default": _average_pool,
    "aten.max_pool2d_with_indices.default": _max_pool,
    "aten.mean.dim": _mean,
}
