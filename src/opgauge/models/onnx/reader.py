"""Opening an `.onnx` file, and cutting parts from it."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import onnx
from onnx import helper, numpy_helper

from opgauge.engines.helpers.wrapped_model import wrapped
from opgauge.errors import PackageError
from opgauge.models import limits
from opgauge.models.model import (
    Input,
    LazyArrays,
    Model,
    ModelNode,
    Role,
    Translation,
    distinct,
    in_order,
)
from opgauge.models.onnx import tensors
from opgauge.models.onnx.operator import Library, outer_names, subgraphs
from opgauge.package import Method
from opgauge.package.dtypes import Array, DType
from opgauge.package.limits import enforce

_MAKE_NO_TENSORS = ("SplitToSequence", "Optional")
_TAKE_ANY_TYPE = ("Identity", "If", "Loop")
_ROLES: dict[str, Role] = {"QuantizeLinear": "quantize", "DequantizeLinear": "dequantize"}
_ROLES |= {"Relu": "clamp", "Clip": "clamp"}
_FLOATS = ("float16", "float32", "float64")
_MOST_SIZES = 64  # an integer vector of up to so many is taken for a shape or for axes


@dataclass(eq=False)
class OnnxModel(Model):
    proto: onnx.ModelProto = field(default_factory=onnx.ModelProto, repr=False)
    stored: Mapping[str, onnx.TensorProto] = field(default_factory=dict, repr=False)

    format = "onnx"
    lookups = ("Gather", "GatherBlockQuantized", "EmbedLayerNormalization")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._library = Library(self.proto, self.path)

    def translate(
        self, node: ModelNode, inputs: Sequence[Any], translation: Translation
    ) -> Sequence[Any]:
        scope = dict(zip(node.inputs, inputs, strict=True))
        return self._library.translate(node.source, scope, translation)

    def part(
        self, nodes: Sequence[ModelNode], given: Mapping[str, Array], wanted: Sequence[str]
    ) -> Method:
        # Engines want shapes and axes as constants, as they are after the model's own folding.
        sizes = {name for name, array in given.items() if _is_sizes(array)}
        fed = {name: array for name, array in given.items() if name not in sizes}
        made = {name for node in nodes for name in node.outputs}
        read = dict.fromkeys(name for node in nodes for name in node.inputs if name not in made)
        model = onnx.ModelProto(ir_version=max(self.proto.ir_version, 4))
        model.opset_import.extend(self.proto.opset_import)
        model.functions.extend(self.proto.functions)
        graph = model.graph
        graph.name = "part"
        graph.node.extend(node.source for node in nodes)
        for name in read:
            if name in sizes:
                graph.initializer.append(numpy_helper.from_array(given[name], name))
            elif name in self.stored:
                graph.initializer.append(self.stored[name])
                graph.initializer[-1].name = name
        for tensor in filter(tensors.is_external, _tensors_in(graph)):
            tensor.CopyFrom(tensors.inlined(tensor, self.path))
        for name, array in fed.items():
            code = helper.np_dtype_to_tensor_dtype(array.dtype)
            graph.input.append(helper.make_tensor_value_info(name, code, array.shape))
        graph.output.extend(map(helper.make_empty_tensor_value_info, wanted))
        return wrapped(model.SerializeToString(), fed, wanted)


def _is_sizes(array: Array) -> bool:
    return array.dtype == "int64" and array.ndim <= 1 and array.size <= _MOST_SIZES


def read(path: Path) -> OnnxModel:
    enforce("the file", path.stat().st_size, limits.ONNX_BYTES)
    proto = onnx.load(path, format="protobuf", load_external_data=False)
    graph = proto.graph
    enforce("the graph", len(graph.node), limits.NODES, "nodes")
    enforce("the graph", len(graph.initializer), limits.TENSORS, "tensors")
    if graph.sparse_initializer:
        raise PackageError("it has sparse initializers, which opgauge does not read")
    for tensor in filter(tensors.is_external, _tensors_in(graph)):
        tensors.locate(tensor, path)
    stored = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            stored[node.output[0]] = node.attribute[0].t
    names = distinct(node.name or next(iter(node.output), "") or "node" for node in graph.node)
    nodes = [
        ModelNode(
            name,
            node.op_type,
            (*node.input, *outer_names(node)),
            tuple(node.output),
            node,
            _ROLES.get(node.op_type, ""),
        )
        for name, node in zip(names, graph.node, strict=True)
    ]
    nodes = in_order(nodes)
    texts = (text for node in nodes for text in (node.name, node.op, *node.inputs, *node.outputs))
    if not all(isinstance(text, str) for text in texts):
        raise PackageError("it has names that are not UTF-8")
    dtypes = _dtypes(proto, stored)
    # NumPy is how engines hand tensors out, and has no int4, float8 or bfloat16 of its own.
    foreign = {
        name
        for name, dtype in dtypes.items()
        if dtype.kind not in "biu" and dtype.name not in _FLOATS
    }
    return OnnxModel(
        path,
        nodes,
        {value.name: _input(value) for value in graph.input if value.name not in stored},
        [value.name for value in graph.output],
        LazyArrays({name: partial(tensors.array_of, own, path) for name, own in stored.items()}),
        dtypes,
        _sequences(nodes) | foreign,
        proto=proto,
        stored=stored,
    )


def _tensors_in(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    for node in graph.node:
        yield from (attribute.t for attribute in node.attribute if attribute.HasField("t"))
        for inner in subgraphs(node):
            yield from _tensors_in(inner)


def _input(value: onnx.ValueInfoProto) -> Input:
    if not value.type.HasField("tensor_type"):
        raise PackageError(f"its input {value.name!r} is no tensor")
    kind = value.type.tensor_type
    dims = kind.shape.dim
    shape = (
        d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else d.dim_param for d in dims
    )
    return Input(tensors.dtype_of(kind.elem_type), tuple(shape), ranked=kind.HasField("shape"))


def _dtypes(proto: onnx.ModelProto, stored: Mapping[str, onnx.TensorProto]) -> dict[str, DType]:
    """ONNX's own inference finds them, in a copy without the weights."""
    light = onnx.ModelProto(ir_version=proto.ir_version, opset_import=proto.opset_import)
    graph = light.graph
    graph.node.extend(n for n in proto.graph.node if not stored.keys() & n.output)
    graph.input.extend(value for value in proto.graph.input if value.name not in stored)
    graph.input.extend(
        helper.make_tensor_value_info(name, own.data_type, None) for name, own in stored.items()
    )
    for value in graph.input:  # without shapes it computes nothing from a file's numbers
        value.type.tensor_type.ClearField("shape")
    values = [*proto.graph.value_info, *proto.graph.output]
    with contextlib.suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        values += onnx.shape_inference.infer_shapes(light).graph.value_info
    codes = {value.name: value.type.tensor_type.elem_type for value in values}
    return {name: tensors.dtype_of(code) for name, code in codes.items() if code}


def _sequences(nodes: Sequence[ModelNode]) -> frozenset[str]:
    found: set[str] = set()
    for node in nodes:
        makes = node.op.startswith("Sequence") and node.op not in ("SequenceAt", "SequenceLength")
        passes = node.op in _TAKE_ANY_TYPE and not found.isdisjoint(node.inputs)
        if makes or passes or node.op in _MAKE_NO_TENSORS:
            found.update(node.outputs)
    return frozenset(found)
