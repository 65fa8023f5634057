"""What a node means. torch runs it, and the recorder's tracer sees which core ops that takes."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from opgauge.engines import torch_ops
from opgauge.errors import OpgaugeError, Unsupported
from opgauge.models import aten
from opgauge.models.pt2.graph import Size, StoredCall
from opgauge.models.tensor import Tensor, call_for_several, constant
from opgauge.package import Method, Node, Output, Ref
from opgauge.package.graph import OutputKind
from opgauge.record.trace import trace
from opgauge.reference.formula import is_known
from opgauge.torch_bridge import to_torch

_OPERATORS = "add sub mul floordiv truediv mod neg eq ne lt le gt ge and_ or_"
_ON_SIZES: dict[str, Callable[..., Any]] = {
    **{f"_operator.{name}": getattr(operator, name) for name in _OPERATORS.split()},
    **{f"math.{name}": getattr(math, name) for name in ("ceil", "floor", "trunc")},
    **{f"torch.sym_{function.__name__}": function for function in (max, min, int, float)},
    "torch.sym_not": operator.not_,
    "torch._sym_sqrt": math.sqrt,
    "_operator.pow": math.pow,
    "aten.sym_size.int": lambda x, axis: x.shape[axis],
    "aten.sym_numel.default": lambda x: x.size,
    "aten.item.default": Tensor.item,
    "aten._local_scalar_dense.default": Tensor.item,
}


def _filled(value: Any, values: Mapping[str, Any], tensors_too: bool) -> Any:
    if isinstance(value, list):
        return [_filled(item, values, tensors_too) for item in value]
    if isinstance(value, Size):
        return values[value.name].item()
    return values[value.name] if tensors_too and isinstance(value, Ref) else value


def size(stored: StoredCall, values: Mapping[str, Tensor]) -> Tensor:
    if stored.op not in _ON_SIZES:
        raise Unsupported("opgauge has no translation of this op")
    number = constant(_ON_SIZES[stored.op](*_filled(list(stored.args.values()), values, True)))
    if number.dtype.hasobject:
        raise Unsupported("a size beyond 64 bits")
    return number


def as_node(stored: StoredCall, values: Mapping[str, Tensor]) -> Node:
    """With its sizes filled in, as the engine `torch` runs it."""
    args = {key: _filled(value, values, False) for key, value in stored.args.items()}
    names = tuple(
        result.name if result else f"unused {n}" for n, result in enumerate(stored.results)
    )
    op: Any = torch_ops.resolve(stored.op)
    if isinstance(op, torch._ops.OpOverload) and isinstance(
        op._schema.returns[0].type, torch.ListType
    ):
        return Node(
            "node", stored.op, args, (Output("all", OutputKind.TENSOR_LIST, elements=names),)
        )
    return Node("node", stored.op, args, tuple(map(Output, names)))


class _OneNode(torch.nn.Module):
    def __init__(self, node: Node, wanted: Sequence[str]) -> None:
        super().__init__()
        self.node, self.wanted, self.reads = node, wanted, list(dict.fromkeys(node.refs()))

    def forward(self, *tensors: torch.Tensor) -> list[torch.Tensor]:
        values = dict(zip(self.reads, tensors, strict=True))
        torch_ops.call(self.node, values)
        return [values[name] for name in self.wanted]


def translated(
    stored: StoredCall, values: Mapping[str, Tensor], wanted: Sequence[str]
) -> list[Tensor]:
    module = _OneNode(as_node(stored, values), wanted)
    given = [values[name] for name in module.reads]
    try:
        method = trace("node", module, [to_torch(x.array) for x in given], {}, is_known).method
    except OpgaugeError as error:
        raise Unsupported(str(error)) from error
    return _replayed(method, given)


def _replayed(method: Method, inputs: Sequence[Tensor]) -> list[Tensor]:
    values = dict(zip(method.graph.inputs, inputs, strict=True))
    values |= {name: Tensor(method.data[own.key]) for name, own in method.constants.items()}
    read = {*method.results, *(name for node in method.graph.nodes for name in node.refs())}
    for node in method.graph.nodes:
        names, is_list = list(node.defines()), node.outputs[0].kind is OutputKind.TENSOR_LIST
        while not is_list and names[-1] not in read:  # a formula may lack what only training needs
            names.pop()
        args = {key: _filled(value, values, True) for key, value in node.args.items()}
        if node.op == "aten.view.default":  # which torch refuses for some strides
            values[names[0]] = aten.reshape(args["self"], args["size"])
            continue
        results = call_for_several(node.op, [method.graph.specs[n].dtype for n in names], **args)
        assert results[0].source is not None
        results[0].source.listed = is_list
        values.update(zip(names, results, strict=True))
    return [values[name] for name in method.results]
