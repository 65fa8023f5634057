"""Accumulators other than float32 to nearest, bit for bit. `drift.py` bounds them in any order."""

import itertools
from typing import NamedTuple

import numpy as np

from opgauge.numerics.dot import in_blocks
from opgauge.numerics.formats import DTYPES, F32, Format, Rounding
from opgauge.numerics.value import Value, enclosing
from opgauge.package.dtypes import Array

_AT_ONCE = 1 << 21  # products
_NO_EXPONENT = -1000


class Adder(NamedTuple):
    """One way to add up products, in the order of their index."""

    format: Format = F32
    rounding: Rounding = np.rint
    block: int = 1  # so many products and the total are added with one rounding
    alignment: int | None = None  # the fraction bits that a block keeps below its largest term
    promote: int | None = None  # so many are summed from zero, and then added in float32
    lanes: int = 1  # term k goes to lane k % lanes, and the lanes are added at the end
    fused: bool = True  # whether a product goes unrounded into its sum
    emulated: bool = False  # whether each sum is rounded to float32 first


def dot(adder: Adder, a: Array, b: Array, start: Array, formats: tuple[Format, Format]) -> Array:
    """start + sum(a * b) along the last axis, in float64 arrays that hold the exact values."""
    if adder.alignment is None:
        return summed(adder, a * b, start)
    # A tensor core does not normalize a product, and a denormal keeps its format's least exponent.
    exponents = _exponents(a, formats[0]) + _exponents(b, formats[1])
    return summed(adder, a * b, start, exponents)


def summed(adder: Adder, products: Array, start: Array, exponents: Array | None = None) -> Array:
    parts = [products] if exponents is None else [products, exponents]
    if size := adder.promote:
        chunks = [in_blocks(part, size) for part in parts]
        sums = summed(adder._replace(promote=None), chunks[0], np.zeros(()), *chunks[1:])
        return summed(Adder(), sums, start)
    if adder.lanes > 1:
        lanes, single = [in_blocks(p, adder.lanes).mT for p in parts], adder._replace(lanes=1)
        starts = start[..., None] * (np.arange(adder.lanes) == 0)
        sums = summed(single, lanes[0], starts, *lanes[1:])
        return summed(Adder(adder.format, adder.rounding), sums, np.zeros(()))
    if not adder.fused:
        products = adder.format.round(products, adder.rounding)
    total = np.broadcast_to(start, products.shape[:-1])
    if exponents is None and (quick := _in_its_dtype(adder, products, total)) is not None:
        return quick
    for first in range(0, products.shape[-1], adder.block):
        block = np.s_[..., first : first + adder.block]
        if adder.emulated:
            total = adder.format.round(F32.round(total + products[block].sum(-1)), adder.rounding)
        elif exponents is None:
            total = adder.format.round(_sticky_sum(total, products[block]), adder.rounding)
        else:
            total = _aligned_sum(adder, total, products[block], exponents[block])
    return total


def _in_its_dtype(adder: Adder, products: Array, start: Array) -> Array | None:
    """NumPy's own running sum, where that is the same."""
    if adder.block > 1 or adder.rounding is not np.rint or adder.format not in DTYPES:
        return None
    terms = np.concatenate([start[..., None], products], -1)
    narrow = terms.astype(DTYPES[adder.format])
    if not np.array_equal(narrow.astype(np.float64), terms, equal_nan=True):
        return None
    total: Array = np.add.accumulate(narrow, axis=-1)[..., -1].astype(np.float64)
    return total


def _sticky_sum(total: Array, terms: Array) -> Array:
    """The sum in float64, with its last bit set if it is inexact, so that it rounds rightly."""
    lost = np.zeros(())
    for term in np.moveaxis(terms, -1, 0):
        before, total = total, total + term
        added = total - before
        lost = lost + ((before - (total - added)) + (term - added))  # Knuth's two-sum
    if not lost.any():
        return total
    lost = np.where(np.isfinite(total), lost, 0.0)
    best = np.asarray(total + lost)
    lost = lost - (best - total)
    moves = (np.abs(lost) > 0) & (best.view(np.int64) & 1 == 0)
    return np.where(moves, np.nextafter(best, np.copysign(np.inf, lost)), best)


def _exponents(x: Array, form: Format) -> Array:
    exponents: Array = np.maximum(np.frexp(x)[1] - 1, form.min_exponent)
    return exponents


def _aligned_sum(adder: Adder, total: Array, products: Array, exponents: Array) -> Array:
    """Each term is cut toward zero at the same place, and the sum of those is exact."""
    assert adder.alignment is not None
    terms = np.concatenate([total[..., None], products], -1)
    exponents = np.concatenate([_exponents(total, adder.format)[..., None], exponents], -1)
    largest = np.where(terms == 0, _NO_EXPONENT, exponents).max(-1, keepdims=True)
    place = 2.0 ** (largest - adder.alignment)
    kept = adder.format._replace(bits=min(adder.format.bits, adder.alignment + 1))
    return kept.round((np.trunc(terms / place) * place).sum(-1), adder.rounding)


def in_turn(
    adder: Adder, x: Value, w: Value, bias: Value | None, bias_first: bool, total: Value
) -> Value:
    """In place of `total`, which is x [..., M, K] times w [..., N, K], plus the bias.

    Rounding is monotonic, so the sums of the lowest and the highest terms enclose any other.
    """
    start = bias if bias is not None and bias_first else total.like(np.zeros(()))
    sides = (0,) if x.exact and w.exact and start.exact else (-1, 1)
    shape, count = total.center.shape, max(total.center.size * x.shape[-1] // _AT_ONCE, 1)
    sums = []
    # A processor without arithmetic in a narrow format adds in float32, and rounds again.
    is_narrow = adder.format.bits < F32.bits and adder.fused and not total.rough
    ways = [adder, adder._replace(emulated=True)] if is_narrow else [adder]
    for side, way in itertools.product(sides, ways):
        starts = np.broadcast_to(adder.format.round(start.center + side * start.margin), shape)
        rows = np.array_split(np.arange(shape[-2]), max(min(count, shape[-2]), 1))
        parts = (summed(way, _products(x[..., r, :], w, side), starts[..., r, :]) for r in rows)
        sums.append(np.concatenate(list(parts), -2))
    y = total.like(sums[0]) if len(sums) == 1 else enclosing(sums[0], total.dtype, *sums)
    return y if bias is None or bias_first else y + bias


def _products(x: Value, w: Value, side: int) -> Array:
    """[..., M, N, K], at the low or the high end of what they may be."""
    rows, columns = x[..., None, :], w[..., None, :, :]
    products: Array = rows.center * columns.center
    if side and not (x.exact and w.exact):
        sizes = np.abs(rows.center) + rows.margin
        products += side * (rows.margin * np.abs(columns.center) + sizes * columns.margin)
    return products
