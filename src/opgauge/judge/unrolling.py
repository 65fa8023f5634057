"""The calls of a sample, joined into one call of one long graph, for a method that keeps state.

An engine's state can't be seen. So the reference carries its own from call to call, and with it the
error that an honest engine's state may have by then.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from opgauge.errors import Unsupported
from opgauge.judge.observation import Observation, Outputs
from opgauge.package import Call, Constant, Graph, Method, Node, Ref, TensorSpec
from opgauge.reference.state import without_state

_MOST_NODES = 1 << 14


def unrolled(observation: Observation) -> Observation:
    """Raises Unsupported unless each sample calls only this method, and equally often."""
    calls = observation.calls
    places = ["".join(call.output_keys[:1]).split(".")[:2] for call in calls]
    samples = [list(own) for _, own in itertools.groupby(range(len(calls)), lambda n: places[n][0])]
    count = len(samples[0])
    in_order = [[f"calls[{number}]"] for number in range(count)]
    if any([places[n][1:] for n in sample] != in_order for sample in samples):
        raise Unsupported("state that other methods share, or samples that differ in length")

    def joined(side: Sequence[Sequence[Any]]) -> Outputs:
        return [[item for number in sample for item in side[number]] for sample in samples]

    inputs, keys = joined([c.inputs for c in calls]), joined([c.output_keys for c in calls])
    golden, name = joined(observation.golden), observation.method.name
    return Observation(
        _repeated(observation.method, count),
        [
            Call(name, x, y, output_keys=list(map(str, k)))
            for x, y, k in zip(inputs, golden, keys, strict=True)
        ],
        joined(observation.engine),
        golden,
        observation.precise and joined(observation.precise),
    )


def _repeated(stateful: Method, count: int) -> Method:
    method, buffers = without_state(stateful)
    graph, state = method.graph, {buffer.before: buffer.before for buffer in buffers}
    if count * len(graph.nodes) > _MOST_NODES:
        raise Unsupported("so long a chain of calls with state")
    nodes: list[Node] = []
    inputs: list[str] = []
    outputs: list[str] = []
    specs: dict[str, TensorSpec] = {}
    own = [*graph.inputs, *(n for node in graph.nodes for n in (node.name, *node.defines()))]
    for number in range(count):
        names = {name: f"{name}, call {number}" for name in own} | state
        nodes += (_renamed(node, names) for node in graph.nodes)
        inputs += (names[name] for name in stateful.graph.inputs)
        outputs += (names.get(name, name) for name in graph.outputs)
        specs |= {names.get(name, name): spec for name, spec in graph.specs.items()}
        state = {buffer.before: names.get(buffer.after, buffer.after) for buffer in buffers}
    constants = {
        b.before: Constant(b.key, replace(graph.specs[b.before], dim_order=())) for b in buffers
    }
    data = {c.key: method.data[c.key] for c in method.constants.values()}
    data |= {buffer.key: buffer.initial for buffer in buffers}
    whole = Graph(tuple(nodes), tuple(inputs), tuple(outputs), specs)
    return Method(method.name, whole, {**method.constants, **constants}, data=data)


def _renamed(node: Node, names: Mapping[str, str]) -> Node:
    def argument(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(argument, value))
        return Ref(names.get(value.name, value.name)) if isinstance(value, Ref) else value

    outputs = (
        replace(
            out,
            name=names.get(out.name, out.name),
            alias_of=out.alias_of and names.get(out.alias_of, out.alias_of),
            elements=tuple(names[name] for name in out.elements),
        )
        for out in node.outputs
    )
    args = {key: argument(value) for key, value in node.args.items()}
    return replace(node, name=names[node.name], args=args, outputs=tuple(outputs))
