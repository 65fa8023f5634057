"""The edits for `round`, `flush` and `may_flush`."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from opgauge.arithmetics import places
from opgauge.arithmetics.roundings import DTYPE, EITHER_WAY, LOOSELY, MODES, Cast, Casts, format_of
from opgauge.numerics import casts, pairs, stepwise, unsigned_sums
from opgauge.numerics.formats import F32, Format
from opgauge.numerics.functions import Function
from opgauge.numerics.value import Value
from opgauge.reference.planning import Step
from opgauge.reference.sites import Edit, Kind, Site

_SCALES = ("scales", "bias_scales", "minimums")


@dataclass(frozen=True)
class Passage:
    """What happens to a value at one place."""

    casts: Casts
    flushes: bool
    may_flush: bool
    is_stored: bool = True  # in the dtype, unless it is rounded; other values are in float32

    def __call__(self, x: Value, own: Format) -> Value:
        form = own if self.is_stored or own.bits > F32.bits else F32
        for name, mode in self.casts:
            form = format_of(name, own)
            if mode == EITHER_WAY:
                x = casts.to_either_neighbour(x, form)
            else:
                x = casts.loosely(x, form) if mode == LOOSELY else x.rounded(form, MODES[mode])
        if self.flushes and x.pending and form.bits < F32.bits:
            x = x.rounded(form)  # what rounds up to a normal number is kept
        return casts.flushed(x, form, self.flushes) if self.flushes or self.may_flush else x


def _passages(stated: Mapping[str, Any]) -> dict[str, Passage]:
    flushed, maybe = (
        {place for name in stated.get(key, ()) for place in places.members(name)}
        for key in ("flush", "may_flush")
    )
    casts = {place: stated.get(f"round.{place}", ()) for place in places.PLACES}
    if stated.get("rounding") == EITHER_WAY:
        casts["outputs"] = casts["outputs"] or (Cast(DTYPE, EITHER_WAY),)
    for operand in ("queries", "keys"):  # a kernel that scales them first rounds them only then
        casts[operand] = () if casts[f"scaled_{operand}"] else casts[operand]
    return {
        place: Passage(own, place in flushed, place in maybe, place in places.STORED)
        for place, own in casts.items()
        if own or place in flushed or place in maybe
    }


def of(stated: Mapping[str, Any], step: Step) -> Iterator[Edit]:
    is_attention = "attention" in step.op  # whose operands have names of their own
    for place, passage in _passages(stated).items():
        if is_attention and place in ("activations", "weights", "product"):
            continue
        change = _SPECIAL.get(place, _plain)
        when = _ONLY_WHERE.get(place, _holds_floats)
        if place == "outputs" and passage.casts == (Cast(DTYPE, EITHER_WAY),):
            when = _is_computed if not (passage.flushes or passage.may_flush) else when
        at = places.PLACES[place].at
        yield Edit(f"takes {place} through {passage}", at, partial(change, passage), when)


def of_scales(stated: Mapping[str, Any]) -> Iterator[Edit]:
    for place, passage in _passages(stated).items():
        if place in _SCALES:
            at = places.PLACES[place].at
            yield Edit(f"takes {place} through {passage}", at, partial(_numbers, passage))


def _holds_floats(site: Site) -> bool:
    return site.holds_floats


def _is_computed(site: Site) -> bool:
    return site.holds_floats and site.value.pending


def _plain(passage: Passage, x: Value, site: Site) -> Value:
    if site.kind is Kind.RIGHT and passage.casts and site["right"].codes is not None:
        x = x.rounded(F32)  # a weight is decoded in float32 first
    return passage(x, site.scope.format)


def _numbers(passage: Passage, numbers: Any, site: Site) -> Any:
    """Scales are plain numbers, with no room for a range. So those that are open stay."""
    definite = tuple(cast for cast in passage.casts if cast.mode in MODES)
    x = Value(np.asarray(numbers, np.float64)[None], np.dtype(np.float32), rough=True)
    center = Passage(definite, passage.flushes, False)(x, site.scope.format).center[0]
    return center if isinstance(numbers, np.ndarray) else float(center)


def _product(passage: Passage, total: Value, site: Site) -> Value:
    bias: Value | None = site["terms"].bias
    if bias is None:
        return passage(total, site.scope.format)
    slack = np.maximum(total.slack - bias.margin, 0) if not bias.exact else total.slack
    product = replace(total, center=total.center - bias.center, slack=slack)
    return passage(product, site.scope.format) + bias


def _unsigned_sums(passage: Passage, total: Value, site: Site) -> Value:
    return unsigned_sums.through(partial(passage, own=site.scope.format), total, site["terms"])


def _positions(passage: Passage, positions: Value, site: Site) -> Value:
    return passage(replace(positions, dtype=np.dtype(np.float32)), site.scope.format)


def _scaled(passage: Passage, x: Value, site: Site) -> Value:
    """The formula scales the scores, so the factor is taken out again, exactly."""
    factor = abs(site["scale"]) or 1.0
    y = passage((x * factor).widened(2 * x.unit * np.abs(x.center * factor)), site.scope.format)
    return replace(y, center=y.center / factor, slack=y.slack / factor, sigma=y.sigma / factor)


def _inverse(passage: Passage, total: Value, site: Site) -> Value:
    return 1 / passage(1 / total, site.scope.format)


def _inverse_numbers(passage: Passage, counts: Any, site: Site) -> Any:
    return np.reciprocal(_numbers(passage, 1 / np.asarray(counts, np.float64), site))[()]


def _steps(passage: Passage, function: Function, site: Site) -> Function:
    formula = stepwise.FORMULAS[site.name.removeprefix("function ")]
    return function._replace(steps=partial(formula, partial(passage, own=site.scope.format)))


_SPECIAL: dict[str, Any] = {
    **dict.fromkeys([*_SCALES, "score_scale", "eps"], _numbers),
    "product": _product,
    "unsigned_sums": _unsigned_sums,
    "positions": _positions,
    "root": _inverse,
    "scaled_queries": _scaled,
    "scaled_keys": _scaled,
    "inverse_denominator": _inverse,
    "inverse_count": _inverse_numbers,
    "function_steps": _steps,
}
_NOT_FLOATS = (*_SCALES, "score_scale", "eps", "inverse_count", "function_steps", "positions")
_ONLY_WHERE: dict[str, Callable[[Site], bool]] = {
    **dict.fromkeys(_NOT_FLOATS, lambda site: True),
    "unsigned_sums": lambda site: pairs.has_bytes(site["terms"]),
}
