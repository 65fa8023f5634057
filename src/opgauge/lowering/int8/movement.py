"""Kernels for the ops that only move codes about. They need no quantization parameters."""

from typing import Any

import torch
from torch.fx import Node

from opgauge.lowering.errors import cannot_lower
from opgauge.lowering.graphs import arguments, fake_of, operands_of
from opgauge.lowering.int8.aten import aten
from opgauge.lowering.int8.builder import CHANNELS_LAST, Builder, Value
from opgauge.lowering.int8.elementwise import input_of, parameters_of, tabulate
from opgauge.lowering.int8.fixed_point import real_to_codes
from opgauge.lowering.int8.ops import kernels


def rescaled(builder: Builder, node: Node, value: Value, operand: int = 0) -> Value:
    """Another quantizer than ours may give such an op's result a scale of its own."""
    parameters = parameters_of(node)
    if parameters.inputs[operand] == parameters.output:
        return value
    return tabulate(builder, node, value, lambda real: real, operand)


def reshape(builder: Builder, node: Node) -> Value:
    return rescaled(builder, node, builder.reshaped(input_of(builder, node), fake_of(node).shape))


def permute(builder: Builder, node: Node) -> Value:
    x, args = input_of(builder, node), arguments(node)
    axes = list(range(len(x.shape)))
    if "dims" in args:
        axes = [axes[axis] for axis in args["dims"]]
    elif len(axes) > 1:
        first, second = args.get("dim0", 0), args.get("dim1", 1)
        axes[first], axes[second] = axes[second], axes[first]
    return rescaled(builder, node, x.permuted(axes))


def layout_copy(builder: Builder, node: Node) -> Value:
    x = input_of(builder, node)
    default = torch.contiguous_format if node.target is aten.contiguous.default else None
    layout: Any = node.kwargs.get("memory_format", default)
    if layout in (torch.channels_last, torch.contiguous_format):
        order = CHANNELS_LAST if layout == torch.channels_last else None
        x = Value.of(builder.dense(x, order), x.shape, order)
    elif layout not in (None, torch.preserve_format):
        raise cannot_lower(node, f"the layout {layout} has no int8 kernel")
    return rescaled(builder, node, x)


def _cut(builder: Builder, x: Value, axis: int, kept: range) -> Value:
    """A view, which C turns into a copy only if the next kernel needs one."""
    if len(kept) == x.shape[axis]:
        return x
    data, along = builder.dense(x, x.order), x.order.index(axis)
    call = builder.view(aten.slice.Tensor, data, along, kept.start, kept.stop, kept.step)
    return x.resized(call, axis, len(kept))


def sliced(builder: Builder, node: Node) -> Value:
    x, args = input_of(builder, node), arguments(node)
    axis = args["dim"] % len(x.shape)
    positions = range(x.shape[axis])
    if "step" in args:
        kept = positions[args["start"] : args["end"] : args["step"]]
    else:  # a select or a narrow
        kept = positions[args.get("index", args.get("start")) :][: args.get("length", 1)]
    cut = builder.reshaped(_cut(builder, x, axis, kept), fake_of(node).shape)
    return rescaled(builder, node, cut)


def joined(builder: Builder, node: Node) -> Value:
    shape = fake_of(node).shape
    axis, parts = arguments(node)["dim"] % len(shape), []
    for number, source in enumerate(operands_of(node)):
        part = rescaled(builder, node, builder.values[source], number)
        if node.target is aten.stack.default:
            part = builder.reshaped(part, (*shape[:axis], 1, *shape[axis + 1 :]))
        parts.append(part)
    order = Value.leading(parts).order
    data = [builder.node(builder.dense(part, order)) for part in parts]
    return Value.of(builder.call(aten.cat, data, order.index(axis)), shape, order)


def padded(builder: Builder, node: Node) -> Value:
    args, result = arguments(node), parameters_of(node).output
    if args.get("mode", "constant") != "constant":
        return gathered(builder, node)
    x = rescaled(builder, node, input_of(builder, node))
    pairs = [*zip(args["pad"][::2], args["pad"][1::2], strict=True)]
    by_axis = [(0, 0)] * (len(x.shape) - len(pairs)) + pairs[::-1]
    for axis, (before, after) in enumerate(by_axis):  # negative padding cuts
        kept = range(max(-before, 0), x.shape[axis] + min(after, 0))
        if not kept:
            raise cannot_lower(node, "it cuts away all of its input")
        x = _cut(builder, x, axis, kept)
    amounts = [max(amount, 0) for axis in reversed(x.order) for amount in by_axis[axis]]
    if not any(amounts):
        return x
    steps = torch.tensor((args["value"] or 0) / result.scale, dtype=torch.float64)
    fill = int(real_to_codes(steps, result.codes))
    call = builder.call(aten.constant_pad_nd, builder.dense(x, x.order), amounts, fill)
    return Value.of(call, fake_of(node).shape, x.order)


def gathered(builder: Builder, node: Node) -> Value:
    """The op itself says where each position comes from, when it is given their numbers."""
    op: Any = node.target
    x = input_of(builder, node).with_rank(fake_of(node).ndim)
    shape, x = x.shape, rescaled(builder, node, x)
    for axis, size in enumerate(shape):
        if size > 2**24:
            raise cannot_lower(node, "an axis has over 2^24 positions")
        numbers = torch.arange(size).float().view(-1, *[1] * (len(shape) - 1 - axis))
        moved = op(numbers.expand(shape), *node.args[1:], **node.kwargs).movedim(axis, 0)
        sources = moved.reshape(len(moved), -1)[:, 0].int()
        if sources.tolist() != list(range(size)):
            data, along = builder.dense(x, x.order), x.order.index(axis)
            call = builder.call(kernels.int8_gather, data, along, sources)
            x = x.resized(call, axis, len(sources))
    return x


def pixel_shuffle(builder: Builder, node: Node) -> Value:
    x, factor = input_of(builder, node), arguments(node)["upscale_factor"]
    *_, height, width = x.shape
    planes = fake_of(node).shape[:-2].numel()
    spread = builder.reshaped(x, (planes, factor, factor, height, width)).permuted([0, 3, 1, 4, 2])
    return rescaled(builder, node, builder.reshaped(spread, fake_of(node).shape))
