"""The layout pass, and the check that follows it: windows slide over channels-last int8."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.passes.infra.pass_base import PassResult

from opgauge.lowering.errors import cannot_lower
from opgauge.lowering.fake_values import refresh
from opgauge.lowering.graphs import arguments, dtype_name, fake_of
from opgauge.lowering.int8.aten import CODES, CONVOLUTIONS, DEQUANTIZE, RESHAPES, WINDOWED, aten

_AS_IMAGES = {
    aten.max_pool1d.default: aten.max_pool2d.default,
    aten.avg_pool1d.default: aten.avg_pool2d.default,
    aten.adaptive_avg_pool1d.default: aten.adaptive_avg_pool2d.default,
}
# What a pooling's arguments are along an axis of one row.
_ONE_ROW = {"kernel_size": 1, "stride": 1, "padding": 0, "dilation": 1, "output_size": 1}


def same_but_for_ones(shape: Sequence[int], other: Sequence[int]) -> bool:
    """A reshape between two such shapes moves nothing, whatever the layout."""
    return [size for size in shape if size != 1] == [size for size in other if size != 1]


def make_layout_explicit(module: GraphModule) -> None:
    """Copy to channels-last before convolutions and pooling, and back where the order matters.

    Elementwise ops keep their input's layout, so a stack of convolutions pays for two copies.
    """
    for node in list(module.graph.nodes):
        sources = node.all_input_nodes
        if node.target is aten.view_copy.default:
            node.target = aten.reshape.default  # from here on, copies are nodes of their own
        if node.target in WINDOWED:
            _make_two_dimensional(node)
            _require(node, node.args[0], torch.channels_last)
        elif node.op == "output":
            for source in sources:
                _require(node, source, torch.contiguous_format)
        elif node.target in (aten.linear.default, DEQUANTIZE) or (
            node.target in RESHAPES
            and not same_but_for_ones(fake_of(node).shape, fake_of(sources[0]).shape)
        ):
            _require(node, sources[0], torch.contiguous_format)
        if node.op == "call_function":
            refresh(node)
        if node.target in WINDOWED and node.next.target is aten.reshape.default:
            refresh(node.next)  # which may have been put there before `node` had its layout


def _insert(before: Node, op: Any, *args: Any, **kwargs: Any) -> Node:
    with before.graph.inserting_before(before):
        node = before.graph.call_function(op, args, kwargs)
    refresh(node)
    return node


def _require(user: Node, source: Any, layout: torch.memory_format) -> None:
    fake = source.meta.get("val")
    if not isinstance(fake, torch.Tensor) or fake.is_contiguous(memory_format=layout):
        return
    for earlier in source.users:
        if earlier.kwargs.get("memory_format") == layout and earlier < user:
            user.replace_input_with(source, earlier)
            return
    user.replace_input_with(source, _insert(user, aten.clone.default, source, memory_format=layout))


def _make_two_dimensional(node: Node) -> None:
    """One kernel serves all: a sequence is an image of one row, and an image a batch of one."""
    x: Any = node.args[0]
    shape, result_shape = list(fake_of(x).shape), list(fake_of(node).shape)
    is_reduction = node.target in (aten.mean.dim, aten.mean.default, aten.amax.default)
    if node.target in CONVOLUTIONS:
        args = arguments(node)
        weight, axes = args["weight"], fake_of(args["weight"]).ndim - 2
        if args.get("transposed") or axes > 2:
            raise cannot_lower(node, "transposed and 3-D convolutions have no int8 kernel")
        stride, padding, dilation = args["stride"], args["padding"], args["dilation"]
        named_padding = isinstance(padding, str)
        if axes == 1:
            shape.insert(-1, 1)
            weight = _insert(node, aten.unsqueeze.default, weight, 2)
            stride, dilation = [1, *stride], [1, *dilation]
            padding = padding if named_padding else [0, *padding]
        node.target = aten.conv2d.padding if named_padding else aten.conv2d.default
        node.args = (x, weight, args["bias"], stride, padding, dilation, args["groups"])
        node.kwargs = {}
    elif node.target in _AS_IMAGES:
        shape.insert(-1, 1)
        node.args = tuple(_with_one_row(name, value) for name, value in arguments(node).items())
        node.target, node.kwargs = _AS_IMAGES[node.target], {}
    elif is_reduction:
        x, shape = _reduced_as_pooling(node)
    if list(fake_of(x).shape) != (image := [1, *shape][-4:]):
        node.update_arg(0, _insert(node, aten.reshape.default, x, image))
    if len(result_shape) != 4 or (is_reduction and result_shape != [*image[:2], 1, 1]):
        back = _insert(node.next, aten.reshape.default, node, result_shape)
        node.replace_all_uses_with(back, lambda user: user is not back)


def _with_one_row(name: str, value: Any) -> Any:
    if name not in _ONE_ROW or value == []:  # no stride means the kernel's size
        return value
    return [_ONE_ROW[name], value if isinstance(value, int) else value[0]]


def _reduced_as_pooling(node: Node) -> tuple[Node, list[int]]:
    """Make a mean or an `amax` pool whole images. Returns their tensor, and their shape."""
    x: Any = node.args[0]
    shape = list(fake_of(x).shape)
    named = arguments(node).get("dim") or range(len(shape))
    axes = sorted(axis % len(shape) for axis in named) if shape else []
    if axes in ([2, 3], [1, 2], [2], [1]) and axes[-1] == len(shape) - 1:
        shape[-1:-1] = [1] * (2 - len(axes))  # these are images, or sequences, already
    else:
        kept = [axis for axis in range(len(shape)) if axis not in axes]
        x = _insert(node, aten.permute.default, x, kept + axes)
        x = _insert(node, aten.clone.default, x, memory_format=torch.contiguous_format)
        shape = [math.prod(shape[a] for a in kept), 1, 1, math.prod(shape[a] for a in axes)]
    if node.target is aten.amax.default:
        node.target, node.args = aten.max_pool2d.default, (x, shape[-2:])
    else:
        node.target, node.args = aten.adaptive_avg_pool2d.default, (x, [1, 1])
    node.kwargs = {}
    return x, shape


def validate_convolutions(module: GraphModule) -> PassResult:
    """Reject a convolution whose input is not int8 in channels-last order."""
    for node in module.graph.nodes:
        if node.target not in CONVOLUTIONS:
            continue
        source = node.all_input_nodes[0]
        fake = fake_of(source)
        if fake.dtype not in CODES:
            raise cannot_lower(node, f"its input {source} is {dtype_name(fake.dtype)}, not int8")
        if fake.ndim != 4 or not fake.is_contiguous(memory_format=torch.channels_last):
            layout = f"shape {list(fake.shape)}, strides {list(fake.stride())}"
            raise cannot_lower(node, f"its input {source} is not channels-last ({layout})")
    return PassResult(module, False)
