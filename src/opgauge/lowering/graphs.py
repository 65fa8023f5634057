"""Reading and making the torch graphs that the lowerings work on."""

import copy
import operator
import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves, tree_map_only

from opgauge.errors import UsageError, one_line

# Out of training, these do nothing.
DROPOUTS = (torch.ops.aten.dropout.default, torch.ops.aten.feature_dropout.default)


def export(
    model: torch.nn.Module, inputs: Sequence[Any], dynamic_shapes: Any = None
) -> ExportedProgram:
    """A copy of `model`, traced in eval mode."""
    if not isinstance(model, torch.nn.Module):
        raise UsageError(f"model must be a torch.nn.Module, not {type(model).__name__}")
    if not isinstance(inputs, tuple | list):
        raise UsageError("example_inputs must be a tuple of the model's inputs, such as (x,)")
    # Copies, or a tensor that is passed twice would be traced as one input.
    inputs = tree_map_only(torch.Tensor, lambda tensor: tensor.detach().clone(), tuple(inputs))
    try:
        model = copy.deepcopy(model)
        if not isinstance(model, GraphModule):  # which has its mode traced in
            model.eval()
        # With gradients on, a model's own no_grad block would be traced as a graph of its own.
        with torch.no_grad(), warnings.catch_warnings():
            # Every nn.GRU gets this one, for a cache of its own that does no harm.
            warnings.filterwarnings("ignore", r"The tensor attributes? \S*\._flat_weights")
            return torch.export.export(model, tuple(inputs), dynamic_shapes=dynamic_shapes)
    except Exception as error:
        raise UsageError(f"torch.export can't trace the model: {one_line(error)}") from error


def arguments(node: Node) -> dict[str, Any]:
    """The arguments of a call of an op, by their names in its schema, with the defaults."""
    parameters = node.target._schema.arguments  # type: ignore[union-attr]
    given = {p.name: value for p, value in zip(parameters, node.args, strict=False)} | node.kwargs
    return {p.name: given.get(p.name, p.default_value) for p in parameters}


def for_each_axis(value: int | Sequence[int], axes: int) -> list[int]:
    """A stride, a padding or the like, for which ATen lets one number stand for all axes."""
    numbers = [value] if isinstance(value, int) else list(value)
    return numbers * axes if len(numbers) == 1 else numbers


def operands_of(node: Node) -> list[Node]:
    """The tensors among a call's positional arguments, in order, and as often as they are given."""
    return [argument for argument in tree_leaves(node.args) if isinstance(argument, Node)]


def constant(module: GraphModule, value: Any) -> torch.Tensor | None:
    """The tensor that `value` reads from `module`, unless it is computed or the graph writes it."""
    if not isinstance(value, Node) or value.op != "get_attr" or _is_written(value):
        return None
    found = operator.attrgetter(str(value.target))(module)
    return found.detach() if isinstance(found, torch.Tensor) else None


def _is_written(node: Node) -> bool:
    """Whether an op changes `node` in place, or a view of it."""
    for user in node.users:
        if user.target is operator.getitem and _is_written(user):
            return True
        for parameter in getattr(getattr(user.target, "_schema", None), "arguments", ()):
            alias = parameter.alias_info
            aliased = alias is not None and arguments(user)[parameter.name] is node
            if aliased and (alias.is_write or _is_written(user)):
                return True
    return False


def fake_of(node: Any) -> torch.Tensor:
    """The fake tensor that says a node's shape, dtype and layout."""
    fake: torch.Tensor = node.meta["val"]
    return fake


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")
