"""One method with dynamic sizes, from the traces of calls that differ in shape."""

from collections.abc import Sequence
from dataclasses import replace

from opgauge.errors import OpgaugeError
from opgauge.package import Dim, Method, Node, TensorSpec

_RESHAPES = ("aten.view.", "aten.view_copy.")


def merged(traces: Sequence[Method]) -> Method:
    """A size that differs runs from the least to the greatest that a call has."""
    graphs = [trace.graph for trace in traces]
    if len({(len(graph.nodes), *graph.specs) for graph in graphs}) > 1:
        raise OpgaugeError("the model calls other ops at other sizes")
    nodes = tuple(map(_node, zip(*(graph.nodes for graph in graphs), strict=True)))
    specs = {name: _spec([graph.specs[name] for graph in graphs]) for name in graphs[0].specs}
    return replace(traces[0], graph=replace(graphs[0], nodes=nodes, specs=specs))


def _spec(specs: Sequence[TensorSpec]) -> TensorSpec:
    if len({(spec.dtype, len(spec.shape)) for spec in specs}) > 1:
        raise OpgaugeError("its samples differ in a dtype or a rank")
    axes = zip(*([n for n in spec.shape if isinstance(n, int)] for spec in specs), strict=True)
    shape = (sizes[0] if len(set(sizes)) == 1 else Dim(min(sizes), max(sizes)) for sizes in axes)
    return replace(specs[0], shape=tuple(shape))


def _node(nodes: Sequence[Node]) -> Node:
    first = nodes[0]
    if all(repr(node.args) == repr(first.args) and node.op == first.op for node in nodes):
        return first
    if all(node.op.startswith(_RESHAPES) for node in nodes):
        axes = zip(*(node.args["size"] for node in nodes), strict=True)
        size = [sizes[0] if len(set(sizes)) == 1 else -1 for sizes in axes]
        if size.count(-1) <= 1:
            return replace(first, args={**first.args, "size": size})
    raise OpgaugeError(
        f"the model passes a dynamic size to {first.op}, which only a reshape may get"
    )
