"""Convolutions, poolings and resizing."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from opgauge.models import aten, resizing, windows
from opgauge.models.onnx.operator import BOTH_DOMAINS, Op, first, translates
from opgauge.models.onnx.ops.elementwise import fused_activation
from opgauge.models.resizing import Sources
from opgauge.models.tensor import Tensor, call, require_modest
from opgauge.models.windows import Axis
from opgauge.package.dtypes import F32, is_float


def axes_of(op: Op, x: Tensor, kernel: Sequence[int]) -> list[Axis]:
    rank, padding = len(kernel), op.get("auto_pad", "NOTSET")
    strides, dilations = (op[name] or [1] * rank for name in ("strides", "dilations"))
    pads = (padding != "VALID" and op["pads"]) or [0] * 2 * rank
    given = zip(x.shape[2:], kernel, strides, dilations, pads[:rank], pads[rank:], strict=True)
    axes = [Axis(*own) for own in given]
    if padding.startswith("SAME") and op.kind != "ConvTranspose":
        return [axis.same(padding == "SAME_LOWER") for axis in axes]
    return axes


def convolved(op: Op, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    axes = axes_of(op, x, weight.shape[2:])
    return windows.convolution(x, weight, bias, axes, op.get("group", 1), op.translation)


@translates("Conv", "FusedConv", domains=BOTH_DOMAINS)
def convolution(op: Op, x: Tensor, weight: Tensor, bias: Any = None, skip: Any = None) -> Tensor:
    y = convolved(op, x, weight, bias)
    return fused_activation(
        op["activation"], op["activation_params"] or (), y + skip if skip else y
    )


@translates("ConvTranspose")
def transposed_convolution(op: Op, x: Tensor, weight: Tensor, bias: Any = None) -> Tensor:
    axes, padding = axes_of(op, x, weight.shape[2:]), op["auto_pad"]
    sizes = op["output_shape"] or [a.size * a.stride for a in axes if padding.startswith("SAME")]
    for number, extra in enumerate(op["output_padding"] or [0] * len(axes)):
        axis = axes[number]
        before, after = axis.before, axis.after
        if sizes:
            total = (axis.size - 1) * axis.stride + axis.span + extra - sizes[number - len(axes)]
            before = max(total + (padding != "SAME_UPPER"), 0) // 2
            after = total - before
        axes[number] = axis._replace(before=before, after=after - extra)
    return windows.transposed_convolution(x, weight, bias, axes, op["group"])


@translates("MaxPool")
def max_pool(op: Op, x: Tensor) -> Tensor:
    """Its indices, if it has them, are not judged."""
    return windows.max_pool(x, axes_of(op, x, op["kernel_shape"]), bool(op["ceil_mode"]))


@translates("AveragePool")
def average_pool(op: Op, x: Tensor) -> Tensor:
    axes = axes_of(op, x, op["kernel_shape"])
    return windows.average_pool(x, axes, bool(op["ceil_mode"]), bool(op["count_include_pad"]))


@translates("LpPool", "GlobalLpPool")
def lp_pool(op: Op, x: Tensor) -> Tensor:
    axes = axes_of(op, x, op["kernel_shape"] or x.shape[2:])
    axes = [axis.rounded_up() if op["ceil_mode"] else axis for axis in axes]
    sums = windows.window_sums(aten.power(aten.unary("abs", x), op["p"]), axes)
    return aten.power(sums, 1 / op["p"])


@translates("GlobalAveragePool", "GlobalMaxPool")
def global_pool(op: Op, x: Tensor) -> Tensor:
    return aten.reduce("amax" if "Max" in op.kind else "mean", x, range(2, x.ndim), True)


@translates("Resize", "Upsample")
def resize(op: Op, x: Tensor, *given: Tensor | None) -> Tensor:
    is_old = op.kind == "Upsample" or op.version < 11
    _, scales, sizes = first(3, [None, *given] if is_old else given)
    mode = "asymmetric" if is_old else op["coordinate_transformation_mode"]
    op.refuse(a_crop=mode == "tf_crop_and_resize")
    if op["mode"] != "nearest" and not is_float(x.dtype):
        op.translation.only_roughly = "ONNX does not say how integers are interpolated"
    axes, y = op["axes"] or range(x.ndim), x if op["mode"] == "nearest" else aten.cast(x, F32)
    lengths = [x.shape[axis] for axis in axes]
    if sizes is not None and sizes.size:
        counts = sizes.ints()
        factors = [count / length for count, length in zip(counts, lengths, strict=True)]
        if (policy := op.get("keep_aspect_ratio_policy", "stretch")) != "stretch":
            factors = [(min if policy == "not_larger" else max)(factors)] * len(factors)
            counts = [math.floor(factors[0] * length + 0.5) for length in lengths]
    else:
        factors = op["scales"] if scales is None else scales.array.astype(np.float64).tolist()
        counts = [int(np.float32(f) * n) for f, n in zip(factors, lengths, strict=True)]
    for axis, length, count, factor in zip(axes, lengths, counts, factors, strict=True):
        if factor == 1 and count == length:
            continue
        sources = _sources(mode, length, count, factor)
        if op["mode"] == "nearest":
            old = "floor" if factor >= 1 else "ceil"
            y = resizing.nearest(y, axis, sources, old if is_old else op["nearest_mode"])
        else:
            slope = op["cubic_coeff_a"] if op["mode"] == "cubic" else None
            y = resizing.interpolated(
                y, axis, sources, slope, op["antialias"], op["exclude_outside"]
            )
    return aten.cast(y, x.dtype)


def _sources(mode: str, length: int, count: int, factor: float) -> Sources:
    step = 1 / factor
    match mode:
        case "asymmetric":
            return Sources(count, step)
        case "align_corners":
            return Sources(count, (length - 1) / max(count - 1, 1))
        case "pytorch_half_pixel" if count == 1:
            return Sources(count, step)
        case "tf_half_pixel_for_nn":
            return Sources(count, step, 0.5)
        case "half_pixel_symmetric":
            return Sources(count, step, 0.5, (length - count * step) / 2 - 0.5)
    return Sources(count, step, 0.5, -0.5)


@translates("GridSample", domains=BOTH_DOMAINS)
def grid_sample(op: Op, x: Tensor, grid: Tensor) -> Tensor:
    op.refuse(other_than_two_spatial_axes=x.ndim != 4)
    mode = ("linear", "nearest", "cubic").index(op.get("mode", "linear").removeprefix("bi"))
    return call(
        "aten.grid_sampler_2d.default",
        input=x,
        grid=grid,
        interpolation_mode=mode,
        padding_mode=("zeros", "border", "reflection").index(op.get("padding_mode", "zeros")),
        align_corners=bool(op["align_corners"]),
    )


@translates("Col2Im")
def columns_to_image(op: Op, x: Tensor, image: Tensor, block: Tensor) -> Tensor:
    pads = op["pads"] or [0] * 4
    op.refuse(other_than_two_spatial_axes=image.size != 2, uneven_padding=pads[:2] != pads[2:])
    require_modest([x.size, *image.ints()])
    steps = {
        "dilation": op["dilations"] or [1, 1],
        "padding": pads[:2],
        "stride": op["strides"] or [1, 1],
    }
    return call(
        "aten.col2im.default", self=x, output_size=image.ints(), kernel_size=block.ints(), **steps
    )
