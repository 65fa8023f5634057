"""A method as an ONNX model, node by node."""

import math
import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import ml_dtypes
import numpy as np
import onnx
from onnx import helper, numpy_helper

from opgauge.discovery import declared
from opgauge.engines.helpers.limits import require_modest
from opgauge.engines.helpers.tensors import QuantizedConstant, constant_value
from opgauge.errors import Unsupported
from opgauge.package import Method, Node, Ref, TensorSpec
from opgauge.package.dtypes import Array, DType
from opgauge.reference.graph_view import GraphView

_OPSET = 23
# A view op is spelled `<op>_copy` where its result can't be an alias.
_VIEW_COPY = re.compile(r"^(aten\.(?!index_copy|_to_copy)\w+)_copy\.")
# An op that works in place is spelled `<op>_`, and has the values of the plain one.
_IN_PLACE = re.compile(r"^(aten\.\w*[^_])_\.")
_SHAPE_LENGTH = 128  # a longer constant is data, which inference has no use for

Operand = str | Ref | Array  # an ONNX value, a value of the method, or a new constant
Translation = Callable[["Translator", Node], list[str]]


@cache
def translations() -> dict[str, Translation]:
    return dict(declared("opgauge.engines.helpers.onnx_model.ops", "TRANSLATIONS"))


def _model(nodes: list[onnx.NodeProto], *values: Any) -> onnx.ModelProto:
    """`values` are the inputs, the outputs and the constants."""
    graph = helper.make_graph(nodes, "method", *values)
    versions = {node.domain: 1 for node in nodes} | {"": _OPSET}
    opsets = [helper.make_opsetid(*pair) for pair in versions.items()]
    return helper.make_model(graph, opset_imports=opsets, ir_version=11)


def _check_sizes(
    nodes: list[onnx.NodeProto],
    inputs: list[onnx.ValueInfoProto],
    constants: list[onnx.TensorProto],
) -> None:
    """By ONNX's own inference, as the shapes that a package declares may be false."""
    shapes = [constant for constant in constants if math.prod(constant.dims) <= _SHAPE_LENGTH]
    weights = [
        helper.make_tensor_value_info(constant.name, constant.data_type, constant.dims)
        for constant in constants
        if math.prod(constant.dims) > _SHAPE_LENGTH
    ]
    inferred = onnx.shape_inference.infer_shapes(_model(nodes, [*inputs, *weights], [], shapes))
    sizes = (value.type.tensor_type.shape.dim for value in inferred.graph.value_info)
    require_modest(max((math.prod(d.dim_value or 1 for d in dims) for dims in sizes), default=0))


