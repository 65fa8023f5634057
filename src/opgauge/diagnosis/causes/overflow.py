"""Intermediate results that don't fit 16 bits."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opgauge.diagnosis.cause import cause
from opgauge.diagnosis.clues import Clues
from opgauge.diagnosis.edits import QUANTIZERS
from opgauge.diagnosis.partial_sums import (
    DOMAINS,
    block_sums,
    by_rows,
    group_scales,
    has_codes,
    has_dynamic_integer_sums,
    of_integer_sums,
)
from opgauge.numerics.dot import in_blocks
from opgauge.numerics.dot import times as product
from opgauge.numerics.formats import F16
from opgauge.numerics.value import Value
from opgauge.package.dtypes import Array
from opgauge.reference.sites import Edit, Kind, Site

_OVERFLOWS = 65520  # the least that rounds to infinity in f16


def _blown_up(total: Value, sums: Array) -> Value:
    """NaN stands for any value that is not finite."""
    return total.where((np.abs(sums) >= _OVERFLOWS).any(-1), np.nan)


def _group_sums(site: Site) -> Array:
    terms = site["terms"]
    return block_sums(terms.x, terms.right.codes, terms.right.group_size)


def _group_overflows(total: Value, site: Site) -> Value:
    return _blown_up(total, _group_sums(site))


def _integer_overflows(total: Value, site: Site) -> Value:
    return _blown_up(total, _group_sums(site) / site["terms"].left.scales[..., None])


def _group_saturates(total: Value, site: Site) -> Value:
    sums = _group_sums(site)
    error = (sums.clip(-F16.largest, F16.largest) - sums) * group_scales(site["terms"])
    return replace(total, center=total.center + error.sum(-1))


def _running_overflows(total: Value, site: Site) -> Value:
    x, w = site["terms"].x, site["terms"].w
    if not (product(np.abs(x), np.abs(w)) >= _OVERFLOWS).any():
        return total
    return _blown_up(total, by_rows(x, w, lambda p: np.abs(p.cumsum(-1)).max(-1, keepdims=True)))


def _overflowed(x: Value, site: Site) -> Value:
    narrow = F16.round(x.center)
    return x.where(np.isinf(narrow), narrow)


def _inverse_becomes(limit: float, quantizer: Any, site: Site) -> Any:
    return replace(quantizer, scaling=quantizer.scaling._replace(overflow=limit))


def _zero_saturates(end: float, quantizer: Any, site: Site) -> Any:
    """Zero times infinity is NaN, and the order of a clamp's operands decides its code."""

    def rounding(steps: Array) -> Any:
        return quantizer.rounding(np.where(np.isnan(steps), end, steps))

    return replace(_inverse_becomes(np.inf, quantizer, site), rounding=rounding)


@cause(
    "f16-overflow",
    "fault",
    "A partial sum, a square, a score or an inverse scale passes 65504, the largest f16.",
    "Hold partial sums, a formula's steps and 1 / scale in float32.",
)
def f16_overflow(clues: Clues) -> Iterator[Edit]:
    at, text = "dot products", "overflows f16 in"
    yield Edit("clamps a group's sum at 65504", at, _group_saturates, has_codes)
    if not (clues.is_finite and clues.is_one_node and not clues.sites(Kind.STATISTIC)):
        yield Edit(f"{text} a group's sum, before its scale", at, _group_overflows, has_codes)
        # In a static graph, what is not finite may give any code, which would fit anything.
        yield Edit(
            f"{text} a group's integer sum", at, _integer_overflows, has_dynamic_integer_sums
        )
        yield Edit(f"{text} the running sum", Kind.ACCUMULATOR, _running_overflows)
    for text, limit in (
        ("lets 1 / scale overflow f16", np.inf),
        ("clamps 1 / scale at 65504", F16.largest),
    ):
        yield Edit(text, (*QUANTIZERS, "chooser"), partial(_inverse_becomes, limit))
    for which, end in (("highest", np.inf), ("lowest", -np.inf)):
        text = f"lets 1 / scale overflow f16, and gives zero the {which} code"
        yield Edit(text, "quantizer", partial(_zero_saturates, end))
    for name in (*clues.names(Kind.INTERMEDIATE), *clues.names(Kind.STATISTIC), "row sums"):
        yield Edit(f"overflows f16 in the {name}", name, _overflowed)


def _int16(sums: Array) -> Array:
    clamped: Array = sums.clip(-(2**15), 2**15 - 1)
    return clamped


def _saturated_pairs(factor: int, count: int, x: Array, codes: Array, size: int) -> Array:
    """As x86's pmaddubsw does it, with the weight codes times `factor`. If a lane takes a `count`
    of more than two products, saturating adds of neighbours follow."""

    def group_sums(lanes: Array) -> Array:
        for _ in range(count.bit_length() - 1):
            pairs = in_blocks(lanes, 2)
            lanes = _int16(pairs[..., 0] + pairs[..., 1])
        sums: Array = in_blocks(lanes, -(-size // count)).sum(-1)
        return sums / factor

    return by_rows(x, float(factor) * codes, group_sums)


def _has_lanes(bits: int, count: int, site: Site) -> bool:
    w = site["terms"].right
    whole = w.group_size % count == 0 or w.group_size == site["terms"].count
    return bool(whole and (w.offset < 16) == (bits == 4))


@cause(
    "int16-saturation",
    "fault",
    "Sums integer products in a saturating 16-bit lane.",
    "Widen to 32 bits before any two products are added (VNNI, sdot, pmaddwd).",
)
def int16_saturation(clues: Clues) -> Iterator[Edit]:
    for how, bits in (("uint8 by int8", 8), ("with the weight codes shifted up", 4)):
        yield of_integer_sums(
            f"saturates each pair of products at 16 bits, {how}",
            "unsigned codes",
            partial(_saturated_pairs, 1 << (8 - bits), 2),
            partial(_has_lanes, bits, 2),
        )
    for count in (4, 8, 16):
        for domain in ("unsigned codes", "signed codes"):
            text = f"saturates each sum of {count} products of {domain} at 16 bits"
            faulty, when = partial(_saturated_pairs, 1, count), partial(_has_lanes, 8, count)
            yield of_integer_sums(text, domain, faulty, when)
    for domain in DOMAINS:
        text = f"saturates each group's sum over {domain} at 16 bits"
        yield of_integer_sums(text, domain, lambda *given: _int16(block_sums(*given)))
