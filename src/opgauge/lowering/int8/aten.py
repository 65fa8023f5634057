"""The ATen ops that static int8 covers, by the way that they are quantized and lowered."""

from typing import Any

import torch
import torch.ao.quantization.fx._decomposed  # registers quantized_decomposed

aten = torch.ops.aten

CODES = (torch.int8, torch.int16)  # of activations

QUANTIZE = torch.ops.quantized_decomposed.quantize_per_tensor.default
DEQUANTIZE = torch.ops.quantized_decomposed.dequantize_per_tensor.default
DEQUANTIZE_CHANNELS = torch.ops.quantized_decomposed.dequantize_per_channel.default

CONVOLUTIONS = {
    aten.convolution.default,
    aten.conv1d.default,
    aten.conv1d.padding,
    aten.conv2d.default,
    aten.conv2d.padding,
}
WEIGHTED = {aten.linear.default, *CONVOLUTIONS}
BINARY = {aten.add.Tensor, aten.sub.Tensor, aten.mul.Tensor, aten.div.Tensor}
AVERAGE_POOLS = {
    *(aten.avg_pool1d.default, aten.avg_pool2d.default, aten.adaptive_avg_pool1d.default),
    *(aten.adaptive_avg_pool2d.default, aten._adaptive_avg_pool2d.default),
}
AVERAGES = {*AVERAGE_POOLS, aten.mean.dim, aten.mean.default}
SOFTMAXES = {aten.softmax.int, aten._softmax.default}
LOG_SOFTMAXES = {aten.log_softmax.int, aten._log_softmax.default}
# A factor and an offset for each channel. Their operands but the first are constants.
BY_CHANNEL = {aten.batch_norm.default, aten.prelu.default}

# Functions of one value. An int8 has 256 of those, so each becomes a table.
TABLES = {
    getattr(aten, name).default
    for name in (
        *("tanh", "sigmoid", "silu", "gelu", "log", "log2", "log10", "log1p", "sqrt", "rsqrt"),
        *("exp", "elu", "leaky_relu", "hardsigmoid", "hardswish"),
    )
}

CLAMPS = {aten.relu.default, aten.clamp.default, aten.hardtanh.default, aten.relu6.default}


def _with_copies(*views: Any) -> set[Any]:
    """A functional graph spells a view as `<name>_copy`."""
    return {*views, *(getattr(getattr(aten, f"{v._opname}_copy"), v._overloadname) for v in views)}


RESHAPES = {
    *_with_copies(aten.view.default, aten.unsqueeze.default),
    *_with_copies(aten.squeeze.default, aten.squeeze.dim, aten.squeeze.dims),
    *(aten._unsafe_view.default, aten.reshape.default, aten.flatten.using_ints, aten.unflatten.int),
}
PERMUTES = _with_copies(aten.permute.default, aten.transpose.int, aten.t.default)
COPIES = {
    *_with_copies(aten.alias.default, aten.detach.default),
    *(aten.clone.default, aten.contiguous.default, aten._to_copy.default, aten.to.dtype_layout),
}
MAXIMA = {aten.max_pool1d.default, aten.max_pool2d.default, aten.amax.default}
WINDOWED = CONVOLUTIONS | AVERAGES | MAXIMA

SLICES = _with_copies(aten.slice.Tensor, aten.select.int, aten.narrow.default)
JOINS = {aten.cat.default, aten.concat.default, aten.concatenate.default, aten.stack.default}
PADS = {aten.pad.default, aten.constant_pad_nd.default}


def _upsampling(*names: str) -> set[Any]:
    return {getattr(getattr(aten, name), form) for name in names for form in ("default", "vec")}


# Along each axis, every position of the result is one of the input's.
GATHERS = {
    *_upsampling("upsample_nearest1d", "upsample_nearest2d", "upsample_nearest3d"),
    *_upsampling("_upsample_nearest_exact1d", "_upsample_nearest_exact2d"),
    *(aten.reflection_pad1d.default, aten.reflection_pad2d.default, aten.flip.default),
    *(aten.replication_pad1d.default, aten.replication_pad2d.default),
    *_with_copies(aten.expand.default),
}
INTERPOLATIONS = _upsampling("upsample_linear1d", "upsample_bilinear2d", "upsample_bicubic2d")
MOVES = (
    RESHAPES | PERMUTES | COPIES | SLICES | JOINS | PADS | GATHERS | {aten.pixel_shuffle.default}
)

# These only choose among their input's values, so they keep its scale and zero point.
SHARING = CLAMPS | MOVES | MAXIMA
QUANTIZED = {
    *(*WEIGHTED, *BINARY, *AVERAGES, *TABLES, *SHARING),
    *(*SOFTMAXES, *LOG_SOFTMAXES, *BY_CHANNEL, *INTERPOLATIONS),
}
