"""The partial sums inside a dot product, for the causes that go wrong there."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from opgauge.numerics.dot import Terms, in_blocks
from opgauge.numerics.value import Value
from opgauge.package.dtypes import Array
from opgauge.reference.sites import Edit, Kind, Site

# What an integer kernel multiplies the weight codes by: from activation codes and zero points.
DOMAINS: dict[str, Callable[[Array, Array], Array]] = {
    "codes less their zero point": lambda codes, zero_points: codes - zero_points,
    "unsigned codes": lambda codes, zero_points: codes + 128,
    "signed codes": lambda codes, zero_points: codes,
}
_AT_ONCE = 1 << 21


def has_codes(site: Site) -> bool:
    return site["terms"].right.codes is not None


def has_integer_sums(site: Site) -> bool:
    left = site["terms"].left
    return has_codes(site) and left.codes is not None and np.shape(left.scales)[-1] == 1


def has_dynamic_integer_sums(site: Site) -> bool:
    """Of activations that are quantized at run time."""
    return has_integer_sums(site) and not site["terms"].left.value.is_codes


def block_sums(x: Array, w: Array, size: int) -> Array:
    """[..., M, K] times [..., N, K], as [..., M, N, blocks]."""
    left, right = (
        in_blocks(a.astype(np.float64, copy=False), size).swapaxes(-2, -3) for a in (x, w)
    )
    return np.moveaxis(left @ right.mT, -3, -1)


def group_scales(terms: Terms) -> Array:
    """To multiply `block_sums` by."""
    assert terms.right.scales is not None
    return terms.right.scales[..., None, :, :]


def by_rows(x: Array, w: Array, reduce: Callable[[Array], Array]) -> Array:
    """`reduce` of all the products [..., M, N, K], a few rows at a time to save memory."""
    count = min(x.shape[-2], max(x.size * w.shape[-2] // _AT_ONCE, 1))
    parts = np.array_split(x, count, axis=-2)
    return np.concatenate([reduce(p[..., None, :] * w[..., None, :, :]) for p in parts], x.ndim - 2)


def of_integer_sums(
    text: str,
    domain: str,
    faulty: Callable[[Array, Array, int], Array],
    when: Callable[[Site], bool] = lambda site: True,
) -> Edit:
    """Each group's integer sum becomes `faulty(activations, weight codes, group size)`."""

    def change(total: Value, site: Site) -> Value:
        terms = site["terms"]
        x, w = terms.left, terms.right
        given = DOMAINS[domain](x.codes, x.zero_points), w.codes, w.group_size
        error = ((faulty(*given) - block_sums(*given)) * group_scales(terms)).sum(-1) * x.scales
        # What overflows depends on the zero point, so a row where that is a toss-up shows nothing.
        slack = np.where(x.zero_point_doubt, np.inf, total.slack)
        return replace(total, center=total.center + error, slack=slack)

    return Edit(text, Kind.ACCUMULATOR, change, lambda site: has_integer_sums(site) and when(site))
