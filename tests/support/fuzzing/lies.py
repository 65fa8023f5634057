"""Graphs that are well formed, but whose attributes, shapes or wiring are wrong.

Flipping bytes seldom makes one: nearly every flip breaks an offset or a name.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opgauge.package import Dim, Method, Node, Ref
from opgauge.package.dtypes import SCALAR_TYPES
from opgauge.reference.formula import formulas

Choose = Callable[[Sequence[Any]], Any]

INTEGERS = [0, 1, -1, 2, 3, -3, 7, 255, 1 << 20, 1 << 30, -(1 << 30), 1 << 40, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -1.0, 5e-324, 1e-40, 1e38, 1e308, float("inf"), float("nan")]
SIZES = [0, 1, 2, 5, 1 << 16, 2**31 - 1, Dim(0, None)]
DTYPES = list(SCALAR_TYPES.values())


def lie(method: Method, choose: Choose) -> Method:
    """`method` with one thing changed. `choose` picks one item of a sequence."""
    graph = method.graph
    if choose([True, True, True, False]):
        nodes, at = list(graph.nodes), choose(range(len(graph.nodes)))
        nodes[at] = _lie_about_node(nodes[at], [*graph.specs, *method.constants], choose)
        return replace(method, graph=replace(graph, nodes=tuple(nodes)))
    name = choose([*graph.specs, *method.constants])
    spec = method.constants[name].spec if name in method.constants else graph.specs[name]
    shapes = [spec.shape[::-1], spec.shape[1:], (1, *spec.shape), (*spec.shape[:-1], choose(SIZES))]
    spec = choose(
        [replace(spec, shape=shape, dim_order=()) for shape in shapes]
        + [replace(spec, dtype=choose(DTYPES))]
    )
    if name in method.constants:
        constant = replace(method.constants[name], spec=spec)
        return replace(method, constants={**method.constants, name: constant})
    return replace(method, graph=replace(graph, specs={**graph.specs, name: spec}))


def _lie_about_node(node: Node, names: Sequence[str], choose: Choose) -> Node:
    key = choose(list(node.args) or ["input"])
    match choose(["value"] * 9 + ["drop", "op", "outputs"]):
        case "drop":
            return replace(node, args={k: v for k, v in node.args.items() if k != key})
        case "op":
            return replace(node, op=choose(sorted(formulas())) + ".default")
        case "outputs":
            return replace(node, outputs=node.outputs[::-1] if node.outputs[1:] else ())
    return replace(node, args={**node.args, key: _other(node.args.get(key), names, choose)})


def _other(value: Any, names: Sequence[str], choose: Choose) -> Any:
    """Mostly another value of the same type, since that gets past more checks."""
    if value is None or choose(range(6)) == 5:
        ref = Ref(names[0])
        value = choose([ref, 0, 0.0, True, "", DTYPES[0], [0], [0, 0], [0.0], [ref], None])
    match value:
        case Ref():
            return Ref(choose(names))
        case bool():
            return not value
        case int():
            return choose(INTEGERS)
        case float():
            return choose(FLOATS)
        case np.dtype():
            return choose(DTYPES)
        case str():
            return choose(["", "none", "tanh", "<b>"])
        case [Ref(), *_]:
            return choose([value[1:], value * 2, [Ref(choose(names)), *value[1:]]])
        case [int() | float() as first, *rest]:
            other = choose(FLOATS if isinstance(first, float) else INTEGERS)
            return choose([[other, *rest], [*rest, other], [other] * len(value), rest, value * 2])
    return None
