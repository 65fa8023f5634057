"""Convolutions: plain, depthwise and transposed."""

import numpy as np

from opgauge.engines.helpers.operations import Operation
from opgauge.engines.helpers.windows import Slide, slides
from opgauge.engines.tflite.graph import (
    INT16,
    INT32,
    INT64,
    Scaling,
    Value,
    constant,
    integers,
    operator,
    per_tensor,
)
from opgauge.engines.tflite.ops.movement import permuted, reshaped, sliced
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
    x = channels_last(input)
    if transposed:
        y = _transposed(x, weight, bias, axes, output_padding, groups)
    else:
        y = _forward(x, weight, bias, axes, groups, per_tensor(op.output.quantization))
    return reshaped(channels_first(y), op.output.shape)


def _forward(
    x: Value,
    weight: Value,
    bias: Value | None,
    axes: list[Slide],
    groups: int,
    scaling: Scaling | None,
) -> Value:
    channels = weight.shape[0]
    options = along("stride{}", [axis.stride for axis in axes])
    options |= along("dilation{}Factor", [axis.dilation for axis in axes])
    if len(axes) == 3:
        if groups > 1:
            raise Unsupported("CONV_3D has no groups")
        kind, filters = "CONV_3D", permuted(weight, (2, 3, 4, 1, 0))
    elif groups == x.shape[-1] > 1:
        kind, filters = "DEPTHWISE_CONV_2D", permuted(weight, (1, 2, 3, 0))
        options["depthMultiplier"] = channels // groups
    else:
        kind, filters = "CONV_2D", channels_last(weight)
    same = is_same(axes)
    operands = [x if same else padded(x, axes), filters, bias or _no_bias(x, weight)]
    shape = [x.shape[0], *(axis.windows for axis in axes), channels]
    return operator(kind, operands, shape, x, scaling, padding=SAME if same else VALID, **options)


def _no_bias(x: Value, weight: Value) -> Value:
    """LiteRT's convolutions must have a bias."""
    if isinstance(x.scaling, Scaling) and isinstance(weight.scaling, Scaling):
        of_sums = Scaling(x.scaling.scales * weight.scaling.scales, weight.scaling.zero_points)
        return constant(np.zeros(weight.shape[0], INT64 if x.dtype == INT16 else INT32), of_sums)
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
    strides = along("stride{}", [axis.stride for axis in axes])
    y = operator("TRANSPOSE_CONV", operands, shape, x, padding=VALID, **strides)
    for number, axis in enumerate(axes, 1):
        y = sliced(y, number, axis.padding, -axis.padding) if axis.padding else y
    return y


TRANSLATIONS = [("convolution", _convolution)]
