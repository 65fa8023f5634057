"""Zero points that are mishandled, and ranges of zero."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opgauge.diagnosis.cause import cause
from opgauge.diagnosis.clues import Clues
from opgauge.diagnosis.edits import replacing
from opgauge.diagnosis.misreadings import offsets
from opgauge.diagnosis.misreadings.making import for_formats
from opgauge.diagnosis.operands import misread
from opgauge.diagnosis.partial_sums import has_codes, has_integer_sums
from opgauge.numerics.dot import in_blocks
from opgauge.numerics.dynamic import SCALE_ERROR
from opgauge.numerics.value import Value
from opgauge.package.dtypes import Array
from opgauge.reference.sites import Edit, Site

_FLAT_ROWS: dict[str, Callable[[Array], Any]] = {
    "a row of zeros": lambda x: ~x.any(-1, keepdims=True),
    "a constant row": lambda x: (x == x[..., :1]).all(-1, keepdims=True),
}


def _flat_row_fails(is_flat: Callable[[Array], Any], total: Value, site: Site) -> Value:
    return total.where(is_flat(site["terms"].x), np.nan)


def _flat_row_gets(
    is_flat: Callable[[Array], Any], scale: float, chosen: tuple[Value, Value], site: Site
) -> tuple[Value, Value]:
    flat, (scales, zero_points) = is_flat(site["x"].center), chosen
    anything = replace(zero_points, slack=np.where(flat, np.inf, zero_points.slack))
    return scales.where(flat, scale), anything


def _zero_group_fails(total: Value, site: Site) -> Value:
    w = site["terms"].right
    has_zero_group = np.asarray((~in_blocks(w.codes, w.group_size).any(-1)).any(-1))
    return total.where(has_zero_group[..., None, :], np.nan)


@cause(
    "zero-range",
    "fault",
    "A row or a weight group with no spread gives NaN or infinity.",
    "Include zero in each range, and put a floor under the scale before you invert it.",
)
def zero_range(clues: Clues) -> Iterator[Edit]:
    """In a result, NaN stands for any value that is not finite."""
    for name, is_flat in _FLAT_ROWS.items():
        if not clues.is_finite:
            text = f"gives NaN or infinity for {name}"
            yield Edit(text, "dot products", partial(_flat_row_fails, is_flat))
        for what, scale in (("of zero", 0.0), ("that is not finite", np.nan)):
            text = f"gives {name} a scale {what}"
            yield Edit(text, "chosen parameters", partial(_flat_row_gets, is_flat, scale))
    if not clues.is_finite:
        text = "gives NaN or infinity for a group of zero weights"
        yield Edit(text, "dot products", _zero_group_fails, has_codes)


def _centering(text: str, factor: float, shift: float = 0) -> Edit:
    return replacing(
        text,
        ("dynamic quantizer", "dequantizer"),
        centering=lambda q, codes, zero_point: codes + shift - factor * zero_point,
    )


def _weight_sum(text: str, wrong: Callable[..., Array], static: bool = False) -> Edit:
    """`wrong` takes the sums of the groups' codes, their scales and their size."""

    def change(total: Value, site: Site) -> Value:
        x, w = site["terms"].left, site["terms"].right
        sums = in_blocks(w.codes, w.group_size).sum(-1)
        error = ((sums * w.scales).sum(-1) - wrong(sums, w.scales, w.group_size))[..., None, :]
        shift = x.zero_points * x.scales * error
        doubt = x.zero_point_doubt * x.scales * np.abs(error) + SCALE_ERROR * np.abs(shift)
        return replace(total, center=total.center + shift).widened(doubt)

    def applies(site: Site) -> bool:
        return has_integer_sums(site) and (site["terms"].left.value.is_codes or not static)

    return Edit(text, "dot products", change, applies)


def _zero_points(text: str, points: Callable[[float, float], tuple[float, float]]) -> Edit:
    def grids(a: Any, b: Any) -> tuple[Any, Any]:
        first, second = points(a.zero_point, b.zero_point)
        return a._replace(zero_point=first), b._replace(zero_point=second)

    return misread(text, grids)


def _with_other_points(change: Callable[[Array], Array], points: Array, site: Site) -> Array:
    return change(points.astype(int))


_WRONG_SUMS: dict[str, Callable[..., Array]] = {
    "the first group's weights only": lambda sums, s, size: sums[..., 0] * s[..., 0],
    "the last group's weights only": lambda sums, s, size: sums[..., -1] * s[..., -1],
    "the sum of unsigned nibbles": lambda sums, s, size: ((sums + 8 * size) * s).sum(-1),
    "one scale for all groups": lambda sums, s, size: sums.sum(-1) * s[..., 0],
    "a sum of codes that lacks their scales": lambda sums, s, size: sums.sum(-1),
}


@cause(
    "zero-point-correction",
    "fault",
    "Leaves out or miscomputes a zero point, or the term zero point x sum of weights.",
    "Subtract each operand's own zero point once. In a product that is zero_point * sum(weight) "
    "for each channel, over signed codes and every group, each with its scale.",
)
def zero_point_correction(clues: Clues) -> Iterator[Edit]:
    for text, factor in {
        "never subtracts the zero point": 0,
        "adds the zero point where it should subtract it": -1,
        "subtracts the zero point twice": 2,
    }.items():
        yield _centering(text, factor)
        yield _weight_sum(
            text, partial(lambda f, sums, s, size: f * (sums * s).sum(-1), factor), True
        )
        yield _zero_points(text, partial(lambda f, a, b: (f * a, f * b), factor))
    yield _centering("makes codes unsigned but not their zero point", 1, 128)
    for text, wrong in _WRONG_SUMS.items():
        yield _weight_sum(f"corrects for the zero point with {text}", wrong)
    yield _zero_points("never subtracts the second operand's zero point", lambda a, b: (a, 0))
    yield _zero_points("takes the first operand's zero point for both", lambda a, b: (a, a))
    yield from for_formats(clues, offsets.zero_points)
    for text, change in offsets.wrong_zero_points(0) if clues.sites("weight zero points") else ():
        yield Edit(text, "weight zero points", partial(_with_other_points, change))
