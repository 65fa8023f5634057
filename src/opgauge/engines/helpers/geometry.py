"""Axes and windows, with PyTorch's shorthands and defaults written out."""

from typing import NamedTuple

from opgauge.engines.helpers.operations import Operation
from opgauge.engines.helpers.tensors import Tensor
from opgauge.errors import PackageError
from opgauge.package.dtypes import describe

# Ops whose result is their input's elements, in order, in the shape and dtype that they declare.
RESHAPES = (
    *("view", "reshape", "unsafe_view", "squeeze", "unsqueeze", "flatten", "unflatten"),
    *("clone", "contiguous", "alias", "detach", "to_copy"),
)


POOLS = tuple(
    name.format(axes)
    for name in ("avg_pool{}d", "max_pool{}d", "max_pool{}d_with_indices")
    for axes in (1, 2, 3)
)


class Window(NamedTuple):
    """Of a convolution or a pooling. Each list has an entry for each spatial axis."""

    size: list[int]
    stride: list[int]
    padding: list[int]
    dilation: list[int]
    output_padding: list[int]


def window(op: Operation) -> Window:
    if op.name == "convolution":
        size = list(op.args["weight"].shape[2:])
        axes = len(size)
    else:
        size, axes = op.args["kernel_size"], int(op.name.partition("pool")[2][0])
    given = (
        size,
        op.args["stride"] or size,
        op.args["padding"],
        op.args.get("dilation", [1]),
        op.args.get("output_padding", [0]),
    )
    return Window(*((values * axes)[:axes] for values in given))


def reduced_axes(op: Operation) -> list[int]:
    """No `dim`, or an empty one, stands for all axes."""
    rank, dim = len(op.args["input"].shape), op.args.get("dim")
    axes = [dim] if isinstance(dim, int) else dim or range(rank)
    return [axis % rank for axis in axes if rank]


def permutation(op: Operation) -> list[int]:
    """Of a `permute`, a `transpose` or a `t`."""
    rank = len(op.output.shape)
    if "dims" in op.args:
        return [axis % rank for axis in op.args["dims"]]
    order, first, second = list(range(rank)), op.args.get("dim0", 0), op.args.get("dim1", -1)
    if rank:
        order[first], order[second] = order[second], order[first]
    return order


def require_shape(found: tuple[int, ...], tensor: Tensor) -> None:
    """For an engine that knows shapes before it computes. Only declared sizes meet the limit."""
    if found != tensor.shape:
        declared = describe(tensor.dtype, tensor.shape)
        raise PackageError(f"a value that is declared {declared} has the shape {list(found)}")
