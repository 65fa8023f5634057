"""The largest, the smallest, the middle, and orders."""

from functools import partial

import numpy as np

from opgauge.numerics import selection
from opgauge.numerics.selection import along_rows, largest, place_of_largest, sorting_order
from opgauge.numerics.value import Value
from opgauge.reference import open_nan
from opgauge.reference.formula import formula
from opgauge.reference.maths import Maths
from opgauge.reference.rows import Dims, Rows, axes_of


def _extreme(
    sign: int,
    m: Maths,
    x: Value,
    dim: Dims = None,
    keepdim: bool = False,
    other: Value | None = None,
) -> Value | tuple[Value, Value]:
    if other is not None:
        return (selection.maximum if sign > 0 else selection.minimum)(x, other)
    rows = Rows(x, axes_of(x, dim))
    candidates = m.setting("candidates", rows.value if sign > 0 else -rows.value)
    candidates = open_nan.as_lowest(m, candidates)
    top = largest(candidates)
    places = place_of_largest(candidates)
    return rows.reduced(top if sign > 0 else -top, keepdim), rows.reduced(places, keepdim)


def _place(sign: int, m: Maths, x: Value, dim: int | None = None, keepdim: bool = False) -> Value:
    return _extreme(sign, m, x, dim, keepdim)[1]


for _end, _sign in (("max", 1), ("min", -1)):
    formula(f"aten.{_end}", f"aten.a{_end}")(partial(_extreme, _sign))
    formula(f"aten.arg{_end}")(partial(_place, _sign))


@formula("aten.any")
def any_true(m: Maths, x: Value, dim: Dims = None, keepdim: bool = False) -> Value:
    rows = Rows(selection.truth_of(x), () if dim == [] else axes_of(x, dim))
    return rows.reduced(
        along_rows(lambda a: a.max(-1, keepdims=True, initial=0), rows.value), keepdim
    )


@formula("aten.all")
def all_true(m: Maths, x: Value, dim: Dims = None, keepdim: bool = False) -> Value:
    return selection.negation(any_true(m, selection.negation(selection.truth_of(x)), dim, keepdim))


def _sorted(rows: Value, descending: bool, stable: bool) -> tuple[Value, Value]:
    """NaN counts as the largest."""
    values = along_rows(np.sort, rows)
    if not descending:
        return values, sorting_order(rows, stable)
    return values[..., ::-1], sorting_order((-rows).where(np.isnan(rows.center), -np.inf), stable)


@formula("aten.sort")
def sort(
    m: Maths, x: Value, dim: int = -1, descending: bool = False, stable: bool | None = False
) -> list[Value]:
    rows = Rows(x, axes_of(x, dim))
    return [rows.restored(y) for y in _sorted(rows.value, descending, bool(stable))]


@formula("aten.argsort")
def argsort(
    m: Maths, x: Value, dim: int = -1, descending: bool = False, stable: bool = False
) -> Value:
    return sort(m, x, dim, descending, stable)[1]


@formula("aten.topk", only={"sorted": [True]})
def topk(m: Maths, x: Value, k: int, dim: int = -1, largest: bool = True) -> list[Value]:
    rows = Rows(x, axes_of(x, dim))
    return [rows.resized(y[..., :k]) for y in _sorted(rows.value, largest, stable=False)]


@formula("aten.kthvalue")
def kthvalue(m: Maths, x: Value, k: int, dim: int = -1, keepdim: bool = False) -> list[Value]:
    rows = Rows(x, axes_of(x, dim))
    both = _sorted(rows.value, descending=False, stable=False)
    return [rows.reduced(y[..., k - 1 : k], keepdim) for y in both]


@formula("aten.median")
def median(m: Maths, x: Value, dim: int | None = None, keepdim: bool = False) -> list[Value]:
    """The lower of the two middle elements, or a NaN if the row has one."""
    rows = Rows(x, axes_of(x, dim))
    middle, has_nan = (rows.value.shape[-1] - 1) // 2, np.isnan(rows.value.center).any(-1)
    both = _sorted(rows.value, descending=False, stable=False)
    picks = (y.map(lambda a: np.where(has_nan, a[..., -1], a[..., middle])) for y in both)
    return [rows.reduced(y[..., None], keepdim) for y in picks]
