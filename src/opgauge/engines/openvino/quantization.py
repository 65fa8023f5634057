"""Quantized weights and activations, in the forms that OpenVINO's own tools give them."""

from dataclasses import replace
from typing import Any

import numpy as np
import openvino as ov
from openvino import opset14 as ops

from opgauge.engines.helpers.evaluating import Table
from opgauge.engines.helpers.operations import (
    DEQUANTIZE,
    QUANTIZE,
    Operation,
    Program,
    quantization_of,
)
from opgauge.engines.helpers.packing import pack_codes
from opgauge.engines.helpers.tensors import Quantization, QuantizedConstant
from opgauge.engines.openvino.values import Value, as_dtype, constant, reshape, shape_of, tensor
from opgauge.errors import Unsupported
from opgauge.package.dtypes import F32, Array


def decompressed(weight: Any) -> Value:
    """Convert, Subtract, Multiply and Reshape: the CPU plugin folds them into the layer."""
    if not isinstance(weight, QuantizedConstant):
        return weight
    if weight.codes.ndim == 1:  # OpenVINO takes a bias in float
        return constant(weight.decode())
    rows, groups = weight.scales.shape
    shape = weight.shape if groups == 1 else (rows, groups, weight.group_size)
    each = (rows, groups, *[1] * (len(shape) - 2))
    points, is_int4 = weight.zero_points.reshape(each), weight.limits == (-8, 7)
    # The plugin's kernels take zero points beside unsigned codes, and of the same type.
    unsigned = bool(is_int4 and points.any() and points.min() >= -8 and points.max() <= 7)
    codes = weight.codes.reshape(shape)
    steps = as_dtype(_nibbles(codes, unsigned) if is_int4 else constant(codes), weight.dtype)
    if points.any():
        zeros = _nibbles(points, True) if unsigned else constant(points, weight.dtype)
        steps = ops.subtract(steps, as_dtype(zeros, weight.dtype))
    values = ops.multiply(steps, constant(weight.scales.reshape(each), weight.dtype))
    return reshape(values, *weight.shape)


def _nibbles(codes: Array, unsigned: bool) -> Value:
    packed = pack_codes(codes.ravel(), 4, offset=8 if unsigned else 0)
    return ov.op.Constant(tensor(packed, ov.Type.u4 if unsigned else ov.Type.i4, codes.shape))


def with_fake_quantize(program: Program) -> Program:
    """Each Q/DQ pair as one FakeQuantize, from which the plugin makes its integer kernels."""
    quantizers = {op.output: op for op in program.operations if op.name == QUANTIZE}
    needed, kept = set(program.results), []
    for op in reversed(program.operations):
        source = quantizers.get(next(op.tensors(), op.output)) if op.name == DEQUANTIZE else None
        if source is not None and quantization_of(source) == quantization_of(op):
            args = {"input": source.args["input"], "grid": quantization_of(op)}
            op = Operation("fake_quantize", args, op.outputs)
        if needed.intersection(op.outputs):
            kept.append(op)
            needed.update(op.tensors())
    return replace(program, operations=tuple(reversed(kept)))


def _fake_quantize(input: Value, grid: Quantization) -> Value:
    if grid.limits[1] - grid.limits[0] >= 2**16 - 2:
        raise Unsupported("the plugin has no int16 kernels, and strips a FakeQuantize of 16 bits")
    ends = [constant((end - grid.zero_point) * grid.scale, F32) for end in grid.limits]
    levels = grid.limits[1] - grid.limits[0] + 1
    return ops.fake_quantize(as_dtype(input, F32), *ends, *ends, levels)


def _parameters(input: Value, given: dict[str, Any]) -> list[Value]:
    """A scale and a zero point in float32: for the tensor, or for each token."""
    if "scale" in given:
        return [as_dtype(given[key], F32) for key in ("scale", "zero_point")]
    tokens = (*shape_of(input)[:-1], 1)
    return [reshape(as_dtype(given[key], F32), *tokens) for key in ("scales", "zero_points")]


def _quantize(op: Operation, input: Value, quant_min: int, quant_max: int, **given: Any) -> Value:
    """There is no quantize op. A FakeQuantize onto the codes themselves stands for it."""
    if op.output.dtype.itemsize > 2:
        raise Unsupported(f"FakeQuantize computes in float32, too few bits for {op.output.dtype}")
    scale, zero_point = _parameters(input, given)
    codes = [constant(end, np.float32) for end in (quant_min, quant_max)]
    ends = [ops.multiply(ops.subtract(end, zero_point), scale) for end in codes]
    return ops.fake_quantize(as_dtype(input, F32), *ends, *codes, quant_max - quant_min + 1)


def _dequantize(input: Value, **given: Any) -> Value:
    scale, zero_point = _parameters(input, given)
    return ops.multiply(ops.subtract(as_dtype(input, F32), zero_point), scale)


OPS: Table = {
    "fake_quantize": _fake_quantize,
    QUANTIZE: _quantize,
    DEQUANTIZE: _dequantize,
    "quantize_per_token": _quantize,
    "dequantize_per_token": _dequantize,
}
