"""From a method's graph to the steps that evaluate it. Nothing is computed here."""

import inspect
from dataclasses import dataclass
from typing import Any, get_args

from opgauge.errors import Unsupported
from opgauge.numerics.value import Value
from opgauge.package import Graph, Method, Node, Ref, TensorSpec
from opgauge.reference.formula import Formula, formulas, plain_name
from opgauge.reference.graph_view import GraphView
from opgauge.reference.guard import Guard
from opgauge.reference.patterns import rewritten
from opgauge.reference.weights import Weight

# Arguments that say how a result is stored, or that matter only in training. Any other that a
# formula doesn't name might change the op's meaning, so it makes the op unknown.
_IMMATERIAL = frozenset(
    "dtype layout device pin_memory non_blocking memory_format implicit half_to_float momentum "  # noqa: SIM905
    "cudnn_enable cudnn_enabled sparse sparse_grad scale_grad_by_freq".split()
)


@dataclass(frozen=True)
class Number:
    """An argument that is a number, where the formula takes a tensor."""

    value: float


@dataclass(frozen=True)
class ComputedWeight:
    """An argument that is no constant, where the formula takes a `Weight`."""

    name: str


@dataclass(frozen=True, eq=False)
class Step:
    """A node, matched with its formula."""

    name: str
    op: str  # such as "aten.add"
    formula: Formula
    arguments: dict[str, Any]  # by the names of the formula's parameters
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    specs: tuple[TensorSpec | None, ...]  # of the outputs; None for a size
    read: tuple[int, ...]  # the numbers of the outputs that anything needs

    @property
    def is_quantization(self) -> bool:
        """Whether it only takes another op's operands or results to codes, or back."""
        return self.op.startswith("static.") or self.op.endswith("dequantize_per_channel")


def plan(method: Method) -> list[Step]:
    """Raises Unsupported, naming what it doesn't know, for a graph that it can't evaluate."""
    with Guard(method)():
        return _plan(method)


def _plan(method: Method) -> list[Step]:
    if method.stateful or method.write_backs:
        raise Unsupported("methods that keep state")
    view, needed, steps = GraphView(method), set(method.results), []
    # Backwards, so that nodes which a later step takes over are never asked for.
    for node in reversed(method.graph.nodes):
        if node.mutates:
            check_in_place(node, view)
        if needed.intersection(node.defines()):
            steps.append(_step(rewritten(node, view), view, needed))
            needed.update(steps[-1].inputs)
    for name in needed & {*method.constants, *method.results}:
        view.spec(name)
    if not all(view.producer(Ref(name)) for name in method.results):
        raise Unsupported("results that no op computes")
    return steps[::-1]


def check_in_place(node: Node, view: GraphView) -> None:
    """An in-place op is its plain form, if nothing later reads the memory by an older name."""
    later = view.method.graph.nodes[view.method.graph.nodes.index(node) + 1 :]
    read = {*view.method.results, *(name for other in later for name in other.refs())}
    for key in node.mutates:
        name: str | None = view.tensor(node, key)
        while name is not None:
            if name in read:
                raise Unsupported(f"{node.op} on a tensor that is read again afterwards")
            source = view.producer(Ref(name))
            name = source.outputs[0].alias_of if source else None


def _step(node: Node, view: GraphView, needed: set[str]) -> Step:
    op = plain_name(node.op)
    if (formula := formulas().get(op)) is None:
        raise Unsupported(f"the op {node.op}")
    arguments, parameters = {}, formula.parameters
    for key, value in node.args.items():
        if key in formula.only and value not in formula.only[key]:
            is_plain = isinstance(value, str | int | float | None)
            setting = f"{key}={value!r}" if is_plain else f"this kind of {key!r}"
            raise Unsupported(f"{node.op} with {setting}")
        name = _parameter_name(key, formula)
        if name in parameters:
            arguments[name] = _argument(value, parameters[name].annotation, view)
        elif key not in _IMMATERIAL and key not in formula.only:
            raise Unsupported(f"{node.op} with the argument {key!r}")
    for name, parameter in parameters.items():
        if parameter.default is inspect.Parameter.empty and name not in arguments:
            raise Unsupported(f"{node.op} without the argument {name!r}")
    items = [item for a in arguments.values() for item in (a if isinstance(a, list) else [a])]
    inputs = tuple(item.name for item in items if isinstance(item, Ref | ComputedWeight))
    outputs = tuple(node.defines())
    specs = tuple(view.method.graph.specs.get(name) for name in outputs)
    read = tuple(number for number, name in enumerate(outputs) if name in needed)
    return Step(node.name, op, formula, arguments, inputs, outputs, specs, read)


def _parameter_name(key: str, formula: Formula) -> str:
    """What a formula calls a node's argument. A number stands for a position."""
    if key in ("self", "input"):
        return "x"
    return list(formula.parameters)[int(key)] if key.isdigit() else key


def _argument(value: Any, annotation: Any, view: GraphView) -> Any:
    wanted = (annotation, *get_args(annotation))
    if isinstance(value, Graph):
        raise Unsupported("control flow")
    if isinstance(value, list):
        return [_argument(item, annotation, view) for item in value]
    if Weight in wanted and isinstance(value, Ref):
        return Weight.constant(value, view) or ComputedWeight(value.name)
    if Value in wanted and isinstance(value, int | float):
        return Number(value)
    return value
