"""The last pass: every ATen op gives way to a kernel."""

from collections.abc import Callable
from typing import Any

import torch
from torch.fx import GraphModule, Node, map_arg

from opgauge.lowering.errors import cannot_lower
from opgauge.lowering.graphs import constant, dtype_name, fake_of, operands_of
from opgauge.lowering.int8 import aten as ops
from opgauge.lowering.int8 import channels, elementwise, movement, resampling, softmax, windows
from opgauge.lowering.int8.builder import Builder, Value
from opgauge.lowering.int8.qparams import folded

_RULES: dict[Any, Callable[[Builder, Node], Value]] = {
    ops.QUANTIZE: elementwise.quantize,
    ops.DEQUANTIZE: elementwise.dequantize,
    ops.aten.linear.default: windows.linear,
    **dict.fromkeys(ops.CONVOLUTIONS, windows.convolution),
    **dict.fromkeys(ops.AVERAGE_POOLS, windows.average_pool),
    ops.aten.max_pool2d.default: windows.max_pool,
    **dict.fromkeys(ops.SOFTMAXES | ops.LOG_SOFTMAXES, softmax.softmax),
    ops.aten.batch_norm.default: channels.batch_norm,
    ops.aten.prelu.default: channels.prelu,
    **dict.fromkeys(ops.INTERPOLATIONS, resampling.interpolation),
    **dict.fromkeys(ops.BINARY, elementwise.binary),
    **dict.fromkeys(ops.TABLES | ops.CLAMPS, elementwise.activation),
    **dict.fromkeys(ops.RESHAPES, movement.reshape),
    **dict.fromkeys(ops.PERMUTES, movement.permute),
    **dict.fromkeys(ops.COPIES, movement.layout_copy),
    **dict.fromkeys(ops.SLICES, movement.sliced),
    **dict.fromkeys(ops.JOINS, movement.joined),
    **dict.fromkeys(ops.PADS, movement.padded),
    **dict.fromkeys(ops.GATHERS, movement.gathered),
    ops.aten.pixel_shuffle.default: movement.pixel_shuffle,
}


def substitute_kernels(module: GraphModule) -> GraphModule:
    # A weight's dequantize node is only left over if the op that reads it is at fault.
    for node in module.graph.nodes:
        if node.op == "call_function" and node.target is not ops.DEQUANTIZE_CHANNELS:
            _check(node)

    builder = Builder()
    builder.graph.set_codegen(module.graph._codegen)
    for node in module.graph.nodes:
        if node.op == "output":
            results = map_arg(
                node.args[0], lambda n: builder.node(builder.dense(builder.values[n]))
            )
            builder.graph.output(results)
        else:
            builder.values[node] = _substitute(builder, module, node)
    return builder.finish()


def _substitute(builder: Builder, module: GraphModule, node: Node) -> Value:
    if node.op == "placeholder":
        return Value.of(builder.graph.placeholder(str(node.target)), fake_of(node).shape)
    if (tensor := constant(module, node)) is not None:
        return Value.of(tensor, tensor.shape)
    if node.target not in _RULES:
        raise cannot_lower(node, "only a linear or a convolution takes a scale for each channel")
    return _RULES[node.target](builder, node)


def _check(node: Node) -> None:
    if node.target not in _RULES:
        raise cannot_lower(node, "this op has no int8 kernel")
    if not node.args or not isinstance(node.args[0], list if node.target in ops.JOINS else Node):
        raise cannot_lower(node, "its first argument is not a tensor")
    operands, parameters = operands_of(node), folded(node.meta)
    # Moving and comparing codes takes no scale, so for those the dtype alone decides.
    if parameters is None and node.target in ops.QUANTIZED - ops.SHARING:
        raise cannot_lower(node, "its inputs are not all dequantized, or its result not quantized")
    if parameters and len(parameters.inputs) != len(operands):
        raise cannot_lower(node, "it carries the quantization parameters of another op")
    activations = operands[:1] if node.target in ops.WEIGHTED | ops.BY_CHANNEL else operands
    _check_dtypes(node, activations)
    if any(fake_of(tensor).numel() == 0 for tensor in (node, *activations)):
        raise cannot_lower(node, "its tensors are empty")
    if parameters and any(len(x.scales) != 1 for x in parameters.inputs[: len(activations)]):
        raise cannot_lower(node, "an activation has a scale for each channel")


def _check_dtypes(node: Node, activations: list[Node]) -> None:
    """A kernel takes and gives codes of one width. Only the two at the edges have a float side."""
    given = fake_of(activations[0] if node.target is ops.DEQUANTIZE else node).dtype
    codes = given if given in ops.CODES else torch.int8
    expected = torch.float32 if node.target is ops.QUANTIZE else codes
    for source in activations:
        if fake_of(source).dtype != expected:
            found, wanted = dtype_name(fake_of(source).dtype), dtype_name(expected)
            raise cannot_lower(node, f"its input {source} is {found}, not {wanted}")
    if given != codes:
        raise cannot_lower(node, f"its result is {dtype_name(given)}, not int8")
