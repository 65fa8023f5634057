"""Ops with several results, as ops with one. Only those have a quantize node right behind them."""

import operator
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeAlias

from torch.fx import Graph

from opgauge.lowering.graphs import arguments, fake_of
from opgauge.lowering.int8.aten import aten

# An op and its arguments; None if that result has no such form.
Call: TypeAlias = tuple[Any, ...] | None
Arguments: TypeAlias = Mapping[str, Any]


def _without_indices(pool: Any, args: Arguments, result: int) -> Call:
    return None if result else (pool, *args.values())


def _adaptive_max_pool(pool: Any, args: Arguments, result: int) -> Call:
    wanted = args["output_size"]
    sizes = list(zip(fake_of(args["self"]).shape[-len(wanted) :], wanted, strict=True))
    if result or any(not count or size % count for size, count in sizes):
        return None
    return pool, args["self"], [size // count for size, count in sizes]


def _batch_norm(args: Arguments, result: int) -> Call:
    *tensors, momentum, eps = args.values()
    return None if result else (aten.batch_norm.default, *tensors, False, momentum, eps, False)


def _piece(args: Arguments, result: int) -> Call:
    if "split_sizes" in args:
        start, size = sum(args["split_sizes"][:result]), args["split_sizes"][result]
    else:
        size = args.get("split_size") or -(
            -fake_of(args["self"]).shape[args["dim"]] // args["chunks"]
        )
        start = result * size
    return aten.slice.Tensor, args["self"], args["dim"], start, start + size


def _section(args: Arguments, result: int) -> Call:
    size, longer = divmod(fake_of(args["self"]).shape[args["dim"]], args["sections"])
    start, end = (number * size + min(number, longer) for number in (result, result + 1))
    return aten.slice.Tensor, args["self"], args["dim"], start, end


def _largest(args: Arguments, result: int) -> Call:
    return None if result else (aten.amax.default, args["self"], [args["dim"]], args["keepdim"])


def _unbound(args: Arguments, result: int) -> Call:
    return aten.select.int, args["self"], args["dim"], result


_BY_SHAPE: dict[Any, Callable[[Arguments, int], Call]] = {
    aten.chunk.default: _piece,
    aten.tensor_split.sections: _section,
    aten.adaptive_max_pool1d.default: partial(_adaptive_max_pool, aten.max_pool1d.default),
    aten.adaptive_max_pool2d.default: partial(_adaptive_max_pool, aten.max_pool2d.default),
}
_FORMS: dict[Any, Callable[[Arguments, int], Call]] = {
    **_BY_SHAPE,
    aten.max.dim: _largest,
    aten.max_pool1d_with_indices.default: partial(_without_indices, aten.max_pool1d.default),
    aten.max_pool2d_with_indices.default: partial(_without_indices, aten.max_pool2d.default),
    aten._native_batch_norm_legit_no_training.default: _batch_norm,
    **dict.fromkeys((aten.split.Tensor, aten.split_copy.Tensor), _piece),
    **dict.fromkeys((aten.split_with_sizes.default, aten.split_with_sizes_copy.default), _piece),
    **dict.fromkeys((aten.unbind.int, aten.unbind_copy.int), _unbound),
}


def needs_shapes(graph: Graph) -> bool:
    """Whether `keep_single_results` will read fake values."""
    return any(node.target in _BY_SHAPE for node in graph.nodes)


def keep_single_results(graph: Graph) -> None:
    """Give each result that is read a node of its own, such as a slice for a piece of a split."""
    for node in list(graph.nodes):
        items = list(node.users)
        if node.target not in _FORMS or any(item.target is not operator.getitem for item in items):
            continue
        form = partial(_FORMS[node.target], arguments(node))
        calls = {item: form(item.args[1]) for item in items if item.users}
        if None in calls.values():
            continue
        for item in items:
            if call := calls.get(item):
                with graph.inserting_before(node):
                    single = graph.call_function(call[0], call[1:])
                item.replace_all_uses_with(single, propagate_meta=True)
            graph.erase_node(item)
        graph.erase_node(node)
