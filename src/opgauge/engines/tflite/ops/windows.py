"""Convolutions and pooling. TFLite's have the channels last, and pad only as SAME or VALID."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from opgauge.engines.helpers.operations import Operation
from opgauge.engines.helpers.windows import Slide, average_divisors, slides
from opgauge.engines.tflite.graph import (
    INT8,
    INT32,
    Scaling,
    Value,
    cast,
    constant,
    integers,
    operator,
    per_tensor,
)
from opgauge.engines.tflite.ops.elementwise import mul, widened
from opgauge.engines.tflite.ops.movement import permuted, reshaped, sliced
from opgauge.errors import Unsupported
from opgauge.package.dtypes import F32

_SAME, _VALID = 0, 1


def _channels_last(x: Value) -> Value:
    return permuted(x, [0, *range(2, x.ndim), 1])


def _channels_first(x: Value) -> Value:
    return permuted(x, [0, x.ndim - 1, *range(1, x.ndim - 1)])


def _is_same(axes: Sequence[Slide]) -> bool:
    """Whether SAME gives these windows. It puts half of what is missing first, rounded down."""
    return all(
        a.windows == math.ceil(a.size / a.stride) and a.padding == max(a.reach - a.size, 0) // 2
        for a in axes
    )


def _padded(x: Value, axes: Sequence[Slide], fill: float | None = None) -> Value:
    """For VALID windows. PAD fills with a real zero, also among codes."""
    ends = [(0, 0), *((axis.padding, axis.after) for axis in axes), (0, 0)]
    if not np.any(ends):
        return x
    shape = [size + sum(pair) for size, pair in zip(x.shape, ends, strict=True)]
    if fill is None:
        return operator("PAD", [x, integers(ends)], shape, x)
    value = constant(np.array([fill], x.dtype), x.scaling)
    return operator("PADV2", [x, integers(ends), value], shape, x)


def _along(pattern: str, numbers: Sequence[int]) -> dict[str, Any]:
    """Options for each axis, such as `strideH` and `strideW`."""
    return {pattern.format(axis): n for axis, n in zip("WHD", reversed(numbers), strict=False)}


def _convolution(
    op: Operation,
    input: Value,
    weight: Value,
    bias: Value | None,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    transposed: bool,
    output_padding: list[int],
    groups: int,
) -> Value:
    axes = slides(input.shape[2:], weight.shape[2:], stride, padding, dilation)
    if len(axes) == 1:  # an image of one row
        input, weight = (reshaped(x, (*x.shape[:2], 1, x.shape[2])) for x in (input, weight))
        axes, output_padding = [Slide(1, 1), *axes], [0, *output_padding]
    x = _channels_last(input)
    if transposed:
        y = _transposed(x, weight, bias, axes, output_padding, groups)
    else:
        y = _forward(x, weight, bias, axes, groups, per_tensor(op.output.quantization))
    return reshaped(_channels_first(y), op.output.shape)


def _forward(
    x: Value,
    weight: Value,
    bias: Value | None,
    axes: list[Slide],
    groups: int,
    scaling: Scaling | None,
) -> Value:
    channels = weight.shape[0]
    options = _along("stride{}", [axis.stride for axis in axes])
    options |= _along("dilation{}Factor", [axis.dilation for axis in axes])
    if len(axes) == 3:
        if groups > 1:
            raise Unsupported("CONV_3D has no groups")
        kind, filters = "CONV_3D", permuted(weight, (2, 3, 4, 1, 0))
    elif groups == x.shape[-1] > 1:
        kind, filters = "DEPTHWISE_CONV_2D", permuted(weight, (1, 2, 3, 0))
        options["depthMultiplier"] = channels // groups
    else:
        kind, filters = "CONV_2D", _channels_last(weight)
    same = _is_same(axes)
    operands = [x if same else _padded(x, axes), filters, bias or _no_bias(x, weight)]
    shape = [x.shape[0], *(axis.windows for axis in axes), channels]
    return operator(kind, operands, shape, x, scaling, padding=_SAME if same else _VALID, **options)


def _no_bias(x: Value, weight: Value) -> Value:
    """LiteRT's convolutions must have a bias."""
    if isinstance(x.scaling, Scaling) and isinstance(weight.scaling, Scaling):
        of_sums = Scaling(x.scaling.scales * weight.scaling.scales, weight.scaling.zero_points)
        return constant(np.zeros(weight.shape[0], INT32), of_sums)
    return constant(np.zeros(weight.shape[0], x.dtype))


