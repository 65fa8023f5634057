"""`ne`, `le`, `lt` and `ge`. As in ExecuTorch's packages, results are cast to floats."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from opgauge.catalog.case_data import Rng, normal
from opgauge.catalog.operators.plain import Inputs, dynamic_case, plain_case
from opgauge.catalog.types import Case, Op
from opgauge.package.dtypes import Array

_SIGNS = {"ne": "!=", "le": "<=", "lt": "<", "ge": ">="}
_SPECIAL = np.array([np.nan, -np.inf, -1, -0.0, 0.0, 2**-14, 1, np.inf])


def _often_equal(*shapes: tuple[int, ...]) -> Inputs:
    return lambda rng: [rng.integers(-2, 3, shape) / 4 for shape in shapes]


def _far_positions(rng: Rng) -> list[Array]:
    """Neighbours that not even float32 can tell apart."""
    return [normal(rng, 9, 37), 2**24 + np.arange(37), 2**24 + rng.integers(37, size=(9, 1))]


def cases(op: str) -> Iterator[Case]:
    def compared(torch: Any, a: Any, b: Any = 0.25) -> Any:
        return getattr(torch, op)(a, b).to(a.dtype)

    def masked(torch: Any, x: Any, keys: Any, positions: Any) -> Any:
        return x * getattr(torch, op)(keys, positions).to(x.dtype)

    case = partial(plain_case, op)
    yield case("broadcast", compared, _often_equal((3, 5, 67), (5, 1)))
    yield case("special_values", compared, lambda rng: np.meshgrid(_SPECIAL, _SPECIAL))
    yield case("with_a_number", compared, _often_equal((7, 43)), dtypes=("f32",))
    yield case("mask_of_positions", masked, _far_positions, dtypes=("f32",))
    yield dynamic_case(op, compared, lambda n: _often_equal((n, 43), (n, 43)), dtypes=("f32",))


OPS = [
    Op(op, partial(cases, op), description=f"a {sign} b, as 0 or 1") for op, sign in _SIGNS.items()
]
