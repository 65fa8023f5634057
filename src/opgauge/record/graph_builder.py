"""Putting a method together from constants, inputs and calls."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch

from opgauge.catalog.types import QuantizedWeight
from opgauge.errors import OpgaugeError
from opgauge.native_ops import stored_name
from opgauge.package import (
    AffineGroup,
    Codec,
    Constant,
    EncodedWeight,
    Graph,
    Method,
    Node,
    Output,
    Ref,
    TensorSpec,
)
from opgauge.package.dtypes import Array, DType
from opgauge.package.graph import ConstantKind, OutputKind
from opgauge.package.packed import pack_nibbles
from opgauge.record.core_ops import AtenCall, twin
from opgauge.torch_bridge import numpy_dtype, to_numpy


class _Alias(NamedTuple):
    """How a view is stored if it needn't be a copy."""

    op: str
    dim_order: tuple[int, ...]


def _dtype(dtype: torch.dtype) -> DType:
    try:
        return numpy_dtype(dtype)
    except KeyError:
        raise OpgaugeError(f"a package can't hold {dtype}") from None


def _spec(tensor: torch.Tensor) -> TensorSpec:
    return TensorSpec(_dtype(tensor.dtype), tuple(tensor.shape), tuple(range(tensor.ndim)))


def _argument(value: Any, name_of: Callable[[torch.Tensor], str]) -> Any:
    match value:
        case torch.Tensor():
            return Ref(name_of(value))
        case list() | tuple():
            return [_argument(item, name_of) for item in value]
        case torch.dtype():
            return _dtype(value)
        case torch.device() | torch.layout() | torch.memory_format():
            return str(value)
        case None | bool() | int() | float() | str():
            return value
    raise OpgaugeError(f"a package can't hold an argument of type {type(value).__name__}")


def _alias(call: AtenCall) -> _Alias | None:
    """A package has dimension orders, but neither strides nor offsets."""
    base, view = call.args[0], call.results[0]
    order = tuple(sorted(range(view.ndim), key=lambda axis: -view.stride()[axis]))
    dense = base.is_contiguous() and view.permute(order).is_contiguous()
    if not dense or view.data_ptr() != base.data_ptr():
        return None
    return _Alias(str(call.op), tuple(range(view.ndim)) if view.is_contiguous() else order)


class GraphBuilder:
    """Each `add_` returns the names of the values it makes."""

    def __init__(self, method: str) -> None:
        self._method = method
        self._inputs: list[str] = []
        self._nodes: list[Node] = []
        self._specs: dict[str, TensorSpec] = {}
        self._constants: dict[str, Constant] = {}
        self._data: dict[str, Array] = {}
        self._parts: dict[str, list[str]] = {}  # of a packed weight: its scales and zero points
        self._aliases: dict[str, _Alias] = {}
        self.varying: set[str] = set()  # the values that depend on an input
        self.computed: set[str] = set()

    def add_input(self, tensor: torch.Tensor) -> str:
        name = f"input_{len(self._inputs)}"
        self._inputs.append(name)
        self._specs[name] = _spec(tensor)
        self.varying.add(name)
        return name

    def _store(self, path: str, data: Array, spec: TensorSpec, kind: ConstantKind) -> str:
        name, key = "p_" + path.replace(".", "_"), f"{self._method}.{path}"
        while name in self._constants:
            name += "_"
        self._constants[name], self._data[key] = Constant(key, spec, kind), data
        return name

    def add_constant(self, path: str, tensor: torch.Tensor, kind: ConstantKind) -> str:
        spec = _spec(tensor)
        return self._store(path, to_numpy(tensor), spec, kind)

    def add_packed(self, path: str, weight: QuantizedWeight) -> str:
        quant = AffineGroup(
            f"{self._method}.{path}_scales",
            numpy_dtype(weight.scales.dtype),
            weight.quant_min,
            weight.quant_max,
            weight.group_size,
            f"{self._method}.{path}_zero_points",
            numpy_dtype(weight.zero_points.dtype),
        )
        packed = pack_nibbles(to_numpy(weight.codes), weight.quant_min)
        spec = TensorSpec(packed.dtype, tuple(weight.codes.shape), quant=quant)
        name = self._store(path, packed, spec, ConstantKind.PARAMETER)
        self._parts[name] = [
            self.add_constant(f"{path}_scales", weight.scales, ConstantKind.PARAMETER),
            self.add_constant(f"{path}_zero_points", weight.zero_points, ConstantKind.PARAMETER),
        ]
        return name

    def add_encoded(self, path: str, weight: EncodedWeight) -> str:
        spec = TensorSpec(weight.data.dtype, weight.shape, quant=Codec(weight.codec))
        return self._store(path, weight.data, spec, ConstantKind.PARAMETER)

    def add_call(self, call: AtenCall, name_of: Callable[[torch.Tensor], str]) -> list[str]:
        args = {key: _argument(value, name_of) for key, value in call.bound().items()}
        name, returns = f"{call.op._opname}_{len(self._nodes)}", call.op._schema.returns
        listed = isinstance(returns[0].type, torch.ListType)
        if len(returns) == 1 and not listed:
            names = [name]
        else:
            names = [f"{name}_{number}" for number in range(len(call.results))]
        outputs = tuple(map(Output, names))
        if listed:
            outputs = (Output(name, OutputKind.TENSOR_LIST, elements=tuple(names)),)
        copying = twin(call.op, f"{call.op._opname}_copy") if call.op.is_view else None
        if copying is not None and not listed and (alias := _alias(call)):
            self._aliases[name] = alias
        node = Node(name, stored_name(copying or call.op), args, outputs)
        self._nodes.append(node)
        self._specs.update(zip(names, map(_spec, call.results), strict=True))
        self.computed.update(names)
        if not self.varying.isdisjoint(node.refs()):
            self.varying.update(names)
        return names

    def _as_alias(self, node: Node) -> Node:
        alias = self._aliases[node.name]
        self._specs[node.name] = replace(self._specs[node.name], dim_order=alias.dim_order)
        return replace(node, op=alias.op, outputs=(Output(node.name, alias_of=next(node.refs())),))

    def finish(self, outputs: Sequence[str]) -> Method:
        """The method that returns `outputs`, without what they don't need."""
        used, nodes = {*outputs, *self._inputs}, []
        for node in reversed(self._nodes):
            made = [name for out in node.outputs for name in (out.name, *out.elements)]
            if not used.isdisjoint(made):
                used.update(made, node.refs())
                aliased = node.name in self._aliases and node.name not in outputs
                nodes.append(self._as_alias(node) if aliased else node)
        used.update(*(parts for name, parts in self._parts.items() if name in used))
        specs = {name: spec for name, spec in self._specs.items() if name in used}
        constants = {name: c for name, c in self._constants.items() if name in used}
        graph = Graph(tuple(reversed(nodes)), tuple(self._inputs), tuple(outputs), specs)
        data = {c.key: self._data[c.key] for c in constants.values()}
        return Method(self._method, graph, constants, data=data)
