"""Static int8 through torchao's PT2E flow: annotate, observe, convert."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torchao.quantization.pt2e import PerChannelMinMaxObserver
from torchao.quantization.pt2e.quantizer import (
    DerivedQuantizationSpec,
    QuantizationAnnotation,
    QuantizationSpec,
    Quantizer,
    SharedQuantizationSpec,
)

from opgauge.lowering.graphs import DROPOUTS, export
from opgauge.lowering.int8.aten import BINARY, BY_CHANNEL, JOINS, QUANTIZED, WEIGHTED, aten
from opgauge.lowering.int8.calibration import BIAS_MAX, BIAS_MIN, calibrate, checked_samples
from opgauge.lowering.int8.grids import SMALLEST_SCALE, Grids
from opgauge.lowering.int8.single_results import keep_single_results
from opgauge.lowering.pt2e import convert, prepare

_WEIGHT = QuantizationSpec(
    torch.int8,
    PerChannelMinMaxObserver.with_args(eps=SMALLEST_SCALE),
    quant_min=-127,
    quant_max=127,
    qscheme=torch.per_channel_symmetric,
    ch_axis=0,
)


def _bias_parameters(observers: Sequence[Any]) -> tuple[torch.Tensor, torch.Tensor]:
    (input_scale, _), (weight_scales, zeros) = (o.calculate_qparams() for o in observers)
    return input_scale * weight_scales, torch.zeros_like(zeros)


class Int8Quantizer(Quantizer):  # type: ignore[misc]
    def __init__(self, grids: Grids) -> None:
        super().__init__()
        self._grids, self._activation = grids, grids.spec()

    def transform_for_annotation(self, model: GraphModule) -> GraphModule:
        graph = model.graph
        keep_single_results(graph)
        for node in list(graph.nodes):
            if node.target is aten._assert_tensor_metadata.default:
                graph.erase_node(node)
            elif node.target in DROPOUTS and not node.args[2]:
                node.replace_all_uses_with(node.args[0])
                graph.erase_node(node)
            elif node.target in WEIGHTED | BINARY:
                for index in range(len(node.args[:3])):
                    _own_constant(model, node, index)
        graph.eliminate_dead_code()
        model.recompile()
        return model

    def annotate(self, model: GraphModule) -> GraphModule:
        for node in model.graph.nodes:
            if node.target in QUANTIZED and _can_take(node):
                node.meta["quantization_annotation"] = self._annotation(node)
        return model

    def _annotation(self, node: Node) -> Any:
        x, *others = node.all_input_nodes
        as_input = SharedQuantizationSpec((x, node))
        inputs = dict.fromkeys(node.all_input_nodes, self._activation)
        if node.target in WEIGHTED:
            inputs[others[0]] = _WEIGHT
            for bias in others[1:]:
                inputs[bias] = DerivedQuantizationSpec(
                    [(x, node), (others[0], node)],
                    _bias_parameters,
                    torch.int32,
                    quant_min=BIAS_MIN,
                    quant_max=BIAS_MAX,
                    qscheme=torch.per_channel_symmetric,
                    ch_axis=0,
                )
        elif node.target in BY_CHANNEL:  # the lowering makes multipliers of its float constants
            inputs = {x: self._activation}
        elif node.target in JOINS:
            inputs |= dict.fromkeys(others, as_input)
        output = as_input if self._grids.is_shared(node.target) else self._activation
        return QuantizationAnnotation(inputs, output, _annotated=True)

    def validate(self, model: GraphModule) -> None:
        """What stays in float is for the lowering to turn down, by name."""


def _can_take(node: Node) -> bool:
    has_constants = node.target in WEIGHTED | BY_CHANNEL
    if has_constants and any(n.op != "get_attr" for n in node.all_input_nodes[1:]):
        return False
    values = [n.meta.get("val") for n in (node, *node.all_input_nodes) if n.op != "get_attr"]
    return all(isinstance(v, torch.Tensor) and v.dtype == torch.float32 for v in values)


def _own_constant(model: GraphModule, node: Node, index: int) -> None:
    """Make an operand that is a number, or a shared constant, a tensor of this node's own.

    A bias that two layers share has a different scale in each.
    """
    operand, graph = node.args[index], model.graph
    with graph.inserting_before(node):
        if isinstance(operand, Node) and operand.op == "get_attr" and len(operand.users) > 1:
            node.update_arg(index, graph.node_copy(operand))
        elif isinstance(operand, int | float) and node.target in BINARY:
            name = f"{node.name}_operand{index}"
            model.register_buffer(name, torch.tensor(float(operand)))
            node.update_arg(index, graph.get_attr(name))


def _functional(program: torch.export.ExportedProgram) -> GraphModule:
    schemas = (getattr(node.target, "_schema", None) for node in program.graph.nodes)
    if any(schema is not None and schema.is_mutable for schema in schemas):
        program = program.run_decompositions({})  # relu_ becomes relu
    module: GraphModule = program.module(check_guards=False)
    return module


def quantize_int8(
    model: torch.nn.Module,
    calibration_inputs: Iterable[Sequence[torch.Tensor]],
    *,
    quant_min: int = -128,
    activations: str = "int8",
    tflite_scales: bool = False,
) -> GraphModule:
    """A copy of a float32 model, in eval mode, with quantize and dequantize nodes around each op.

    `calibration_inputs` holds a tuple of inputs for each sample; the first is traced.
    Activations get one scale and zero point for each tensor, which map the smallest and largest
    finite values seen onto [`quant_min`, 127]. Weights are symmetric for each output channel, in
    [-127, 127], and biases int32. Inputs and outputs stay float32, as do ops with no int8 form.

    A softmax's result has a fixed scale, as in TFLite. With `tflite_scales`, so have those of
    sigmoid, tanh and log_softmax, and an average pooling keeps its input's. `activations="int16"`
    is TFLite's 16x8 scheme: it implies those scales, and has no zero points.

    The fixed scales and zero points are 1/256 and -128 for softmax and sigmoid, 1/128 and 0 for
    tanh, and 1/16 and 127 for log_softmax. For int16 they are 2^-15 and 0, and log_softmax is
    calibrated. The parts of a `cat` share one scale. A layer whose only reader is a clamp is
    calibrated on the clamped values, and the clamp then needs no kernel.

    Raises `UsageError` if the calibration data is empty, not float32 or not finite, if a tensor has
    no finite value on it, or if `torch.export` can't trace the model.
    """
    grids = Grids(quant_min, activations, tflite_scales)
    samples = checked_samples(calibration_inputs)
    prepared = prepare(_functional(export(model, samples[0])), Int8Quantizer(grids))
    calibrate(prepared, samples, grids)
    converted = convert(prepared)
    return GraphModule(converted, converted.graph)  # which drops the float weights
