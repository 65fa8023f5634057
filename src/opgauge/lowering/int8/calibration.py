"""Checking calibration data, and showing it to the observers of a prepared graph."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Interpreter, Node

from opgauge.errors import UsageError
from opgauge.lowering.int8.aten import BINARY, BY_CHANNEL, CLAMPS, WEIGHTED
from opgauge.lowering.int8.grids import Grids

# The ends of int32 that float32 can hold. PT2E clamps in float32, where 2^31 - 1 would round up
# and then wrap around.
BIAS_MIN, BIAS_MAX = -(2**31), 2**31 - 128

Sample = tuple[torch.Tensor, ...]


def checked_samples(calibration_inputs: Iterable[Sequence[torch.Tensor]]) -> list[Sample]:
    if isinstance(calibration_inputs, torch.Tensor):
        raise UsageError("calibration_inputs is a tensor; pass a list of input tuples: [(x,)]")
    if not isinstance(calibration_inputs, Iterable):
        raise UsageError("calibration_inputs must be a list of input tuples, such as [(x,)]")
    samples: list[Sample] = []
    for number, sample in enumerate(calibration_inputs):
        where = f"calibration_inputs[{number}]"
        if not isinstance(sample, tuple | list) or not sample:
            raise UsageError(f"{where} must be a tuple of the model's inputs, such as (x,)")
        if samples and len(sample) != len(samples[0]):
            raise UsageError(f"{where} has {len(sample)} inputs, the first has {len(samples[0])}")
        for index, tensor in enumerate(sample):
            if not isinstance(tensor, torch.Tensor) or tensor.dtype != torch.float32:
                found = getattr(tensor, "dtype", type(tensor).__name__)
                raise UsageError(f"{where}[{index}] must be a float32 tensor, not {found}")
            if tensor.numel() == 0:
                raise UsageError(f"{where}[{index}] is empty")
            if not tensor.isfinite().all():
                raise UsageError(f"{where}[{index}] is not finite: it holds a NaN or an infinity")
        samples.append(tuple(sample))
    if not samples:
        raise UsageError("calibration_inputs is empty; static int8 needs at least one sample")
    return samples


class _Calibration(Interpreter):
    def __init__(self, prepared: GraphModule) -> None:
        super().__init__(prepared)
        self.extra_traceback = False
        self.shown: set[Node] = set()

    def run_node(self, n: Node) -> Any:
        if n.op != "call_module":
            return super().run_node(n)
        source = n.all_input_nodes[0]
        value = self.env[source]
        finite = value.isfinite()
        if source.op == "get_attr" and not finite.all():
            raise UsageError(f"the model's {source.target} holds a NaN or an infinity")
        # log(0) or x / 0 will saturate, and must not decide the scale.
        seen = value if finite.all() else value[finite]
        if seen.numel():
            self.shown.add(n)
        if not _is_clamped_at_once(n):
            self.fetch_attr(str(n.target))(seen)
        return value


def _is_clamped_at_once(observer: Node) -> bool:
    """A convolution before a relu shares its scale, and needs no codes for what relu removes."""
    computed = observer.all_input_nodes[0].target in WEIGHTED | BINARY | BY_CHANNEL
    return computed and all(user.target in CLAMPS for user in observer.users)


def calibrate(prepared: GraphModule, samples: Sequence[Sample], grids: Grids) -> None:
    calibration = _Calibration(prepared)
    for number, sample in enumerate(samples):
        try:
            with torch.no_grad():
                calibration.run(*sample, enable_io_processing=False)
        except RuntimeError as error:
            shapes = [list(tensor.shape) for tensor in sample]
            raise UsageError(
                f"calibration_inputs[{number}] has the shapes {shapes}, which don't fit the graph "
                f"traced for the first sample: {error}"
            ) from error
    for node in prepared.graph.nodes:
        if node.op == "call_module" and node not in calibration.shown:
            raise UsageError(f"{node.args[0]} has no finite value on the calibration data")
        if node.op == "call_module":
            grids.fix_range(node.all_input_nodes[0].target, calibration.fetch_attr(node.target))
    for node in prepared.graph.nodes:
        if node.target in WEIGHTED and len(node.all_input_nodes) == 3:
            _make_room_for_bias(calibration, node)


def _make_room_for_bias(calibration: Interpreter, node: Node) -> None:
    """Widen the range of a channel whose weights are so small that its bias would saturate."""
    if any(operand.op != "call_module" for operand in node.all_input_nodes):
        return
    x, weight, _ = (calibration.fetch_attr(str(n.target)) for n in node.all_input_nodes)
    bias = calibration.fetch_attr(str(node.all_input_nodes[2].all_input_nodes[0].target))
    needed = torch.maximum(bias.double() / BIAS_MIN, bias.double() / BIAS_MAX).detach()
    needed /= x.calculate_qparams()[0]
    too_fine = needed > weight.calculate_qparams()[0].double() * (1 + 2**-22)
    weight.max_val[too_fine] = (needed[too_fine] * weight.quant_max).float()
