"""Convolutions, pooling and resizing."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np

from opgauge.engines.helpers.limits import require_modest
from opgauge.engines.helpers.operations import Operation
from opgauge.engines.helpers.tensors import QuantizedConstant
from opgauge.engines.helpers.windows import (
    Slide,
    average_divisors,
    for_each_axis,
    require_plain_resize,
    slides,
)
from opgauge.engines.ncnn.net import Nets, plain, tagged
from opgauge.engines.ncnn.ops.elementwise import binary
from opgauge.engines.ncnn.ops.quantize import floats, integer_operands, reciprocals, requantized
from opgauge.errors import Unsupported
from opgauge.package.dtypes import Array

_SUFFIXES = {1: "1D", 2: "", 3: "3D"}
_MAX, _AVERAGE = 0, 1
_NEAREST, _BILINEAR = 1, 2


def _along(keys: Sequence[int], numbers: Iterable[int]) -> dict[int, int]:
    """The keys are for the width, the height and the depth: the last axis comes first."""
    return dict(zip(keys, reversed(list(numbers)), strict=False))


def _convolution(
    nets: Nets,
    op: Operation,
    input: Array,
    weight: Array | QuantizedConstant,
    bias: Array | QuantizedConstant | None,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    transposed: bool,
    output_padding: list[int],
    groups: int,
) -> Array:
    axes, scales = slides(input.shape[2:], weight.shape[2:], stride, padding, dilation), b""
    if op.output.quantization:
        if transposed or len(axes) == 3:
            raise Unsupported("ncnn has no int8 for transposed or 3-D convolutions")
        input, codes, scale = integer_operands(op, input, weight)
        weight, scales = codes, _weight_scales(weight, groups) + plain(reciprocals(scale))  # type: ignore[arg-type]
        if len(axes) == 1:  # only the 2-D layers have int8
            input, axes = input[:, :, None], [Slide(1, 1), *axes]
    if isinstance(weight, QuantizedConstant):
        raise Unsupported("ncnn has no convolution of floats and quantized weights")
    channels = weight.shape[1] * groups if transposed else len(weight)
    spread = [a.size * (a.stride if transposed else 1) + 2 * a.padding + a.span for a in axes]
    require_modest(len(input) * channels * math.prod(spread))  # the declared shape may be false
    parameters = {0: channels, 5: bias is not None, 6: weight.size}
    parameters |= _along((1, 11, 21), (axis.kernel for axis in axes))
    parameters |= _along((2, 12, 22), (axis.dilation for axis in axes))
    parameters |= _along((3, 13, 23), (axis.stride for axis in axes))
    parameters |= _along((4, 14, 24), (axis.padding for axis in axes))
    parameters |= ({7: groups} if groups > 1 else {}) | ({8: 1} if scales else {})
    if transposed:
        parameters |= _along((18, 19, 20), for_each_axis(output_padding, len(axes)))
        weight = weight.reshape(groups, -1, *weight.shape[1:]).swapaxes(1, 2)  # outputs first
    kind = ("Deconvolution" if transposed else "Convolution") + "DepthWise" * (groups > 1)
    stored = tagged(weight) + (b"" if bias is None else plain(floats(bias))) + scales
    layer = nets.load(kind + _SUFFIXES[len(axes)], parameters, stored)
    return requantized(nets, op, np.stack([layer(sample)[0] for sample in input]))


def _weight_scales(weight: QuantizedConstant, groups: int) -> bytes:
    if groups == 1:
        return plain(reciprocals(weight.scales))
    scales = weight.scales.reshape(groups, -1)
    if np.any(scales != scales[:, :1]):
        raise Unsupported("ncnn's grouped int8 convolution has one scale for each group")
    return plain(reciprocals(scales[:, 0]))


def _planes(nets: Nets, parameters: dict[int, int], x: Array, rank: int) -> Array:
    """Pooling treats each channel by itself, so the samples can be more channels."""
    y = nets.run("Pooling" + _SUFFIXES[rank], parameters, x.reshape(-1, *x.shape[-rank:]))
    return y.reshape(*x.shape[:-rank], *y.shape[1:])


def _pooled(nets: Nets, kind: int, x: Array, axes: list[Slide], counts_pad: bool = False) -> Array:
    """ncnn's own way to round the size up keeps a window that starts in the padding."""
    parameters = {0: kind, 5: 1, 6: counts_pad}  # 5: no padding but what is given here
    parameters |= _along((1, 11, 21), (axis.kernel for axis in axes))
    parameters |= _along((2, 12, 22), (axis.stride for axis in axes))
    parameters |= _along((3, 13, 23), (axis.padding for axis in axes))
    parameters |= _along((14, 15, 16), (max(axis.padding, axis.after) for axis in axes))
    return _planes(nets, parameters, x, len(axes))


