"""Running the passes that take a quantized graph to int8 kernels."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from typing import Any, TypeAlias

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.export import ExportedProgram
from torch.fx import Graph, GraphModule

from opgauge.errors import UsageError
from opgauge.lowering.errors import cannot_lower
from opgauge.lowering.fake_values import propagate
from opgauge.lowering.graphs import constant
from opgauge.lowering.int8.dtype_rule import dtype_rule
from opgauge.lowering.int8.folding import fold_quantization
from opgauge.lowering.int8.layout import make_layout_explicit, validate_convolutions
from opgauge.lowering.int8.single_results import needs_shapes
from opgauge.lowering.int8.substitution import substitute_kernels

# Returns a PassResult or a GraphModule, or None after changing its argument.
Pass: TypeAlias = Callable[[GraphModule], Any]


class PassManager:
    """The int8 pipeline, with `extra_passes` run right after folding.

    `passes` is the whole list, and may be edited. Every pass but the one that substitutes the
    kernels sees ATen ops, and retraces them with the dtypes that they have on the device.

    A pass takes a `GraphModule`. It returns one, or a `PassResult`, or None after changing the
    graph in place; an ExecuTorch `ExportPass` works unmodified. Folding leaves each op's
    quantization parameters in its `meta["custom"]`, so a pass that replaces a node must keep that.
    Clamps, max pooling and the ops that only move codes need no parameters, so a graph of those on
    int8 inputs lowers though it was never quantized.

    After your passes, `make_layout_explicit` inserts copies to and from channels-last around
    convolutions and pooling, and `validate_convolutions` rejects one whose input is not
    channels-last int8.
    """

    def __init__(self, extra_passes: Iterable[Pass] = ()) -> None:
        self.passes: list[Pass] = [
            fold_quantization,
            *extra_passes,
            make_layout_explicit,
            validate_convolutions,
            substitute_kernels,
        ]

    def steps(
        self, quantized: GraphModule | ExportedProgram, example_inputs: Sequence[torch.Tensor]
    ) -> Iterator[tuple[str, GraphModule]]:
        """Yield each pass's name and the graph that it left, which the next pass may change."""
        module = _working_copy(quantized)
        inputs = _fake_inputs(module, example_inputs)
        # Folding alone needs no fake values, but for a few ops.
        if self.passes[:1] != [fold_quantization] or needs_shapes(module.graph):
            _retrace(module, inputs)
        for step in self.passes:
            name = getattr(step, "__name__", type(step).__name__)
            if not callable(step):
                raise UsageError(f"a pass must be callable with a GraphModule; a {name} is not")
            with nullcontext() if step is substitute_kernels else dtype_rule():
                result = step(module)
                result = module if result is None else getattr(result, "graph_module", result)
                if not isinstance(result, GraphModule):
                    raise UsageError(f"the pass {name} returned a {type(result).__name__}")
                module = result
                if step is not validate_convolutions:
                    _retrace(module, inputs)
            yield name, module

    def run(
        self, quantized: GraphModule | ExportedProgram, example_inputs: Sequence[torch.Tensor]
    ) -> GraphModule:
        """The graph after the last pass. `quantized` is left as it is."""
        if not self.passes:
            raise UsageError("the list of passes is empty")
        *_, (_, module) = self.steps(quantized, example_inputs)
        module.recompile()
        return module


def _working_copy(quantized: GraphModule | ExportedProgram) -> GraphModule:
    if isinstance(quantized, ExportedProgram):
        quantized = quantized.module(check_guards=False)
    if not isinstance(quantized, GraphModule):
        found = type(quantized).__name__
        raise UsageError(f"expected a quantized GraphModule or ExportedProgram, not a {found}")
    graph = Graph()
    graph.output(graph.graph_copy(quantized.graph, {}))
    graph.set_codegen(quantized.graph._codegen)
    for node in list(graph.nodes):
        node.meta.pop("val", None)  # it belongs to another fake mode
        if node.target in ("_guards_fn", torch.ops.aten._assert_tensor_metadata.default):
            graph.erase_node(node)
    return GraphModule(quantized, graph)


def _retrace(module: GraphModule, inputs: Sequence[torch.Tensor]) -> None:
    """From the inputs on, since a pass may have left any values, or none."""
    remaining = iter(inputs)
    for node in module.graph.nodes:
        node.meta.pop("val", None)
        if node.op == "placeholder":
            node.meta["val"] = next(remaining)
        elif node.op not in ("call_function", "output") and constant(module, node) is None:
            raise cannot_lower(node, "the graph must consist of ATen calls and unchanging tensors")
    propagate(module)


def _fake_inputs(module: GraphModule, example_inputs: Sequence[torch.Tensor]) -> list[Any]:
    count = len(module.graph.find_nodes(op="placeholder"))
    if (
        not isinstance(example_inputs, tuple | list)
        or len(example_inputs) != count
        or not all(isinstance(tensor, torch.Tensor) for tensor in example_inputs)
    ):
        raise UsageError(f"example_inputs must be a tuple of the graph's {count} input tensor(s)")
    with FakeTensorMode(allow_non_fake_inputs=True):
        return [torch.empty(tensor.shape, dtype=tensor.dtype) for tensor in example_inputs]
