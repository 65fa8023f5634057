"""W8A32 through torchao's PT2E flow: annotate, observe the weights, convert."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torchao.quantization.pt2e import MinMaxObserver
from torchao.quantization.pt2e.quantizer import (
    QuantizationAnnotation,
    QuantizationSpec,
    Quantizer,
    SharedQuantizationSpec,
)

from opgauge.lowering.graphs import arguments, constant, export
from opgauge.lowering.pt2e import convert, prepare
from opgauge.lowering.w8a32.arithmetic import LARGEST_CODE, SMALLEST_SCALE
from opgauge.lowering.w8a32.layers import (
    Declined,
    layers,
    name_of,
    parameter_groups,
    traced_value,
    warn,
)

_ANNOTATION = "quantization_annotation"
_INT8 = QuantizationSpec(
    torch.int8,
    MinMaxObserver.with_args(eps=SMALLEST_SCALE),
    quant_min=-LARGEST_CODE,
    quant_max=LARGEST_CODE,
    qscheme=torch.per_tensor_symmetric,
)


class W8A32Quantizer(Quantizer):  # type: ignore[misc]
    """Marks the weights and biases of linears, convolutions, GRUs and LSTMs as int8.

    It is for `prepare_pt2e`. A layer that it can't take stays in float, with a `W8A32Warning`.
    """

    def annotate(self, model: GraphModule) -> GraphModule:
        for layer in layers(model):
            if _ANNOTATION in layer.meta:  # by a quantizer that this one is composed with
                continue
            try:
                layer.meta[_ANNOTATION] = _annotation(model, layer)
            except Declined as reason:
                warn(layer, "stays in float", reason)
        for inner in model.modules():
            if inner is not model and isinstance(inner, GraphModule):
                for layer in layers(inner):
                    warn(layer, "stays in float", "it is inside control flow or autocast")
        return model

    def validate(self, model: GraphModule) -> None:
        """`annotate` marks only what it has checked."""


def _annotation(model: GraphModule, layer: Node) -> Any:
    groups = parameter_groups(layer)
    traced_value(arguments(layer)["input"])
    specs: dict[Node, Any] = {}
    for first, *others in groups:
        for node in (first, *others):
            _check_parameter(model, node)
            shared = SharedQuantizationSpec((first, layer))
            specs.setdefault(node, _INT8 if node is first else shared)
    return QuantizationAnnotation(specs, _annotated=True)


def _check_parameter(model: GraphModule, node: Node) -> None:
    tensor = constant(model, node)
    if tensor is None:
        raise Declined(f"its weight or bias {name_of(node)} is not a constant")
    if tensor.dtype != torch.float32:
        raise Declined(f"{name_of(node)} is {tensor.dtype}, not float32")
    if not tensor.numel():
        raise Declined(f"{name_of(node)} is empty")
    if not tensor.isfinite().all():
        raise Declined(f"{name_of(node)} holds a NaN or an infinity")


def quantize_w8a32(
    model: torch.nn.Module, example_inputs: Sequence[Any], *, dynamic_shapes: Any = None
) -> GraphModule:
    """A copy of `model`, in eval mode, whose weights and biases are int8 behind dequantize nodes.

    `example_inputs` and `dynamic_shapes` go to `torch.export`. There is no calibration: the
    inputs' values don't matter. Each layer that stays in float gets a `W8A32Warning`.

    A batch norm is folded into the layer before it if nothing else reads that. `torch.export` can't
    trace an `nn.GRU` over a dynamic number of steps. A layer stays in float if:

    - it is bidirectional, an LSTM with projections, or of another kind, such as `ConvTranspose1d`,
      `Embedding` or `x @ weight`;
    - it is inside control flow or autocast;
    - a weight or bias is an input, is computed, or is changed in place (for `weight_norm`, remove
      the parametrization first);
    - a weight or bias is not float32, is empty, or holds a NaN or an infinity;
    - its input is not float32, or has no shape and dtype in the graph's metadata.

    To stop instead, call `warnings.simplefilter("error", W8A32Warning)`.
    """
    traced = export(model, example_inputs, dynamic_shapes).module(check_guards=False)
    prepared = prepare(traced, W8A32Quantizer())
    # Running the model would do this too, but would also advance any state that it keeps.
    for node in prepared.graph.nodes:
        if node.op == "call_module" and node.args:
            observer = prepared.get_submodule(node.target)
            if isinstance(observer, MinMaxObserver):
                observer(constant(prepared, node.args[0]))
    # Converting runs every op on constants, even one that updates a buffer in place.
    buffers = [(buffer, buffer.clone()) for buffer in prepared.buffers()]
    converted = convert(prepared)
    for buffer, before in buffers:
        buffer.detach().copy_(before)
    return GraphModule(converted, converted.graph)  # which drops the float weights
