"""The graph of kernels under construction, and where in it each ATen value lives.

Kernels take and give dense tensors. An ATen value is such a tensor and the order of its axes in
memory, so a permute costs nothing until a kernel needs another order.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from opgauge.lowering.int8.aten import aten
from opgauge.lowering.int8.layout import same_but_for_ones
from opgauge.lowering.int8.ops import kernels

CHANNELS_LAST = (0, 2, 3, 1)


@dataclass(frozen=True)
class Value:
    data: Node | torch.Tensor  # a tensor if it is a constant
    stored: tuple[int, ...]  # the shape of `data`
    shape: tuple[int, ...]  # as ATen sees it
    order: tuple[int, ...]  # the axes of `shape` in memory, outermost first

    @staticmethod
    def of(
        data: Node | torch.Tensor, shape: Sequence[int], order: Sequence[int] | None = None
    ) -> "Value":
        axes = tuple(range(len(shape)) if order is None else order)
        return Value(data, tuple(shape[axis] for axis in axes), tuple(shape), axes)

    @staticmethod
    def leading(values: Sequence["Value"]) -> "Value":
        """The operand whose order the others take, since it would cost the most to copy."""
        return max(values, key=lambda v: (isinstance(v.data, Node), math.prod(v.shape)))

    def resized(self, data: Node | torch.Tensor, axis: int, size: int) -> "Value":
        """`data`, in the order of this value and with another size along one axis."""
        return Value.of(data, (*self.shape[:axis], size, *self.shape[axis + 1 :]), self.order)

    def long_axes(self, order: Sequence[int]) -> list[int]:
        return [axis for axis in order if self.shape[axis] != 1]

    def with_rank(self, rank: int) -> "Value":
        """With axes of one element in front, as broadcasting adds them."""
        extra = rank - len(self.shape)
        order = (*range(extra), *(axis + extra for axis in self.order))
        return replace(self, shape=(1,) * extra + self.shape, order=order)

    def permuted(self, axes: Sequence[int]) -> "Value":
        shape = tuple(self.shape[axis] for axis in axes)
        return replace(self, shape=shape, order=tuple(axes.index(axis) for axis in self.order))


class Builder:
    def __init__(self) -> None:
        self.graph = Graph()
        self.values: dict[Node, Value] = {}
        self._constants = torch.nn.Module()
        self._copies: dict[tuple[Value, tuple[int, ...]], Node] = {}

    def node(self, argument: Any) -> Any:
        if not isinstance(argument, torch.Tensor):
            return argument
        name = f"constant_{len(self._constants._buffers)}"
        self._constants.register_buffer(name, argument.clone(memory_format=torch.contiguous_format))
        return self.graph.get_attr(name)

    def call(self, kernel: Any, *args: Any) -> Node:
        return self.graph.call_function(kernel.default, tuple(map(self.node, args)))

    def view(self, op: Any, data: Node | torch.Tensor, *args: Any) -> Node | torch.Tensor:
        """An ATen view op. Of a constant, that is another constant."""
        if isinstance(data, torch.Tensor):
            viewed: torch.Tensor = op(data, *args)
            return viewed
        return self.graph.call_function(op, (data, *args))

    def finish(self) -> GraphModule:
        self.graph.eliminate_dead_code()
        return GraphModule(self._constants, self.graph)

    def dense(self, value: Value, order: Sequence[int] | None = None) -> Node | torch.Tensor:
        """The value with its axes in `order`, which by default is ATen's own."""
        wanted = Value.of(value.data, value.shape, order)
        if value.long_axes(value.order) == value.long_axes(wanted.order):
            return self._stored_as(value, wanted.stored)
        data = self._stored_as(value, tuple(value.shape[axis] for axis in value.order))
        axes = [value.order.index(axis) for axis in wanted.order]
        if isinstance(data, torch.Tensor):
            return data.permute(axes)
        key = value, wanted.order
        if key not in self._copies:
            self._copies[key] = self.call(kernels.int8_permute, data, axes)
        return self._copies[key]

    def _stored_as(self, value: Value, shape: tuple[int, ...]) -> Node | torch.Tensor:
        if value.stored == shape:
            return value.data
        return self.view(aten.reshape.default, value.data, list(shape))

    def reshaped(self, value: Value, shape: Sequence[int]) -> Value:
        result = Value.of(value.data, shape)
        if not same_but_for_ones(value.shape, shape):
            return replace(result, data=self.dense(value), stored=value.shape)
        old, new = value.long_axes(range(len(value.shape))), result.long_axes(result.order)
        in_memory = (new[old.index(axis)] for axis in value.long_axes(value.order))
        order = tuple(next(in_memory) if axis in new else axis for axis in result.order)
        return replace(result, stored=value.stored, order=order)
