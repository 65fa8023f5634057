"""The two steps of torchao's PT2E flow, between which a graph is calibrated."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.fx import GraphModule
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

from opgauge.lowering.graphs import arguments

_CACHES = (
    ("torchao.utils", "_assert_and_get_unique_device"),
    ("torch.ao.quantization.fx.utils", "assert_and_get_unique_device"),
)
_BATCH_NORMS = (
    torch.ops.aten.batch_norm.default,
    torch.ops.aten._native_batch_norm_legit_no_training.default,
)


def prepare(traced: GraphModule, quantizer: Any) -> GraphModule:
    """`prepare_pt2e`, which folds a batch norm into the layer before it, but only where that is
    right. It would also do so where a skip connection reads that layer, or a weight is shared."""
    for norm in [node for node in traced.graph.nodes if node.target in _BATCH_NORMS]:
        layer = norm.all_input_nodes[0]
        stored = [node for node in layer.all_input_nodes if node.op == "get_attr"]
        if any(len(n.users) > 1 for n in (layer, *stored)) or arguments(norm).get("training"):
            with traced.graph.inserting_before(norm):
                between = traced.graph.call_function(torch.ops.aten.alias.default, (layer,))
            between.meta["val"] = layer.meta.get("val")
            norm.update_arg(0, between)
    prepared: GraphModule = prepare_pt2e(traced, quantizer)
    return prepared


def _hidden(op: Any) -> Callable[..., Any]:
    def batch_norm(*args: Any, **kwargs: Any) -> Any:
        return op(*args, **kwargs)

    return batch_norm


_HIDDEN_NORMS = {op: _hidden(op) for op in _BATCH_NORMS}


def _retarget(module: GraphModule, targets: Mapping[Any, Any]) -> None:
    if calls := [node for node in module.graph.nodes if node.target in targets]:
        for node in calls:
            node.target = targets[node.target]
        module.recompile()


def convert(prepared: GraphModule) -> GraphModule:
    """`convert_pt2e`, without the caches that would keep each model and its weights forever."""
    # Where it sees a batch norm, it spends some twenty seconds on the patterns of QAT.
    _retarget(prepared, _HIDDEN_NORMS)
    converted: GraphModule = convert_pt2e(prepared)
    _retarget(converted, {hidden: op for op, hidden in _HIDDEN_NORMS.items()})
    for module, name in _CACHES:
        getattr(getattr(sys.modules.get(module), name, None), "cache_clear", lambda: None)()
    return converted
