"""A method as a torch program again, for the engines that lower one.

torch.fx generates Python from a graph, so every name in it is made up here.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from opgauge.engines.helpers.limits import require_modest
from opgauge.engines.helpers.torch_vetting import vet
from opgauge.engines.protocol import Kernel
from opgauge.engines.torch_ops import argument, resolve
from opgauge.errors import Unsupported
from opgauge.package import Dim, Method, Node, PackedWeight, TensorSpec
from opgauge.package.dtypes import Array
from opgauge.torch_bridge import to_numpy, to_torch, torch_dtype


def rebuild(method: Method) -> torch.fx.GraphModule:
    """Returns a tuple of the method's results. Its constants are buffers."""
    if method.stateful or method.write_backs:
        raise Unsupported("methods that keep state")
    vet(method, example_inputs(method, dynamic=True))
    root, graph = torch.nn.Module(), torch.fx.Graph()
    values = {name: graph.placeholder(f"input{i}") for i, name in enumerate(method.graph.inputs)}
    used = {*method.results, *(name for node in method.graph.nodes for name in node.refs())}

    def buffer(array: Array) -> torch.fx.Node:
        name = f"constant{len(root._buffers)}"
        root.register_buffer(name, to_torch(array))
        return graph.get_attr(name)

    for name in filter(used.__contains__, method.constants):
        constant = method.constant(name)
        values[name] = (
            _decoding(graph, constant, buffer)
            if isinstance(constant, PackedWeight)
            else buffer(constant)
        )
    for node in method.graph.nodes:
        _add_call(graph, node, values)
    graph.output(tuple(values[name] for name in method.results))
    return torch.fx.GraphModule(root, graph)


def as_kernel(module: torch.nn.Module) -> Kernel:
    @torch.no_grad()
    def kernel(*inputs: Array) -> list[Array]:
        return [to_numpy(result) for result in module(*map(to_torch, inputs))]

    return kernel


def example_inputs(method: Method, dynamic: bool = False) -> tuple[torch.Tensor, ...]:
    """A method with dynamic sizes is declined, unless the caller passes `dynamic_shapes` on."""
    if not dynamic and dynamic_shapes(method):
        raise Unsupported("dynamic shapes")
    specs = map(method.graph.specs.__getitem__, method.graph.inputs)
    return tuple(torch.zeros(_largest(spec), dtype=torch_dtype(spec.dtype)) for spec in specs)


def dynamic_shapes(method: Method) -> tuple[dict[int, Any], ...] | None:
    """The argument of `torch.export`. It finds out by itself which sizes are equal."""
    shapes = tuple(
        {
            axis: torch.export.Dim.DYNAMIC(min=size.min, max=size.max)
            for axis, size in enumerate(method.graph.specs[name].shape)
            if isinstance(size, Dim)
        }
        for name in method.graph.inputs
    )
    return shapes if any(shapes) else None


def _largest(spec: TensorSpec) -> list[int]:
    sizes = [size.max if isinstance(size, Dim) else size for size in spec.shape]
    if None in sizes:
        raise Unsupported("a dynamic size with no upper limit")
    shape = [size or 0 for size in sizes]
    require_modest(math.prod(shape))
    return shape


def _decoding(
    graph: torch.fx.Graph, weight: PackedWeight, buffer: Callable[[Array], torch.fx.Node]
) -> torch.fx.Node:
    """The node that torchao puts in front of a quantized weight, and that backends look for."""
    if weight.quant_min < -128 or weight.quant_max > 127:
        raise Unsupported("packed weights whose codes don't fit int8")
    zero_points = weight.zero_points
    args = (
        buffer(weight.codes().astype(np.int8)),
        [1] * (len(weight.shape) - 1) + [weight.group_size],
        buffer(weight.scales),
        buffer(np.zeros(weight.scales.shape, np.int8) if zero_points is None else zero_points),
        torch.int8,
        weight.quant_min,
        weight.quant_max,
    )
    keywords: dict[str, Any] = {"output_dtype": torch_dtype(weight.scales.dtype)}
    return graph.call_function(resolve("torchao.dequantize_affine.default"), args, keywords)


def _add_call(graph: torch.fx.Graph, node: Node, values: dict[str, Any]) -> None:
    op, args, keywords = resolve(node.op), [], {}
    if isinstance(op, torch._ops.OpOverload):
        for parameter in op._schema.arguments:
            value = argument(node.args.get(parameter.name, parameter.default_value), values)
            if parameter.name == "device":
                value = torch.device("cpu")
            if not parameter.kwarg_only:
                args.append(value)
            elif value != parameter.default_value:
                keywords[parameter.name] = value
    else:
        args = [argument(value, values) for value in node.args.values()]
    call = graph.call_function(op, tuple(args), keywords)

    def item(source: torch.fx.Node, index: int) -> torch.fx.Node:
        return graph.call_function(operator.getitem, (source, index))

    several = isinstance(op, torch._ops.OpOverload) and len(op._schema.returns) > 1
    for index, output in enumerate(node.outputs):
        result = values[output.name] = item(call, index) if several else call
        values.update((name, item(result, i)) for i, name in enumerate(output.elements))
