"""Layers with weights, norms, attention and pooling, computed as `mlx.nn` computes them."""

from typing import Any

import mlx.core as mx
import numpy as np
from mlx import nn

from opgauge.engines.helpers.evaluating import Table
from opgauge.engines.helpers.geometry import POOLS, window
from opgauge.engines.helpers.operations import Operation
from opgauge.engines.helpers.plain_forms import attention_scale, plain_norm
from opgauge.engines.helpers.tensors import QuantizedConstant
from opgauge.engines.mlx.quantized import is_quantized, plain, quantized
from opgauge.engines.mlx.values import Value, floats, mlx_dtype, to_mlx, to_numpy
from opgauge.errors import Unsupported


def _linear(op: Operation, input: Value, weight: Any, bias: Any = None) -> Value:
    bias = to_mlx(bias.decode()) if isinstance(bias, QuantizedConstant) else bias
    if not is_quantized(weight):
        matrix = plain(weight).T
        return input @ matrix if bias is None else mx.addmm(bias, input, matrix)
    arrays, layout, scale = quantized(weight, op.output.dtype)
    if scale is not None:  # the sum is that many times too large, and may not fit 16 bits
        input = input.astype(mx.float32)
    product = mx.quantized_matmul(input, *arrays, **layout)
    product = product if scale is None else product * scale
    return product if bias is None else product + bias


def _embedding(op: Operation, weight: Any, indices: Value) -> Value:
    if not is_quantized(weight):
        return plain(weight)[indices]
    if not indices.size:
        raise Unsupported("MLX's dequantize takes no empty array")
    arrays, layout, scale = quantized(weight, op.output.dtype)
    if "mode" in layout:  # whose scales have no float dtype that it could take
        layout = {**layout, "dtype": mlx_dtype(op.output.dtype) if scale is None else mx.float32}
    rows = mx.dequantize(*(array[indices.flatten()] for array in arrays), **layout)
    rows = rows if scale is None else rows * scale
    return rows.reshape(*indices.shape, weight.shape[1])


def _convolution(
    op: Operation, input: Value, weight: Any, bias: Any, transposed: bool, groups: int, **_: Any
) -> Value:
    size, *geometry = window(op)
    if groups > 1 and (transposed or len(size) == 3):
        raise Unsupported("MLX has no groups in a transposed or three-dimensional convolution")
    settings = [values[0] if len(size) == 1 else tuple(values) for values in geometry]
    x, weight = mx.moveaxis(input, 1, -1), mx.moveaxis(floats(weight), 0 if transposed else 1, -1)
    if transposed:
        y = getattr(mx, f"conv_transpose{len(size)}d")(x, weight, *settings)
    else:
        y = getattr(mx, f"conv{len(size)}d")(x, weight, *settings[:3], groups)
    return mx.moveaxis(y if bias is None else y + floats(bias), -1, 1)


def _norm(op: Operation, input: Value, weight: Value, bias: Value = None, **_: Any) -> Value:
    rows, width, *_parameters, eps = plain_norm(op)
    x = input.reshape(rows, width)
    weight, bias = (None if p is None else floats(p).reshape(-1) for p in (weight, bias))
    if op.name == "rms_norm":
        return mx.fast.rms_norm(x, weight, eps).reshape(input.shape)
    return mx.fast.layer_norm(x, weight, bias, eps).reshape(input.shape)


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
    if query.ndim > 4:
        raise Unsupported("attention with more than one batch dimension")
    q, k, v = (x.reshape(*[1] * (4 - x.ndim), *x.shape) for x in (query, key, value))
    if is_causal:  # its own mask aligns the last query with the last key, and PyTorch's the first
        square = q.shape[2] == k.shape[2]
        attn_mask = "causal" if square else mx.tri(q.shape[2], k.shape[2], 0, dtype=mx.bool_)
    scale = attention_scale(q.shape[-1], scale)
    y = mx.fast.scaled_dot_product_attention(q, k, v, scale=scale, mask=attn_mask)
    return y.reshape(op.output.shape)


def _rope(
    input: Value, position_ids: Value, inv_freq: Value, interleaved: bool, attention_scale: float
) -> Value:
    """MLX counts positions up from an offset, and takes the frequencies' reciprocals."""
    if attention_scale != 1:
        raise Unsupported("MLX's rope does not scale its result")
    batch, heads, tokens, size = input.shape
    positions = np.broadcast_to(to_numpy(position_ids), (batch, tokens)).astype(np.int32)
    periods = 1 / inv_freq.astype(mx.float32)
    settings = {"traditional": interleaved, "base": None, "scale": 1.0, "freqs": periods}
    if (np.diff(positions) == 1).all():
        return mx.fast.rope(input, 2 * periods.size, offset=to_mlx(positions[:, 0]), **settings)
    singles = input.swapaxes(1, 2).reshape(-1, heads, 1, size)  # each token as a sequence
    y = mx.fast.rope(singles, 2 * periods.size, offset=to_mlx(positions.ravel()), **settings)
    return y.reshape(batch, tokens, heads, size).swapaxes(1, 2)


def _pool(op: Operation, input: Value, **given: Any) -> Value:
    size, stride, padding, dilation, _ = window(op)
    if given["ceil_mode"] or given.get("divisor_override") is not None or max(dilation) > 1:
        raise Unsupported("MLX's pooling has no ceil mode, divisor or dilation")
    if any(padding) and not given.get("count_include_pad", True):
        raise Unsupported("MLX's average pooling always counts the padding")
    layer = getattr(nn, f"{op.name[:3].title()}Pool{len(size)}d")(
        *map(tuple, (size, stride, padding))
    )
    x = mx.moveaxis(input.reshape(-1, *input.shape[-len(size) - 1 :]), 1, -1)
    return mx.moveaxis(layer(x), -1, 1).reshape(op.output.shape)


def _gru(
    input: Value, hx: Value, params: list[Any], has_biases: bool, num_layers: int, batch_first: bool
) -> tuple[Value, Value]:
    x, size, ends = input if batch_first else input.swapaxes(0, 1), hx.shape[-1], []
    each = 4 if has_biases else 2
    for number in range(num_layers):
        layer = nn.GRU(x.shape[-1], size, bias=has_biases)
        layer.Wx, layer.Wh, *biases = map(floats, params[number * each :][:each])
        if biases:  # it takes the sums of the first two gates' biases
            layer.b = biases[0] + mx.pad(biases[1][: 2 * size], (0, size))
            layer.bhn = biases[1][2 * size :]
        x = layer(x, hx[number])
        ends.append(x[:, -1])
    return x if batch_first else x.swapaxes(0, 1), mx.stack(ends)


OPS: Table = {
    "linear": _linear,
    "embedding": _embedding,
    "convolution": _convolution,
    "layer_norm": _norm,
    "rms_norm": _norm,
    "scaled_dot_product_attention": _attention,
    "rope": _rope,
    "gru": _gru,
    **dict.fromkeys(POOLS, _pool),
}
