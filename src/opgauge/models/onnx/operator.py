"""Finding the translation of a node, and giving it the node's attributes.

    @translates("LeakyRelu")
    def leaky_relu(op: Op, x: Tensor) -> Tensor:
        return aten.leaky_relu(x, op["alpha"])

An op without a translation is expanded, if the model or the standard defines it by other ops.
"""

from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import onnx
from onnx import defs, helper

from opgauge.discovery import declared
from opgauge.errors import Unsupported
from opgauge.models import limits
from opgauge.models.model import Translation
from opgauge.models.onnx import tensors
from opgauge.models.tensor import Tensor

F = TypeVar("F", bound=Callable[..., Any])
CONTRIB = "com.microsoft"  # the domain of ONNX Runtime's own ops
BOTH_DOMAINS = ("", CONTRIB)
_TRANSLATIONS: dict[tuple[str, str], Callable[..., Any]] = {}


def translates(*ops: str, domains: Sequence[str] = ("",)) -> Callable[[F], F]:
    """The function takes the `Op`, and then a tensor or None for each input."""

    def declare(function: F) -> F:
        _TRANSLATIONS.update({(domain, op): function for op in ops for domain in domains})
        return function

    return declare


@cache
def translations() -> dict[tuple[str, str], Callable[..., Any]]:
    declared("opgauge.models.onnx.ops", "")  # importing each file declares its translations
    return _TRANSLATIONS


def first(count: int, inputs: Sequence[Any]) -> list[Any]:
    """So many of a node's optional inputs, with None for those that it leaves out."""
    return [*inputs, *[None] * count][:count]


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    return (attribute.g for attribute in node.attribute if attribute.HasField("g"))


def outer_names(node: onnx.NodeProto) -> list[str]:
    """The tensors that a node's subgraphs read from around it."""
    found: list[str] = []
    for graph in subgraphs(node):
        own = {"", *(value.name for value in (*graph.input, *graph.initializer))}
        for inner in graph.node:
            found += [name for name in (*inner.input, *outer_names(inner)) if name not in own]
            own.update(inner.output)
        found += [value.name for value in graph.output if value.name not in own]
    return list(dict.fromkeys(found))


@dataclass
class _Context:
    """Where a node stands: in the main graph, a subgraph or a function."""

    library: "Library"
    translation: Translation
    versions: Mapping[str, int]
    scope: MutableMapping[str, Any]
    passed: Mapping[str, Any]  # the attributes of the function that it is in
    steps: Iterator[int]  # runs out if the outermost node expands to too much
    depth: int = 0

    def inner(self, scope: MutableMapping[str, Any], **changes: Any) -> "_Context":
        if self.depth >= limits.NESTING:
            raise Unsupported(f"graphs that are nested more than {limits.NESTING} deep")
        return replace(self, scope=scope, depth=self.depth + 1, **changes)

    def step(self) -> None:
        if next(self.steps, None) is None:
            raise Unsupported(f"a node that expands to more than {limits.OPS_PER_NODE:,} others")

    def run(self, nodes: Sequence[onnx.NodeProto], outputs: Sequence[str]) -> list[Any]:
        self.step()
        for node in nodes:
            self.scope.update(zip(node.output, Op(node, self).results(), strict=False))
        return [self.scope.get(name) for name in outputs]


