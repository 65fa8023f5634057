"""`topk`. As in ExecuTorch's packages, its indices are cast to the method's dtype."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from opgauge.catalog.case_data import Rng
from opgauge.catalog.operators.plain import Inputs, dynamic_case, plain_case
from opgauge.catalog.types import Case, Op
from opgauge.package.dtypes import Array


def _topk(k: int, dim: int = -1, largest: bool = True) -> Any:
    def function(torch: Any, x: Any) -> Any:
        values, indices = torch.topk(x, k, dim, largest)
        return values, indices.to(x.dtype)

    return function


def _distinct(m: int, n: int, lowest: int = -50) -> Inputs:
    """No dtype makes two of a row equal, so their order is settled."""
    return lambda rng: [rng.permuted(np.tile(lowest + np.arange(n), (m, 1)), axis=1) / 8]


def _masked(rng: Rng) -> list[Array]:
    """Fewer finite values than are asked for, and equal ones among them."""
    x = np.where(rng.random((7, 43)) < 0.1, rng.integers(3, size=(7, 43)), -np.inf)
    x[0, 5] = np.inf
    return [x]


def cases() -> Iterator[Case]:
    case, f32 = partial(plain_case, "topk"), ("f32",)
    yield case("router", _topk(6), _distinct(19, 67))
    yield case("smallest", _topk(3, largest=False), _distinct(5, 131))
    yield case("all_negative", _topk(5), _distinct(9, 43, -60), dtypes=f32)
    yield case("whole_row", _topk(43), _distinct(3, 43), dtypes=f32)
    yield case("first_axis", _topk(4, 0), lambda rng: [_distinct(13, 37)(rng)[0].T], dtypes=f32)
    values = partial(case, dtypes=f32, non_finite=True)
    yield values("ties_and_infinities", lambda torch, x: torch.topk(x, 8).values, _masked)
    yield dynamic_case("topk", _topk(2), partial(_distinct, n=43), dtypes=f32)


OPS = [Op("topk", cases, description="the k largest or smallest along an axis, with their indices")]
