"""Where a package spells a model otherwise than ExecuTorch's partitioner expects to find it."""

import torch
from torch.fx import GraphModule, Node

aten = torch.ops.aten


def as_xnnpack_expects(module: GraphModule) -> None:
    module.graph.eliminate_dead_code()
    for node in list(module.graph.nodes):
        if node.target is aten.max_pool2d_with_indices.default:
            _drop_unused_indices(module, node)
        elif node.target in (aten.linear.default, aten.convolution.default):
            _decode_bias(module, node)
    module.graph.eliminate_dead_code()
    module.recompile()


def _drop_unused_indices(module: GraphModule, pool: Node) -> None:
    """A package holds the core op, and XNNPACK takes only the one that a model calls."""
    if [user.args[1:] for user in pool.users] == [(0,)]:
        (values,), pool.target = pool.users, aten.max_pool2d.default
        values.replace_all_uses_with(pool)
        module.graph.erase_node(values)


def _decode_bias(module: GraphModule, layer: Node) -> None:
    """The backend takes only a float bias, which it turns into int32 codes itself."""
    bias = layer.args[2]
    if not isinstance(bias, Node) or not str(bias.target).startswith("quantized_decomposed.deq"):
        return
    if all(source.op == "get_attr" for source in bias.all_input_nodes):
        args, keywords = torch.fx.map_arg(
            (bias.args, bias.kwargs), lambda source: module.get_buffer(str(source.target))
        )
        module.register_buffer(f"{layer.name}_bias", bias.target(*args, **keywords))  # type: ignore[operator]
        with module.graph.inserting_before(layer):
            layer.update_arg(2, module.graph.get_attr(f"{layer.name}_bias"))
