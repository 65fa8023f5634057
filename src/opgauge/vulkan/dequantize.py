"""Integer codes to floats, as `torch.ops.quantized_decomposed` does it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from opgauge.vulkan import arguments, kernels
from opgauge.vulkan.context import Array
from opgauge.vulkan.device import Device, context_of
from opgauge.vulkan.tiles import as_tokens, bit_width, padded, tiles
from opgauge.vulkan.tokens import pack_tokens, single_token


class _DequantizeSteps(NamedTuple):
    """The arithmetic to follow: the last fields of `Job` in shaders/dequantize.wgsl."""

    wrap_width: int
    wrap_is_signed: bool
    difference_format: int
    product_format: int


def dequantize_per_tensor(
    q: ArrayLike,
    scale: float,
    zero_point: int,
    quant_min: int,
    quant_max: int,
    dtype: DTypeLike,
    out_dtype: DTypeLike = np.float32,
    *,
    exact: bool = True,
    device: Device | None = None,
) -> Array:
    """`(q - zero_point) * scale`, subtracted in `out_dtype` and multiplied in float32.

    `dtype` is the dtype of `q`, and `out_dtype` is float32 or float16. As in torch, the range
    is checked against `dtype` and otherwise unused. `exact=False` uses the GPU's own floats;
    `device` defaults to `open_device()`.
    """
    q, out_dtype = _checked(q, quant_min, quant_max, dtype, out_dtype)
    token = single_token(
        arguments.positive_number("scale", scale), arguments.tensor_zero_point(zero_point)
    )
    steps = _DequantizeSteps(0, False, bit_width(out_dtype), 32)
    row = q.reshape(1, q.size)
    return _dequantize(row, token, steps, out_dtype, exact, device).reshape(q.shape)


def dequantize_per_token(
    q: ArrayLike,
    scales: ArrayLike,
    zero_points: ArrayLike,
    quant_min: int,
    quant_max: int,
    dtype: DTypeLike,
    out_dtype: DTypeLike = np.float32,
    *,
    exact: bool = True,
    device: Device | None = None,
) -> Array:
    """`(q - zero_points) * scales`, multiplied in the dtype of `scales`.

    `scales` and `zero_points` have the shape `[..., 1]` for a `q` of `[..., K]`. As in torch,
    the subtraction has the common dtype of its operands, so int8 zero points can make it wrap.
    The rest is as for `dequantize_per_tensor`.
    """
    q, out_dtype = _checked(q, quant_min, quant_max, dtype, out_dtype)
    scales, zero_points = arguments.token_parameters("q", q, scales, zero_points)
    if zero_points.dtype.kind == "f":
        product = np.promote_types(zero_points.dtype, scales.dtype)
        steps = _DequantizeSteps(0, False, bit_width(zero_points.dtype), bit_width(product))
    else:
        # Any difference of two int32 is exact in float64, which thus stands in for int64.
        common = np.promote_types(q.dtype, zero_points.dtype)
        wrap_width = bit_width(common) if common.itemsize < 8 else 0
        steps = _DequantizeSteps(wrap_width, common.kind == "i", 64, bit_width(scales.dtype))
    tokens = pack_tokens(scales, zero_points)
    return _dequantize(as_tokens(q), tokens, steps, out_dtype, exact, device).reshape(q.shape)


def _checked(
    q: ArrayLike, quant_min: int, quant_max: int, dtype: DTypeLike, out_dtype: DTypeLike
) -> tuple[Array, np.dtype]:
    dtype = arguments.dtype_among("dtype", dtype, arguments.CODES)
    arguments.code_range(quant_min, quant_max, dtype)
    q = arguments.array_of("q", q, [dtype.name])
    return q, arguments.dtype_among("out_dtype", out_dtype, arguments.FLOATS)


def _dequantize(
    q: Array,
    tokens: Array,
    steps: _DequantizeSteps,
    dtype: np.dtype,
    exact: bool,
    device: Device | None,
) -> Array:
    result = np.empty(q.shape, dtype)
    kernel = kernels.dequantize(bit_width(dtype), exact)
    with context_of(device).queue() as queue:
        for rows, columns in tiles(q):
            tile = padded(q[rows, columns])
            words = tile.size * dtype.itemsize // 4
            floats = queue.scratch(4 * words)
            job = (words, words // len(tile), bit_width(q.dtype), q.dtype.kind == "i", *steps)
            buffers = queue.upload(tile), queue.upload(tokens[rows]), floats
            queue.dispatch(kernel, job, buffers, (words,))
            queue.download(floats, result[rows, columns], tile.shape[1])
            queue.submit()
    return result
