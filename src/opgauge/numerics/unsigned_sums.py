"""An integer kernel's raw sums: of unsigned codes, with the zero point not yet taken off."""

from collections.abc import Callable
from dataclasses import replace

from opgauge.numerics.dot import Terms
from opgauge.numerics.value import Value


def through(change: Callable[[Value], Value], total: Value, terms: Terms) -> Value:
    """`total`, where the raw sums go through `change`. Both sides of `terms` must be codes.

    The zero point's share can be far larger than the result, and so can a rounding of it.
    """
    x, w = terms.left, terms.right
    assert w.codes is not None and w.scales is not None  # noqa: PT018
    unit = x.scales * w.scales.mT
    share = (x.zero_points + 128) * w.codes.sum(-1)[..., None, :]
    center = (total.center - terms.start) / unit + share
    raw = change(Value(center, total.dtype, total.margin / abs(unit), rough=total.rough))
    center = total.center + (raw.center - center) * unit
    return replace(total, center=center, slack=total.slack + raw.slack * abs(unit))
