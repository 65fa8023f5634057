"""A GRU, an LSTM or a cell of either as fused ops, one for each stacked layer.

A GRU has one state. An LSTM has two, its hidden state and its cell.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from torch.fx import Node

from opgauge.lowering.w8a32 import ops
from opgauge.lowering.w8a32.layers import CELLS, Declined, aten, stacked_layers


class RecurrentFusion:
    """`call` adds a node to the graph. `codes` gives a weight's constant, and its scale."""

    def __init__(self, call: Callable[..., Node], codes: Callable[[Any], Any]) -> None:
        self._call, self._codes = call, codes

    def fuse(self, layer: Node, args: dict[str, Any]) -> dict[Node, Node]:
        """What takes the place of each of the layer's results."""
        is_one_result = layer.target is aten.gru_cell.default
        if not is_one_result and any(user.target is not operator.getitem for user in layer.users):
            raise Declined("its results are used as one value")
        x, states = args["input"], [args["hx"]] if isinstance(args["hx"], Node) else args["hx"]
        if layer.target in CELLS:  # one step of one layer
            step = self._call(aten.unsqueeze.default, x, 1)
            _, results = self._steps(step, states, *stacked_layers(layer))
        else:
            results = self._stack(x, states, stacked_layers(layer), args["batch_first"])
        if is_one_result:
            return {layer: results[0]}
        return {user: results[user.args[1]] for user in layer.users}  # type: ignore[index]

    def _stack(
        self, x: Node, states: Sequence[Node], stacked: list[list[Any]], batch_first: bool
    ) -> list[Node]:
        """The last layer's outputs, and then each final state, for all layers together."""
        if not batch_first:
            x = self._call(aten.permute.default, x, [1, 0, 2])
        finals = []
        for index, params in enumerate(stacked):
            firsts = [self._call(aten.select.int, state, 0, index) for state in states]
            x, lasts = self._steps(x, firsts, params)
            finals.append(lasts)
        if not batch_first:
            x = self._call(aten.contiguous.default, self._call(aten.permute.default, x, [1, 0, 2]))
        return [x, *(self._call(aten.stack.default, [*own]) for own in zip(*finals, strict=True))]

    def _steps(self, x: Node, states: Sequence[Node], params: list[Any]) -> tuple[Node, list[Node]]:
        """One layer's outputs, and its final states."""
        w_i, w_h, b_i, b_h = map(self._codes, params)
        op, of_states = (ops.GRU, [1]) if len(states) == 1 else (ops.LSTM, [0, 1])
        b_scale = b_h.scale if b_i.node is None else b_i.scale
        result = self._call(op, x, *states, *w_i, *w_h, b_i.node, b_scale, b_h.node)
        planes = [self._call(aten.select.int, result, 0, number) for number in range(2)]
        return planes[0], [self._call(aten.select.int, planes[n], 1, -1) for n in of_states]
