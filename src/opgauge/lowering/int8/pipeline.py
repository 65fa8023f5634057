"""From a float model, or from a quantized graph, to int8 kernels."""

from collections.abc import Iterable, Sequence

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule

from opgauge.lowering.graphs import export
from opgauge.lowering.int8.calibration import checked_samples
from opgauge.lowering.int8.manager import Pass, PassManager
from opgauge.lowering.int8.quantizer import quantize_int8


def lower_quantized_int8(
    quantized: GraphModule | ExportedProgram,
    example_inputs: Sequence[torch.Tensor],
    *,
    extra_passes: Iterable[Pass] = (),
) -> GraphModule:
    """Lower a graph of quantize and dequantize nodes, with the parameters that it states.

    Only the shapes and dtypes of `example_inputs` are read. Raises `LoweringError`, which names
    the node, for an op that has no int8 kernel.

    It raises the same for a weight that is not a symmetric int8 constant, and for a bias at another
    scale than the input's times the weight's. You can calibrate on batches and lower for one
    sample, if the model has no batch size written into a `view`.
    """
    return PassManager(extra_passes).run(quantized, example_inputs)


def lower_int8(
    model: torch.nn.Module,
    calibration_inputs: Iterable[Sequence[torch.Tensor]],
    *,
    extra_passes: Iterable[Pass] = (),
    activations: str = "int8",
    tflite_scales: bool = False,
) -> ExportedProgram:
    """`quantize_int8`, then `lower_quantized_int8` for the shapes of the first sample."""
    samples = checked_samples(calibration_inputs)
    inputs = tuple(x.clone(memory_format=torch.contiguous_format) for x in samples[0])
    quantized = quantize_int8(model, samples, activations=activations, tflite_scales=tflite_scales)
    lowered = lower_quantized_int8(quantized, inputs, extra_passes=extra_passes)
    return export(lowered, inputs)
