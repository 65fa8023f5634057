"""Results that are right but for one last change, whatever the op."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from opgauge.diagnosis.cause import Precedence, cause
from opgauge.diagnosis.clues import Clues
from opgauge.diagnosis.edits import times
from opgauge.numerics.formats import (
    BF16,
    F16,
    F32,
    F64,
    FORMATS,
    TF32,
    Format,
    Rounding,
)
from opgauge.numerics.selection import corners
from opgauge.numerics.value import Value, enclosing
from opgauge.package.dtypes import Array
from opgauge.reference.sites import Edit, Kind, Site


def _stored(y: Value) -> Value:
    """As it lies in the output buffer."""
    return y.rounded(FORMATS[y.dtype]) if y.is_float else y


def _is_16_bit(site: Site) -> bool:
    return site.holds_floats and site.value.dtype.itemsize == 2


def _saturated(y: Value) -> Value:
    """Codes stay within their dtype."""
    if y.dtype.kind not in "iu":
        return y
    info = np.iinfo(y.dtype)
    return corners(lambda codes: codes.clip(info.min, info.max), y)


def _before_the_bias(narrow: Format, again: bool, total: Value, site: Site) -> Value:
    bias = site["terms"].start
    products = replace(total, center=total.center - bias).rounded(narrow)
    result = replace(products, center=products.center + (narrow.round(bias) if again else bias))
    result = replace(result, pending=True)
    return result.rounded(narrow) if again else result


@cause(
    "narrow-output",
    "fault",
    "A result passes through a narrower format: on its way out, or before its bias is added.",
    "Keep the result in float32, add any bias there, and round once, to the op's own dtype.",
    residual=True,
    precedence=Precedence.SIMPLEST,
)
def narrow_output(clues: Clues) -> Iterator[Edit]:
    shown = clues.wrong[:64]
    shown = shown[~np.isin(shown, (2**15 - 1, 2**31 - 1))]  # codes that have saturated
    for narrow in (BF16, F16, TF32):
        if clues.is_one_node and not np.array_equal(narrow.round(shown), shown, equal_nan=True):
            continue  # it would give only numbers of that format
        for verb, how in (("rounds", np.rint), ("truncates", np.trunc)):
            text = f"{verb} the result to {narrow.name}"

            def is_other(site: Site, narrow: Format = narrow) -> bool:
                if (own := FORMATS.get(site.value.dtype)) is None:  # wide codes lose bits too
                    return bool(site.value.dtype.itemsize > 1)
                return own != narrow and (narrow is not TF32 or own in (F32, F64))

            def later(y: Value, site: Site, narrow: Format = narrow, how: Rounding = how) -> Value:
                return _saturated(_stored(y).rounded(narrow, how))

            def at_once(y: Value, site: Site, to: Format = narrow, how: Rounding = how) -> Value:
                # The second rounding decides the ties that the first has made.
                y = y.rounded(to, how)
                return _stored(y) if _is_16_bit(site) else _saturated(y)

            yield Edit(text, Kind.RESULT, at_once, is_other)
            yield Edit(
                f"{text}, from its dtype",
                Kind.RESULT,
                later,
                lambda site, is_other=is_other: is_other(site) and _is_16_bit(site),  # type: ignore[misc]
                family=text,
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


def _last_step(
    clues: Clues, text: str, step: Callable[[Value, float], Value], neutral: float, guess: float
) -> Iterator[Edit]:
    """`step` with a number that is fitted, on the result of each node in turn."""

    def edit(node: str, at: tuple[str, ...], stored: bool, number: float) -> Edit:
        def change(y: Value, site: Site) -> Value:
            moved = step(_stored(y) if stored else y.held(), number)
            if not y.is_float:  # it may round a code either way
                low, high = moved.ends
                either = enclosing(np.floor(low), y.dtype, np.ceil(high))
                return _saturated(moved if y.rough else either)
            # The engine holds the number in float32, and rounds what it makes with it.
            error = F32.roundoff * (np.abs(moved.center - y.center) + np.abs(moved.center))
            return replace(moved.widened(error), pending=True, grid=None)

        words = text.format(number)
        return Edit(words + " afterwards" * stored, at, change, node=node, family=words)

    for node, at, site in _results(clues):
        for number in clues.tuned(partial(edit, node, at, False), neutral, guess):
            # A gain of zero is no gain, and one within rounding of 1 would fit any last bit.
            if min(abs(number), abs(number - neutral)) > 1e-6 * neutral:
                yield edit(node, at, False, number)
                if _is_16_bit(site):
                    yield edit(node, at, True, number)


def _results(clues: Clues) -> Iterator[tuple[str, tuple[str, ...], Site]]:
    """Of each node, the last first: all its results, then its floats, then each alone."""
    by_node: dict[str, list[Site]] = {}
    for site in reversed(clues.sites(Kind.RESULT)):
        by_node.setdefault(site.scope.node, []).append(site)
    for node, sites in by_node.items():
        floats = [site for site in sites if site.holds_floats]
        for group in dict.fromkeys(map(tuple, [sites, floats, *([site] for site in sites)])):
            if group:
                names = (Kind.RESULT,) if len(group) == len(sites) else (s.name for s in group)
                yield node, tuple(names), group[0]


@cause(
    "gain",
    "fault",
    "The results are the right ones times one factor.",
    "Find the scale, the divisor or the sign that every output goes through, and correct it.",
    residual=True,
)
def gain(clues: Clues) -> Iterator[Edit]:
    return _last_step(clues, "multiplies the result by {:.9g}", times, 1.0, 1.0625)


def _plus(y: Value, number: float) -> Value:
    return replace(y, center=y.center + number)


@cause(
    "offset",
    "fault",
    "The results are the right ones plus one constant.",
    "Start each accumulator at zero, and check the constants and zero points that are added.",
    residual=True,
)
def offset(clues: Clues) -> Iterator[Edit]:
    return _last_step(clues, "adds {:+.9g} to the result", _plus, 0.0, clues.typical_error)


def _flushed(x: Value, site: Site) -> Value:
    form = FORMATS[x.dtype]
    is_result = site.kind is Kind.RESULT
    x = x.rounded(form) if is_result and form.bits < F32.bits else x
    return corners(lambda a: np.where(np.abs(a) < form.smallest_normal, 0.0, a), x)


def _flushed_scales(scales: Array, site: Site) -> Array:
    return np.where(np.abs(scales) < site.scope.format.smallest_normal, 0.0, scales.astype(float))


@cause(
    "flushes-denormals",
    "fault",
    "Takes denormal operands or results for zero.",
    "Turn off flush-to-zero and denormals-are-zero, or convert f16 with an instruction that "
    "keeps denormals.",
    residual=True,
    precedence=Precedence.SIMPLEST,
)
def flushes_denormals(clues: Clues) -> Iterator[Edit]:
    operands = (Kind.INPUT, Kind.RIGHT)
    if any(map(_has_denormals, clues.sites(Kind.SCALES))):
        yield Edit("flushes denormal scales to zero", Kind.SCALES, _flushed_scales)
    if not any(map(_has_denormals, clues.sites(*operands, Kind.RESULT))):
        return
    for what, at in {
        "results": (Kind.RESULT,),
        "operands": operands,
        "operands and results": (*operands, Kind.RESULT),
        "inputs": (Kind.INPUT,),
        "inputs and results": (Kind.INPUT, Kind.RESULT),
    }.items():
        yield Edit(f"flushes denormal {what} to zero", at, _flushed, lambda s: s.holds_floats)


def _has_denormals(site: Site) -> bool:
    if site.kind is not Kind.SCALES and not site.holds_floats:
        return False
    is_scales = site.kind is Kind.SCALES
    sizes = np.abs(site.value if is_scales else site.value.center)
    least = (site.scope.format if is_scales else FORMATS[site.value.dtype]).smallest_normal
    return bool(((sizes < least) & (sizes > 0)).any())
