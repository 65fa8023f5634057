"""Sums, means, variances, norms and scans."""

import math
from dataclasses import replace

from opgauge.numerics import sums
from opgauge.numerics.functions import power
from opgauge.numerics.selection import largest, truth_of
from opgauge.numerics.value import Grid, Value
from opgauge.reference.formula import formula
from opgauge.reference.maths import Maths
from opgauge.reference.rows import Dims, Rows, axes_of


@formula("aten.sum")
def total(m: Maths, x: Value, dim: Dims = None, keepdim: bool = False) -> Value:
    rows = Rows(x, axes_of(x, dim))
    return rows.reduced(m.sum(rows.value), keepdim)


@formula("aten.mean")
def mean(m: Maths, x: Value, dim: Dims = None, keepdim: bool = False) -> Value:
    rows = Rows(x, axes_of(x, dim))
    y, terms = m.mean(rows.value), rows.value.shape[-1]
    if x.grid and x.is_codes and terms:  # an integer kernel scales the sum of the codes down
        y = replace(y, grid=Grid(x.grid.scale / terms, terms=terms))
    return rows.reduced(y, keepdim)


@formula("aten.prod")
def prod(m: Maths, x: Value, dim: Dims = None, keepdim: bool = False) -> Value:
    rows = Rows(x, axes_of(x, dim))
    return rows.reduced(sums.product(m.loosely_rounded_steps(rows.value)), keepdim)


@formula("aten.cumsum")
def cumsum(m: Maths, x: Value, dim: int) -> Value:
    rows = Rows(x, axes_of(x, dim))
    return rows.restored(m.sum(rows.value, running=True))


@formula("aten.cumprod")
def cumprod(m: Maths, x: Value, dim: int) -> Value:
    rows = Rows(x, axes_of(x, dim))
    return rows.restored(sums.product(rows.value, running=True))


@formula("aten.var_mean", "aten.var")
def var_mean(
    m: Maths,
    x: Value,
    dim: Dims = None,
    correction: float | None = None,
    unbiased: bool = True,
    keepdim: bool = False,
) -> tuple[Value, Value]:
    rows = Rows(x, axes_of(x, dim))
    moments = m.moments(rows.value, correction=unbiased if correction is None else correction)
    return rows.reduced(moments.variance, keepdim), rows.reduced(moments.mean, keepdim)


@formula("aten.std_mean", "aten.std")
def std_mean(
    m: Maths,
    x: Value,
    dim: Dims = None,
    correction: float | None = None,
    unbiased: bool = True,
    keepdim: bool = False,
) -> tuple[Value, Value]:
    variance, average = var_mean(m, x, dim, correction, unbiased, keepdim)
    return m.apply("sqrt", variance), average


def p_norm(m: Maths, rows: Value, p: float) -> Value:
    if p == 2:
        return m.apply("sqrt", sums.at_least_zero(m.sum(rows * rows)))
    sizes = m.apply("abs", rows)
    if math.isinf(p):
        return largest(sizes) if p > 0 else -largest(-sizes)
    if p in (0, 1):
        return m.sum(sizes if p else truth_of(sizes))
    return power(m.sum(power(sizes, p)), 1 / p)


@formula("aten.linalg_vector_norm")
def vector_norm(
    m: Maths, x: Value, ord: float = 2, dim: Dims = None, keepdim: bool = False
) -> Value:
    rows = Rows(x, axes_of(x, dim))
    return rows.reduced(p_norm(m, rows.value, ord), keepdim)


@formula("aten.norm")
def norm(m: Maths, x: Value, p: float | None = 2, dim: Dims = None, keepdim: bool = False) -> Value:
    return vector_norm(m, x, 2 if p is None else p, dim, keepdim)
