"""Replacing each layer and the dequantize nodes before it with a fused op."""

import copy
import importlib
from typing import Any, NamedTuple

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node

from opgauge.errors import UsageError
from opgauge.lowering.fake_values import propagate
from opgauge.lowering.graphs import arguments, constant, for_each_axis
from opgauge.lowering.w8a32 import ops
from opgauge.lowering.w8a32.arithmetic import LARGEST_CODE
from opgauge.lowering.w8a32.layers import (
    CONVOLUTIONS,
    RECURRENT,
    Declined,
    aten,
    layers,
    name_of,
    parameter_groups,
    traced_value,
    warn,
)
from opgauge.lowering.w8a32.recurrent_fusion import RecurrentFusion

importlib.import_module("torch.ao.quantization.fx._decomposed")  # registers the op below
DEQUANTIZE = torch.ops.quantized_decomposed.dequantize_per_tensor.default
_ORIGIN = ("nn_module_stack", "stack_trace")  # metadata that says where a node came from


class _Codes(NamedTuple):
    node: Node | None
    scale: float


def is_dequantize(node: Node) -> bool:
    return getattr(node.target, "_opname", "").startswith("dequantize")


class _Fusion:
    """Each method checks all that it needs before it touches the graph."""

    def __init__(self, module: GraphModule) -> None:
        self.module, self.graph = module, module.graph
        self._kernels: dict[Node, Node] = {}  # a convolution's codes, and the same as [k, out, in]

    def fuse(self, layer: Node) -> None:
        for group in parameter_groups(layer):
            scales = [self._codes(node).scale for node in group]
            if len(set(scales)) > 1:
                raise Declined(f"its biases have different scales, {scales[0]} and {scales[1]}")
        self._origin = {key: layer.meta[key] for key in _ORIGIN if key in layer.meta}
        args = arguments(layer)
        with self.graph.inserting_before(layer):
            if layer.target in RECURRENT:
                results = RecurrentFusion(self._call, self._codes).fuse(layer, args)
            elif layer.target in CONVOLUTIONS:
                results = {layer: self._convolution(args)}
            else:
                results = {layer: self._linear(args)}
        for old, new in results.items():
            old.replace_all_uses_with(new)
        # A GRU or an LSTM may draw dropout masks, so it would not be removed as dead code.
        for old in dict.fromkeys([*results, layer]):
            self.graph.erase_node(old)

    def _call(self, op: Any, *args: Any) -> Node:
        node = self.graph.call_function(op, args)
        node.meta.update(self._origin)
        return node

    def _codes(self, node: Node | None) -> _Codes:
        if node is None:
            return _Codes(None, 1.0)
        if node.target is not DEQUANTIZE:
            raise Declined(f"{name_of(node)} is not int8 with one scale for the whole tensor")
        args = arguments(node)
        codes, name = constant(self.module, args["input"]), name_of(args["input"])
        if codes is None:
            raise Declined(f"the codes {name} are not a constant")
        if codes.dtype != torch.int8 or args["out_dtype"] not in (None, torch.float32):
            raise Declined(f"{name} is not int8 that is dequantized to float32")
        if args["zero_point"] != 0:
            raise Declined(f"{name} has the zero point {args['zero_point']}, not 0")
        if (codes < -LARGEST_CODE).any():
            raise Declined(f"{name} holds the code -128")
        return _Codes(args["input"], float(args["scale"]))

    def _stored(self, codes: _Codes) -> torch.Tensor:
        tensor = constant(self.module, codes.node)
        assert tensor is not None  # `_codes` has checked
        return tensor

    def _linear(self, args: dict[str, Any]) -> Node:
        weight, bias = self._codes(args["weight"]), self._codes(args["bias"])
        shape = self._stored(weight).shape
        if len(shape) != 2 or (bias.node is not None and self._stored(bias).shape != shape[:1]):
            raise Declined("its weight is not a matrix with one bias for each row")
        return self._call(ops.LINEAR, args["input"], *weight, *bias)

    def _convolution(self, args: dict[str, Any]) -> Node:
        weight, bias = self._codes(args["weight"]), self._codes(args["bias"])
        shape, x, padding = self._stored(weight).shape, args["input"], args["padding"]
        axes = len(shape) - 2
        if axes not in (1, 2):
            raise Declined(f"it is a {axes}-D convolution")
        unbatched = traced_value(x).ndim == axes + 1
        if unbatched:
            x = self._call(aten.unsqueeze.default, x, 0)
        stride, dilation = (for_each_axis(args[name], axes) for name in ("stride", "dilation"))
        if isinstance(padding, str):
            spans = zip(dilation, shape[2:], strict=True)
            reaches = [step * (taps - 1) if padding == "same" else 0 for step, taps in spans]
            padding, odd = [n // 2 for n in reaches], [k for n in reaches[::-1] for k in (0, n % 2)]
            if any(odd):  # "same" puts the odd zero at the end
                x = self._call(aten.constant_pad_nd.default, x, odd)
        padding = for_each_axis(padding, axes)
        rest = weight.scale, *bias, stride, padding, dilation, args["groups"]
        if axes == 1:
            x = self._call(aten.permute.default, x, [0, 2, 1])
            result = self._call(ops.CONV, x, self._kernel(weight), *rest)
        else:
            result = self._call(ops.CONV2D, x, weight.node, *rest)
        return self._call(aten.squeeze.dim, result, 0) if unbatched else result

    def _kernel(self, weight: _Codes) -> Node:
        """[out, in, k] as a new constant [k, out, in]. Something else may still read the old."""
        assert weight.node is not None
        if weight.node not in self._kernels:
            name = f"{weight.node.name}_taps"
            while hasattr(self.module, name):
                name += "_"
            self.module.register_buffer(name, self._stored(weight).permute(2, 0, 1).contiguous())
            self._kernels[weight.node] = self.graph.get_attr(name)
        return self._kernels[weight.node]


def fuse_w8a32(quantized: GraphModule | ExportedProgram) -> GraphModule:
    """A copy of a quantized graph with a fused op for each layer that W8A32 covers.

    It takes the scales and codes as it finds them. Each layer that has quantized weights and
    can't be fused is left as it is, with a `W8A32Warning`.

    That is so if a weight or bias is float, has a scale for each channel or a zero point, or holds
    the code -128, and if a recurrent layer's two biases have different scales.
    """
    if isinstance(quantized, ExportedProgram):
        quantized = quantized.module(check_guards=False)
    if not isinstance(quantized, GraphModule):
        raise UsageError(
            f"fuse_w8a32 takes a graph, as quantize_w8a32 returns, not {type(quantized).__name__}"
        )
    module = GraphModule(quantized, copy.deepcopy(quantized.graph))
    propagate(module)
    fusion = _Fusion(module)
    for layer in layers(module):
        if any(map(is_dequantize, layer.all_input_nodes)):
            try:
                fusion.fuse(layer)
            except Declined as reason:
                warn(layer, "is not fused", reason)
            module.graph.eliminate_dead_code()
            propagate(module)
    module.graph.lint()
    return GraphModule(module, module.graph)  # which drops the constants that nothing reads
