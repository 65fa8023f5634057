"""Softmax and its relatives, along any axis."""

import numpy as np

from opgauge.numerics.value import Value
from opgauge.reference import open_nan
from opgauge.reference.choices import UNROUNDED
from opgauge.reference.formula import formula
from opgauge.reference.maths import Maths
from opgauge.reference.rows import Rows, axes_of


@formula("aten.softmax", "aten._softmax", "aten._safe_softmax")
def softmax(m: Maths, x: Value, dim: int, weighs_values: bool = False) -> Value:
    axes = m.setting("axes", axes_of(x, dim), rank=x.ndim)
    rows = Rows(m.crop(x, but=axes), axes)
    terms, shift = m.shifted_exp(rows.value)
    numerators = terms
    # A kernel may keep the exponentials in its output, and sum them before or after that.
    # Along an inner axis, PyTorch does so just for the rows that fill no whole vector.
    ways = (UNROUNDED, "after the sum", "before the sum", "some, after the sum")
    way = m.choose("exponentials", ways) if m.is_narrow else UNROUNDED
    if way != UNROUNDED:
        numerators = m.partly_rounded(terms) if "some" in way else terms.rounded(m.scope.format)
        terms = numerators if way == "before the sum" else terms
    total = m.sum_of_exponentials(terms, shift)
    masked = np.isneginf(rows.value.center.max(-1, keepdims=True, initial=-np.inf))
    y = rows.restored(open_nan.as_limit(m, numerators / total, masked))
    # Flash attention rounds the numerators, under a running maximum that we can't know.
    return m.loosely_rounded(m.loosely_rounded(y)) if weighs_values else y


@formula("aten.log_softmax", "aten._log_softmax")
def log_softmax(m: Maths, x: Value, dim: int) -> Value:
    axes = m.setting("axes", axes_of(x, dim), rank=x.ndim)
    rows = Rows(m.crop(x, but=axes), axes)
    e, shift = m.shifted_exp(rows.value)
    total = m.may_round("sum", m.sum_of_exponentials(e, shift))
    logarithm = m.may_round("logarithm", m.apply("log", total))
    return rows.restored(m.deviations(rows.value, shift) - logarithm)


@formula("aten.logsumexp")
def logsumexp(m: Maths, x: Value, dim: list[int], keepdim: bool = False) -> Value:
    rows = Rows(x, axes_of(x, dim))
    e, shift = m.shifted_exp(rows.value)
    if m.is_narrow and m.choose("steps", ("each rounded", UNROUNDED)) != UNROUNDED:
        to = m.scope.format  # PyTorch has no kernel for it, and calls one op after another
        e = m.apply("exp", (rows.value - shift).rounded(to)).rounded(to)
        return rows.reduced(m.apply("log", m.sum(e).rounded(to)).rounded(to) + shift, keepdim)
    return rows.reduced(m.apply("log", m.sum(e)) + shift, keepdim)
