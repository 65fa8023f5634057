"""From a lowered graph to a listing of kernel calls."""

import operator
from typing import Any

import torch
from torch.fx import GraphModule, Node, map_arg
from torch.utils._pytree import tree_leaves

from opgauge.lowering.c import float_calls, int8_calls, movement
from opgauge.lowering.c.listing import Listing, View
from opgauge.lowering.errors import LoweringError, cannot_lower
from opgauge.lowering.graphs import arguments, constant, dtype_name

# The kernels index with int32, and a count of bytes must fit too.
MAX_ELEMENTS = 2**28

_RULES = int8_calls.RULES | float_calls.RULES | movement.RULES


def translate(module: GraphModule, name: str) -> tuple[Listing, list[View], list[View]]:
    """The listing, and the parameters of its function: the inputs and the outputs."""
    listing = Listing(name)
    values: dict[Node, Any] = {}
    inputs: list[View] = []
    for node in module.graph.nodes:
        if node.op == "placeholder":
            values[node] = _result_of(node, f"input{len(inputs)}")
            inputs.append(values[node])
        elif (tensor := constant(module, node)) is not None:
            values[node] = tensor
        elif node.target is torch.ops.aten._assert_tensor_metadata.default:
            continue
        elif node.op == "call_function":
            values[node] = _call(listing, node, values)
        elif node.op != "output" and node.users:
            raise cannot_lower(node, "a C program keeps no state, and calls no module")
    results = tree_leaves(module.graph.output_node().args)
    if not results or not all(isinstance(result, Node) for result in results):
        raise LoweringError("a C program must return tensors, and nothing else")
    outputs = [_output(listing, n, values[n], f"output{i}") for i, n in enumerate(results)]
    return listing, inputs, outputs


def _result_of(node: Node, address: str | None = None) -> View:
    fake = node.meta.get("val")
    if not isinstance(fake, torch.Tensor) or not all(isinstance(size, int) for size in fake.shape):
        raise cannot_lower(node, "C needs every value to be a tensor of a fixed shape")
    if fake.dtype not in (torch.float32, torch.int8, torch.int16):
        raise cannot_lower(node, f"it is {dtype_name(fake.dtype)}, not float32, int8 or int16")
    _check_sizes(node)
    return View.new(fake.dtype, fake.shape, address)


def _output(listing: Listing, node: Node, value: Any, address: str) -> View:
    output = _result_of(node, address)
    if isinstance(value, View) and value.is_whole and value.buffer.address is None:
        value.buffer.address = address  # its kernel writes it where the caller wants it
        return value
    return listing.copy(value, output)


def _call(listing: Listing, node: Node, values: dict[Node, Any]) -> Any:
    op: Any = node.target
    if op is operator.getitem:
        return values[node.all_input_nodes[0]][node.args[1]]
    if not isinstance(op, torch._ops.OpOverload):
        raise cannot_lower(node, "this op has no C kernel")
    args: Any = map_arg(list(arguments(node).values()), values.__getitem__)
    tensors = [arg for arg in tree_leaves(args) if isinstance(arg, View | torch.Tensor)]
    if _is_constant(op, tensors):
        _check_sizes(node)
        return op(*map_arg(node.args, values.__getitem__), **map_arg(node.kwargs, values.get))
    if op._opname.removesuffix("_copy") in movement.VIEWS and op.namespace == "aten":
        _check_sizes(node)
        positional = sum(not parameter.kwarg_only for parameter in op._schema.arguments)
        return movement.viewed(op, *args[:positional])

    rule = _RULES.get(_functional_twin(node))
    if op.namespace == "quantized_decomposed":
        raise cannot_lower(
            node, "C is emitted from a lowered graph, and this one is only quantized"
        )
    if rule is None:
        raise cannot_lower(node, "this op has no C kernel")
    result = _result_of(node)
    if op.namespace == "aten":
        wanted = result.buffer.dtype if op in movement.RULES else torch.float32
        dtypes = {(t.layout if isinstance(t, View) else t).dtype for t in (result, *tensors)}
        if dtypes != {wanted}:
            raise cannot_lower(node, f"its tensors must all be {dtype_name(wanted)}")
    else:
        _check_weights(node, values)
    try:
        return rule(listing, result, *args)
    except LoweringError as error:
        raise cannot_lower(node, str(error)) from None


def _is_constant(op: Any, tensors: list[Any]) -> bool:
    """Such as a GRU's first state. Weights are not dequantized here: that would hide a gap."""
    pure = not op._schema.is_mutable and torch.Tag.nondeterministic_seeded not in op.tags
    return op.namespace == "aten" and pure and not any(isinstance(t, View) for t in tensors)


def _check_sizes(node: Node) -> None:
    for fake in tree_leaves(node.meta.get("val")):
        if isinstance(fake, torch.Tensor) and not 0 < fake.numel() <= MAX_ELEMENTS:
            raise cannot_lower(node, f"it has {fake.numel()} elements, not 1 to {MAX_ELEMENTS}")


def _check_weights(node: Node, values: dict[Node, Any]) -> None:
    for name, source in arguments(node).items():
        is_activation = name in ("x", "a", "b", "input", "inputs", "hidden", "cell")
        if isinstance(source, Node) and not is_activation and isinstance(values[source], View):
            raise cannot_lower(node, f"its {name} must be a constant")


def _functional_twin(node: Node) -> Any:
    """`relu` for `relu_`, if nothing else can see the tensor that it changes."""
    op: Any = node.target
    if not op._schema.is_mutable:
        return op
    source = node.all_input_nodes[0]
    while len(source.users) == 1 and source.op == "call_function":
        if source.target in int8_calls.RULES | float_calls.RULES:  # which make a new tensor
            packet = getattr(torch.ops.aten, op._opname.removesuffix("_"), None)
            return getattr(packet, op._overloadname, None)
        if not source.all_input_nodes:
            break
        source = source.all_input_nodes[0]
    raise cannot_lower(node, "it changes a tensor in place that is used elsewhere")
