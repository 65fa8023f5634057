"""`sum`, `mean` and `amax`. Engines have a kernel for each place that the reduced axes can lie."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from opgauge.catalog.case_data import Rng, Rows, by_row, normal, spread
from opgauge.catalog.operators.plain import drawn, dynamic_case
from opgauge.catalog.types import STATIC, Case, Example, Op
from opgauge.package.dtypes import Array, DType


def _leaning_positive(rng: Rng, *shape: int) -> Array:
    """A mean near zero would hide a wrong divisor."""
    return normal(rng, *shape) + 0.5


def _all_negative(rng: Rng, *shape: int) -> Array:
    """A maximum that starts at zero, or whose tail is padded with zeros, stays there."""
    return -spread(rng, *shape)


def _each_position(rng: Rng, m: int, n: int) -> Array:
    """Element i dominates row i, so no element can be skipped or read twice."""
    rows: Array = normal(rng, m, n) + 64 * np.eye(m, n)
    return rows


def _cancelling(rng: Rng, m: int, n: int) -> Array:
    """Whole numbers, whose sum passes 65504 in the first half of a row and then comes back."""
    rows: Array = rng.integers(-8, 9, (m, n))
    rows[:, :16], rows[:, -16:] = 2**15, -(2**15)
    return rows


def _large(rng: Rng, *shape: int) -> Array:
    """A mean that fits f16, of a sum that doesn't."""
    return 4096 * spread(rng, *shape)


def _infinities(rng: Rng, m: int, n: int) -> Array:
    """Rows of -inf, and rows below the numbers that often stand in for it."""
    rows: Array = spread(rng, m, n) * by_row(m, -np.inf, -3e4, 1)
    rows[3:, ::2] = -np.inf
    rows[-1, -1] = np.inf
    return rows


def _case(
    op: str,
    name: str,
    shape: tuple[int, ...],
    axes: list[int],
    values: Rows = _leaning_positive,
    keepdim: bool = False,
    **fields: Any,
) -> Case:
    def build(rng: Rng, dtype: DType) -> Example:
        import torch

        from opgauge.catalog.modules import FunctionModule, example

        model = FunctionModule(lambda x: getattr(torch, op)(x, axes, keepdim))
        return example(model, dtype, [[values(rng, *shape)]])

    return Case(name, build, layers=(op,), **fields)


def cases(op: str) -> Iterator[Case]:
    case = partial(_case, op)
    yield case("last_axis", (3, 7, 131), [-1], keepdim=True)
    yield case("first_axis", (33, 43), [0])
    yield case("middle_axis", (2, 19, 5, 7), [1])
    yield case("spatial", (2, 19, 7, 9), [2, 3], keepdim=True)
    yield case("axes_apart", (3, 5, 7, 11), [-1, 1])
    yield case("all_axes", (3, 5, 67), [0, 1, 2])
    yield case("axis_of_one", (5, 1, 13), [1])
    yield case("each_position", (67, 67), [1], _each_position)
    yield dynamic_case(op, lambda torch, x: getattr(torch, op)(x, [0]), lambda n: drawn((n, 43)))
    if op == "amax":
        yield case("all_negative", (13, 67), [1], _all_negative)
        yield case("all_negative_columns", (19, 37), [0], _all_negative)
        yield case("infinities", (9, 37), [1], _infinities, non_finite=True)
    else:
        # Nothing cancels, so a narrow accumulator stops growing.
        yield case("same_sign", (3, 4099), [1], spread)
        yield case("same_sign_columns", (2051, 5), [0], spread)
        yield case(
            "f16_overflow", (7, 67), [1], _cancelling if op == "sum" else _large, not_under=STATIC
        )


_DESCRIPTIONS = {
    "sum": "the sum along some axes",
    "mean": "the mean along some axes",
    "amax": "the maximum along some axes",
}
OPS = [
    Op(op, partial(cases, op), ("f32", "f16", "bf16"), description)
    for op, description in _DESCRIPTIONS.items()
]
