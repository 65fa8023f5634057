"""The nodes that W8A32 covers, as the quantizer and the fusion pass both see them."""

import warnings
from typing import Any

import torch
from torch.fx import GraphModule, Node

from opgauge.lowering.graphs import arguments

aten = torch.ops.aten

CONVOLUTIONS = {
    *(aten.conv1d.default, aten.conv1d.padding, aten.conv2d.default, aten.conv2d.padding),
    aten.convolution.default,
}
CELLS = {aten.gru_cell.default, aten.lstm_cell.default}
RECURRENT = {aten.gru.input, aten.lstm.input, *CELLS}
# Layers with weights that a user might expect to shrink, and should hear about.
_OTHER_LAYERS = {
    *(aten.conv3d, aten.conv_transpose1d, aten.conv_transpose2d),
    *(aten.conv_transpose3d, aten.bilinear, aten.embedding, aten.addmm),
    *(aten.gru, aten.lstm),  # of packed sequences
    *(aten.rnn_tanh, aten.rnn_relu, aten.rnn_tanh_cell, aten.rnn_relu_cell),
}
_PRODUCTS = {aten.matmul.default, aten.mm.default}  # layers if an operand is stored
_COVERED = {aten.linear.default, *RECURRENT, *CONVOLUTIONS}


class W8A32Warning(UserWarning):
    """A layer was left in float, or left unfused. The message says which, and why."""


class Declined(Exception):
    """Says why a layer is left as it is."""


def layers(module: GraphModule) -> list[Node]:
    """Those that W8A32 covers, and those that it does not."""
    return [
        node
        for node in module.graph.nodes
        if node.target in _COVERED
        or getattr(node.target, "overloadpacket", None) in _OTHER_LAYERS
        or (node.target in _PRODUCTS and any(n.op == "get_attr" for n in node.all_input_nodes))
    ]


def parameter_groups(layer: Node) -> list[list[Any]]:
    """A layer's weights and biases, grouped by the scale that they share. May raise Declined."""
    if layer.target not in _COVERED:
        raise Declined(f"W8A32 has no {layer.target}")
    args = arguments(layer)
    if layer.target in RECURRENT:
        groups = (group for w_i, w_h, *b in stacked_layers(layer) for group in ([w_i], [w_h], b))
        return [given for group in groups if (given := [n for n in group if n is not None])]
    if args.get("transposed"):
        raise Declined("it is a transposed convolution")
    if layer.target is aten.convolution.default and len(args["stride"]) > 2:
        raise Declined(f"it is a {len(args['stride'])}-D convolution")
    return [[args[key]] for key in ("weight", "bias") if args[key] is not None]


def stacked_layers(layer: Node) -> list[list[Any]]:
    """For each layer of a GRU or an LSTM, its input and hidden weights and its two biases."""
    args = arguments(layer)
    if layer.target in CELLS:
        return [[args[name] for name in ("w_ih", "w_hh", "b_ih", "b_hh")]]
    if args["bidirectional"]:
        raise Declined(
            f"it is a bidirectional {'GRU' if layer.target is aten.gru.input else 'LSTM'}"
        )
    if args["train"] and args["dropout"] and args["num_layers"] > 1:
        raise Declined("it was traced in training mode, with dropout between its layers")
    params, count = list(args["params"]), 4 if args["has_biases"] else 2
    if len(params) != count * args["num_layers"]:
        raise Declined("it is an LSTM with projections")
    return [[*params[at : at + count], None, None][:4] for at in range(0, len(params), count)]


def traced_value(node: Any) -> torch.Tensor:
    """The fake tensor that tracing left on a node, which must be float32. May raise Declined."""
    value = node.meta.get("val") if isinstance(node, Node) else None
    if not isinstance(value, torch.Tensor):
        raise Declined(f"{node} has no shape and dtype in its metadata")
    if value.dtype != torch.float32:
        raise Declined(f"{name_of(node)} is {value.dtype}, not float32")
    return value


def name_of(node: Node) -> str:
    """What the model calls a parameter, or a node's name with the module that it came from."""
    if node.op == "get_attr":
        return str(node.target)
    paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values() if path]
    return f"{node.name} (in {paths[-1]})" if paths else node.name


def warn(layer: Node, outcome: str, reason: object) -> None:
    warnings.warn(f"{name_of(layer)} {outcome}: {reason}", W8A32Warning, stacklevel=3)
