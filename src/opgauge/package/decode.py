"""From the bytes of `program.ptg` to `Method`s, one at a time."""

import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from enum import IntEnum
from typing import Any, TypeVar

from opgauge.errors import PackageError, Unsupported
from opgauge.package import limits, schema
from opgauge.package.dtypes import SCALAR_TYPES, Array, DType
from opgauge.package.flat import FlatBuffer, Memo, Table
from opgauge.package.graph import (
    AffineGroup,
    Codec,
    Constant,
    ConstantKind,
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

_MEMO_SIZE = 20_000
_Enum = TypeVar("_Enum", bound=IntEnum)


class Program:
    """The methods of a program. Only their names are read until one is asked for."""

    def __init__(self, data: memoryview) -> None:
        if bytes(data[4:8]) != schema.IDENTIFIER:
            raise PackageError("program.ptg is not an ExecuTorch native program")
        self._data = data
        self._decoded: set[str] = set()
        self._spent = 0
        self._memo: Memo = {}  # methods share most of their tables
        with _malformed("program.ptg"):
            root = FlatBuffer(data, "its list of methods").root()
            version = root.string(0) or schema.VERSION
            if version.split(".")[0] != "1":
                raise PackageError(f"program version {version!r} is not supported (1.x is)")
            limits.enforce("the program", root.length(1), limits.METHODS, "methods")
            self._positions = dict(root.each(1, lambda table: (table.string(0), table.position)))
            if len(self._positions) != root.length(1):
                raise PackageError("two methods have the same name")
        self.names = tuple(self._positions)
        longest = max(map(len, self.names), default=0)
        limits.enforce("a method's name", longest, limits.NAME_LENGTH, "characters")

    def method(self, name: str, data: Mapping[str, Array]) -> Method:
        if name not in self._positions:
            raise PackageError(f"there is no method {name!r}")
        if len(self._memo) > _MEMO_SIZE:
            self._memo = {}
        buffer = FlatBuffer(self._data, f"method {name!r}", self._memo)
        with _malformed(f"method {name!r}"):
            table = Table(buffer, self._positions[name])
            constants, buffers = dict(table.each(2, _constant)), dict(table.each(4, _buffer))
            write_backs = dict(filter(None, table.each(3, _write_back)))
            graph = _graph(table.table(1), 0)
        if name not in self._decoded:
            self._decoded.add(name)
            self._spent += buffer.spent
        most = limits.DECODED_BYTES + limits.DECODING * len(self._data)
        limits.enforce("what the program decodes to", self._spent, most)
        return Method(name, graph, constants, buffers, write_backs, data)


@contextmanager
def _malformed(what: str) -> Iterator[None]:
    try:
        yield
    except PackageError:
        raise
    except (ValueError, struct.error) as error:
        reason = "an offset points past its end" if isinstance(error, struct.error) else error
        raise PackageError(f"{what} is malformed: {reason}") from error


def _member(kind: type[_Enum], number: int, what: str) -> _Enum:
    """ExecuTorch's schema grows at the ends of its enums and unions, so this is no damage."""
    if number > max(kind):
        raise _newer(what, number)
    return kind(number)


def _newer(what: str, number: int) -> Unsupported:
    return Unsupported(f"it has the {what} {number}, which is newer than this version of opgauge")


def _dtype(table: Table, slot: int) -> DType:
    number = table.number(slot, "b")
    if number not in SCALAR_TYPES:
        raise (
            ValueError("a scalar type is negative") if number < 0 else _newer("scalar type", number)
        )
    return SCALAR_TYPES[number]


def _dim(table: Table) -> int | Dim:
    low, high = table.number(0, "q"), table.number(1, "q", -1)
    if low < 0:
        raise ValueError("a dimension is negative")
    if 0 <= high < low:
        raise ValueError(f"a dimension runs from {low} down to {high}")
    limits.enforce("a tensor", low, limits.DIMENSION, "elements along one axis")
    return low if low == high else Dim(low, None if high < 0 else high)


def _quant(wrapper: Table | None) -> AffineGroup | Codec | None:
    if wrapper is None or not wrapper.number(0, "B"):
        return None
    tag, table = _member(QuantTag, wrapper.number(0, "B"), "quantization tag"), wrapper.table(1)
    if tag is QuantTag.CODEC:
        return Codec(table.string(0))
    zero_point_key = table.string(5) or None
    return AffineGroup(
        scale_key=table.string(0),
        scale_dtype=_dtype(table, 1),
        quant_min=table.number(2, "i"),
        quant_max=table.number(3, "i"),
        group_size=table.number(4, "i"),
        zero_point_key=zero_point_key,
        zero_point_dtype=_dtype(table, 6) if zero_point_key else None,
    )


def _spec(table: Table) -> TensorSpec:
    limits.enforce("a tensor", max(table.length(1), table.length(2)), limits.RANK, "dimensions")
    shape, order = table.each(1, _dim), table.numbers(2, "i")
    if order and sorted(order) != list(range(len(shape))):
        raise ValueError(f"{list(order)} is not an order of {len(shape)} dimensions")
    return TensorSpec(_dtype(table, 0), shape, order, _quant(table.optional_table(3)))


def _value(table: Table) -> tuple[str, TensorSpec]:
    return table.string(0), _spec(table.table(1))


def _constant(table: Table) -> tuple[str, Constant]:
    kind = _member(ConstantKind, table.number(3, "b") or ConstantKind.PARAMETER, "kind of constant")
    spec, mutated = _spec(table.table(2)), table.number(4, "?", False)
    return table.string(0), Constant(table.string(1), spec, kind, mutated)


def _buffer(table: Table) -> tuple[str, str]:
    return table.string(0), table.string(1)


def _write_back(table: Table) -> tuple[str, str] | None:
    return (table.string(0), table.string(2)) if table.number(1, "b") else None


def _argument(wrapper: Table, depth: int) -> Any:
    tag = _member(ArgTag, wrapper.number(0, "B"), "argument tag")
    if tag is ArgTag.NONE:
        return None
    table = wrapper.table(1)
    match tag:
        case ArgTag.TENSOR:
            return Ref(table.string(0))
        case ArgTag.INT | ArgTag.FLOAT | ArgTag.BOOL:
            zero = {ArgTag.INT: 0, ArgTag.FLOAT: 0.0, ArgTag.BOOL: False}[tag]
            name = table.string(1)
            return Ref(name) if name else table.number(0, schema.SCALAR_FORMATS[tag], zero)
        case ArgTag.STRING:
            return table.string(0)
        case ArgTag.DTYPE:
            return _dtype(table, 0)
        case ArgTag.INT_LIST | ArgTag.FLOAT_LIST | ArgTag.BOOL_LIST:
            values = table.numbers(0, schema.LIST_FORMATS[tag])
            names = table.strings(1) or [""] * len(values)
            return [Ref(name) if name else v for v, name in zip(values, names, strict=True)]
        case ArgTag.TENSOR_LIST:
            return [Ref(name) for name in table.strings(0)]
        case ArgTag.OPTIONAL_TENSOR_LIST:
            pairs = zip(table.strings(0), table.numbers(1, "?"), strict=True)
            return [Ref(name) if present else None for name, present in pairs]
    return _graph(table.table(1), depth + 1)


def _named_argument(table: Table, depth: int) -> tuple[str, Any, bool]:
    return table.string(0), _argument(table.table(1), depth), table.number(2, "?", False)


def _output(table: Table) -> Output:
    kind = _member(OutputKind, table.number(2, "b"), "kind of output")
    elements = table.strings(3) if kind is OutputKind.TENSOR_LIST else ()
    return Output(table.string(0), kind, table.string(1) or None, elements)


def _call(table: Table, depth: int) -> Node | None:
    if _member(NodeKind, table.number(1, "b"), "kind of node") is not NodeKind.CALL:
        return None
    args, mutates = {}, []
    for position, (name, value, mutated) in enumerate(table.each(3, _named_argument, depth)):
        key = name or str(position)
        args[key] = value
        if mutated:
            mutates.append(key)
    op = table.string(2).removeprefix(schema.OP_PREFIX)
    return Node(table.string(0), op, args, table.each(4, _output), tuple(mutates))


def _unshared(node: Node) -> Node:
    """An engine that edits the arguments of one node must not change those of others."""
    args = {k: list(value) if isinstance(value, list) else value for k, value in node.args.items()}
    return Node(node.name, node.op, args, node.outputs, node.mutates)


def _graph(table: Table, depth: int) -> Graph:
    limits.enforce("the nesting of a graph", depth, limits.GRAPH_NESTING, "levels")
    limits.enforce("a graph", table.length(0), limits.NODES, "nodes")
    return Graph(
        nodes=tuple(map(_unshared, filter(None, table.each(0, _call, depth)))),
        inputs=table.strings(1),
        outputs=table.strings(2),
        specs=dict(table.each(3, _value)),
    )