class Op:
    """`op["axis"]` is an attribute, or its default in the model's opset, or else None."""

    def __init__(self, node: onnx.NodeProto, context: _Context) -> None:
        self._node, self._context = node, context
        self.kind, self.domain = node.op_type, node.domain.removeprefix("ai.onnx")
        self.version, self.translation = context.versions.get(self.domain, 1), context.translation
        self.outputs = [bool(name) for name in node.output]  # which of them are asked for
        self._schema = _schema(self.kind, self.version, self.domain)
        known = self._schema.attributes.items() if self._schema else ()
        self._attributes = {name: a.default_value for name, a in known if a.default_value.type}
        for given in node.attribute:
            if not given.ref_attr_name or given.ref_attr_name in context.passed:
                self._attributes[given.name] = context.passed.get(given.ref_attr_name, given)

    def __getitem__(self, name: str) -> Any:
        return self.get(name, None)

    def get(self, name: str, default: Any) -> Any:
        if name not in self._attributes:
            return default
        value = helper.get_attribute_value(self._attributes[name])
        if isinstance(value, onnx.TensorProto):
            return self._context.library.tensor(value)
        if isinstance(value, list):
            return [item.decode() if isinstance(item, bytes) else item for item in value]
        return value.decode() if isinstance(value, bytes) else value

    def ints(self, name: str, given: Tensor | None) -> list[int] | None:
        """What was an attribute in old opsets, and is an input in new ones."""
        return self.get(name, None) if given is None else given.ints()

    def refuse(self, **features: Any) -> None:
        """Raises if any of these is given."""
        for name, value in features.items():
            if isinstance(value, Tensor) or value:
                raise Unsupported(f"{self.kind} with {name.replace('_', ' ')}")

    def as_standard(self, kind: str, version: int) -> "Op":
        """The standard's op `kind`, with this one's attributes."""
        node = onnx.NodeProto(op_type=kind, output=["y"], attribute=self._node.attribute)
        return Op(node, replace(self._context, versions={"": version}))

    def run(self, graph: onnx.GraphProto, inputs: Sequence[Any]) -> list[Any]:
        """The outputs of one of its subgraphs."""
        own = {t.name: self._context.library.tensor(t) for t in graph.initializer}
        own.update(zip((value.name for value in graph.input), inputs, strict=False))
        inner = self._context.inner(ChainMap(own, self._context.scope))
        return inner.run(graph.node, [value.name for value in graph.output])

    def results(self) -> list[Any]:
        self._context.step()
        inputs = [self._context.scope.get(name) if name else None for name in self._node.input]
        if (translation := translations().get((self.domain, self.kind))) is None:
            return self.expanded(inputs)
        results = translation(self, *inputs)
        return [results] if isinstance(results, Tensor) else list(results)

    def expanded(self, inputs: Sequence[Any]) -> list[Any]:
        """By the function that defines the op."""
        function = self._context.library.functions.get((self._node.domain, self.kind))
        function = function or self._standard_function(inputs)
        passed = {a.name: a for a in function.attribute_proto} | self._attributes
        versions = {**self._context.versions, **_versions(function.opset_import)}
        scope = dict(zip(function.input, inputs, strict=False))
        inner = self._context.inner(scope, passed=passed, versions=versions)
        return inner.run(function.node, function.output)

    def _standard_function(self, inputs: Sequence[Any]) -> onnx.FunctionProto:
        schema: Any = self._schema
        if schema is not None and schema.has_function:
            body: onnx.FunctionProto = schema.function_body
            return body
        if schema is None or not schema.has_context_dependent_function:
            raise Unsupported("opgauge has no translation of this op")
        node = onnx.NodeProto(op_type=self.kind, input=self._node.input, output=self._node.output)
        for name, attribute in self._attributes.items():
            node.attribute.append(attribute)
            node.attribute[-1].name = name
        types = [_type(x).SerializeToString() for x in inputs]
        content = schema.get_context_dependent_function(node.SerializeToString(), types)
        expanded = onnx.FunctionProto()
        expanded.ParseFromString(content)
        return expanded


def _type(x: Any) -> onnx.TypeProto:
    if not isinstance(x, Tensor):
        return onnx.TypeProto()
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)


@cache
def _schema(kind: str, version: int, domain: str) -> defs.OpSchema | None:
    try:
        return defs.get_schema(kind, min(version, defs.onnx_opset_version()), domain)
    except defs.SchemaError:
        return None


def _versions(imports: Sequence[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {entry.domain.removeprefix("ai.onnx"): entry.version for entry in imports}


class Library:
    """What the nodes of one model share: its opsets, its functions and its folder."""

    def __init__(self, model: onnx.ModelProto, path: Path) -> None:
        self._path, self._versions = path, _versions(model.opset_import)
        self.functions = {(own.domain, own.name): own for own in model.functions}

    def tensor(self, stored: onnx.TensorProto) -> Tensor:
        return Tensor(tensors.array_of(stored, self._path))

    def translate(
        self, node: onnx.NodeProto, scope: dict[str, Any], translation: Translation
    ) -> list[Any]:
        steps = iter(range(limits.OPS_PER_NODE))
        return Op(node, _Context(self, translation, self._versions, scope, {}, steps)).results()
