"""Work that lowering does over and over, though nothing has changed since the last time.

A small graph is traced again some twenty times, by passes that found nothing to do in it, and its
Python source is generated two hundred times and never run. See also `export_shortcuts`.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch
from weakref import WeakKeyDictionary

import torch
from executorch.exir.pass_base import ExportPass
from torch.fx import GraphModule
from torch.fx.graph import CodeGen
from torch.fx.passes.infra.pass_base import PassResult

from opgauge.engines.executorch.export_shortcuts import CHECKED_RELEASE

# A pass that has its own way with one of these changes a graph by tracing it.
_HOOKS = [name for name in dir(ExportPass) if name.startswith("call_")]
_HOOKS += ["placeholder", "output", "inputs", "on_attr", "_fx", "ExportTracer", "ExportInterpreter"]


def _state(module: GraphModule) -> list[object]:
    """All that a trace depends on. A fake tensor stands for its shape, strides and dtype."""
    return [
        (node.name, node.target, str(node.args), str(node.kwargs), id(node.meta.get("val")))
        for node in module.graph.nodes
    ]


def _tracing_once(plain: Callable[..., PassResult]) -> Callable[..., PassResult]:
    traced: WeakKeyDictionary[GraphModule, list[object]] = WeakKeyDictionary()

    def call(self: ExportPass, module: GraphModule) -> PassResult:
        if any(getattr(type(self), hook) is not getattr(ExportPass, hook) for hook in _HOOKS):
            return plain(self, module)
        if traced.get(module) == _state(module):
            return PassResult(module, True)
        result = plain(self, module)
        traced[result.graph_module] = _state(result.graph_module)
        return result

    return call


def _compiling_late(plain: Callable[[GraphModule], Any]) -> Callable[[GraphModule], Any]:
    def forward(module: GraphModule, *args: Any, **keywords: Any) -> Any:
        plain(module)
        return module.forward(*args, **keywords)

    def recompile(module: GraphModule) -> Any:
        # Any other module has a signature that torch reads.
        if type(module.graph._codegen) is not CodeGen:
            return plain(module)
        type(module).forward = forward  # each GraphModule has a class of its own
        return None

    return recompile


@contextmanager
def without_repeats() -> Iterator[None]:
    """Like the other shortcuts, these are taken only with the release that the tests compare."""
    with ExitStack() as stack:
        if torch.__version__.startswith(CHECKED_RELEASE):
            stack.enter_context(patch.object(ExportPass, "call", _tracing_once(ExportPass.call)))
            late = _compiling_late(GraphModule.recompile)
            stack.enter_context(patch.object(GraphModule, "recompile", late))
        yield
