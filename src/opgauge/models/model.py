"""What every importer gives: nodes in order, constants, and a translation for each node."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias

from opgauge.errors import PackageError
from opgauge.models import limits
from opgauge.package import Method
from opgauge.package.dtypes import Array, DType
from opgauge.package.limits import enforce

# A node that computes a size runs no kernel. The others may be parts of a quantized op.
Role: TypeAlias = Literal["", "size", "quantize", "dequantize", "clamp"]


@dataclass(frozen=True, eq=False)
class ModelNode:
    name: str  # no other node of the model has it
    op: str  # as its format spells it
    inputs: tuple[str, ...]  # all tensors that it reads; "" for one that is left out
    outputs: tuple[str, ...]
    source: Any = field(default=None, repr=False)  # the importer's own form of it
    role: Role = ""


class Input(NamedTuple):
    dtype: DType
    shape: tuple[int | str, ...]  # a dynamic axis has its name, or ""
    is_codes: bool = False  # quantized, so that any value of its dtype is a valid one
    ranked: bool = True  # False if the file does not even tell how many axes it has
    example: tuple[int, ...] | None = None  # the shape that it was exported with


@dataclass
class Translation:
    """What goes between the caller and a node's translation, other than tensors."""

    # A format may leave a kernel several ways to compute an op, each with its own bound.
    way: int = 0
    ways: int = 1
    caveat: str | None = None  # what the engine does, if a node passes only in this way
    # Some ops have two forms: the one with the tightest bound, and one that causes know better.
    for_causes: bool = False
    has_two_forms: bool = False
    unrounded_inputs: bool = False  # whether the kernel had 16-bit inputs before their rounding
    allowed: set[str] = field(default_factory=set)  # causes that the model itself asks for
    only_roughly: str | None = None  # why its results are close, but have no bound

    def choose(self, *caveats: str) -> int:
        """0 for the plain way, or else the number of the other way, from 1."""
        self.ways = max(self.ways, 1 + len(caveats))
        chosen = min(self.way, len(caveats))
        self.caveat = caveats[chosen - 1] if chosen else self.caveat
        return chosen

    def wants_causes(self) -> bool:
        self.has_two_forms = True
        return self.for_causes


class LazyArrays(Mapping[str, Array]):
    """Each is decoded when it is asked for, so that memory follows the largest."""

    def __init__(self, loaders: Mapping[str, Callable[[], Array]]) -> None:
        self._loaders = loaders

    def __getitem__(self, name: str) -> Array:
        return self._loaders[name]()

    def __contains__(self, name: object) -> bool:
        return name in self._loaders

    def __iter__(self) -> Iterator[str]:
        return iter(self._loaders)

    def __len__(self) -> int:
        return len(self._loaders)


@dataclass(eq=False)
class Model(ABC):
    path: Path
    nodes: Sequence[ModelNode]  # in an order that can be run
    inputs: Mapping[str, Input]
    outputs: Sequence[str]
    constants: Mapping[str, Array]
    dtypes: Mapping[str, DType]  # of the tensors for which the file tells it
    untappable: frozenset[str] = frozenset()  # values that are no tensors, such as sequences
    notes: Sequence[str] = ()  # for the report

    format: ClassVar[str]
    lookups: ClassVar[tuple[str, ...]] = ()  # the ops that read a row of a table

    def __post_init__(self) -> None:
        enforce("the graph", len(self.nodes), limits.NODES, "nodes")
        if not self.nodes or not self.outputs:
            raise PackageError("it has no nodes, or no outputs")
        known = {"", *self.inputs, *self.constants}
        for node in self.nodes:
            if missing := [name for name in node.inputs if name not in known]:
                raise PackageError(f"node {node.name!r} reads {missing[0]!r} before it is computed")
            if twice := [n for n in node.outputs if n and n in known and n not in self.constants]:
                raise PackageError(f"the tensor {twice[0]!r} is computed twice")
            known.update(node.outputs)
        if missing := [name for name in self.outputs if name not in known]:
            raise PackageError(f"the output {missing[0]!r} is never computed")

    @cached_property
    def producers(self) -> dict[str, ModelNode]:
        return {name: node for node in self.nodes for name in node.outputs if name}

    @cached_property
    def readers(self) -> dict[str, list[ModelNode]]:
        readers: dict[str, list[ModelNode]] = {}
        for node in self.nodes:
            for name in dict.fromkeys(filter(None, node.inputs)):
                readers.setdefault(name, []).append(node)
        return readers

    @cached_property
    def places(self) -> dict[ModelNode, int]:
        return {node: place for place, node in enumerate(self.nodes)}

    @cached_property
    def fixed(self) -> set[str]:
        """The tensors that depend on no input."""
        fixed = {"", *self.constants}
        for node in self.nodes:
            if node.inputs and fixed.issuperset(node.inputs):
                fixed.update(node.outputs)
        return fixed

    @abstractmethod
    def translate(
        self, node: ModelNode, inputs: Sequence[Any], translation: Translation
    ) -> Sequence[Any]:
        """From a `Tensor` or None for each input to one for each output. Raises Unsupported."""

    def tappable(self) -> set[str]:
        """The tensors that nodes compute, and that an engine can hand out."""
        return self.producers.keys() - self.untappable

    def real(self, name: str, array: Array) -> Array:
        """The values that a tensor stands for, if the format keeps a scale with it."""
        return array

    def inside_integer_kernels(self) -> set[str]:
        """The float tensors that only spell out a quantized op, and that no engine need compute."""
        inside: set[str] = set()
        for node in reversed(self.nodes):
            sources = (self.producers[name] for name in node.inputs if name in self.producers)
            reads_codes = node.role == "clamp" or any(own.role == "dequantize" for own in sources)
            for name in (n for n in node.outputs if n in self.readers and n not in self.outputs):
                is_quantized = all(
                    reader.role == "quantize"
                    or (reader.role == "clamp" and reader.outputs[0] in inside)
                    for reader in self.readers[name]
                )
                if node.role == "dequantize" or (reads_codes and is_quantized):
                    inside.add(name)
        return inside

    def part(
        self, nodes: Sequence[ModelNode], given: Mapping[str, Array], wanted: Sequence[str]
    ) -> Method:
        """Some nodes as a model of their own, for an engine that reads this format.

        The method's inputs are those of `given` that it does not hold as constants.
        """
        raise NotImplementedError


def in_order(nodes: Sequence[ModelNode]) -> list[ModelNode]:
    """Each after those that it reads, and else as they were. Some tools add nodes at the end."""
    producers = {name: node for node in nodes for name in node.outputs if name}
    done: dict[ModelNode, None] = {}
    started, waiting = set[ModelNode](), list(nodes[::-1])
    while waiting:
        if (node := waiting[-1]) in started:  # in a cycle too, which the model then refuses
            done[waiting.pop()] = None
        else:
            started.add(node)
            earlier = (producers[name] for name in node.inputs if name in producers)
            waiting += (other for other in earlier if other not in started)
    return list(done)


def distinct(names: Iterable[str]) -> list[str]:
    """Formats don't ask for unique names, so a repeated one gets a number."""
    taken: dict[str, None] = {}
    counts: dict[str, int] = {}
    for name in names:
        own = name
        while own in taken:
            counts[name] = counts.get(name, 1) + 1
            own = f"{name}#{counts[name]}"
        taken[own] = None
    return list(taken)
