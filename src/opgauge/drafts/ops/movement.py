"""The ops that move, compare or pick elements."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opgauge.drafts.drafter import Drafter, spec
from opgauge.package import Ref
from opgauge.package.dtypes import Array

COMPARISONS = ("ne", "le", "lt", "ge")
_BOOL, _INDEX = np.dtype(np.bool_), np.dtype(np.int64)


def _as_floats(d: Drafter, x: Ref) -> Ref:
    unused = dict.fromkeys(["layout", "device", "pin_memory"])
    rest = {"non_blocking": False, "memory_format": None}
    return d.call("aten._to_copy.default", d.shape(x), self=x, dtype=d.dtype, **unused, **rest)


def comparison(d: Drafter, a: Array, b: Array | float) -> Ref:
    first = d.activation(a)
    kind, other = ("Tensor", d.activation(b)) if isinstance(b, np.ndarray) else ("Scalar", b)
    result = spec(_BOOL, np.broadcast_shapes(a.shape, np.shape(b)))
    return _as_floats(d, *d.node(f"aten.{d.op}.{kind}", [result], self=first, other=other))


def pad(
    d: Drafter, x: Array, sides: Sequence[int], value: float = 0.0, mode: str = "constant"
) -> Ref:
    """`sides` has what comes before and after the last axis, then the one before it, and so on.
    The other modes are `reflection` and `replication`."""
    shape = list(x.shape)
    for place, size in enumerate(sides):
        shape[-1 - place // 2] += size
    if mode == "constant":
        op, args = "aten.constant_pad_nd.default", {"pad": list(sides), "value": value}
    else:
        op, args = f"aten.{mode}_pad{len(sides) // 2}d.default", {"padding": list(sides)}
    return d.call(op, shape, self=d.activation(x), **args)


def parts(d: Drafter, x: Ref, sizes: Sequence[int], dim: int) -> list[Ref]:
    shapes = [
        [size if i == dim % len(d.shape(x)) else n for i, n in enumerate(d.shape(x))]
        for size in sizes
    ]
    op, results = "aten.split_with_sizes_copy.default", [spec(d.dtype, shape) for shape in shapes]
    return d.list_node(op, results, self=x, split_sizes=list(sizes), dim=dim)


def split(d: Drafter, x: Array, sizes: Sequence[int], dim: int = 0) -> list[Ref]:
    return parts(d, d.activation(x), sizes, dim)


def repeat_interleave(d: Drafter, x: Array, repeats: int, dim: int) -> Ref:
    shape = [n * repeats if axis == dim % x.ndim else n for axis, n in enumerate(x.shape)]
    args = {"repeats": repeats, "dim": dim, "output_size": None}
    return d.call("aten.repeat_interleave.self_int", shape, self=d.activation(x), **args)


def index_put(
    d: Drafter, x: Array, indices: Sequence[Array | None], values: Array, accumulate: bool = False
) -> Ref:
    return d.call(
        "aten.index_put.default",
        x.shape,
        self=d.activation(x),
        indices=[None if index is None else d.input(index) for index in indices],
        values=d.activation(values),
        accumulate=accumulate,
    )


def topk(d: Drafter, x: Array, k: int, dim: int = -1, largest: bool = True) -> list[Ref]:
    shape = [k if axis == dim % x.ndim else n for axis, n in enumerate(x.shape)]
    results = [spec(d.dtype, shape), spec(_INDEX, shape)]
    args = {"k": k, "dim": dim, "largest": largest, "sorted": True}
    values, indices = d.node("aten.topk.default", results, self=d.activation(x), **args)
    return [values, _as_floats(d, indices)]


OPS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(COMPARISONS, comparison),
    **{op.__name__: op for op in (pad, split, repeat_interleave, index_put, topk)},
}
