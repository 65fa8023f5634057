"""From `Method`s to the bytes of `program.ptg`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from opgauge.package import schema
from opgauge.package.dtypes import SCALAR_TYPE_IDS, DType
from opgauge.package.flat_writer import FlatWriter, Number
from opgauge.package.graph import (
    AffineGroup,
    Codec,
    Dim,
    Graph,
    Method,
    Node,
    Output,
    OutputKind,
    Ref,
    TensorSpec,
)
from opgauge.package.schema import ArgTag, NodeKind, QuantTag

_COMPUTED_TAGS = {
    OutputKind.INT: ArgTag.INT,
    OutputKind.FLOAT: ArgTag.FLOAT,
    OutputKind.BOOL: ArgTag.BOOL,
}
_BUFFER_WRITE_BACK, _INPUT_WRITE_BACK = 1, 2


def encode_program(methods: Iterable[Method]) -> bytes:
    encoder = _Encoder()
    root = encoder.table(schema.VERSION, encoder.vector(map(encoder.method, methods)))
    encoder.builder.Finish(root, file_identifier=schema.IDENTIFIER)
    return bytes(encoder.builder.Output())


def _dtype(dtype: DType | None) -> Number | None:
    return None if dtype is None else Number("b", SCALAR_TYPE_IDS[dtype])


class _Encoder(FlatWriter):
    def __init__(self) -> None:
        super().__init__()
        self._specs: dict[object, int] = {}  # finding a spec's tables again takes long too

    def method(self, method: Method) -> int:
        constants = [
            self.table(name, c.key, self.spec(c.spec), Number("b", c.kind), Number("?", c.mutated))
            for name, c in method.constants.items()
        ]
        outputs = []
        for name in method.graph.outputs:
            target = method.write_backs.get(name)
            kind = _INPUT_WRITE_BACK if target in method.graph.inputs else _BUFFER_WRITE_BACK
            outputs.append(self.table(name, Number("b", kind) if target else None, target))
        buffers = [self.table(name, key) for name, key in method.zeroed_buffers.items()]
        return self.table(
            method.name,
            self.graph(method.graph, [*method.constants, *method.zeroed_buffers]),
            self.vector(constants) if constants else None,
            self.vector(outputs),
            self.vector(buffers) if buffers else None,
        )

    def graph(self, graph: Graph, bound: Sequence[str] = ()) -> int:
        kinds = {out.name: out.kind for node in graph.nodes for out in node.outputs}
        placeholders = [
            self.table(
                name, Number("b", NodeKind.PLACEHOLDER), None, None, self.outputs([Output(name)])
            )
            for name in (*bound, *graph.inputs)
        ]
        calls = [self.call(node, kinds) for node in graph.nodes]
        returned = [self.table(None, self.argument(Ref(name), kinds)) for name in graph.outputs]
        last = self.table("output", Number("b", NodeKind.OUTPUT), None, self.vector(returned))
        return self.table(
            self.vector([*placeholders, *calls, last]),
            self.vector(graph.inputs),
            self.vector(graph.outputs),
            self.vector([self.table(name, self.spec(s)) for name, s in graph.specs.items()]),
        )

    def call(self, node: Node, kinds: Mapping[str, OutputKind]) -> int:
        args = [
            self.table(
                None if key.isdigit() else key,
                self.argument(value, kinds),
                Number("?", True) if key in node.mutates else None,
            )
            for key, value in node.args.items()
        ]
        # Python's own functions, such as `operator.add` on sizes, are not under `torch.ops`.
        python = node.op.split(".")[0] in ("operator", "_operator", "math", "torch")
        target = node.op if python else schema.OP_PREFIX + node.op
        return self.table(node.name, None, target, self.vector(args), self.outputs(node.outputs))

    def outputs(self, outputs: Iterable[Output]) -> int:
        return self.vector(
            self.table(
                out.name,
                out.alias_of,
                Number("b", out.kind),
                self.vector(out.elements) if out.elements else None,
            )
            for out in outputs
        )

    def spec(self, spec: TensorSpec) -> int:
        key = spec.dtype, tuple(spec.shape), tuple(spec.dim_order), spec.quant
        if key not in self._specs:
            self._specs[key] = self._new_spec(spec)
        return self._specs[key]

    def _new_spec(self, spec: TensorSpec) -> int:
        dims = [size if isinstance(size, Dim) else Dim(size, size) for size in spec.shape]
        sizes = [
            self.table(Number("q", dim.min), None if dim.max is None else Number("q", dim.max))
            for dim in dims
        ]
        order = self.numbers("i", spec.dim_order) if spec.dim_order or not dims else None
        return self.table(_dtype(spec.dtype), self.vector(sizes), order, self.quant(spec.quant))

    def quant(self, quant: AffineGroup | Codec | None) -> int | None:
        if quant is None:
            return None
        if isinstance(quant, Codec):
            return self.table(Number("B", QuantTag.CODEC), self.table(quant.name))
        group = self.table(
            quant.scale_key,
            _dtype(quant.scale_dtype),
            *(Number("i", n) for n in (quant.quant_min, quant.quant_max, quant.group_size)),
            quant.zero_point_key,
            _dtype(quant.zero_point_dtype),
        )
        return self.table(Number("B", QuantTag.AFFINE_GROUP), group)

    def argument(self, value: Any, kinds: Mapping[str, OutputKind]) -> int:
        tag, table = (self.list if isinstance(value, list) else self.single)(value, kinds)
        return self.table(Number("B", tag), table)

    def single(self, value: Any, kinds: Mapping[str, OutputKind]) -> tuple[ArgTag, int]:
        match value:
            case None:
                return ArgTag.NONE, self.table()
            case Ref(name) if kinds.get(name) in _COMPUTED_TAGS:
                return _COMPUTED_TAGS[kinds[name]], self.table(None, name)
            case Ref(name):
                return ArgTag.TENSOR, self.table(name)
            case bool() | int() | float():
                tag = {bool: ArgTag.BOOL, int: ArgTag.INT, float: ArgTag.FLOAT}[type(value)]
                return tag, self.table(Number(schema.SCALAR_FORMATS[tag], value))
            case str():
                return ArgTag.STRING, self.table(value)
            case np.dtype():
                return ArgTag.DTYPE, self.table(_dtype(value))
            case Graph():
                return ArgTag.GRAPH, self.table("body", self.graph(value))
        raise TypeError(f"a package can't hold an argument of type {type(value).__name__}")

    def list(self, items: Sequence[Any], kinds: Mapping[str, OutputKind]) -> tuple[ArgTag, int]:
        names = [item.name if isinstance(item, Ref) else "" for item in items]
        if None in items:
            present = self.numbers("?", [bool(name) for name in names])
            return ArgTag.OPTIONAL_TENSOR_LIST, self.table(self.vector(names), present)
        if any(name and kinds.get(name) not in _COMPUTED_TAGS for name in names):
            return ArgTag.TENSOR_LIST, self.table(self.vector(names))
        values = [0 if name else item for name, item in zip(names, items, strict=True)]
        types = set(map(type, values))
        tag = ArgTag.FLOAT_LIST if float in types else ArgTag.INT_LIST
        tag = ArgTag.BOOL_LIST if types == {bool} else tag
        numbers = self.numbers(schema.LIST_FORMATS[tag], values)
        return tag, self.table(numbers, self.vector(names) if any(names) else None)
