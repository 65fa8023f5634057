"""Floats to integer codes, as `torch.ops.quantized_decomposed` does it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from opgauge.vulkan import arguments, kernels
from opgauge.vulkan.context import Array, Buffer, Image, Queue
from opgauge.vulkan.device import Device, context_of
from opgauge.vulkan.tiles import BLOCK, as_tokens, bit_width, padded, tiles
from opgauge.vulkan.tokens import pack_tokens, single_token


class QuantizeSteps(NamedTuple):
    """The arithmetic to follow: the last fields of `Job` in shaders/quantize.wgsl."""

    product_format: int
    sum_format: int
    rounds_first: bool
    lowest: int
    highest: int


def quantize_per_tensor(
    x: ArrayLike,
    scale: float,
    zero_point: int,
    quant_min: int,
    quant_max: int,
    dtype: DTypeLike,
    *,
    exact: bool = True,
    device: Device | None = None,
) -> Array:
    """`clamp(round(x * (1 / scale)) + zero_point, quant_min, quant_max)`, in float32.

    `x` is float32 or float16, and `dtype` is uint8, int8, int16 or int32. NaN gives the zero
    point. `exact=False` uses the GPU's own floats; `device` defaults to `open_device()`.
    """
    x = arguments.array_of("x", x, arguments.FLOATS)
    dtype = arguments.dtype_among("dtype", dtype, arguments.CODES)
    bounds = arguments.code_range(quant_min, quant_max, dtype)
    reciprocal = 1.0 / arguments.positive_number("scale", scale)
    token = single_token(reciprocal, arguments.tensor_zero_point(zero_point))
    steps = QuantizeSteps(32, 32, True, *_rounded_bounds(bounds, np.dtype(np.float32), dtype))
    return _quantize(x.reshape(1, x.size), token, steps, dtype, exact, device).reshape(x.shape)


def quantize_per_token(
    x: ArrayLike,
    scales: ArrayLike,
    zero_points: ArrayLike,
    quant_min: int,
    quant_max: int,
    dtype: DTypeLike,
    *,
    exact: bool = True,
    device: Device | None = None,
) -> Array:
    """`clamp(round(x * (1 / scales) + zero_points), quant_min, quant_max)`.

    `scales` and `zero_points` have the shape `[..., 1]` for an `x` of `[..., K]`. As in torch,
    each step has the wider float dtype of its operands, so float64 scales make it all float64.
    The rest is as for `quantize_per_tensor`.
    """
    x = arguments.array_of("x", x, arguments.FLOATS)
    dtype = arguments.dtype_among("dtype", dtype, arguments.CODES)
    bounds = arguments.code_range(quant_min, quant_max, dtype)
    scales, zero_points = arguments.token_parameters("x", x, scales, zero_points)
    with np.errstate(over="ignore", under="ignore"):
        tokens = pack_tokens(np.reciprocal(scales), zero_points)
    product = np.promote_types(x.dtype, scales.dtype)
    total = (
        np.promote_types(product, zero_points.dtype) if zero_points.dtype.kind == "f" else product
    )
    steps = QuantizeSteps(
        bit_width(product), bit_width(total), False, *_rounded_bounds(bounds, total, dtype)
    )
    return _quantize(as_tokens(x), tokens, steps, dtype, exact, device).reshape(x.shape)


def record_quantize(
    queue: Queue,
    tile: Array,
    floats: Image,
    tokens: Buffer,
    steps: QuantizeSteps,
    dtype: np.dtype,
    exact: bool,
) -> Buffer:
    """Quantize a padded tile that is already on the device as `floats`."""
    codes = queue.scratch(tile.size * dtype.itemsize)
    kernel = kernels.quantize(bit_width(tile.dtype), bit_width(dtype), exact)
    blocks = tile.size // BLOCK
    job = (blocks, tile.shape[1] // BLOCK, *steps)
    queue.dispatch(kernel, job, (floats, tokens, codes), (blocks,))
    return codes


def _rounded_bounds(bounds: tuple[int, int], floats: np.dtype, codes: np.dtype) -> tuple[int, int]:
    """torch clamps in a float dtype, which moves large bounds. Ours stay within `codes`."""
    limits = np.iinfo(codes)
    largest = float(np.finfo(floats).max)
    low, high = (int(floats.type(bound)) if abs(bound) <= largest else bound for bound in bounds)
    return min(low, limits.max), min(high, limits.max)


def _quantize(
    x: Array,
    tokens: Array,
    steps: QuantizeSteps,
    dtype: np.dtype,
    exact: bool,
    device: Device | None,
) -> Array:
    result = np.empty(x.shape, dtype)
    with context_of(device).queue() as queue:
        for rows, columns in tiles(x):
            tile = padded(x[rows, columns])
            inputs = queue.upload_image(tile), queue.upload(tokens[rows])
            codes = record_quantize(queue, tile, *inputs, steps, dtype, exact)
            queue.download(codes, result[rows, columns], tile.shape[1])
            queue.submit()
    return result
