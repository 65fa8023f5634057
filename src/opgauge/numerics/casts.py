"""Casts and flushes whose result an arithmetic leaves open, or predicts."""

from dataclasses import replace

import numpy as np

from opgauge.numerics.formats import F32, Format
from opgauge.numerics.value import Value, enclosing, nonzero
from opgauge.package.dtypes import Array


def to_either_neighbour(x: Value, to: Format) -> Value:
    if x.rough:
        return x
    if to.bits >= F32.bits and nonzero(x.sigma):  # so that random errors stay random
        return replace(x.widened(2 * to.roundoff * np.abs(x.center) + x.tiny), pending=False)
    # Float64 may have lost the little that takes a fresh result off a number of the format.
    x = x.held() if to.bits < F32.bits else x.widened(x.pending * 2.0**-52 * np.abs(x.center))
    low, high = x.ends
    if x.pending:  # and so a denormal may be flushed
        low, high = (
            np.where(low < x.tiny, np.minimum(low, 0), low),
            np.where(high > -x.tiny, np.maximum(high, 0), high),
        )
    wide = to.without_overflow()
    y = enclosing(x.center, x.dtype, wide.round(low, np.floor), wide.round(high, np.ceil))
    y = replace(y, slack=np.where(np.isinf(x.margin), np.inf, y.slack))
    return y.where(np.abs(x.center) - x.margin >= 2 * to.largest, x.center * np.inf)


def loosely(x: Value, to: Format) -> Value:
    """Rounded to nearest at some other scale, which can't be reproduced."""
    size, among_denormals = np.abs(x.center), to.ulp(np.zeros(1)) / 2
    return x.widened(to.roundoff * size + np.minimum(among_denormals, size))


def has_denormals(numbers: Array, form: Format) -> bool:
    sizes = np.abs(numbers)
    return bool(((sizes > 0) & (sizes < form.smallest_normal)).any())


def without_denormals(numbers: Array, form: Format) -> Array:
    """The zero keeps the sign, as in hardware, which a division by it shows."""
    return np.where(np.abs(numbers) < form.smallest_normal, np.copysign(0.0, numbers), numbers)


def flushed(x: Value, form: Format, surely: bool) -> Value:
    """With its denormals as zero, or unless `surely` as anything from zero to themselves."""
    if x.rough:
        return replace(x, center=without_denormals(x.center, form)) if surely else x
    small = np.abs(x.center) - x.margin < form.smallest_normal
    if not (small := small & ((x.center != 0) | (x.margin > 0))).any():
        return x
    ends = [without_denormals(end, form) for end in x.ends]
    ends += [] if surely else [*x.ends, 0 * x.center]
    y = enclosing(ends[0], x.dtype, *ends)
    sigma = np.where(small, 0.0, x.sigma) if nonzero(x.sigma) else 0.0
    center, slack = np.where(small, y.center, x.center), np.where(small, y.slack, x.slack)
    return replace(x, center=center, slack=slack, sigma=sigma)
