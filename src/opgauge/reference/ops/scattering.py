"""Ops in which several sources may go to one place, and are added or compared there."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opgauge.errors import Unsupported
from opgauge.numerics import sums
from opgauge.numerics.movement import move
from opgauge.numerics.selection import largest, where
from opgauge.numerics.value import Value
from opgauge.package.dtypes import Array
from opgauge.reference.formula import formula
from opgauge.reference.maths import Maths
from opgauge.reference.ops.indexing import reached, subscript, written
from opgauge.reference.ops.views import along

_NEUTRAL = {"sum": 0.0, "mean": 0.0, "prod": 1.0, "amax": -np.inf, "amin": np.inf}


def combined_at(
    m: Maths,
    x: Value,
    source: Value,
    keys: Sequence[Value],
    places: Callable[..., Any],
    reduce: str = "sum",
    include_self: bool = True,
) -> Value:
    """`places` takes the keys of one call, and gives the subscript that the source goes to."""
    labels = np.arange(int(np.prod(x.shape))).reshape(x.shape)
    calls = range(max(len(key.center) for key in keys))
    each = (
        [np.broadcast_to(k.center, (len(calls), *k.shape))[c].astype(k.dtype) for k in keys]
        for c in calls
    )
    most = max(np.bincount(labels[places(*at)].ravel(), minlength=1).max() for at in each)

    def arrivals(own: Array, new: Array, *at: Array) -> Array:
        """For each place its own value, and then what arrives there: [..., 1 + most]."""
        targets = labels[places(*at)]
        order = np.argsort(targets, axis=None, kind="stable")
        ordered, table = targets.ravel()[order], np.zeros((labels.size, 1 + most))
        turn = 1 + np.arange(order.size) - np.searchsorted(ordered, ordered)
        table[:, 0] = own.ravel()
        table[ordered, turn] = np.broadcast_to(new, targets.shape).ravel()[order]
        return table.reshape(*x.shape, -1)

    ones = [x.like(np.full((1, *v.shape), float(n))) for v, n in ((x, include_self), (source, 1))]
    present = move(arrivals, ones, keys).center > 0
    terms = move(arrivals, [x, source], keys).where(~present, _NEUTRAL[reduce])
    if reduce in ("amax", "amin"):
        y = largest(terms) if reduce == "amax" else -largest(-terms)
    elif reduce == "prod":
        y = sums.product(m.loosely_rounded_steps(terms))
    else:
        y = m.sum_in_place(terms)
    if reduce == "mean":
        y = m.partly_rounded(y) / x.like(np.maximum(present.sum(-1, keepdims=True), 1.0))
    y = where(x.like(1.0 * present[..., 1:].any(-1)), y[..., 0], x)
    # Times 1.0 marks it as a fresh result, whose rounding is still to come.
    return y * 1.0 if x.is_float else m.apply("floor", y)


@formula("aten.scatter_reduce", "aten.scatter_add", only={"reduce": _NEUTRAL})
def scatter_reduce(
    m: Maths,
    x: Value,
    dim: int,
    index: Value,
    src: Value,
    reduce: str = "sum",
    include_self: bool = True,
) -> Value:
    source = src[tuple(map(slice, index.shape))]
    return combined_at(m, x, source, [index], lambda at: reached(at, dim), reduce, include_self)


@formula("aten.index_add")
def index_add(m: Maths, x: Value, dim: int, index: Value, source: Value, alpha: float = 1) -> Value:
    scaled = source if alpha == 1 else m.loosely_rounded(source * m.partly_rounded(m.tensor(alpha)))
    return combined_at(m, x, scaled, [index], lambda at: along(x, dim, at))


@formula("aten.index_put")
def index_put(
    m: Maths, x: Value, indices: list[Value | None], values: Value, accumulate: bool = False
) -> Value:
    keys = list(filter(None, indices))
    if not keys:
        raise Unsupported("index_put without indices")
    if accumulate:
        return combined_at(m, x, values, keys, lambda *at: subscript(indices, at))
    return move(lambda a, new, *at: written(a, subscript(indices, at), new), [x, values], keys)
