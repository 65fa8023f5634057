"""Most of the time that lowering a small graph takes is torch's bookkeeping.

Each of the two or three calls of `run_decompositions` lists all composite ops again, once for each
namespace, and then swaps twenty kernels of every one of them. The shortcuts here leave out what
can't affect the result. They reach into torch, so they are taken only with the release that the
tests compare byte for byte with the plain way.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any
from unittest.mock import patch

import torch
from torch._export import utils
from torch.export import decomp_utils, exported_program

CHECKED_RELEASE = "2.15."


@cache
def _composite_ops() -> set[Any]:
    return utils._collect_all_valid_cia_ops()


def _is_split_up(op: Any, overrides: dict[Any, Any], table: Any) -> bool:
    if isinstance(op, torch._ops.HigherOrderOperator) or op in table:
        return True
    composite = isinstance(op, torch._ops.OpOverload) and utils._is_cia_op(op)
    return composite and overrides.get(op) is not utils._special_op_to_preserve_cia


def _decomposing_less(plain: Callable[..., Any]) -> Callable[..., Any]:
    """Where no op is split up, only the graph's own ops are ever called. If the graph is also the
    very one that the last decomposition gave, there is nothing to do."""
    last: list[object] = []

    def state(program: Any) -> list[object]:
        return [(node, node.target, node.args, node.kwargs) for node in program.graph.nodes]

    def decompose(program: Any, *, cia_to_decomp: Any, **options: Any) -> Any:
        called = {node.target for node in program.graph.nodes if node.op == "call_function"}
        table = options["python_decomp_table"]
        if not any(_is_split_up(op, cia_to_decomp, table) for op in called):
            if state(program) == last:
                return program
            cia_to_decomp = {op: cia_to_decomp[op] for op in called if op in cia_to_decomp}
        result = plain(program, cia_to_decomp=cia_to_decomp, **options)
        last[:] = state(result)
        return result

    return decompose


@contextmanager
def export_shortcuts() -> Iterator[None]:
    """Every library of ops must have been imported before the first use."""
    with ExitStack() as stack:
        if torch.__version__.startswith(CHECKED_RELEASE):
            decompose = _decomposing_less(exported_program._decompose_exported_program)
            replacements = [
                (exported_program, "_decompose_exported_program", decompose),
                (exported_program, "_collect_all_valid_cia_ops", _composite_ops),
                (decomp_utils, "_collect_all_valid_cia_ops", _composite_ops),
            ]
            for module, name, replacement in replacements:
                stack.enter_context(patch.object(module, name, replacement))
        yield
