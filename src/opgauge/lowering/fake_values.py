"""Keeping the fake tensors in a graph's metadata true while the graph is rewritten.

A node's `meta["val"]` has its shape, dtype and strides, and no data. Both lowerings read these,
and both get them from here.
"""

import contextlib
import operator
from typing import Any

import torch
from torch._guards import detect_fake_mode
from torch._subclasses import FakeTensorMode
from torch.fx import GraphModule, Node, map_arg, traceback
from torch.utils._pytree import tree_leaves

from opgauge.errors import one_line
from opgauge.lowering.errors import cannot_lower

aten = torch.ops.aten


def propagate(module: GraphModule) -> None:
    """Give a value to each node that lacks one, and a new one to those whose input's changed.

    What follows from an input without a value gets none.
    """
    known = [node.meta.get("val") for node in module.graph.nodes]
    mode = detect_fake_mode(known) or FakeTensorMode()
    changed: set[Node] = set()
    for node in module.graph.nodes:
        sources, old = node.all_input_nodes, node.meta.get("val")
        if node.op == "get_attr" and old is None:
            tensor = operator.attrgetter(node.target)(module)
            if isinstance(tensor, torch.Tensor):
                node.meta["val"] = mode.from_tensor(tensor, static_shapes=True)
        stale = "val" not in node.meta or not changed.isdisjoint(sources)
        if node.op == "call_function" and stale and all("val" in n.meta for n in sources):
            with mode:
                refresh(node)
            if _layout(node.meta["val"]) != _layout(old):
                node.meta.pop("tensor_meta", None)
                changed.add(node)


def refresh(node: Node) -> None:
    """Compute one call's value from those of its inputs.

    The node's metadata is published meanwhile, as an interpreter does it. The int8 lowering's
    dtype rule reads it from there.
    """
    try:
        with torch.no_grad(), traceback.set_current_meta(node):
            node.meta["val"] = _evaluate(node)
    except Exception as error:
        raise cannot_lower(node, one_line(error)) from error


def _evaluate(node: Node) -> Any:
    args, kwargs = map_arg((node.args, node.kwargs), lambda source: source.meta["val"])
    if node.target is aten.view.default:
        # A rewrite may have changed the strides that the view relied on.
        with contextlib.suppress(ValueError, RuntimeError):
            return aten.view.default(*args, **kwargs)
        node.target = aten.reshape.default
    return node.target(*args, **kwargs)  # type: ignore[operator]


def _layout(value: Any) -> list[str]:
    # As text, since comparing symbolic sizes would add guards.
    return [f"{t.shape} {t.stride()}" for t in tree_leaves(value) if isinstance(t, torch.Tensor)]
