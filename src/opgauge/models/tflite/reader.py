"""A `.tflite` file as a model. A node has the name of its first output, since it has no other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from opgauge.engines.helpers.wrapped_model import wrapped
from opgauge.errors import PackageError
from opgauge.models.model import Input, LazyArrays, Model, ModelNode, Translation, distinct
from opgauge.models.tflite.file import ABSENT, CONTROL_FLOW, File, dtype_of, grid_of, numbers
from opgauge.models.tflite.operator import Op, accumulator_units
from opgauge.package import Method
from opgauge.package.dtypes import Array


@dataclass(eq=False)
class TfliteModel(Model):
    file: File = field(kw_only=True, repr=False)
    indices: Mapping[str, int] = field(kw_only=True, repr=False)

    format = "tflite"
    lookups = ("GATHER", "EMBEDDING_LOOKUP", "GATHER_ND")

    def translate(
        self, node: ModelNode, inputs: Sequence[Any], translation: Translation
    ) -> Sequence[Any]:
        return Op(self.file, self.file.graphs[0], node.source, translation).results(inputs)

    def real(self, name: str, array: Array) -> Array:
        grid = grid_of(self.file.graphs[0].tensors[self.indices[name]])
        return array if grid is None else np.asarray((array - grid[1][0]) * np.float64(grid[0][0]))

    def part(
        self, nodes: Sequence[ModelNode], given: Mapping[str, Array], wanted: Sequence[str]
    ) -> Method:
        # A delegate takes an op only if its weights are constants.
        fixed = {self.indices[name]: array for name, array in given.items() if name in self.fixed}
        fed = {name: array for name, array in given.items() if name not in self.fixed}
        inputs, outputs = ([self.indices[name] for name in names] for names in (fed, wanted))
        return wrapped(
            self.file.part([node.source for node in nodes], inputs, outputs, fixed), fed, wanted
        )


def read(path: Path) -> TfliteModel:
    file = File(path)
    graph = file.graphs[0]
    given = ((tensor.name or b"").decode(errors="replace") for tensor in graph.tensors)
    names = distinct(name or f"tensor_{index}" for index, name in enumerate(given))
    tensors = dict(zip(names, graph.tensors, strict=True))

    def named(indices: Any) -> tuple[str, ...]:
        if any(not ABSENT <= index < len(names) for index in numbers(indices)):
            raise PackageError("an operator names a tensor that the file lacks")
        return tuple("" if index == ABSENT else names[index] for index in numbers(indices))

    operators = graph.operators or ()
    titles = distinct(next(iter(named(own.outputs)), "") or file.kind(own) for own in operators)
    nodes = [
        ModelNode(title, file.kind(own), named(own.inputs), named(own.outputs), own)
        for title, own in zip(titles, operators, strict=True)
    ]
    computed = {*named(graph.inputs), *(name for node in nodes for name in node.outputs)}
    stored = {
        name: partial(file.array, tensor)
        for name, tensor in tensors.items()
        if name not in computed
        and (tensor.isVariable or 0 in numbers(tensor.shape) or file.bytes_of(tensor) is not None)
    }
    # A delegate folds the node that widens a weight into its reader, and can't hand out its result.
    widening = [n for n in nodes if n.op == "DEQUANTIZE" and n.inputs[0] in stored]
    folded = {node.outputs[0] for node in widening} - set(named(graph.outputs))
    nodes = [replace(n, role="dequantize") if folded.intersection(n.outputs) else n for n in nodes]
    dtypes = {name: dtype_of(tensor) for name, tensor in tensors.items()}
    others = len(file.graphs) > 1 and not any(node.op in CONTROL_FLOW for node in nodes)
    return TfliteModel(
        path,
        nodes,
        {name: _input(tensors[name]) for name in named(graph.inputs)},
        named(graph.outputs),
        LazyArrays(stored),
        dtypes,
        frozenset(name for name, dtype in dtypes.items() if dtype.kind not in "biufc") | folded,
        [f"Only the first of the file's {len(file.graphs)} subgraphs was audited."] * others
        + _misscaled(nodes, tensors),
        file=file,
        indices={name: index for index, name in enumerate(names)},
    )


def _misscaled(nodes: Sequence[ModelNode], tensors: Mapping[str, Any]) -> list[str]:
    """A fault of the file, which every engine shares."""
    names = []
    for node in nodes:
        units = accumulator_units(node.op, list(map(tensors.get, node.inputs)))
        if units is not None and not np.allclose(*units, rtol=0.01, atol=0):
            names.append(node.name)
    if not names:
        return []
    where = f"{len(names)} of its layers, such as {names[0]}"
    return [f"The file itself looks wrong: in {where}, the bias lacks the scale that kernels use."]


def _input(tensor: Any) -> Input:
    """The file gives a dynamic axis the size 1, which is right for a batch alone."""
    shape, signature = numbers(tensor.shape), numbers(tensor.shapeSignature)
    sizes = tuple("" if size < 0 else size for size in signature or shape)
    return Input(dtype_of(tensor), sizes, is_codes=grid_of(tensor) is not None)