class Translator:
    """ONNX names are made up here, so that nothing from the package reaches the runtime.

    `kernels` are a runtime's own translations, which take the place of the plain ones.
    """

    def __init__(self, method: Method, kernels: Mapping[str, Translation] | None = None) -> None:
        if method.stateful:
            raise Unsupported("methods that keep state")
        self.method, self._known = method, {**translations(), **(kernels or {})}
        self.view = GraphView(method)
        self.notes: list[str] = []  # on the kernels that were chosen, for the result
        self._nodes: list[onnx.NodeProto] = []
        self._initializers: list[onnx.TensorProto] = []
        self._names = {name: f"input{i}" for i, name in enumerate(method.graph.inputs)}
        self._declined: dict[str, str] = {}  # why a value has no name

    def model(self) -> onnx.ModelProto:
        for node in self.method.graph.nodes:
            self._translate(node)
        graph, results = self.method.graph, self.method.results
        inputs = [self._describe(name, self._names[name]) for name in graph.inputs]
        # An ONNX output can't be an input, a constant or another output.
        outputs = [self._describe(name, self.op("Identity", Ref(name))) for name in results]
        # A kernel that stands for several nodes leaves their own translations unused.
        used = {output.name for output in outputs}
        for made in reversed(self._nodes):
            used.update(made.input if used.intersection(made.output) else ())
        nodes = [made for made in self._nodes if used.intersection(made.output)]
        constants = [constant for constant in self._initializers if constant.name in used]
        _check_sizes(nodes, inputs, constants)
        return _model(nodes, inputs, outputs, constants)

    def _translate(self, node: Node) -> None:
        """What has no translation is an error only once it is read: a later op may take it over."""
        known, plain = self._known, _IN_PLACE.sub(r"\1.", node.op)
        translation = known.get(plain) or known.get(_VIEW_COPY.sub(r"\1.", plain))
        if translation is None:
            raise Unsupported(f"{node.op} has no translation to ONNX")
        names, reason = list(node.defines()), f"the further outputs of {node.op}"
        try:
            self._names.update(zip(names, translation(self, node), strict=False))
        except Unsupported as declined:
            reason = str(declined)
        self._declined.update((name, reason) for name in names if name not in self._names)

    def _describe(self, name: str, onnx_name: str) -> onnx.ValueInfoProto:
        spec = self._spec(name)
        shape = [size if isinstance(size, int) else None for size in spec.shape]
        kind = helper.np_dtype_to_tensor_dtype(spec.dtype)
        return helper.make_tensor_value_info(onnx_name, kind, shape)

    def _spec(self, name: str) -> TensorSpec:
        constant = self.method.constants.get(name)
        return constant.spec if constant else self.method.graph.specs[name]

    def _name(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        if isinstance(operand, Ref):
            if operand.name in self._declined:
                raise Unsupported(self._declined[operand.name])
            if operand.name not in self._names:
                self._names[operand.name] = self._constant(operand)
            return self._names[operand.name]
        name = f"constant{len(self._initializers)}"
        self._initializers.append(numpy_helper.from_array(operand, name))
        return name

    def _constant(self, ref: Ref) -> str:
        value = constant_value(ref, self.view)
        if value is None:
            raise Unsupported(f"the value {ref.name!r}, which is no tensor")
        return (
            self.dequantized(value) if isinstance(value, QuantizedConstant) else self._name(value)
        )

    def dequantized(self, weight: QuantizedConstant) -> str:
        """A DequantizeLinear of int4 or int8 codes, in blocks if the rows have groups."""
        if weight.codes.dtype != np.int8 or weight.codes.ndim != 2:
            raise Unsupported("quantized weights that are not a matrix of int4 or int8")
        kind = ml_dtypes.int4 if weight.limits == (-8, 7) else np.int8
        scales, points = weight.scales.astype(weight.dtype), weight.zero_points.astype(kind)
        layout = {"axis": 1, "block_size": weight.group_size}
        if weight.per != "group":
            scales, points, layout = scales[:, 0], points[:, 0], {"axis": 0}
        return self.op("DequantizeLinear", weight.codes.astype(kind), scales, points, **layout)

    def op(self, kind: str, *operands: Operand, **attributes: Any) -> str:
        return self.several(1, kind, *operands, **attributes)[0]

    def several(self, count: int, kind: str, *operands: Operand, **attributes: Any) -> list[str]:
        """An op with `count` outputs."""
        names = [f"value{len(self._nodes)}_{number}" for number in range(count)]
        inputs = list(map(self._name, operands))
        self._nodes.append(helper.make_node(kind, inputs, names, **attributes))
        return names

    def producer(self, value: Any) -> Node | None:
        return self.view.producer(value)

    def cast(self, operand: Operand, dtype: DType) -> str:
        return self.op("Cast", operand, to=helper.np_dtype_to_tensor_dtype(dtype))

    def dtype(self, name: str) -> DType:
        return self._spec(name).dtype

    def shape(self, name: str) -> tuple[int, ...]:
        sizes = tuple(size for size in self._spec(name).shape if isinstance(size, int))
        if sizes != self._spec(name).shape:
            raise Unsupported("dynamic shapes")
        return sizes

    def result_dtype(self, node: Node, number: int = 0) -> DType:
        return self.dtype(node.outputs[number].name)

    def rows(self, operand: Operand) -> str:
        return self.op("Flatten", operand, axis=-1)

    def vector(self, operand: Operand, dtype: DType) -> str:
        return self.op("Reshape", self.cast(operand, dtype), np.array([-1]))
