"""The bounds for accumulators of unknown order."""

from functools import partial

import numpy as np
import pytest

from opgauge.judge.bound import Comparison, Fit
from opgauge.numerics import drift, formats
from opgauge.numerics.accumulator import Adder
from opgauge.numerics.dot import Terms, Weights, dot
from opgauge.numerics.dynamic import Activations
from opgauge.numerics.value import exactly
from opgauge.package.dtypes import BF16, F16, F32, F64
from tests.support.accelerators import chopped_sum, tensor_core_sum
from tests.support.strangers.summation import in_lanes, in_order, pairwise, shuffled

# From normal numbers and their indices along K.
ROWS = {
    "normal": lambda x, k: x,
    "positive": lambda x, k: abs(x),
    "halves of opposite signs": lambda x, k: abs(x) * np.where(k < len(k) / 2, 1, -1),
    "alternating": lambda x, k: abs(x) * (-1) ** k,
    "waves": lambda x, k: abs(x) * (-1) ** (k // 50),
    "constant": lambda x, k: abs(x[:, :1]) + 0 * k,
    "one outlier": lambda x, k: np.where(k == 0, 2000, abs(x) / 3),
    "outliers that cancel": lambda x, k: abs(x) / 3 + 2000 * (k == 0) - 2000 * (k == k[-1]),
    "denormal": lambda x, k: abs(x) * 1e-5,
}
UNITS = {
    "tensor cores": (
        Adder(rounding=np.trunc, block=4, alignment=23),
        [partial(tensor_core_sum, 4, 23, splits) for splits in (1, 5)],
    ),
    "truncating": (Adder(rounding=np.trunc), [partial(chopped_sum, lanes) for lanes in (3, 32)]),
    "f16": (
        Adder(formats.F16, fused=False),
        [lambda t, o=o: o(t.astype(F16), F16) for o in (in_order, in_lanes, pairwise, shuffled)],
    ),
}


def bounded(adder, rows, count):
    """The products, and a function that tells whether some sums of them are inside the bound."""
    rng = np.random.default_rng(count)
    x = ROWS[rows](rng.standard_normal((2, count)), np.arange(count)).astype(F16)
    w = rng.standard_normal((16, count))
    w = (w if rows == "normal" else 1 + w / 8).astype(F16)
    left, right = (exactly(a[None].astype(F32)) for a in (x, w))
    terms = Terms(Activations(left), Weights(right))
    with np.errstate(all="ignore"):
        bound = drift.in_any_order(adder, formats.F16, dot(terms), terms)
    products = x.astype(F64)[:, None] * w.astype(F64)
    return products, lambda sums: Fit([Comparison(sums.astype(F64)[None], bound)]).holds


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("rows", ROWS)
def test_any_split_into_runs_and_lanes_is_inside(unit, rows):
    adder, orders = UNITS[unit]
    for count in (3, 40, 700):
        products, holds = bounded(adder, rows, count)
        assert [holds(order(products)) for order in orders] == [True] * len(orders)


@pytest.mark.parametrize("unit", ["tensor cores", "truncating"])
@pytest.mark.parametrize("rows", ["normal", "positive"])
def test_a_long_truncated_sum_still_shows_small_faults(unit, rows):
    products, holds = bounded(UNITS[unit][0], rows, 4096 if rows == "normal" else 1024)
    assert holds(products.sum(-1))
    assert not holds(products[..., :-1].sum(-1))
    assert not holds(products.sum(-1) * 1.005)
    assert not holds(pairwise(products.astype(BF16), BF16))
