"""From a method to an ExecuTorch program, by the steps that ExecuTorch's users take."""

import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import executorch.kernels.quantized  # noqa: F401 (gives the quantize ops their out variants)
import torch
from executorch import exir
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir.backend.utils import get_delegates

from opgauge.engines.executorch.cache import Lowered, store
from opgauge.engines.executorch.export_shortcuts import export_shortcuts
from opgauge.engines.executorch.repeats import without_repeats
from opgauge.engines.executorch.rewrites import as_xnnpack_expects
from opgauge.engines.helpers.torch_program import dynamic_shapes, example_inputs, rebuild
from opgauge.errors import Unsupported, one_line
from opgauge.package import Method

# A delegate's neighbours may rearrange data for it, so long as it does all the arithmetic.
_LAYOUT_OPS = {"cat", "clone", "_clone_dim_order", "flip", "sym_size"}
_SHORTCUTS = ("export_shortcuts", "repeats")  # modules of ours that ExecuTorch calls back into


class _AllOrNothing(XnnpackPartitioner):  # type: ignore[misc]
    """It declines a method as soon as `_check_delegated` surely would, which saves a third."""

    def partition(self, program: Any) -> Any:
        result = super().partition(program)
        nodes = result.tagged_exported_program.graph.nodes
        left = _arithmetic(
            _op_names(n for n in nodes if "delegation_tag" not in n.meta and n.users)
        )
        # Of a quantize op the backend may drop a copy, so only the lowered program can tell.
        if any("quantize" not in name for name in left):
            raise _left_to_portable(left)
        return result


def _left_to_portable(names: Iterable[str]) -> Unsupported:
    listed = ", ".join(names) or "the method"
    return Unsupported(f"the partitioner leaves {listed} to portable kernels")


def lower_into_cache(
    methods: Mapping[Path, Method], xnnpack: bool, bf16: bool, entry: Path, send: object
) -> None:
    """The work of the pool. A task is only an entry, so that a fork is not sent the weights."""
    store(entry, lower(methods[entry], xnnpack, bf16))


def lower(method: Method, xnnpack: bool, bf16: bool) -> Lowered:
    """It may run in a fork, which OpenMP's threads don't survive."""
    torch.set_num_threads(1)
    try:
        module, inputs = rebuild(method), example_inputs(method, dynamic=True)
        if xnnpack:
            as_xnnpack_expects(module)
        shapes = dynamic_shapes(method)
        with export_shortcuts():
            with _declining():
                program = torch.export.export(module, inputs, dynamic_shapes=shapes)
            with without_repeats():
                return lower_exported(program, xnnpack, bf16)
    except Unsupported as reason:
        return Lowered(declined=str(reason))


@contextmanager
def _declining() -> Iterator[None]:
    """Around torch's and ExecuTorch's steps only: a bug in one of ours must be an error."""
    try:
        yield
    except (MemoryError, OSError):
        raise  # says nothing of the method, and must not be kept
    except Exception as error:
        cause: BaseException = error
        while cause.__cause__ is not None:  # each pass manager wraps what a pass raises
            cause = cause.__cause__
        if isinstance(cause, Unsupported):
            raise cause from None
        if Path(traceback.extract_tb(error.__traceback__)[-1].filename).stem in _SHORTCUTS:
            raise
        raise Unsupported(f"it does not lower: {one_line(cause, 200)}") from error


@cache
def warm_up(xnnpack: bool) -> None:
    """The first lowering in a process takes seconds longer, so it is done before any fork."""
    with export_shortcuts():
        lower_exported(torch.export.export(torch.nn.ReLU(), (torch.zeros(2),)), xnnpack, False)


def lower_exported(program: torch.export.ExportedProgram, xnnpack: bool, bf16: bool) -> Lowered:
    partitioners = [_AllOrNothing(enable_bf16=bf16)] if xnnpack else None
    # As in ExecuTorch's own test flows.
    config = exir.EdgeCompileConfig(_check_ir_validity=False)
    with _declining():
        edge = exir.to_edge_transform_and_lower(
            program, partitioner=partitioners, compile_config=config
        )
    graph = edge.exported_program().graph
    note = _check_delegated(graph) if xnnpack else None
    # Only fusion reaches the kernels for quantized embeddings.
    fuse = {"embedding", "dequantize_affine"} <= set(_op_names(graph.nodes))
    backend_config = exir.ExecutorchBackendConfig(do_quant_fusion_and_const_prop=fuse)
    with _declining():
        final = edge.to_executorch(backend_config)
    (plan,) = final.executorch_program.execution_plan
    operators = tuple(".".join(filter(None, [op.name, op.overload])) for op in plan.operators)
    return Lowered(final.buffer, operators, note)


def _op_names(nodes: Iterable[torch.fx.Node]) -> list[str]:
    targets: list[Any] = [node.target for node in nodes if node.op == "call_function"]
    schemas = [target._schema for target in targets if hasattr(target, "_schema")]
    return sorted({schema.name.partition("::")[2] for schema in schemas})


def _arithmetic(names: Iterable[str]) -> list[str]:
    def is_view(name: str) -> bool:
        packet = getattr(torch.ops.aten, name, None)
        return packet is not None and any(
            torch.Tag.view_copy in op.tags for op in packet.op_overloads()
        )

    return [name for name in names if name not in _LAYOUT_OPS and not is_view(name)]


def _check_delegated(graph: torch.fx.Graph) -> str | None:
    """Raises Unsupported unless it is XNNPACK that computes the result. Returns a note."""
    left = _op_names(graph.nodes)
    modules = [getattr(graph.owning_module, str(node.target)) for node in get_delegates(graph)]
    taken = _op_names(node for module in modules for node in module.original_module.graph.nodes)
    if not modules or _arithmetic(left) or (left and not _arithmetic(taken)):
        raise _left_to_portable(_arithmetic(left) or left)
    return f"portable kernels ran {', '.join(left)}" if left else None
