"""The program of a package, as plain data: methods, their graphs and their constants."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Any

from opgauge.errors import PackageError, Unsupported
from opgauge.package.codecs import formats
from opgauge.package.dtypes import F32, Array, DType, describe, is_float
from opgauge.package.encoding.weight import EncodedWeight
from opgauge.package.packed import PackedWeight


@dataclass(frozen=True)
class Dim:
    """A dynamic dimension. `max` is None if it has no upper limit."""

    min: int
    max: int | None

    def __str__(self) -> str:
        return f"{self.min}..{'' if self.max is None else self.max}"

    def admits(self, size: int) -> bool:
        return self.min <= size and (self.max is None or size <= self.max)


@dataclass(frozen=True)
class AffineGroup:
    """Marks a tensor as packed codes with a scale for each group along its last axis."""

    scale_key: str
    scale_dtype: DType
    quant_min: int
    quant_max: int
    group_size: int  # 0: the whole axis
    zero_point_key: str | None = None
    zero_point_dtype: DType | None = None


@dataclass(frozen=True)
class Codec:
    """Marks a tensor as packed by a named codec, such as `gguf:q4_k`."""

    name: str


@dataclass(frozen=True)
class TensorSpec:
    dtype: DType
    shape: tuple[int | Dim, ...]
    dim_order: tuple[int, ...] = ()  # outermost first; empty means contiguous
    quant: AffineGroup | Codec | None = None

    def __str__(self) -> str:
        return describe(self.dtype, self.shape)

    @property
    def least_size(self) -> int:
        """The number of elements, with each dynamic size at its least, and none below 1.

        Exporters give upper limits that no call comes near. And a sum over an empty axis
        gives a tensor as large as the other axes.
        """
        return math.prod((size.min if isinstance(size, Dim) else size) or 1 for size in self.shape)

    def admits(self, array: Array) -> bool:
        if self.quant is not None:
            return True
        return (array.dtype, array.ndim) == (self.dtype, len(self.shape)) and all(
            dim.admits(size) if isinstance(dim, Dim) else dim == size
            for dim, size in zip(self.shape, array.shape, strict=True)
        )


@dataclass(frozen=True)
class Ref:
    """An argument that names another value of the graph: a tensor, or a computed size."""

    name: str


class OutputKind(IntEnum):
    TENSOR = 0
    TENSOR_LIST = 1
    INT = 2
    BOOL = 3
    FLOAT = 4


@dataclass(frozen=True)
class Output:
    name: str
    kind: OutputKind = OutputKind.TENSOR
    alias_of: str | None = None
    elements: tuple[str, ...] = ()  # the names in a TENSOR_LIST


@dataclass(frozen=True)
class Node:
    """One call of an op.

    `args` maps each parameter of the op's schema, in order, to a `Ref`, None, a number, a
    string, a NumPy dtype, a `Graph` or a list of those. Parameters without a name are keyed
    by position ("0", "1").
    """

    name: str
    op: str  # "aten.linear.default"
    args: Mapping[str, Any]
    outputs: tuple[Output, ...]
    mutates: tuple[str, ...] = ()  # keys of `args`

    def refs(self) -> Iterator[str]:
        """The names of the values this node reads."""
        for value in self.args.values():
            for item in value if isinstance(value, list) else [value]:
                if isinstance(item, Ref):
                    yield item.name

    def defines(self) -> Iterator[str]:
        """The names of the values this node computes."""
        for output in self.outputs:
            yield from output.elements if output.kind is OutputKind.TENSOR_LIST else [output.name]


@dataclass(frozen=True)
class Graph:
    nodes: tuple[Node, ...]  # the calls, in an order that can be run
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    specs: Mapping[str, TensorSpec]


class ConstantKind(IntEnum):
    PARAMETER = 1
    BUFFER = 2
    TENSOR = 3


@dataclass(frozen=True)
class Constant:
    key: str  # where its data is stored; methods that share a key share the tensor
    spec: TensorSpec
    kind: ConstantKind = ConstantKind.PARAMETER
    mutated: bool = False


@dataclass(frozen=True)
class Method:
    """One entry point of a package. This is all an engine is given."""

    name: str
    graph: Graph
    constants: Mapping[str, Constant] = field(default_factory=dict)  # by value name
    # Graph state that starts as zeros: value name to the key that methods share it under.
    zeroed_buffers: Mapping[str, str] = field(default_factory=dict)
    # Graph outputs that update a buffer or an input and are not results: name to target.
    write_backs: Mapping[str, str] = field(default_factory=dict)
    data: Mapping[str, Array] = field(default_factory=dict, repr=False, compare=False)  # by key

    @cached_property
    def results(self) -> tuple[str, ...]:
        """The names of the values a call returns."""
        return tuple(name for name in self.graph.outputs if name not in self.write_backs)

    @property
    def stateful(self) -> bool:
        """Whether one call can change what the next returns."""
        return bool(self.zeroed_buffers) or any(c.mutated for c in self.constants.values())

    def constant(self, name: str) -> Array | PackedWeight:
        """The read-only data of the constant called `name` in the graph.

        Raises Unsupported for one that a codec has packed, so that an engine which knows no such
        weights declines them. One that does asks `encoded` first.
        """
        spec, stored = self.constants[name].spec, self._stored(self.constants[name].key)
        where, shape = self._where(name), self._shape(name)
        if isinstance(spec.quant, Codec):
            raise Unsupported(f"weights packed as {spec.quant.name}")
        if spec.quant is not None:
            return self._packed(where, stored, shape, spec.quant)
        if stored.dtype != spec.dtype or stored.size != math.prod(shape):
            found = describe(stored.dtype, stored.shape)
            raise PackageError(f"{where} is declared {spec} but stored as {found}")
        order = spec.dim_order or range(len(shape))
        inverse = sorted(range(len(shape)), key=order.__getitem__)
        return stored.reshape([shape[axis] for axis in order]).transpose(inverse)

    def encoded(self, name: str) -> EncodedWeight | None:
        """The constant called `name`, if a codec has packed it. Raises for an unknown codec."""
        constant = self.constants.get(name)
        if constant is None or not isinstance(codec := constant.spec.quant, Codec):
            return None
        if codec.name not in formats():
            raise Unsupported(f"weights packed as {codec.name}")
        shape = self._shape(name)
        if len(shape) != 2 or not all(shape):
            raise Unsupported(f"weights packed as {codec.name} that are empty, or not a matrix")
        try:
            return formats()[codec.name].weight(self._stored(constant.key), (shape[0], shape[1]))
        except ValueError as error:
            raise PackageError(f"{self._where(name)}: {error}") from error

    def decoded_dtype(self, name: str) -> DType:
        """What a codec's weight is decoded to, which is the dtype of the op that reads it."""
        readers = (node for node in self.graph.nodes if name in node.refs())
        results = (self.graph.specs.get(result) for node in readers for result in node.defines())
        return next((spec.dtype for spec in results if spec and is_float(spec.dtype)), F32)

    def _where(self, name: str) -> str:
        return f"constant {name!r} of method {self.name!r}"

    def _shape(self, name: str) -> tuple[int, ...]:
        declared = self.constants[name].spec.shape
        shape = tuple(size for size in declared if isinstance(size, int))
        if len(shape) != len(declared):
            raise PackageError(f"{self._where(name)} has a dynamic shape")
        return shape

    def _stored(self, key: str) -> Array:
        if key not in self.data:
            raise PackageError(f"method {self.name!r} needs the missing constant {key!r}")
        return self.data[key]

    def _packed(
        self, where: str, stored: Array, shape: tuple[int, ...], quant: AffineGroup
    ) -> PackedWeight:
        zero_points = self._stored(quant.zero_point_key) if quant.zero_point_key else None
        try:
            return PackedWeight.from_stored(
                stored,
                shape,
                self._stored(quant.scale_key),
                zero_points,
                (quant.quant_min, quant.quant_max),
                quant.group_size,
            )
        except ValueError as error:
            raise PackageError(f"{where}: {error}") from error
