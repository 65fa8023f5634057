"""Looking things up in a graph that nobody has vouched for. Anything odd is Unsupported."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from opgauge.errors import Unsupported
from opgauge.package import Method, Node, PackedWeight, Ref, TensorSpec
from opgauge.package.dtypes import SCALAR_TYPES, Array, DType


class GraphView:
    def __init__(self, method: Method) -> None:
        self.method = method
        self._producers = {name: node for node in method.graph.nodes for name in node.defines()}
        self._readers: dict[str, list[Node]] = {}
        for node in method.graph.nodes:
            for name in node.refs():
                self._readers.setdefault(name, []).append(node)

    def producer(self, value: Any, op: str | None = None) -> Node | None:
        """The node that computes an argument, if there is one and it calls `op`."""
        node = self._producers.get(value.name) if isinstance(value, Ref) else None
        return node if node is not None and op in (None, node.op) else None

    def readers(self, name: str) -> list[Node]:
        return self._readers.get(name, [])

    def arg(self, node: Node, key: str, *types: type) -> Any:
        value = node.args.get(key)
        if not isinstance(value, types):
            raise Unsupported(f"{node.op} with this kind of {key!r}")
        return value

    def integers(self, node: Node, key: str) -> tuple[int, ...]:
        items = self.arg(node, key, list)
        if not all(isinstance(item, int) for item in items):
            raise Unsupported(f"{node.op} with a {key!r} that is computed")
        return tuple(items)

    def limits(self, node: Node) -> tuple[int, int]:
        return self.arg(node, "quant_min", int), self.arg(node, "quant_max", int)

    def dtype(self, node: Node, key: str, default: DType | None = None) -> DType:
        value = self.arg(node, key, np.dtype, int, type(None))
        if isinstance(value, int):  # ExecuTorch writes a dtype left at its default as an id
            value = SCALAR_TYPES.get(value)
        elif value is None:
            value = default
        if value is None:
            raise Unsupported(f"{node.op} without a known {key!r}")
        dtype: DType = value
        return dtype

    def tensor(self, node: Node, key: str) -> str:
        return str(self.arg(node, key, Ref).name)

    def shape(self, name: str) -> Sequence[object]:
        """Of any tensor, a packed weight too."""
        constant = self.method.constants.get(name)
        return (constant.spec if constant else self.spec(name)).shape

    def spec(self, name: str) -> TensorSpec:
        constant = self.method.constants.get(name)
        spec = constant.spec if constant else self.method.graph.specs.get(name)
        if spec is None or spec.quant is not None:
            raise Unsupported(f"the value {name!r}, which is not a plain tensor")
        return spec

    def constant(self, node: Node, key: str) -> Array | PackedWeight:
        name = self.tensor(node, key)
        if name not in self.method.constants:
            raise Unsupported(f"{node.op} with a {key!r} that is not a constant")
        return self.method.constant(name)

    def array(self, node: Node, key: str) -> Array | None:
        """An optional constant that is not packed."""
        value = None if node.args.get(key) is None else self.constant(node, key)
        if isinstance(value, PackedWeight):
            raise Unsupported(f"{node.op} with a packed {key!r}")
        return value
