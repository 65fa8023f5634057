"""Doing a method's last view, permute and clamp in NumPy, for an engine that has only the op."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from opgauge.engines.helpers.evaluating import Table, evaluator
from opgauge.engines.helpers.operations import (
    DEQUANTIZE,
    QUANTIZE,
    Operation,
    program,
    short_op_name,
)
from opgauge.engines.protocol import Kernel
from opgauge.package import Method
from opgauge.package.dtypes import F32, Array

_MOVES = ("view", "reshape", "permute", "clamp")


def _clamp(input: Array, min: Any = None, max: Any = None) -> Array:
    low, high = (None if end is None else np.array(end, input.dtype) for end in (min, max))
    clamped: Array = np.clip(input, low, high).astype(input.dtype)
    return clamped


def _quantize(
    op: Operation, input: Array, scale: float, zero_point: int, quant_min: int, quant_max: int
) -> Array:
    codes: Array = np.rint(input.astype(F32) * np.float32(1 / scale)) + zero_point
    return codes.clip(quant_min, quant_max).astype(op.output.dtype)


def _dequantize(op: Operation, input: Array, scale: float, zero_point: int, **_: Any) -> Array:
    values: Array = (input.astype(F32) - zero_point) * np.float32(scale)
    return values.astype(op.output.dtype)


_IN_NUMPY: Table = {
    "view": lambda input, size: input.reshape(size),
    "reshape": lambda input, shape: input.reshape(shape),
    "permute": lambda input, dims: input.transpose(dims),
    "clamp": _clamp,
    QUANTIZE: _quantize,
    DEQUANTIZE: _dequantize,
}


def with_host_tail(load: Callable[[Method], Kernel], method: Method) -> Kernel:
    """`load(method)`, but NumPy does the views, permutes and clamps that end the method.

    It does the Q/DQ pairs between those too. The kernel's note says what the engine did not do.
    """
    nodes, start = method.graph.nodes, _start_of_tail(method)
    if start is None:
        return load(method)
    middle = tuple(nodes[start].refs())
    head = replace(method.graph, nodes=nodes[:start], outputs=middle)
    tail = replace(method.graph, nodes=nodes[start:], inputs=middle)
    engine = load(replace(method, graph=head))
    finish = evaluator(program(replace(method, graph=tail), dynamic_shapes=True), _IN_NUMPY)

    def kernel(*inputs: Array) -> list[Array]:
        results = engine(*inputs)
        return finish(*(results if isinstance(results, list | tuple) else [results]))

    names = dict.fromkeys(short_op_name(node.op) for node in nodes[start:])
    note = f"NumPy did the last {', '.join(name for name in names if name in _MOVES)}"
    kernel.note = "; ".join(filter(None, [getattr(engine, "note", None), note]))  # type: ignore[attr-defined]
    return kernel


def _start_of_tail(method: Method) -> int | None:
    """The first move of the chain that ends in the result, if the engine has work before it."""
    nodes, wanted, start = method.graph.nodes, method.results, None
    for number, node in reversed(list(enumerate(nodes))):
        name = short_op_name(node.op)
        if name not in _IN_NUMPY:
            return start
        if tuple(node.defines()) != wanted or len(wanted := tuple(node.refs())) != 1:
            return None
        start = number if name in _MOVES else start
    return None
