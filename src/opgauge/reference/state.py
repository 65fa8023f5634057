"""A method that keeps state, as one that takes its state in and gives it back."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from opgauge.errors import Unsupported
from opgauge.package import Method
from opgauge.package.dtypes import Array
from opgauge.reference.graph_view import GraphView


class Buffer(NamedTuple):
    key: str  # under which methods share it
    before: str  # the name of its value at the start of a call
    after: str
    initial: Array


class Stateless(NamedTuple):
    """The method's further inputs are the buffers. Its results are as they were."""

    method: Method
    buffers: list[Buffer]


def without_state(method: Method) -> Stateless:
    """Raises Unsupported if it is not plain what becomes of each buffer."""
    view, written = GraphView(method), {key: name for name, key in method.write_backs.items()}
    keys = {name: c.key for name, c in method.constants.items() if c.mutated or c.key in written}
    keys |= method.zeroed_buffers
    if written.keys() - keys.values():
        raise Unsupported("methods that write to their inputs")
    buffers = [
        Buffer(key, name, written.get(key) or _changed_in_place(name, view), _initial(name, view))
        for name, key in keys.items()
    ]
    graph = replace(
        method.graph,
        inputs=(*method.graph.inputs, *keys),
        outputs=method.results,
        specs={**method.graph.specs, **{name: view.spec(name) for name in keys}},
    )
    constants = {name: own for name, own in method.constants.items() if name not in keys}
    return Stateless(Method(method.name, graph, constants, data=method.data), buffers)


def _initial(name: str, view: GraphView) -> Array:
    spec = view.spec(name)
    if name in view.method.constants:
        return np.asarray(view.method.constant(name))
    if not all(isinstance(size, int) for size in spec.shape):
        raise Unsupported("state of a dynamic size")
    return np.broadcast_to(np.zeros((), spec.dtype), spec.shape)  # type: ignore[arg-type]


def _changed_in_place(name: str, view: GraphView) -> str:
    """The last name that in-place ops give a buffer."""
    views: set[str] = set()
    for node in view.method.graph.nodes:
        changed = {view.tensor(node, key) for key in node.mutates}
        if changed & views:
            raise Unsupported("state that is changed through a view")
        if name in changed:
            views, name = {*views, name}, node.outputs[0].name
        else:
            views.update(out.name for out in node.outputs if out.alias_of in {*views, name})
    return name
