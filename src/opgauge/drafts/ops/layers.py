"""The ops that have weights, or windows."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from opgauge.drafts.drafter import Drafter, Weight, shape_of, spec
from opgauge.package import Ref
from opgauge.package.dtypes import Array

EachAxis: TypeAlias = int | Sequence[int]  # one number for all axes of the image, or one for each


def _each(value: EachAxis, rank: int) -> list[int]:
    return [value] * rank if isinstance(value, int) else list(value)


def window_count(
    size: int, kernel: int, stride: int, padding: int, dilation: int, ceil: bool = False
) -> int:
    """Along one axis. Below 1 if the kernel doesn't fit."""
    room = size + 2 * padding - dilation * (kernel - 1) - 1
    last = (room + ceil * (stride - 1)) // stride
    # No window starts in the padding at the far end.
    return last if ceil and last * stride >= size + padding else last + 1


def transposed_size(
    size: int, kernel: int, stride: int, padding: int, dilation: int, output_padding: int
) -> int:
    return (size - 1) * stride - 2 * padding + dilation * (kernel - 1) + output_padding + 1


def linear(d: Drafter, x: Array, weight: Weight, bias: Array | None = None) -> Ref:
    """`x` is [..., K] and `weight` is [N, K]."""
    operands = d.scheme.layer(d, d.input(d.cast(x)), weight, bias)
    return d.call("aten.linear.default", (*x.shape[:-1], shape_of(weight)[0]), **operands)


def convolution(
    d: Drafter,
    x: Array,
    weight: Weight,
    bias: Array | None = None,
    *,
    stride: EachAxis = 1,
    padding: EachAxis = 0,
    dilation: EachAxis = 1,
    groups: int = 1,
    output_padding: EachAxis = 0,
    transposed: bool = False,
) -> Ref:
    first, second, *kernel = shape_of(weight)
    given = (stride, padding, dilation, output_padding)
    stride, padding, dilation, output_padding = (_each(value, len(kernel)) for value in given)
    axes = (x.shape[2:], kernel, stride, padding, dilation)
    image = map(transposed_size, *axes, output_padding) if transposed else map(window_count, *axes)
    return d.call(
        "aten.convolution.default",
        (len(x), second * groups if transposed else first, *image),
        **d.scheme.layer(d, d.input(d.cast(x)), weight, bias),
        stride=stride,
        padding=padding,
        dilation=dilation,
        transposed=transposed,
        output_padding=output_padding,
        groups=groups,
    )


def _pooling(
    x: Array, kernel: EachAxis, stride: EachAxis, padding: EachAxis, dilation: EachAxis, ceil: bool
) -> tuple[tuple[int, ...], dict[str, Any]]:
    """The shape of the result, and the first arguments. No stride means the kernel's size."""
    kernel, stride, padding, dilation = (_each(v, 2) for v in (kernel, stride, padding, dilation))
    image = map(window_count, x.shape[-2:], kernel, stride or kernel, padding, dilation, [ceil] * 2)
    return (*x.shape[:-2], *image), {"kernel_size": kernel, "stride": stride, "padding": padding}


def max_pool2d(
    d: Drafter,
    x: Array,
    kernel_size: EachAxis,
    stride: EachAxis = (),
    padding: EachAxis = 0,
    dilation: EachAxis = 1,
    ceil_mode: bool = False,
) -> Ref:
    shape, args = _pooling(x, kernel_size, stride, padding, dilation, ceil_mode)
    results = [spec(d.dtype, shape), spec(np.dtype(np.int64), shape)]
    args |= {"dilation": _each(dilation, 2), "ceil_mode": ceil_mode}
    return d.node("aten.max_pool2d_with_indices.default", results, self=d.activation(x), **args)[0]


def avg_pool2d(
    d: Drafter,
    x: Array,
    kernel_size: EachAxis,
    stride: EachAxis = (),
    padding: EachAxis = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Ref:
    shape, args = _pooling(x, kernel_size, stride, padding, 1, ceil_mode)
    return d.call(
        "aten.avg_pool2d.default",
        shape,
        self=d.activation(x),
        **args,
        ceil_mode=ceil_mode,
        count_include_pad=count_include_pad,
        divisor_override=divisor_override,
    )


def embedding(d: Drafter, indices: Array, weight: Weight, padding_idx: int = -1) -> Ref:
    return d.call(
        "aten.embedding.default",
        (*indices.shape, shape_of(weight)[1]),
        weight=d.scheme.weight(d, weight),
        indices=d.input(indices),
        padding_idx=padding_idx,
        scale_grad_by_freq=False,
        sparse=False,
    )


def gru(
    d: Drafter, x: Array, state: Array, layers: Sequence[Sequence[Any]], batch_first: bool = True
) -> list[Ref]:
    """A layer is its input weight and hidden weight, and then its two biases if it has any."""
    parameters = []
    for number, (first, second, *biases) in enumerate(layers):
        parameters.append(d.scheme.weight(d, first, f"weight_ih_l{number}"))
        parameters.append(d.scheme.weight(d, second, f"weight_hh_l{number}"))
        if biases:
            names = f"bias_ih_l{number}", f"bias_hh_l{number}"
            parameters += d.scheme.biases(d, dict(zip(names, biases, strict=True)))
    return d.node(
        "aten.gru.input",
        [spec(d.dtype, (*x.shape[:2], state.shape[-1])), spec(d.dtype, state.shape)],
        input=d.activation(x),
        hx=d.activation(state),
        params=parameters,
        has_biases=len(layers[0]) > 2,
        num_layers=len(layers),
        dropout=0.0,
        train=False,
        bidirectional=False,
        batch_first=batch_first,
    )


def rms_norm(
    d: Drafter, x: Array, weight: Array | None = None, eps: float = 1e-5, axes: int = 1
) -> Ref:
    """Over the last `axes` axes."""
    args = {"input": d.activation(x), "normalized_shape": list(x.shape[-axes:])}
    stored = d.parameter("weight", weight)
    return d.call("aten.rms_norm.default", x.shape, **args, weight=stored, eps=eps)


def layer_norm(
    d: Drafter,
    x: Array,
    weight: Array | None = None,
    bias: Array | None = None,
    eps: float = 1e-5,
    axes: int = 1,
) -> Ref:
    statistic = spec(d.dtype, (*x.shape[:-axes], *[1] * axes))
    return d.node(
        "aten.native_layer_norm.default",
        [spec(d.dtype, x.shape), statistic, statistic],
        input=d.activation(x),
        normalized_shape=list(x.shape[-axes:]),
        weight=d.parameter("weight", weight),
        bias=d.parameter("bias", bias),
        eps=eps,
    )[0]


OPS: dict[str, Callable[..., Any]] = {
    "linear": linear,
    "conv1d": convolution,
    "conv2d": convolution,
    "conv_transpose2d": partial(convolution, transposed=True),
    **{op.__name__: op for op in (max_pool2d, avg_pool2d, embedding, gru, rms_norm, layer_norm)},
}
