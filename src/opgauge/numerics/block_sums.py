"""Integer kernels that store a sum with each block of activations, as ggml's Q8_1 does.

A group of weights is `d q + m` for unsigned codes `q`, so its share of a dot product is
`d dx (q . qx) + m s`, where `s` should be the sum of the block's dequantized activations. A kernel
that rounds `s`, or sums the inputs before it quantizes them, gives a result that is no dot product
with any one vector. This is how far it lies from the plain one.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from opgauge.numerics.dynamic import SCALE_ERROR
from opgauge.numerics.formats import F64, Format
from opgauge.numerics.value import Value
from opgauge.package.dtypes import Array
from opgauge.package.encoding.weight import in_groups

if TYPE_CHECKING:
    from opgauge.numerics.dot import Terms


def correction(terms: "Terms") -> tuple[Any, Any]:
    """What to add to each result [..., M, N], and to its slack."""
    x, w = terms.left, terms.right
    if x.sums is None or w.scales is None or x.sums.summands[0].shape != x.value.shape:
        return 0.0, 0.0
    added = w.lowest * w.scales + (0.0 if w.minimums is None else w.minimums)  # [..., N, groups]
    stored, doubt = _stored(x.sums.summands, x.sums.stored_as, w.group_size)  # [..., M, groups]
    plain = in_groups(x.value.center, w.group_size).sum(-1)
    doubt = doubt + _margins(x.value, w.group_size)
    shift, slack = (stored - plain) @ added.mT, doubt @ np.abs(added).mT
    if x.sums.products is not F64:
        more, more_slack = _of_rounded_products(terms, added, stored, doubt > 0, x.sums.products)
        shift, slack = shift + more, slack + more_slack
    return shift, slack


def _margins(x: Value, size: int) -> Any:
    return 0.0 if x.exact else in_groups(np.broadcast_to(x.margin, x.center.shape), size).sum(-1)


def _stored(summands: tuple[Value, ...], form: Format, size: int) -> tuple[Array, Array]:
    """The first kind of sum, and how far from it any kind may be once it is rounded."""
    ends = []
    for each in summands:
        blocks = in_groups(each.center, size)
        error = SCALE_ERROR * np.abs(blocks).sum(-1) + _margins(each, size)
        ends += [form.round(blocks.sum(-1) + side * error) for side in (0, -1, 1)]
    return ends[0], np.nan_to_num(np.abs(np.stack(ends) - ends[0])).max(0)


def _of_rounded_products(
    terms: "Terms", added: Array, sums: Array, in_doubt: Array, form: Format
) -> tuple[Any, Any]:
    """Where `d dx` and `m s` are each rounded to `form`."""
    x, w, size = terms.left, terms.right, terms.right.group_size
    assert x.codes is not None
    assert w.codes is not None
    assert w.scales is not None
    own_codes = in_groups(x.codes - x.zero_points, size)
    unsigned = in_groups(w.codes, size) - np.asarray(w.lowest)[..., None]
    own_scales = np.broadcast_to(x.scales, x.codes.shape)[..., ::size]
    shift: Any = 0.0
    slack: Any = 0.0
    for group in range(sums.shape[-1]):
        integers = own_codes[..., group, :] @ unsigned[..., group, :].mT
        for left, right, factor in ((own_scales, w.scales, integers), (sums, added, 1.0)):
            product = left[..., :, None, group] * right[..., None, :, group]
            shift = shift + (form.round(product) - product) * factor
            # A factor that may be another may also round the other way.
            slack = slack + in_doubt[..., :, None, group] * form.ulp(product) * np.abs(factor)
    return shift, slack
