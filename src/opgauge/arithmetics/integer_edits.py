"""The edits for quantizers and for requantizing."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from opgauge.arithmetics.roundings import MODES, NEAREST, NONE, format_of
from opgauge.arithmetics.statements import ActivationQuantizer, Quantize
from opgauge.numerics import pairs
from opgauge.numerics.formats import F32, F64, half_away, half_up
from opgauge.numerics.quantizer import Quantizer
from opgauge.numerics.requantizing import in_any_of, in_two_steps, with_short_multiplier
from opgauge.numerics.static import ScaleDown, in_one_step
from opgauge.numerics.value import Value
from opgauge.reference.planning import Step
from opgauge.reference.sites import Edit, Site
from opgauge.reference.weights import Weight

_RECORDED, _ADDED, _CHOSEN = "dynamic quantizer", "added quantizer", "chosen parameters"
Chosen: TypeAlias = tuple[Value, Value]  # scales and zero points


def of(stated: Mapping[str, Any], step: Step) -> Iterator[Edit]:
    floor = max(stated.get("scale_floor", 0.0), F32.smallest_normal)
    if "activation_quantizer" in stated:
        yield from _activations(stated["activation_quantizer"], floor)
    if (how := stated.get("quantize")) is not None:
        yield Edit(f"quantizes as {how!r}", "quantizer", partial(_quantize, how))
    if "scale_floor" in stated:
        at = (_RECORDED, "chooser")
        yield Edit(f"has the floor {floor!r}", at, lambda q, site: replace(q, floor=floor))
    if stated.get("floor_keeps_zero_point"):
        unfloored = partial(replace, floor=F32.smallest_normal)
        yield Edit("chooses with no floor", "chooser", lambda q, site: unfloored(q))
        yield Edit(f"then has the floor {floor!r}", _CHOSEN, partial(_floored, floor))
    if (scale := stated.get("scale_of_zeros")) is not None:
        yield Edit(f"gives zeros the scale {scale!r}", _CHOSEN, partial(_for_zeros, scale))
    if (paired := stated.get("saturating_pairs", NONE)) != NONE:
        weight = step.arguments.get("weight")
        run = weight.shape[1] if paired == "within taps" and isinstance(weight, Weight) else None
        yield Edit(
            f"saturates pairs of products in runs of {run}",
            "dot products",
            lambda total, site: pairs.saturated(total, site["terms"], run),
            lambda site: pairs.has_bytes(site["terms"]),
        )
    way, bits = stated.get("requantize", "single"), stated.get("multiplier_bits")
    if way != "single" or bits:
        yield Edit(
            f"requantizes as {way!r} with {bits} bits",
            "scale down",
            lambda old, site: _scale_down(way, bits, site["x"].grid.terms),
            lambda site: site["x"].grid is not None,  # a table or an addition is left alone
        )


def _scale_down(way: str, bits: int | None, terms: int) -> ScaleDown:
    """`terms` is 1, but for a mean."""
    twice, upward = in_two_steps(half_away, terms), in_two_steps(half_up, terms)
    ways = {"single": in_one_step, "double": twice, "double ties up": upward}
    plainly = [in_two_steps(half_away)] if terms > 1 else []
    chosen = in_any_of(*ways.values(), *plainly) if way == "any" else ways[way]
    return with_short_multiplier(bits, chosen) if bits else chosen


def _floored(floor: float, chosen: Chosen, site: Site) -> Chosen:
    scales, zero_points = chosen
    return scales.where(scales.center < floor, F32.round(np.array(floor))), zero_points


def _for_zeros(scale: float, chosen: Chosen, site: Site) -> Chosen:
    """A row counts as zeros if float32 can't invert its own scale."""
    x = site["x"].center
    span = x.max(-1, keepdims=True, initial=0) - x.min(-1, keepdims=True, initial=0)
    zeros = span / 255 < 1 / F32.largest
    error = F32.roundoff * scale * zeros  # it may be kept in float64
    return chosen[0].where(zeros, scale).widened(error), chosen[1].where(zeros, 127)


def _activations(how: ActivationQuantizer | None, floor: float) -> Iterator[Edit]:
    """It takes the place of the graph's quantizer, if that has one, and else has `floor`."""
    if how is None:
        yield Edit("has no quantizer", _RECORDED, lambda old, site: None)
        return
    change = partial(_dynamic, how)
    yield Edit(f"has {how!r}", _RECORDED, change)
    yield Edit(
        f"has {how!r} with the floor {floor!r}",
        _ADDED,
        lambda old, site: change(replace(old, floor=floor), site),
        lambda site: not site["recorded"],
    )


def _dynamic(how: ActivationQuantizer, old: Quantizer, site: Site) -> Quantizer:
    top = 2 ** (how.bits - 1) - 1
    reaches_lowest = not how.symmetric or (how.divisor or top) > top
    blocks: dict[int | str, int | None] = {"token": None, "tensor": 0, "group": site["group_size"]}
    scale, products = (
        F64 if name == "f32" else format_of(name, site.scope.format)
        for name in (how.scale, how.scale_products)
    )
    return replace(
        old,
        limits=(-top - reaches_lowest, top),
        symmetric=how.symmetric,
        levels=how.divisor and 2 * how.divisor,
        block=blocks[how.block] if isinstance(how.block, str) else how.block,
        stored_scale=scale,
        sums=None if how.sums == NONE else how.sums,
        scale_products=products,
        rounding=MODES[how.rounding],
        zero_point_rounding=MODES[how.rounding],
        exact_ties=old.exact_ties and how.rounding != NEAREST,
    )


def _quantize(how: Quantize, old: Quantizer, site: Site) -> Quantizer:
    formats: dict[str, Any] = {
        field: None if name == NONE else format_of(name, site.scope.format)
        for field in ("inverse", "scale", "product")
        if (name := getattr(how, field))
    }
    return replace(
        old,
        scaling=old.scaling._replace(**formats),
        rounding=MODES[how.rounding] if how.rounding else old.rounding,
        zero_point_first=how.zero_point == "before" if how.zero_point else old.zero_point_first,
        exact_ties=not how.loose_ties,
    )
