"""A `.pt2` file as a model."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opgauge.errors import PackageError
from opgauge.models import limits
from opgauge.models.model import Input, LazyArrays, Model, ModelNode, Role, Translation, distinct
from opgauge.models.pt2 import calls
from opgauge.models.pt2.archive import Archive, dtype_of, size_of
from opgauge.models.pt2.graph import Size, StoredCall, argument, calls_in
from opgauge.models.tensor import INT64, Tensor
from opgauge.package import Constant, Graph, Method, Ref, TensorSpec
from opgauge.package.dtypes import Array, DType
from opgauge.package.limits import enforce

_PATHS = {
    "parameter": "parameter_name",
    "buffer": "buffer_name",
    "tensor_constant": "tensor_constant_name",
}
_VIEWS = re.compile(r"aten\.(slice|select|view|narrow|transpose|permute|(un)?squeeze|split|unbind)")
_IN_PLACE = (
    "It changes tensors through views, which the nodes after that do not see here. "
    "For the real activations, save it after run_decompositions({})."
)


@dataclass(eq=False)
class Pt2Model(Model):
    format = "pt2"
    lookups = ("aten.embedding",)

    def translate(
        self, node: ModelNode, inputs: Sequence[Any], translation: Translation
    ) -> Sequence[Any]:
        values = dict(zip(node.inputs, inputs, strict=True))
        if node.role == "size":
            return [calls.size(node.source, values)]
        results = iter(calls.translated(node.source, values, list(filter(None, node.outputs))))
        return [next(results) if name else None for name in node.outputs]

    def part(
        self, nodes: Sequence[ModelNode], given: Mapping[str, Array], wanted: Sequence[str]
    ) -> Method:
        """One node, and those that compute its sizes. Eager PyTorch fuses nothing."""
        *sizes, last = nodes
        read = {name for node in nodes for name in node.inputs if name in self.constants}
        arrays = {**given, **{name: self.constants[name] for name in read}}
        values = {name: Tensor(array) for name, array in arrays.items()}
        for node in sizes:
            values[node.outputs[0]] = calls.size(node.source, values)
        own = calls.as_node(last.source, values)
        specs = {name: TensorSpec(arrays[name].dtype, arrays[name].shape) for name in own.refs()}
        stored = {name: Constant(name, specs.pop(name)) for name in read.intersection(specs)}
        graph = Graph((own,), tuple(specs), tuple(wanted), specs)
        return Method("node", graph, stored, data={name: arrays[name] for name in stored})


def read(path: Path) -> Pt2Model:
    archive = Archive(path)
    graph, signature = (archive.program["graph_module"][key] for key in ("graph", "signature"))
    enforce("the graph", len(graph["nodes"]), limits.NODES, "nodes")
    stored, constants, inputs = archive.tensors(), {}, {}
    for ((kind, spec),) in (entry.items() for entry in signature["input_specs"]):
        if kind in _PATHS:
            constants[spec["arg"]["name"]] = stored[spec[_PATHS[kind]]]
        elif kind == "user_input" and isinstance(given := argument(spec["arg"]), Ref | Size):
            inputs[given.name] = _input(given, graph)
    ends = (
        argument(e["user_output"]["arg"]) for e in signature["output_specs"] if "user_output" in e
    )
    outputs = [end.name for end in ends if isinstance(end, Ref)]
    dtypes: dict[str, DType] = {}
    found = list(calls_in(graph, dtypes))
    used = {*outputs, *(name for call in found for name in call.reads())}
    if not all(isinstance(name, str) for name in (*used, *inputs, *(call.name for call in found))):
        raise PackageError("it has names that are no text")
    nodes = [
        _node(*pair, used) for pair in zip(distinct(c.name for c in found), found, strict=True)
    ]
    sizes = frozenset(name for node in nodes if node.role == "size" for name in node.outputs)
    views = {name for node in nodes if _VIEWS.match(node.op) for name in node.outputs}
    changed = (
        node.inputs[:1] for node in nodes if node.op.endswith("_") and not node.op.endswith("__")
    )
    notes = [_IN_PLACE] * any(views.intersection(first) for first in changed)
    if archive.others:
        notes.append(f"Only the first of its {archive.others + 1} programs was audited.")
    return Pt2Model(path, nodes, inputs, outputs, LazyArrays(constants), dtypes, sizes, notes)


def _node(name: str, call: StoredCall, used: set[str]) -> ModelNode:
    op = ".".join(call.op.split(".")[:2])
    names = [result.name if result else "" for result in call.results]
    outputs = [own if own in used or used.isdisjoint(names) else "" for own in names]
    role: Role = "size" if isinstance(call.results[0], Size) else ""
    if op.startswith("quantized_decomposed.") and "quantize_per" in op:
        role = "dequantize" if ".de" in op else "quantize"
    elif op.rstrip("_") in ("aten.relu", "aten.hardtanh", "aten.clamp"):
        role = "clamp"
    return ModelNode(name, op, tuple(dict.fromkeys(call.reads())), tuple(outputs), call, role)


def _input(given: Ref | Size, graph: dict[str, Any]) -> Input:
    if isinstance(given, Size):
        return Input(INT64, ())
    meta = graph["tensor_values"][given.name]
    axes = (
        size["as_int"] if "as_int" in size else _symbol(size["as_expr"]["expr_str"])
        for size in meta["sizes"]
    )
    return Input(dtype_of(meta["dtype"]), tuple(axes), example=tuple(map(size_of, meta["sizes"])))


def _symbol(expression: str) -> str:
    """The name of a size that is one symbol. An expression is never evaluated."""
    found = re.fullmatch(r"Symbol\('(\w+)'[\w=, ]*\)", expression)
    return found[1] if found else ""
