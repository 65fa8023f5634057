"""Results that have passed through a narrower format."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from opgauge.diagnosis.cause import Precedence, cause
from opgauge.diagnosis.clues import Clues
from opgauge.diagnosis.edits import as_stored, is_16_bit, saturated
from opgauge.numerics import pairs, unsigned_sums
from opgauge.numerics.formats import (
    BF16,
    E4M3,
    E5M2,
    F16,
    F32,
    FORMATS,
    TF32,
    Format,
    Rounding,
    half_away,
)
from opgauge.numerics.selection import corners
from opgauge.numerics.value import Value
from opgauge.reference.sites import Edit, Kind, Site

_WAYS: dict[str, Rounding] = {
    "rounds": np.rint,
    "truncates": np.trunc,
    "rounds, with halves away from zero,": half_away,
}
_COMMON = (BF16, F16, TF32)
_E4M3_LARGEST = 448.0  # its last code stands for NaN
# Any format takes a tiny result to zero, and so does a store that is left out.
_LOST = Edit("loses some results", Kind.OUTPUT, lambda y, site: y.where(site["observed"] == 0, 0.0))


def _formats(clues: Clues) -> Iterator[Format]:
    """Those that hold every wrong output. A later node would hide that, so then the common."""
    shown = clues.wrong[:256]
    shown = shown[np.isfinite(shown) & ~np.isin(shown, (2**15 - 1, 2**31 - 1))]  # saturated codes

    def holds(form: Format) -> bool:
        return np.array_equal(form.round(shown), shown)

    # Two wrong values, such as a clamp's limits, may be moved by almost any rounding.
    is_hidden = not clues.is_one_node and len(np.unique(shown)) > 2
    yield from (form for form in _COMMON if holds(form) or is_hidden)
    yield from filter(holds, (E4M3, E5M2) if shown.any() else ())
    others = (Format(f"{bits} bits", bits, -126, 127) for bits in range(2, F32.bits))
    fewest = next(filter(holds, others), None)
    if fewest is not None and shown.any() and fewest.bits not in (BF16.bits, TF32.bits):
        yield fewest


def _is_wider_than(narrow: Format, site: Site) -> bool:
    if (own := FORMATS.get(site.value.dtype)) is None:  # wide codes lose bits too
        return bool(site.value.dtype.itemsize > 1)
    return own != narrow and (narrow is not TF32 or own is not F16)


def _through(narrow: Format, how: Rounding, y: Value, site: Site) -> Value:
    if narrow in (E4M3, E5M2):  # a cast to fp8 saturates
        largest = _E4M3_LARGEST if narrow is E4M3 else narrow.largest
        y = corners(lambda a: a.clip(-largest, largest), y)
    y = y.rounded(narrow, how)
    # The second rounding decides the ties that the first has made.
    return as_stored(y) if is_16_bit(site) else saturated(y)


def _whole_results(narrow: Format) -> Iterator[Edit]:
    is_wider = partial(_is_wider_than, narrow)

    def from_its_dtype(how: Rounding, y: Value, site: Site) -> Value:
        return _through(narrow, how, as_stored(y), site)

    for verb, how in _WAYS.items():
        text = f"{verb} the result to {narrow.name}"
        yield Edit(text, Kind.RESULT, partial(_through, narrow, how), is_wider)
        yield Edit(
            f"{text}, from its dtype",
            Kind.RESULT,
            partial(from_its_dtype, how),
            lambda site: is_wider(site) and is_16_bit(site),
            family=text,
        )


def _where_it_shows(narrow: Format, y: Value, site: Site) -> Value:
    shows = narrow.round(site["observed"]) == site["observed"]
    rounded = y.rounded(narrow)
    center = np.where(shows, rounded.center, y.center)
    slack, sigma = np.where(shows, rounded.slack, y.slack), np.where(shows, 0.0, y.sigma)
    return replace(y, center=center, slack=slack, sigma=sigma)


def _before_the_bias(narrow: Format, again: bool, total: Value, site: Site) -> Value:
    bias = site["terms"].start
    products = replace(total, center=total.center - bias).rounded(narrow)
    result = replace(products, center=products.center + (narrow.round(bias) if again else bias))
    result = replace(result, pending=True)
    return result.rounded(narrow) if again else result


def _to_bf16(x: Value) -> Value:
    return x.rounded(BF16)


@cause(
    "narrow-output",
    "fault",
    "A result passes through a narrower format: on its way out, or before its bias is added.",
    "Keep the result in float32, add any bias there, and round once, to the op's own dtype.",
    residual=True,
    precedence=Precedence.SIMPLEST,
)
def narrow_output(clues: Clues) -> Iterator[Edit]:
    formats = list(_formats(clues))
    for narrow in formats:
        yield from _whole_results(narrow)
    for narrow in (form for form in formats if form in (BF16, F16) and clues.is_finite):
        if not np.array_equal(narrow.round(clues.wrong), clues.wrong):
            continue
        # As a remainder loop may. In a 16-bit dtype too many outputs would look so by chance.
        yield Edit(
            f"rounds some of the results to {narrow.name}",
            Kind.OUTPUT,
            partial(_where_it_shows, narrow),
            lambda site: site.scope.format.bits >= F32.bits and site.holds_floats,
            controls=(_LOST,),
        )
    yield Edit(
        "rounds the integer sum to bf16 before it takes off the zero point",
        "dot products",
        lambda total, site: unsigned_sums.through(_to_bf16, total, site["terms"]),
        lambda site: pairs.has_bytes(site["terms"]),
    )
    for narrow in (BF16, F16):
        text = f"rounds the sum to {narrow.name} before it adds the bias"
        for again in (False, True):
            edit = Edit(
                text + f", and adds in {narrow.name}" * again,
                "dot products",
                partial(_before_the_bias, narrow, again),
                lambda site: site["terms"].bias is not None,
                family=text,
            )
            if (narrow, again) == (BF16, False) and not clues.within_reach(edit):
                return
            yield edit
