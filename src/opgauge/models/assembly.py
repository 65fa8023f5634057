"""From the tensors that a translation returns to a method."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from opgauge.errors import Unsupported
from opgauge.models import aten, limits
from opgauge.models.tensor import OpCall, Tensor, evaluate, spec_of, stored_as, with_refs
from opgauge.package import Constant, Graph, Method, Node, Output, TensorSpec
from opgauge.package.dtypes import Array
from opgauge.package.graph import OutputKind


class Assembled(NamedTuple):
    method: Method
    inputs: list[Array]
    results: list[Array]  # the reference's, rounded after each op
    owners: dict[str, str | None]  # for each of the method's nodes, the model's


def calls_behind(
    results: Sequence[Tensor], is_new: Callable[[OpCall], bool] = lambda source: True
) -> list[OpCall]:
    """In an order that can be run. A loop, since an unrolled recurrence is deeper than a stack."""
    done: dict[OpCall, None] = {}
    waiting = [(y.source, False) for y in reversed(results)]
    while waiting:
        source, is_ready = waiting.pop()
        if source is None or source in done or not is_new(source):
            continue
        if is_ready:
            done[source] = None
        else:
            waiting += [(source, True), *((x.source, False) for x in [*source.operands()][::-1])]
    return list(done)


def assemble(name: str, results: Sequence[Tensor]) -> Assembled:
    """Its values are named as the recorder names them, and never after the model's."""
    places = [(y.source, y.number) for y in results]
    results = [  # each result needs an op of its own
        y if y.source and places.index(places[n]) == n else aten.clone(y)
        for n, y in enumerate(results)
    ]
    if len(calls := calls_behind(results)) > limits.OPS_PER_NODE:
        raise Unsupported(f"more than {limits.OPS_PER_NODE:,} ops at once")
    names: dict[Tensor, str] = {}
    made: dict[OpCall, list[str]] = {}
    inputs: dict[str, Array] = {}
    specs: dict[str, TensorSpec] = {}
    constants: dict[str, Constant] = {}
    data: dict[str, Array] = {}
    nodes: list[Node] = []
    for source in calls:
        for x in filter(lambda x: x not in names, source.operands()):
            if x.source is not None:
                names[x] = made[x.source][x.number]
            elif x.is_input:
                own = names[x] = f"input_{len(inputs)}"
                inputs[own], specs[own] = np.asarray(x.array, order="C"), spec_of(x.dtype, x.shape)
            else:
                own = names[x] = f"p_{len(constants)}"
                declared, arrays = stored_as(own, f"{name}.{own}", x)
                constants |= declared
                data |= arrays
        nodes.append(_node(source, len(nodes), names))
        made[source] = list(nodes[-1].defines())
        specs.update(zip(made[source], source.specs, strict=True))
    returned = tuple(made[y.source][y.number] for y in results if y.source)
    method = Method(name, Graph(tuple(nodes), tuple(inputs), returned, specs), constants, data=data)
    owners = {node.name: source.owner for node, source in zip(nodes, calls, strict=True)}
    return Assembled(method, list(inputs.values()), [y.array for y in results], owners)


def _node(source: OpCall, number: int, names: dict[Tensor, str]) -> Node:
    name, count = f"{source.op.split('.')[1]}_{number}", len(source.specs)
    several = tuple(f"{name}_{n}" for n in range(count))
    outputs = tuple(map(Output, several if count > 1 else [name]))
    if source.listed:
        outputs = (Output(name, OutputKind.TENSOR_LIST, elements=several),)
    return Node(name, source.op, with_refs(source.args, names), outputs)


def recomputed(y: Tensor, replaced: Mapping[Tensor, Array]) -> Array:
    """What `y` would be if some tensors a few ops before it held other values."""

    def swapped(value: Any) -> Any:
        return Tensor(recomputed(value, replaced)) if isinstance(value, Tensor) else value

    if y in replaced or y.source is None:
        return replaced.get(y, y.array)
    source = replace(y.source, args={key: swapped(v) for key, v in y.source.args.items()})
    return evaluate(source, [spec.dtype for spec in source.specs])[y.number]
