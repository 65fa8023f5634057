"""The one dot product: sums of products, and how far float32 may take them in any order.

Take the terms t = x * w of one output, and its bias. In any order, no partial sum exceeds all the
terms of one sign together, which is the `reach`:

    P = (sum |t| + |bias| + |result|) / 2

Each float32 addition errs by at most u times its result. Assume that each error has a mean of zero,
given the earlier ones. The Azuma-Hoeffding inequality then bounds their sum E:

    Pr(|E| > L sigma) <= 2 exp(-L^2 / 2)
    sigma^2 = u^2 * sum over the roundings of (the most that its result can be)^2

These roundings add to (sigma / u)^2:

- The additions add n P^2, where n counts the row's nonzero inputs.
- Decoding and multiplying add 16 P^2: sum t^2 <= 2 P^2, and each term may be rounded 8 times.
- An integer kernel adds 3 G (P + Z)^2. For each of G groups it converts, scales and adds a sum that
  still holds offsets of the size Z: the activations' zero point times the group's sum of weights,
  and the 8 that a stored nibble carries times the one-signed sum of activations.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from opgauge.numerics import block_sums
from opgauge.numerics.dynamic import SCALE_ERROR, Activations
from opgauge.numerics.formats import Format
from opgauge.numerics.leaning import LONG, SHORT, Likeness, beyond_chance, in_turn, leaning_steps
from opgauge.numerics.value import SIGMAS, Value, cleaned, promoted
from opgauge.package.dtypes import F64, Array

# Decoding and multiplying round each term a few times. In all, that is no worse than this many
# further additions.
TERM_ROUNDINGS = 16
_MOST_REPLAYED = 1 << 22  # terms


@dataclass(eq=False)
class Weights:
    """The right-hand operand, [..., N, K], and the integers behind it if it is quantized."""

    value: Value
    codes: Array | None = None  # as `value.center`, less their zero points
    scales: Array | None = None  # [..., N, groups]
    offset: float = 0  # the most by which a stored, unsigned code exceeds its value
    minimums: Array | None = None  # as `scales`: what each group adds to its scaled codes
    full_group: int | None = None  # the size of a group, where the last may be smaller
    lowest: Any = 0.0  # a number, or as `scales`: which of `codes` is stored as an unsigned 0

    @property
    def group_size(self) -> int:
        if self.full_group is not None:
            return self.full_group
        return self.value.shape[-1] // (1 if self.scales is None else self.scales.shape[-1])

    @property
    def group_offsets(self) -> Array:
        """For each group, the size of what a kernel may add to its scaled, unsigned codes."""
        assert self.scales is not None
        offsets: Array = self.offset * np.abs(self.scales)
        return offsets if self.minimums is None else offsets + np.abs(self.minimums)

    @cached_property
    def magnitudes(self) -> Array:
        sizes: Array = np.abs(self.value.center)
        return sizes if self.value.exact else sizes + self.value.margin

    @cached_property
    def likeness(self) -> Likeness:
        return Likeness(self.magnitudes, self.value.unit)

    @cached_property
    def group_sums(self) -> Array:
        """For each channel, the sizes of the sums of its groups, added up: [..., 1, N]."""
        groups = in_blocks(self.value.center, self.group_size)
        sums: Array = np.abs(np.einsum("...k->...", groups)).sum(-1)[..., None, :]
        return sums

    def map(self, rearrange: Any) -> "Weights":
        """`rearrange` may change the axes before the last."""
        parts = self.codes, self.scales, self.minimums
        codes, scales, minimums = (None if a is None else rearrange(a) for a in parts)
        value = self.value.map(rearrange)
        lowest = rearrange(self.lowest) if np.ndim(self.lowest) else self.lowest
        moved = replace(self, value=value, codes=codes, scales=scales)
        return replace(moved, minimums=minimums, lowest=lowest)

    def as_values(self) -> Value:
        """Each by itself. A kernel may scale the stored code and its offset, and then subtract."""
        value = replace(self.value, pending=self.codes is not None)
        if self.codes is None or self.scales is None or value.rough:
            return value
        scales, offsets = (
            each.repeat(self.group_size, -1)[..., : value.shape[-1]]
            for each in (self.scales, self.group_offsets)
        )
        return value.widened(2 * value.unit * (np.abs(self.codes * scales) + offsets))


@dataclass(eq=False)
class Terms:
    """All that goes into some sums: left [..., M, K] times right [..., N, K], and the bias."""

    left: Activations
    right: Weights
    bias: Value | None = None  # broadcasts to [..., M, N]

    @property
    def x(self) -> Array:
        return self.left.value.center

    @property
    def w(self) -> Array:
        return self.right.value.center

    @property
    def start(self) -> Any:
        return 0.0 if self.bias is None else self.bias.center

    @property
    def count(self) -> int:
        return self.left.value.shape[-1]


def times(left: Array, right: Array) -> Array:
    """[..., M, K] by [..., N, K]. One matrix on the right serves all rows in one call of BLAS."""
    *batch, n, k = right.shape
    if math.prod(batch) != 1 or left.ndim < right.ndim:
        product: Array = left @ right.mT
        return product
    product = left.reshape(math.prod(left.shape[:-1]), k) @ right.reshape(n, k).T
    return product.reshape(*left.shape[:-1], n)


def in_blocks(rows: Array, size: int) -> Array:
    """[..., K] as [..., blocks, size], filled up with zeros."""
    if spare := -rows.shape[-1] % size:
        rows = np.concatenate([rows, np.zeros((*rows.shape[:-1], spare))], -1)
    return rows.reshape(*rows.shape[:-1], rows.shape[-1] // size, size)


def dot(terms: Terms) -> Value:
    """left @ right.T + bias, as [..., M, N]."""
    x, w, bias = terms.left.value, terms.right, terms.bias
    products, dtype = times(x.center, w.value.center), promoted(x, w.value)
    center = products if bias is None else products + bias.center
    of_sums: Any = None
    if terms.left.sums is not None:
        shift, of_sums = block_sums.correction(terms)
        center = center + shift
    if x.rough or w.value.rough:
        return Value(center, dtype, pending=x.is_float, rough=True)

    sizes, slack = np.abs(x.center), np.zeros_like(center)
    if of_sums is not None:
        slack += of_sums
    if not w.value.exact:
        slack += times(sizes, np.broadcast_to(w.value.margin, w.magnitudes.shape))
    if not x.exact:
        margin = np.broadcast_to(x.margin, sizes.shape)
        sizes += margin
        # Often only a few terms are uncertain, such as activations that lie on a tie.
        used = np.flatnonzero(margin.any(tuple(range(margin.ndim - 1))))
        few: Any = used if 8 * len(used) < terms.count else slice(None)
        slack += times(margin[..., few], w.magnitudes[..., few])
    if bias is not None and not bias.exact:
        slack += bias.margin
    if not x.is_float:
        return Value(center, dtype, slack)

    # No partial sum, in any order, is larger than all the terms of one sign together.
    reach = (times(sizes, w.magnitudes) + np.abs(terms.start) + np.abs(center)) / 2
    additions = np.count_nonzero(x.center, axis=-1, keepdims=True)  # adding zero is exact
    variance = (additions + TERM_ROUNDINGS) * reach**2
    if terms.left.codes is not None or w.codes is not None:
        variance += _integer_variance(terms, reach)
    if terms.left.codes is not None:
        slack += SCALE_ERROR * np.abs(products)
    if terms.count > SHORT and center.size:
        slack += x.unit * reach * _leaning(Likeness(sizes, x.unit), w.likeness, terms.count)
    slack += additions * x.tiny  # an engine may flush denormal terms to zero
    sigma = x.unit * np.sqrt(variance)
    if terms.count >= LONG and center.size and dtype != F64:
        slack += beyond_chance(_against_flat_rows(terms.x, terms.w), sigma)
        slack += beyond_chance(_against_flat_rows(terms.w, terms.x).mT, sigma)
    return Value(center, dtype, cleaned(slack, center), cleaned(sigma, center), pending=True)


def _integer_variance(terms: Terms, reach: Array) -> Array:
    """Integer kernels sum the codes as they are stored, and take their offsets off later.

    That costs each group up to three roundings of sums that still hold those offsets.
    """
    x, w = terms.left, terms.right
    offsets: Any = 0.0
    if x.codes is not None:
        # Any scale gives a row of zeros its values, and XNNPACK takes 1.
        scales = np.where(x.zero_rows, 1.0, x.scales)
        offsets = np.abs(x.zero_points * scales).max(-1, keepdims=True) * w.group_sums
    if w.scales is not None:
        # SIMD lanes hold parts of a group, so here too one sign's terms may come together.
        grouped = in_blocks(terms.x, w.group_size)
        one_sign = (np.abs(grouped).sum(-1) + np.abs(grouped.sum(-1))) / 2
        offsets = offsets + times(one_sign, w.group_offsets)
    variance: Array = 3 * -(-terms.count // w.group_size) * (reach + offsets) ** 2
    return variance


def _against_flat_rows(left: Array, right: Array) -> Array:
    """The errors of adding in turn, where a row of `right` is constant and so keeps a ramp one."""
    flat = (right[..., :SHORT] == right[..., :1]).all(-1) & (right[..., 0] != 0)
    rows = np.flatnonzero(flat.any(tuple(range(flat.ndim - 1))))
    batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    if not 0 < len(rows) * math.prod((*batch, *left.shape[-2:])) <= _MOST_REPLAYED:
        return np.zeros((1, 1))
    errors = np.zeros((*batch, left.shape[-2], right.shape[-2]))
    errors[..., rows] = in_turn(left[..., None, :] * right[..., None, rows, :])[..., 0]
    return errors


def _leaning(left: Likeness, right: Likeness, count: int) -> Array:
    """Two products are alike if both their factors are, and tiny if either is."""
    few, many = sorted([left, right], key=lambda likeness: likeness.tiny.size)
    alike = left.alike * right.alike.mT if few.alike.any() and many.alike.any() else 0.0
    return leaning_steps(count, alike, left.tiny + right.tiny.mT)


def with_rounded_shares(sums: Value, shares: Array, right: Array, narrow: Format) -> Value:
    """A weighted mean whose weights, `shares`, may each be rounded to `narrow` twice.

    These roundings can't be reproduced, since flash attention makes them under a running
    maximum that depends on its tiles.

    So they are bounded. With h the format's unit roundoff and y the result, the denominator adds h
    |y|. The numerators add the smaller of two bounds. Where a few keys carry the row, that is the
    worst case, 2h sum(share |value|). Where hundreds do, it is a sigma of h sqrt(2 sum((share
    value)^2)), with a slack of h |y| for equal shares. Shares that are denormal in f16 add up to
    2^-24 each.

    Rounding the scores gets no such room. It moves a share by h times the size of its score, which
    has no limit.
    """
    u, sizes = narrow.roundoff, np.abs(right)
    gain = u * np.abs(sums.center)  # equal shares make equal errors
    worst, sigma = 2 * u * times(shares, sizes), u * np.sqrt(2 * times(shares**2, sizes**2))
    many = SIGMAS * sigma + gain < worst
    denormal = np.minimum(shares, 2 * u * narrow.smallest_normal) * (
        shares < narrow.smallest_normal
    )
    slack = gain + np.where(many, gain, worst) + times(denormal, sizes)  # and for the denominator
    return replace(sums.widened(slack), sigma=sums.sigma + np.where(many, sigma, 0.0))
