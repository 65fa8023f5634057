"""`elu` and `softplus`, which are linear on one side and exponential on the other."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from opgauge.catalog.case_data import Rng, normal, spread
from opgauge.catalog.operators.plain import drawn, dynamic_case, plain_case
from opgauge.catalog.types import Case, Op
from opgauge.package.dtypes import Array

_OTHER_SETTINGS = {"elu": {"alpha": 1.6733}, "softplus": {"beta": 2.5, "threshold": 6}}


def _near_zero(rng: Rng) -> list[Array]:
    """exp(x) - 1 loses its digits here."""
    return [np.ldexp(spread(rng, 5, 67) * rng.choice([-1, 1], 67), rng.integers(-12, 0, (5, 67)))]


def _far_out(rng: Rng) -> list[Array]:
    """log(1 + exp(x)) overflows at one end, and loses its digits at the other."""
    return [np.linspace(-1, 1, 67) * np.array([[9], [24], [100], [1000]])]


def cases(op: str) -> Iterator[Case]:
    def function(torch: Any, x: Any, **settings: float) -> Any:
        return getattr(torch.nn.functional, op)(x, **settings)

    yield plain_case(op, "odd", function, lambda rng: [3 * normal(rng, 3, 5, 67)])
    yield plain_case(op, "near_zero", function, _near_zero)
    yield plain_case(op, "far_out", function, _far_out)
    yield plain_case(op, "other_settings", partial(function, **_OTHER_SETTINGS[op]), _far_out)
    yield dynamic_case(op, function, lambda tokens: drawn((tokens, 43)), dtypes=("f32",))


OPS = [
    Op("elu", partial(cases, "elu"), description="x above zero, and alpha * (exp(x) - 1) below"),
    Op("softplus", partial(cases, "softplus"), description="log(1 + exp(beta * x)) / beta"),
]
