"""The edits for `accumulator`, `row_accumulator` and `winograd`."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from opgauge.arithmetics.roundings import EITHER_WAY, MODES, format_of
from opgauge.arithmetics.statements import Accumulator
from opgauge.numerics import accumulator, drift, winograd
from opgauge.numerics.accumulator import Adder
from opgauge.numerics.formats import Format
from opgauge.numerics.value import Value
from opgauge.package.dtypes import Array
from opgauge.reference.planning import Step
from opgauge.reference.sites import Edit, Site
from opgauge.reference.weights import Weight


def adder_of(stated: Accumulator, own: Format) -> Adder:
    """Truncation stands for "either way", since the two have the same bound."""
    form, rounding = format_of(stated.format, own), MODES.get(stated.rounding, np.trunc)
    sizes = stated.block, stated.alignment, stated.promote, stated.lanes
    return Adder(form, rounding, *sizes, stated.fused)


def of(stated: Mapping[str, Any], step: Step) -> tuple[list[Edit], list[Edit]]:
    """Those that predict a sum, and those that widen its bound."""
    usual = Accumulator(rounding=EITHER_WAY) if stated.get("rounding") == EITHER_WAY else None
    products = stated.get("accumulator", usual)
    rows = stated.get("row_accumulator", products)
    predicted: list[Edit] = []
    loose: list[Edit] = []
    for at, how in (("dot products", products), ("row sums", rows)):
        if how is not None:
            change = (
                partial(_in_turn, how, step) if how.is_predicted else partial(_in_any_order, how)
            )
            edit = Edit(f"adds up {at} in {how!r}", at, change, lambda site: site.holds_floats)
            (predicted if how.is_predicted else loose).append(edit)
    if stated.get("winograd") and step.op == "aten.convolution":
        loose.append(Edit("convolves by Winograd's method", "dot products", _by_winograd))
    return predicted, loose


def _in_turn(how: Accumulator, step: Step, total: Value, site: Site) -> Value:
    terms = site["terms"]
    x, w = terms.left.value, terms.right.value
    if how.taps != "by rows" and step.op == "aten.convolution":
        order = _order_of_taps(how.taps, step, terms.count)
        x, w = x[..., order], w[..., order]
    adder = adder_of(how, site.scope.format)
    return accumulator.in_turn(adder, x, w, terms.bias, how.bias == "first", total)


def _order_of_taps(taps: str, step: Step, count: int) -> Array:
    """The reference takes the kernel row by row, and all channels at each tap."""
    weight = step.arguments["weight"]
    if not isinstance(weight, Weight) or count % math.prod(weight.shape[2:]):
        return np.arange(count)
    places = np.arange(count).reshape(*weight.shape[2:], -1)
    return (np.moveaxis(places, -1, 0) if taps == "inner" else places.swapaxes(0, -2)).ravel()


def _in_any_order(how: Accumulator, total: Value, site: Site) -> Value:
    own = site.scope.format
    return drift.in_any_order(adder_of(how, own), own, total, site["terms"])


def _by_winograd(total: Value, site: Site) -> Value:
    return winograd.widened(total, site["terms"], site.scope.operands["x"].center)
