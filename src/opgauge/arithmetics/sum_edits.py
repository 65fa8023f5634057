"""The edits for `accumulator`, `row_accumulator` and `winograd`."""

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
from opgauge.reference.planning import Step
from opgauge.reference.sites import Edit, Site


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
            change = partial(_in_turn if how.is_predicted else _in_any_order, how)
            edit = Edit(f"adds up {at} in {how!r}", at, change, lambda site: site.holds_floats)
            (predicted if how.is_predicted else loose).append(edit)
    if stated.get("winograd") and step.op == "aten.convolution":
        loose.append(Edit("convolves by Winograd's method", "dot products", _by_winograd))
    return predicted, loose


def _in_turn(how: Accumulator, total: Value, site: Site) -> Value:
    adder = adder_of(how, site.scope.format)
    return accumulator.in_turn(adder, how.bias == "first", total, site["terms"])


def _in_any_order(how: Accumulator, total: Value, site: Site) -> Value:
    own = site.scope.format
    return drift.in_any_order(adder_of(how, own), own, total, site["terms"])


def _by_winograd(total: Value, site: Site) -> Value:
    return winograd.widened(total, site["terms"], site.scope.operands["x"].center)