def _transposed(
    x: Value, weight: Value, bias: Value | None, axes: list[Slide], extra: list[int], groups: int
) -> Value:
    """The whole of a VALID result, from which the padding is then cut."""
    if len(axes) != 2 or groups > 1 or any(axis.dilation > 1 for axis in axes):
        raise Unsupported("TRANSPOSE_CONV has two axes, no groups and no dilation")
    extra = extra * 2 if len(extra) == 1 else extra
    sizes = [(a.size - 1) * a.stride + a.kernel + n for a, n in zip(axes, extra, strict=True)]
    shape = [x.shape[0], *sizes, weight.shape[1]]
    operands = [integers(shape), permuted(weight, (1, 2, 3, 0)), x, *filter(None, [bias])]
    strides = _along("stride{}", [axis.stride for axis in axes])
    y = operator("TRANSPOSE_CONV", operands, shape, x, padding=_VALID, **strides)
    for number, axis in enumerate(axes, 1):
        y = sliced(y, number, axis.padding, -axis.padding) if axis.padding else y
    return y


def _images(x: Value) -> Value:
    return _channels_last(reshaped(x, (math.prod(x.shape[:-3]), *x.shape[-3:])))


def _pooled(kind: str, x: Value, axes: list[Slide], padding: int) -> Value:
    rows, columns = axes
    options = _along("stride{}", [rows.stride, columns.stride])
    options |= {"filterHeight": rows.kernel, "filterWidth": columns.kernel, "padding": padding}
    return operator(
        kind, [x], (x.shape[0], rows.windows, columns.windows, x.shape[3]), x, **options
    )


def _max_pool(
    op: Operation,
    input: Value,
    kernel_size: list[int],
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    ceil_mode: bool,
) -> Value:
    axes = slides(input.shape[-2:], kernel_size, stride, padding, dilation, ceil_mode)
    if any(axis.dilation > 1 for axis in axes):
        raise Unsupported("MAX_POOL_2D has no dilation")
    x, same = _images(input), _is_same(axes)
    x = x if same else _padded(x, axes, -128 if x.dtype == INT8 else -math.inf)
    y = _pooled("MAX_POOL_2D", x, axes, _SAME if same else _VALID)
    return reshaped(_channels_first(y), op.output.shape)


def _avg_pool(
    op: Operation,
    input: Value,
    kernel_size: list[int],
    stride: list[int],
    padding: list[int],
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None,
) -> Value:
    """SAME divides by the elements inside the image. Zeros and VALID divide by the window."""
    axes = slides(input.shape[-2:], kernel_size, stride, padding, ceil_mode=ceil_mode)
    wanted = average_divisors(axes, count_include_pad, divisor_override)
    x, window = _images(input), axes[0].kernel * axes[1].kernel
    if _is_same(axes) and np.all(wanted == average_divisors(axes, False)):
        y = _pooled("AVERAGE_POOL_2D", x, axes, _SAME)
    elif np.all(wanted == window):
        y = _pooled("AVERAGE_POOL_2D", _padded(x, axes), axes, _VALID)
    else:
        means = _pooled("AVERAGE_POOL_2D", _padded(widened(x), axes), axes, _VALID)
        y = cast(mul(means, constant((window / wanted[..., None]).astype(F32))), x.dtype)
    return reshaped(_channels_first(y), op.output.shape)


TRANSLATIONS = [
    ("avg_pool2d", _avg_pool),
    ("convolution", _convolution),
    ("max_pool2d", _max_pool),
    ("max_pool2d_with_indices", _max_pool),
]
