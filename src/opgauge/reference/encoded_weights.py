"""Decoding a weight that is stored in a format of `package/codecs`, with a site at each step."""

from dataclasses import replace
from typing import Any

import numpy as np

from opgauge.numerics.dot import Weights
from opgauge.numerics.formats import F32
from opgauge.numerics.value import Value
from opgauge.package import EncodedWeight
from opgauge.package.dtypes import Array
from opgauge.package.encoding.layout import Role
from opgauge.package.encoding.numbers import Integer
from opgauge.package.encoding.weight import Groups, Rows, in_groups, out_of_groups
from opgauge.reference.choices import ROUNDED, UNROUNDED
from opgauge.reference.maths import Maths
from opgauge.reference.sites import Kind

# The sites. Through them pass a WeightFormat, the codes [rows, K], and all other fields by role.
FORMAT, CODES, PARAMETERS = "weight format", "encoded codes", "weight parameters"

# A 16-bit kernel may decode in its own type. It then rounds the scales, and each step after them.
_IN_STEPS, _WITH_FMA = "each step rounded", "each step rounded, with FMA"
_MODEST = 1 << 22  # weights


def decoded(m: Maths, stored: EncodedWeight, rows: Rows, may_round: bool) -> Weights:
    form = m.setting(FORMAT, stored.format, weight=stored)
    weight = stored if form is stored.format else replace(stored, format=form)
    codes = m.setting(CODES, weight.codes(rows), weight=weight)
    groups, size, k = _groups(m, weight, rows), weight.group_size, weight.shape[1]
    scales, points, minimums = (None if a is None else a[..., None] for a in groups)
    assert scales is not None

    codes, offset = in_groups(codes, size).astype(np.float64), _offset(weight)
    lowest: Any = -offset  # the code that clear bits stand for
    if points is not None:
        codes, lowest = codes - points, -points
    values, added = codes * scales, 0.0 if minimums is None else minimums
    if m.is_edited("unsigned products"):  # a kernel may scale the stored code, and then subtract
        products = replace(m.tensor(values - lowest * scales), rough=True)
        values = m.setting("unsigned products", products).center[0] + lowest * scales
    values = values if minimums is None else values + minimums

    way = _way(m, may_round, minimums is not None)
    if way in (_IN_STEPS, _WITH_FMA):
        narrow = m.scope.format.round
        values = narrow(codes) * narrow(F32.round(scales))
        values = narrow((narrow(values) if way == _IN_STEPS else values) + narrow(np.array(added)))
    facts = {"codes": codes, "scales": scales, "offset": offset, "minimums": added}
    values = m.setting("decoding", values, **facts)
    value = replace(m.tensor(out_of_groups(values, k)), pending=False)
    if way == ROUNDED:
        value = _through_float32(value).rounded(m.scope.format)
    by_call = None if groups.minimums is None else groups.minimums[None]
    lowest = lowest if groups.zero_points is None else -groups.zero_points[None]
    codes = out_of_groups(codes, k)[None]
    return Weights(value, codes, groups.scales[None], offset, by_call, size, lowest)


def _groups(m: Maths, weight: EncodedWeight, rows: Rows) -> Groups:
    """An edit may reach for another row's numbers. Without one, a large table skips those."""
    is_edited = m.is_edited(PARAMETERS, "weight scales", Kind.SCALES)
    if not is_edited and weight.shape[0] * weight.shape[1] > _MODEST:
        m.setting(PARAMETERS, {}, weight=weight)
        groups, rows = weight.groups(rows), slice(None)
    else:
        groups = weight.groups(parameters=m.setting(PARAMETERS, weight.parameters(), weight=weight))
    if Role.SCALE in weight.format.roles:
        scales = m.site("weight scales", groups.scales, Kind.SCALES)
        groups = groups._replace(scales=scales.astype(np.float64))
    if groups.minimums is not None:
        groups = groups._replace(minimums=m.setting("weight minimums", groups.minimums))
    return groups.of_rows(rows)


def _offset(weight: EncodedWeight) -> float:
    """The most by which a stored, unsigned code exceeds its value."""
    codes = weight.format.roles[Role.CODES]
    if Role.ZERO_POINT in weight.format.roles:
        return 2.0**codes.bits - 1
    if not isinstance(codes.number, Integer):
        return 0.0
    return 2.0 ** (codes.bits - 1) if codes.number.signed else float(codes.number.bias)


def _way(m: Maths, may_round: bool, has_minimums: bool) -> str:
    """Without `may_round`, whatever reads the weights does the last rounding."""
    if not m.is_narrow:
        return UNROUNDED
    ways = [ROUNDED] * may_round + [UNROUNDED, _IN_STEPS] + [_WITH_FMA] * has_minimums
    return m.choose("decoded weights", tuple(ways))


def _through_float32(exact: Value) -> Value:
    """A weight that float32 can't hold has been rounded once or twice on its way to 16 bits."""
    if exact.rough:
        return replace(exact, center=F32.round(exact.center))
    inexact = exact.center.astype(np.float32) != exact.center
    error: Array = 2 * exact.unit * np.abs(exact.center) * inexact
    return exact.widened(error) if inexact.any() else exact
