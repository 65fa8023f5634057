"""The first pass: quantize and dequantize nodes become parameters of the op between them."""

from dataclasses import replace

import torch
from torch.fx import GraphModule, Node, map_arg

from opgauge.lowering.graphs import arguments, operands_of
from opgauge.lowering.int8.aten import (
    BY_CHANNEL,
    DEQUANTIZE,
    DEQUANTIZE_CHANNELS,
    QUANTIZE,
    QUANTIZED,
    aten,
)
from opgauge.lowering.int8.qparams import Folded, QParams, attach, read_qparams
from opgauge.lowering.int8.single_results import keep_single_results

_DEQUANTIZERS = (DEQUANTIZE, DEQUANTIZE_CHANNELS)


def fold_quantization(module: GraphModule) -> None:
    """`dequantize -> op -> quantize` becomes `op`, on int8. Only the graph's edges keep theirs."""
    graph = module.graph
    keep_single_results(graph)
    for node in list(graph.nodes):
        if node.target in {QUANTIZE, DEQUANTIZE, DEQUANTIZE_CHANNELS, *QUANTIZED}:
            _make_positional(node)
    for node in list(graph.nodes):
        if node.target is QUANTIZE and node.all_input_nodes[0].target is DEQUANTIZE:
            with graph.inserting_before(node):  # a change of scale, with no op to carry it
                node.update_arg(0, graph.call_function(aten.alias.default, node.args[:1]))

    # All are read before any is changed, since an op's range is stated by its neighbour's nodes.
    found = {node: _parameters(node) for node in graph.nodes if node.target in QUANTIZED}
    for node, parameters in found.items():
        if parameters is None:
            continue
        attach(node, parameters)
        node.args = map_arg(node.args, lambda n: n.args[0] if n.target in _DEQUANTIZERS else n)
        for quantize in list(node.users):
            quantize.replace_all_uses_with(node)
            graph.erase_node(quantize)
    graph.eliminate_dead_code()


def _make_positional(node: Node) -> None:
    given = arguments(node)
    named = {p.name for p in node.target._schema.arguments if p.kwarg_only}  # type: ignore[union-attr]
    node.args = tuple(value for name, value in given.items() if name not in named)
    node.kwargs = {name: value for name, value in node.kwargs.items() if name in named}
    if node.target in (aten.view.default, aten._unsafe_view.default, aten.reshape.default):
        node.target = aten.view_copy.default  # which is valid whatever the layout becomes


def _parameters(node: Node) -> Folded | None:
    operands = operands_of(node)
    for number, operand in enumerate(operands):
        may_be_float = number > 0 and node.target in BY_CHANNEL and operand.op == "get_attr"
        if operand.target not in _DEQUANTIZERS and not may_be_float:
            return None
    if any(user.target is not QUANTIZE for user in node.users):
        return None
    outputs = {read_qparams(user) for user in node.users}
    if len(outputs) != 1:
        return None
    return Folded(tuple(map(_input_parameters, operands)), outputs.pop())


def _input_parameters(dequantize: Node) -> QParams:
    """With the range that the codes really have. Dequantizing states one, and clamps nothing."""
    if dequantize.op == "get_attr":
        return QParams.plain(torch.float32)
    source, stated = dequantize.all_input_nodes[0], read_qparams(dequantize)
    made = read_qparams(source) if source.target is QUANTIZE else QParams.plain(stated.dtype)
    return replace(stated, quant_min=made.quant_min, quant_max=made.quant_max)
