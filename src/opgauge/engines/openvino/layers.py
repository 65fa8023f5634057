"""Layers with weights, norms, attention and pooling."""

from typing import Any

import numpy as np
from openvino import opset14 as ops

from opgauge.engines.helpers.evaluating import Table
from opgauge.engines.helpers.geometry import POOLS, window
from opgauge.engines.helpers.operations import Operation
from opgauge.engines.helpers.plain_forms import plain_norm
from opgauge.engines.openvino.encoded import decoded
from opgauge.engines.openvino.quantization import decompressed
from opgauge.engines.openvino.recurrent import gru
from opgauge.engines.openvino.values import (
    Value,
    as_dtype,
    constant,
    integers,
    part,
    reshape,
    shape_of,
)
from opgauge.errors import Unsupported
from opgauge.package import EncodedWeight
from opgauge.package.dtypes import F32


def _matrix(op: Operation, weight: Any) -> Value:
    is_encoded = isinstance(weight, EncodedWeight)
    return decoded(weight, op.output.dtype) if is_encoded else decompressed(weight)


def _linear(op: Operation, input: Value, weight: Any, bias: Any = None) -> Value:
    product = ops.matmul(input, _matrix(op, weight), False, True)
    return product if bias is None else ops.add(product, decompressed(bias))


def _convolution(
    op: Operation, input: Value, weight: Any, bias: Any, transposed: bool, groups: int, **_: Any
) -> Value:
    weight, (size, stride, padding, dilation, output_padding) = decompressed(weight), window(op)
    if groups > 1:
        weight = reshape(weight, groups, -1, *shape_of(weight)[1:])
    geometry = {"pads_begin": padding, "pads_end": padding, "dilations": dilation}
    if transposed:
        node = ops.group_convolution_backprop_data if groups > 1 else ops.convolution_backprop_data
        y = node(input, weight, stride, **geometry, output_padding=output_padding)
    else:
        node = ops.group_convolution if groups > 1 else ops.convolution
        y = node(input, weight, stride, **geometry)
    return y if bias is None else ops.add(y, reshape(decompressed(bias), 1, -1, *[1] * len(size)))


def _norm(op: Operation, input: Value, weight: Value, bias: Value = None, **_: Any) -> Value:
    rank, eps, dtype = len(op.output.shape), plain_norm(op).eps, op.output.dtype
    axes = integers(range(rank - len(op.args["normalized_shape"]), rank))
    if op.name == "layer_norm":
        y = ops.mvn(input, axes, True, eps, "inside_sqrt")
    else:  # there is no public op: this is the pattern that the plugin fuses
        x = as_dtype(input, F32)  # as language models have it, so that eps is not rounded
        squares = ops.reduce_mean(ops.power(x, constant(2, F32)), axes, True)
        root = ops.sqrt(ops.add(squares, constant(eps, F32)))
        y = as_dtype(ops.multiply(x, ops.divide(constant(1, F32), root)), dtype)
    y = y if weight is None else ops.multiply(y, as_dtype(weight, dtype))
    return y if bias is None else ops.add(y, as_dtype(bias, dtype))


def _attention(
    op: Operation,
    query: Value,
    key: Value,
    value: Value,
    attn_mask: Value,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool = False,
) -> Value:
    shape, dtype = shape_of(query), op.output.dtype
    if enable_gqa and shape_of(key)[-3] != shape[-3]:
        heads = integers(np.arange(shape[-3]) // (shape[-3] // shape_of(key)[-3]))
        key, value = (ops.gather(x, heads, integers(-3)) for x in (key, value))
    if len(shape) == 2:  # it needs a batch
        query, key, value = (reshape(x, 1, *shape_of(x)) for x in (query, key, value))
    if attn_mask is not None and len(shape_of(attn_mask)) < 2:
        attn_mask = reshape(attn_mask, 1, -1)
    if attn_mask is None and scale is not None:  # inputs go by position, and the mask is first
        attn_mask = constant(0, dtype)
    factor = None if scale is None else constant(scale, dtype)
    y = ops.scaled_dot_product_attention(query, key, value, attn_mask, factor, is_causal)
    return reshape(y, *op.output.shape)


def _rope(
    op: Operation,
    input: Value,
    position_ids: Value,
    inv_freq: Value,
    interleaved: bool,
    attention_scale: float,
) -> Value:
    """There is no public op, so it is written out as exported models have it."""
    (batch, heads, tokens, size), width = op.output.shape, 2 * shape_of(inv_freq)[0]
    positions = reshape(as_dtype(position_ids, F32), -1, 1, tokens, 1)
    angles, scale = ops.multiply(positions, as_dtype(inv_freq, F32)), constant(attention_scale, F32)
    cos, sin = (
        as_dtype(ops.multiply(f(angles), scale), op.output.dtype) for f in (ops.cos, ops.sin)
    )
    halves = (
        [(0, width, 2), (1, width, 2)] if interleaved else [(0, width // 2), (width // 2, width)]
    )
    u, v = (part(input, 3, *half) for half in halves)
    turned = [
        ops.subtract(ops.multiply(u, cos), ops.multiply(v, sin)),
        ops.add(ops.multiply(v, cos), ops.multiply(u, sin)),
    ]
    if interleaved:
        pairs = ops.concat([ops.unsqueeze(half, integers(4)) for half in turned], 4)
        turned = [reshape(pairs, batch, heads, tokens, width)]
    return ops.concat(turned + [part(input, 3, width, size)] * (width < size), 3)


def _pool(op: Operation, input: Value, ceil_mode: bool, **given: Any) -> Value:
    size, stride, padding, dilation, _ = window(op)
    if given.get("divisor_override") is not None:
        raise Unsupported("AvgPool takes no divisor")
    if op.name.startswith("avg") and 0 in shape_of(input):
        raise Unsupported("AvgPool takes no empty batch")
    if len(op.output.shape) == len(size) + 1:
        input = reshape(input, 1, *shape_of(input))
    rounding = "ceil_torch" if ceil_mode else "floor"
    if op.name.startswith("max"):
        y = ops.max_pool(input, stride, dilation, padding, padding, size, rounding).output(0)
    else:
        exclude_padding = not given["count_include_pad"]
        y = ops.avg_pool(input, stride, padding, padding, size, exclude_padding, rounding)
    return reshape(y, *op.output.shape)


OPS: Table = {
    "linear": _linear,
    "convolution": _convolution,
    "embedding": lambda op, weight, indices: ops.gather(_matrix(op, weight), indices, integers(0)),
    "layer_norm": _norm,
    "rms_norm": _norm,
    "scaled_dot_product_attention": _attention,
    "rope": _rope,
    "gru": gru,
    **dict.fromkeys(POOLS, _pool),
}
