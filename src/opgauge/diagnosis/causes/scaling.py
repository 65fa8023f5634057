"""Other ways to compute x / scale + zero point."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opgauge.diagnosis.cause import cause
from opgauge.diagnosis.causes.activations import is_beyond_a_quantizer
from opgauge.diagnosis.clues import Clues
from opgauge.diagnosis.edits import QUANTIZERS, replacing
from opgauge.numerics.formats import BF16, F16, F32, F64, Format
from opgauge.numerics.quantizer import Quantizer, Scaling
from opgauge.reference.sites import Edit, Site

# Overflow in f16 is a cause of its own.
_HALF = F16.unbounded()
_FEWEST = 6  # wrong codes; fewer may lie next to a tie by chance


def _scaling(text: str, scaling: Scaling) -> Edit:
    return replacing(text, "quantizer", scaling=scaling)


def _unrounded_division(old: Any, site: Site) -> Any:
    if site.name == "scale rule":
        return old._replace(rounded_first=False)
    return replace(old, scaling=Scaling(F64))


@cause(
    "divides",
    "convention",
    "Divides by a given scale, where the reference multiplies by its reciprocal.",
    "Take 1 / scale once, as PyTorch does, and multiply.",
)
def divides(clues: Clues) -> Iterator[Edit]:
    yield _scaling("divides by the scale in float32", Scaling(F32, None, F32))
    yield _scaling("divides by the scale in float64", Scaling(F64))
    text, in_f16 = "divides by the scale in f16", Scaling(_HALF, None, _HALF)
    yield replacing(text, "quantizer", lambda site: site.scope.format is F16, scaling=in_f16)
    if clues.sites("scale rule"):
        text = "divides by a scale that it keeps in float64"
        yield Edit(text, ("scale rule", "quantizer"), _unrounded_division)


def _inverse_in(narrow: Format, quantizer: Quantizer, site: Site) -> Quantizer:
    return replace(quantizer, scaling=quantizer.scaling._replace(inverse=narrow))


@cause(
    "reciprocal",
    "convention",
    "Takes 1 / scale, or the product with it, in another precision than the reference.",
    "Per tensor, take it in float64, round it to float32 and multiply there; per token, take it "
    "in the scale's dtype. A quantizer divides by 127 and rounds the scale first.",
)
def reciprocal(clues: Clues) -> Iterator[Edit]:
    if is_beyond_a_quantizer(clues):
        return
    yield _scaling("rounds the scale to float32 before it inverts it", Scaling(F32, F32, F32))
    yield _scaling("rounds 1 / scale to float32, and multiplies in that", Scaling(F32, F32))
    yield _scaling("multiplies by 1 / scale in float64", Scaling(F64, F64))
    yield _scaling("multiplies by 1 / scale in f16", Scaling(_HALF, _HALF))
    for narrow in (_HALF, BF16):
        text = f"multiplies by 1 / scale rounded to {narrow.name}"
        yield Edit(text, QUANTIZERS, partial(_inverse_in, narrow))
    yield replacing(
        "takes the scale as max * (1 / 127) in float32",
        "scale rule",
        unfloored=lambda below, above: np.maximum(below, above) * F32.round(np.array(1 / 127)),
    )
    yield replacing(
        "multiplies by 127 / max, rounded to float32", "scale rule", rounded_first=False
    )


def _are_one_code_off(clues: Clues) -> bool:
    farthest = max(np.abs(part.difference).max(initial=0) for part in clues.whole.comparisons)
    return bool(farthest <= 1 and clues.whole.outside >= _FEWEST)


@cause(
    "near-ties",
    "fault",
    "Gives the other code where x / scale is within float32's rounding error of a tie.",
    "Multiply by 1 / scale in float32 and round halves to even, as PyTorch does, or allow it.",
    shows=_are_one_code_off,
)
def near_ties(clues: Clues) -> Iterator[Edit]:
    """For a formula that no other cause reproduces. All other codes must still be right."""
    text = "gives either code next to a tie"
    yield Edit(text, "free ties", lambda old, site: True, loose=True)


@cause(
    "zero-point-order",
    "convention",
    "Adds the zero point on the other side of a rounding.",
    "In quantize_per_token, add it and then round, without FMA; elsewhere, round and then add.",
)
def zero_point_order(clues: Clues) -> Iterator[Edit]:
    if is_beyond_a_quantizer(clues):
        return
    for text, first, form in (
        ("after rounding, as an integer", False, F64),
        ("after rounding, as a float", False, None),
        ("before rounding", True, None),
        ("before rounding, in float32", True, F32),
        ("before rounding, in float64", True, F64),
    ):
        text = f"adds the zero point {text}"
        yield replacing(text, QUANTIZERS, zero_point_first=first, sum_format=form)
    text = "adds the zero point before rounding, in a fused multiply-add"
    yield replacing(text, "quantizer", zero_point_first=True, fused=True)