def _max_pool(
    rank: int,
    nets: Nets,
    input: Array,
    kernel_size: list[int],
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    ceil_mode: bool,
) -> Array:
    axes = slides(input.shape[-rank:], kernel_size, stride, padding, dilation, ceil_mode)
    if any(axis.dilation > 1 for axis in axes):
        raise Unsupported("ncnn's pooling has no dilation")
    return _pooled(nets, _MAX, input, axes)


def _avg_pool(
    rank: int,
    nets: Nets,
    input: Array,
    kernel_size: list[int],
    stride: list[int],
    padding: list[int],
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None = None,
) -> Array:
    """ncnn divides by the whole window, or by the elements inside the image."""
    axes = slides(input.shape[-rank:], kernel_size, stride, padding, ceil_mode=ceil_mode)
    wanted = average_divisors(axes, count_include_pad, divisor_override)
    if not count_include_pad and not divisor_override:
        return _pooled(nets, _AVERAGE, input, axes)
    if np.all(wanted == (window := math.prod(axis.kernel for axis in axes))):
        return _pooled(nets, _AVERAGE, input, axes, counts_pad=True)
    means = _pooled(nets.in_float32(), _AVERAGE, input, axes, counts_pad=True)
    rows = means.reshape(-1, wanted.size)
    return binary("mul", nets.in_float32(), rows, window / wanted.ravel()).reshape(means.shape)


def _adaptive(kind: int, rank: int, nets: Nets, input: Array, output_size: list[int]) -> Array:
    sizes = _along((8, 18, 28), for_each_axis(output_size, rank))
    return _planes(nets, {0: kind, 7: True, **sizes}, input, rank)


def _resize(
    kind: int,
    nets: Nets,
    op: Operation,
    input: Array,
    output_size: list[int] | None,
    scale_factors: list[float] | None,
    align_corners: bool = False,
) -> Array:
    height, width = op.output.shape[-2:]
    require_plain_resize(input.shape[-2:], (height, width), scale_factors)
    planes = input.reshape(-1, *input.shape[-2:])
    y = nets.run("Interp", {0: kind, 3: height, 4: width, 6: align_corners}, planes)
    return y.reshape(*input.shape[:-2], *y.shape[1:])


TRANSLATIONS: list[tuple[str, Callable[..., Array]]] = [
    ("convolution", _convolution),
    ("upsample_bilinear2d", partial(_resize, _BILINEAR)),
    ("upsample_nearest2d", partial(_resize, _NEAREST)),
    *((f"adaptive_avg_pool{n}d", partial(_adaptive, _AVERAGE, n)) for n in _SUFFIXES),
    *((f"adaptive_max_pool{n}d", partial(_adaptive, _MAX, n)) for n in _SUFFIXES),
    *((f"avg_pool{n}d", partial(_avg_pool, n)) for n in _SUFFIXES),
    *((f"max_pool{n}d", partial(_max_pool, n)) for n in _SUFFIXES),
    *((f"max_pool{n}d_with_indices", partial(_max_pool, n)) for n in _SUFFIXES),
]
