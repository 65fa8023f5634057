"""Putting a method together node by node, and what a scheme may do to it on the way."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from opgauge.numerics.value import Grid
from opgauge.package import Constant, EncodedWeight, Graph, Method, Node, Output, Ref, TensorSpec
from opgauge.package.dtypes import METHOD_DTYPES, Array, DType
from opgauge.package.graph import ConstantKind, OutputKind

# A grid itself, a change to the calibrated one, or None for the calibrated one as it is.
GridChoice: TypeAlias = Grid | Callable[[Grid], Grid] | None
Shape: TypeAlias = Sequence[int]


class Draft(NamedTuple):
    """A method that no package holds, and the inputs of one call."""

    op: str
    scheme: str
    method: Method
    inputs: list[Array]
    further_inputs: tuple[list[Array], ...] = ()  # of more calls, with the same shapes

    @property
    def calls(self) -> list[list[Array]]:
        return [self.inputs, *self.further_inputs]

    @property
    def package(self) -> str:
        """The name of the catalog's package for methods of its kind."""
        return f"{self.op}_{self.scheme}"


class Codes(NamedTuple):
    """A weight that is already quantized. Its zero points are 0, as in every recorded one."""

    codes: Array  # shaped as the weight
    scales: Array  # one for each group, channel or tensor, as the scheme has them


Weight: TypeAlias = Array | Codes | EncodedWeight


def shape_of(weight: Weight) -> tuple[int, ...]:
    return weight.codes.shape if isinstance(weight, Codes) else weight.shape


def spec(dtype: DType, shape: Shape) -> TensorSpec:
    return TensorSpec(dtype, tuple(map(int, shape)), tuple(range(len(shape))))


@dataclass(frozen=True)
class DraftScheme:
    """How a scheme of the catalog stores an op's operands. This base class leaves them in float."""

    name: str
    ops: tuple[str, ...] | None = None  # None: all
    dtypes: tuple[str, ...] = tuple(METHOD_DTYPES)
    width_step: int = 1  # the last axis of a matrix of weights is a multiple of this
    least_width: int = 0
    calibrated: bool = False  # whether its activations have grids
    code_bits: int = 8  # of such activations
    shortlisted: bool = False  # one of the many that differ in how a weight is stored

    def takes(self, op: str) -> bool:
        return self.ops is None or op in self.ops

    def activation(self, d: "Drafter", x: Ref) -> Ref:
        """What an op reads in place of the input `x`."""
        return x

    def weight(self, d: "Drafter", weight: Weight, name: str = "weight") -> Ref:
        if not isinstance(weight, np.ndarray):
            raise TypeError(f"the scheme {self.name} takes no codes")
        return d.constant(name, d.cast(weight))

    def biases(self, d: "Drafter", biases: dict[str, Array]) -> list[Ref]:
        """Those of one layer, by name: one, or the two of a GRU."""
        return [d.constant(name, d.cast(bias)) for name, bias in biases.items()]

    def layer(self, d: "Drafter", x: Ref, weight: Weight, bias: Array | None) -> dict[str, Any]:
        """The arguments `input`, `weight` and `bias` of a linear or a convolution."""
        return {
            "input": self.activation(d, x),
            "weight": self.weight(d, weight),
            "bias": None if bias is None else self.biases(d, {"bias": bias})[0],
        }

    def result(self, d: "Drafter", y: Ref) -> Ref:
        """What the method returns in place of the op's result `y`."""
        return y


class Drafter:
    """Names its values as the recorder does: `input_0`, `p_weight`, `linear_0`."""

    def __init__(
        self, op: str, scheme: DraftScheme, dtype: str, name: str, grids: Sequence[GridChoice]
    ) -> None:
        self.op, self.scheme, self.dtype = op, scheme, METHOD_DTYPES[dtype]
        self.name, self.grids = f"{name}_{dtype}", grids
        self.inputs: dict[str, Array] = {}
        self.constants: dict[str, Constant] = {}
        self.specs: dict[str, TensorSpec] = {}
        self.nodes: list[Node] = []
        self._data: dict[str, Array] = {}

    def cast(self, values: Array) -> Array:
        """In the method's dtype."""
        with np.errstate(over="ignore"):
            return np.asarray(values).astype(self.dtype)

    def input(self, array: Array) -> Ref:
        name = f"input_{len(self.inputs)}"
        self.inputs[name] = np.asarray(array, order="C")
        self.specs[name] = spec(array.dtype, array.shape)
        return Ref(name)

    def activation(self, values: Array) -> Ref:
        """A float input, as the op reads it."""
        return self.scheme.activation(self, self.input(self.cast(values)))

    def key(self, path: str) -> str:
        """Where the constant of that path in the model is stored."""
        return f"{self.name}.{path}"

    def constant(
        self,
        path: str,
        array: Array,
        kind: ConstantKind = ConstantKind.PARAMETER,
        declared: TensorSpec | None = None,
    ) -> Ref:
        name, key = f"p_{path.replace('.', '_')}", self.key(path)
        self._data[key] = np.asarray(array, order="C")
        self.constants[name] = Constant(key, declared or spec(array.dtype, array.shape), kind)
        return Ref(name)

    def parameter(self, path: str, values: Array | None) -> Ref | None:
        """A float constant that no scheme quantizes."""
        return None if values is None else self.constant(path, self.cast(values))

    def node(self, op: str, results: Sequence[TensorSpec], /, **args: Any) -> list[Ref]:
        name = f"{op.split('.')[1]}_{len(self.nodes)}"
        names = [name] if len(results) == 1 else [f"{name}_{i}" for i in range(len(results))]
        self.specs.update(zip(names, results, strict=True))
        self.nodes.append(Node(name, op, args, tuple(map(Output, names))))
        return list(map(Ref, names))

    def list_node(self, op: str, results: Sequence[TensorSpec], /, **args: Any) -> list[Ref]:
        """For an op whose schema has one result, which is a list of tensors."""
        name = f"{op.split('.')[1].removesuffix('_copy')}_{len(self.nodes)}"
        names = tuple(f"{name}_{number}" for number in range(len(results)))
        self.specs.update(zip(names, results, strict=True))
        listed = Output(name, OutputKind.TENSOR_LIST, elements=names)
        self.nodes.append(Node(name, op, args, (listed,)))
        return list(map(Ref, names))

    def call(self, op: str, shape: Shape, /, **args: Any) -> Ref:
        """A node with one result, in the method's dtype."""
        return self.node(op, [spec(self.dtype, shape)], **args)[0]

    def shape(self, value: Ref) -> tuple[int, ...]:
        return tuple(size for size in self.specs[value.name].shape if isinstance(size, int))

    def so_far(self, results: Sequence[Ref]) -> Method:
        names = tuple(result.name for result in results)
        graph = Graph(tuple(self.nodes), tuple(self.inputs), names, dict(self.specs))
        return Method(self.name, graph, dict(self.constants), data=dict(self._data))

    def finish(self, results: Ref | Sequence[Ref]) -> Draft:
        results = [self.scheme.result(self, results)] if isinstance(results, Ref) else results
        return Draft(self.op, self.scheme.name, self.so_far(results), list(self.inputs.values()))
