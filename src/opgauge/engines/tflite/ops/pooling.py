"""Pooling and resizing."""

import math
from functools import partial
from typing import Any

import numpy as np

from opgauge.engines.helpers.operations import Operation
from opgauge.engines.helpers.windows import Slide, average_divisors, require_plain_resize, slides
from opgauge.engines.tflite.graph import Value, cast, constant, integers, operator
from opgauge.engines.tflite.ops.elementwise import mul, widened
from opgauge.engines.tflite.ops.movement import reshaped
from opgauge.engines.tflite.ops.windows import (
    SAME,
    VALID,
    along,
    channels_first,
    channels_last,
    is_same,
    padded,
)
from opgauge.errors import Unsupported
from opgauge.package.dtypes import F32, Array


def _images(x: Value, rank: int) -> Value:
    """With one batch axis. A signal is an image of one row."""
    channels, *plane = x.shape[-rank - 1 :]
    batch = math.prod(x.shape[: -rank - 1])
    return channels_last(reshaped(x, (batch, channels, *[1, *plane][-2:])))


def _in_a_plane(axes: list[Slide]) -> list[Slide]:
    return [Slide(1, 1), *axes][-2:]


def _pooled(kind: str, x: Value, axes: list[Slide], padding: int) -> Value:
    rows, columns = axes
    options = along("stride{}", [rows.stride, columns.stride])
    options |= {"filterHeight": rows.kernel, "filterWidth": columns.kernel, "padding": padding}
    return operator(
        kind, [x], (x.shape[0], rows.windows, columns.windows, x.shape[3]), x, **options
    )


def _max_pool(
    rank: int,
    op: Operation,
    input: Value,
    kernel_size: list[int],
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    ceil_mode: bool,
) -> Value:
    axes = _in_a_plane(
        slides(input.shape[-rank:], kernel_size, stride, padding, dilation, ceil_mode)
    )
    if any(axis.dilation > 1 for axis in axes):
        raise Unsupported("MAX_POOL_2D has no dilation")
    x, same = _images(input, rank), is_same(axes)
    x = x if same else padded(x, axes, np.iinfo(x.dtype).min if x.scaling else -math.inf)
    y = _pooled("MAX_POOL_2D", x, axes, SAME if same else VALID)
    return reshaped(channels_first(y), op.output.shape)


def _padding_for(axes: list[Slide], divisors: Array) -> int | None:
    """SAME divides by the elements inside the image. Zeros and VALID divide by the window."""
    if is_same(axes) and np.all(divisors == average_divisors(axes, False)):
        return SAME
    return VALID if np.all(divisors == math.prod(axis.kernel for axis in axes)) else None


def is_one_average(op: Operation) -> bool:
    """Whether AVERAGE_POOL_2D divides as this `avg_pool2d` does, so that it can work on codes."""
    kernel, stride, padding = (op.args[key] for key in ("kernel_size", "stride", "padding"))
    axes = slides(op.args["input"].shape[-2:], kernel, stride, padding, [1], op.args["ceil_mode"])
    divisors = average_divisors(axes, op.args["count_include_pad"], op.args["divisor_override"])
    return _padding_for(axes, divisors) is not None


def _avg_pool(
    rank: int,
    op: Operation,
    input: Value,
    kernel_size: list[int],
    stride: list[int],
    padding: list[int],
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None = None,
) -> Value:
    axes = _in_a_plane(
        slides(input.shape[-rank:], kernel_size, stride, padding, ceil_mode=ceil_mode)
    )
    wanted = average_divisors(axes, count_include_pad, divisor_override)
    x, window = _images(input, rank), axes[0].kernel * axes[1].kernel
    if (way := _padding_for(axes, wanted)) is not None:
        y = _pooled("AVERAGE_POOL_2D", x if way == SAME else padded(x, axes), axes, way)
    else:
        means = _pooled("AVERAGE_POOL_2D", padded(widened(x), axes), axes, VALID)
        y = cast(mul(means, constant((window / wanted[..., None]).astype(F32))), x.dtype)
    return reshaped(channels_first(y), op.output.shape)


def _resize(
    kind: str,
    op: Operation,
    input: Value,
    output_size: list[int] | None,
    scale_factors: list[float] | None,
    align_corners: bool = False,
) -> Value:
    x, sizes = _images(input, 2), op.output.shape[-2:]
    require_plain_resize(input.shape[-2:], sizes, scale_factors)
    centers = kind == "RESIZE_BILINEAR" and not align_corners
    options: dict[str, Any] = {"alignCorners": align_corners, "halfPixelCenters": centers}
    y = operator(kind, [x, integers(sizes)], (x.shape[0], *sizes, x.shape[3]), x, **options)
    return reshaped(channels_first(y), op.output.shape)


TRANSLATIONS = [
    *((f"avg_pool{rank}d", partial(_avg_pool, rank)) for rank in (1, 2)),
    *((f"max_pool{rank}d", partial(_max_pool, rank)) for rank in (1, 2)),
    ("max_pool2d_with_indices", partial(_max_pool, 2)),
    ("upsample_bilinear2d", partial(_resize, "RESIZE_BILINEAR")),
    ("upsample_nearest2d", partial(_resize, "RESIZE_NEAREST_NEIGHBOR")),
]
