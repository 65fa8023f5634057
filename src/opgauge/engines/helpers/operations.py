"""A method as a list of operations, which look the same whatever the scheme.

In a package, an int4 weight is a packed constant, an int8 one is a dequantize node, and dynamic
quantization is three more nodes. Here each is an argument of the one `linear`.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

from opgauge.engines.helpers.limits import require_modest
from opgauge.engines.helpers.tensors import (
    DynamicQuantization,
    Quantization,
    Tensor,
    constant_value,
)
from opgauge.errors import Unsupported
from opgauge.package import Graph, Method, Node, Ref
from opgauge.reference.graph_view import GraphView
from opgauge.reference.patterns import rewritten
from opgauge.reference.planning import check_in_place

QUANTIZE, DEQUANTIZE = "quantize_per_tensor", "dequantize_per_tensor"
_OP = re.compile(
    r"(?:aten|native|opgauge|quantized_decomposed|torchao)\._?(?:native_)?(\w+?)_?\.\w+"
)
_TRUE_COPIES = ("index_copy", "to_copy")  # any other `<op>_copy` is the view op of that name


@dataclass(frozen=True, eq=False)
class Operation:
    """`args` has the parameters of the op's schema, with `self` renamed to `input`.

    A value is a `Tensor`, an array, a `QuantizedConstant`, an `EncodedWeight` if `schemes` asked
    for it, a plain setting, or a list of those.
    A linear that quantizes its input as it runs has the further argument `dynamic`.
    """

    name: str  # such as "linear"; see `short_op_name`
    args: Mapping[str, Any]
    outputs: tuple[Tensor, ...]  # up to the last one that is read

    @property
    def output(self) -> Tensor:
        return self.outputs[0]

    def tensors(self) -> Iterator[Tensor]:
        """The arguments that are not known until the method runs."""
        for value in self.args.values():
            items = value if isinstance(value, list) else [value]
            yield from (item for item in items if isinstance(item, Tensor))


@dataclass(frozen=True, eq=False)
class Program:
    inputs: tuple[Tensor, ...]
    operations: tuple[Operation, ...]  # in an order that can be run
    results: tuple[Tensor, ...]


def short_op_name(op: str) -> str:
    """`aten._softmax.default` is `softmax`, `aten.relu_.default` is `relu`, and so on."""
    if (match := _OP.fullmatch(op)) is None:
        return op
    return match[1] if match[1] in _TRUE_COPIES else match[1].removesuffix("_copy")


def program(
    method: Method,
    *,
    fold: bool | Callable[[Operation], bool] = False,
    dynamic_shapes: bool = False,
    schemes: Collection[str] = (),
) -> Program:
    """Raises Unsupported for state, control flow and, unless asked, dynamic shapes.

    The schemes of weight formats and `onnx_dynamic` are declined too, so that no adapter takes one
    for something else, unless a glob in `schemes` matches them: `["gguf_*", "nf4"]`.

    With `fold`, an op between dequantize and quantize nodes becomes one operation from codes to
    codes, whose tensors have a `quantization`. If `fold` is a function, it is shown each such
    operation, and those that it refuses stay float ops between their DQs and their Q.
    """
    if method.stateful or method.write_backs:
        raise Unsupported("methods that keep state")
    require_modest(sum(spec.least_size for spec in method.graph.specs.values()))
    view, needed = GraphView(method), set(method.results)
    if not all(view.producer(Ref(name)) for name in needed):
        raise Unsupported("results that no op computes")
    operations = []
    # Backwards, so that a node which a later one takes in is left out.
    for node in reversed(method.graph.nodes):
        if node.mutates:
            check_in_place(node, view)
        if needed.intersection(node.defines()):
            operations.append(_operation(node, view, needed, schemes))
            needed.update(tensor.name for tensor in operations[-1].tensors())
    inputs, results = (
        tuple(_tensor(name, view) for name in names)
        for names in (method.graph.inputs, method.results)
    )
    computed = (tensor for operation in operations for tensor in operation.outputs)
    if not dynamic_shapes and any(-1 in tensor.shape for tensor in (*inputs, *computed)):
        raise Unsupported("dynamic shapes")
    whole = Program(inputs, tuple(reversed(operations)), results)
    return _folded(whole, fold if callable(fold) else lambda op: True) if fold else whole


def _require(scheme: str, schemes: Collection[str]) -> None:
    if not any(fnmatchcase(scheme, glob) for glob in schemes):
        raise Unsupported(f"the scheme {scheme}")


def _operation(
    node: Node, view: GraphView, needed: set[str], schemes: Collection[str]
) -> Operation:
    if node.op == "aten.linear.default":
        node = rewritten(node, view)
    args = {
        "input" if key == "self" else key: _argument(value, view, schemes)
        for key, value in node.args.items()
    }
    if quantizer := args.pop("quantizer", None):
        args["dynamic"] = DynamicQuantization(quantizer.limits, quantizer.floor)
        if quantizer.block == 0:
            _require("onnx_dynamic", schemes)
            args["dynamic"] = replace(args["dynamic"], per="tensor")
    names = list(node.defines())
    last = max(number for number, name in enumerate(names) if name in needed)
    outputs = tuple(_tensor(name, view) for name in names[: last + 1])
    return Operation(short_op_name(node.op), args, outputs)


def _argument(value: Any, view: GraphView, schemes: Collection[str]) -> Any:
    if isinstance(value, Graph):
        raise Unsupported("control flow")
    if isinstance(value, list):
        return [_argument(item, view, schemes) for item in value]
    if not isinstance(value, Ref):
        return value
    if encoded := view.method.encoded(value.name):
        _require(encoded.format.scheme, schemes)
        return encoded
    constant = constant_value(value, view)
    return _tensor(value.name, view) if constant is None else constant


def _tensor(name: str, view: GraphView) -> Tensor:
    if name not in view.method.graph.specs:
        raise Unsupported("sizes that are computed")
    spec = view.spec(name)
    return Tensor(name, spec.dtype, tuple(n if isinstance(n, int) else -1 for n in spec.shape))


def quantization_of(operation: Operation) -> Quantization:
    """The parameters of a `quantize_per_tensor` or a `dequantize_per_tensor`."""
    scale, zero_point = operation.args["scale"], operation.args["zero_point"]
    if not isinstance(scale, float | int) or not isinstance(zero_point, int):
        raise Unsupported(f"{operation.name} with parameters that are tensors")
    limits = operation.args["quant_min"], operation.args["quant_max"]
    return Quantization(scale, zero_point, limits)


def _folded(whole: Program, wanted: Callable[[Operation], bool]) -> Program:
    """First each Q and DQ marks its codes. Then each op takes in the DQs before it and its Q."""
    marked = [_with_marked_codes(operation) for operation in whole.operations]
    codes = {op.output.name: op.args["input"] for op in marked if op.name == DEQUANTIZE}
    readers: dict[str, list[Operation]] = {}
    for operation in marked:
        for tensor in operation.tensors():
            readers.setdefault(tensor.name, []).append(operation)
    needed = {tensor.name for tensor in whole.results}

    def coded(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(coded, value))
        return codes.get(value.name, value) if isinstance(value, Tensor) else value

    folded, taken_in = [], set()
    for op in marked:
        after = readers.get(op.output.name, [])
        floats = [tensor for tensor in op.tensors() if tensor.dtype == op.output.dtype]
        if (
            op.name not in (QUANTIZE, DEQUANTIZE)
            and (len(op.outputs), [reader.name for reader in after]) == (1, [QUANTIZE])
            and op.output.name not in needed
            and floats
            and all(tensor.name in codes for tensor in floats)
        ):
            args = {key: coded(value) for key, value in op.args.items()}
            if wanted(on_codes := Operation(op.name, args, after[0].outputs)):
                taken_in.add(after[0])
                op = on_codes
        folded.append(op)
    kept = []
    for op in reversed(folded):
        if op not in taken_in and needed.intersection(tensor.name for tensor in op.outputs):
            kept.append(op)
            needed.update(tensor.name for tensor in op.tensors())
    return replace(whole, operations=tuple(reversed(kept)))


def _with_marked_codes(op: Operation) -> Operation:
    if op.name == QUANTIZE:
        return replace(op, outputs=(replace(op.output, quantization=quantization_of(op)),))
    if op.name == DEQUANTIZE and isinstance(op.args["input"], Tensor):
        codes = replace(op.args["input"], quantization=quantization_of(op))
        return replace(op, args={**op.args, "input": codes})
    return op
