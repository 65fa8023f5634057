"""`choose_qparams_per_token_asymmetric`: each row's int8 scale and zero point."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from opgauge.catalog import decomposed
from opgauge.catalog.case_data import Rng, normal, spread
from opgauge.catalog.types import Case, Example, Op
from opgauge.package.dtypes import F16, Array, DType

NAME = "choose_qparams_per_token_asymmetric"
SCALE_FLOOR = 2.0**-23  # torch's, in every dtype


def _gaussian(shape: tuple[int, ...], rng: Rng, dtype: DType) -> Array:
    tokens = (*shape[:-1], 1)
    rows: Array = (normal(rng, *shape) + normal(rng, *tokens)) * spread(rng, *tokens)
    return rows


def _between(rng: Rng, low: Array, high: Array) -> Array:
    """Rows with these minima and maxima, each at any position."""
    rows = rng.uniform(low[:, None], high[:, None], (len(low), 37))
    rows[:, 0], rows[:, 1] = low, high
    return rng.permuted(rows, axis=1)


def _ties(rng: Rng, dtype: DType) -> Array:
    """Scales that are powers of two, and zero points on every half and some quarters."""
    low = -np.concatenate([np.arange(255) + 0.5, np.arange(0.25, 255, 3.5)])
    scales = 2.0 ** rng.integers(-8, 3, len(low))
    return _between(rng, low * scales, (low + 255) * scales)


def _range_ends(rng: Rng, dtype: DType) -> Array:
    """Rows on one side of zero, or only just across it: zero points at and near both ends."""
    near, far = rng.choice([0.5, 0, -0.002, -0.006], 64), rng.uniform(1, 2, 64)
    rows: Array = _between(rng, near, far) * np.resize([1, -1], (64, 1))
    return rows


def _zero_range(rng: Rng, dtype: DType) -> Array:
    constant = np.resize([0, 3, np.nan, -0.75, np.nan], (40, 1))
    return np.where(np.isnan(constant), normal(rng, 40, 37), constant)


def _tiny_scale(rng: Rng, dtype: DType) -> Array:
    """Rows on both sides of the floor under the scale."""
    sizes = [1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6] + ([] if dtype == F16 else [1e-8, 1e-20])
    rows: Array = normal(rng, 64, 37) * np.resize(sizes, (64, 1))
    return rows


def _denormals(rng: Rng, dtype: DType) -> Array:
    return rng.uniform(-1, 1, (16, 37)) * float(np.finfo(dtype).smallest_normal)


def _precise(x: Any) -> tuple[Any, Any]:
    low, high = x.amin(-1, keepdim=True).clamp(max=0), x.amax(-1, keepdim=True).clamp(min=0)
    scale = ((high - low) / 255).clamp(min=SCALE_FLOOR)
    # The two ends give different zero points only where the scale was floored.
    from_low, from_high = -128 - low / scale, 127 - high / scale
    zero_point = from_low.where((low + high) / scale > 1, from_high)
    return scale, zero_point.clamp(-128, 127).round().long()


def _case(name: str, rows: Callable[[Rng, DType], Array]) -> Case:
    def build(rng: Rng, dtype: DType) -> Example:
        inputs = [rows(rng, dtype).astype(dtype)]
        return decomposed.op_example(NAME, inputs, [np.dtype(np.int8)], _precise)

    return Case(name, build)


def cases() -> Iterator[Case]:
    shapes = {**decomposed.SHAPES, "one_column": (33, 1), "long_rows": (5, 8191)}
    for name, shape in shapes.items():
        yield _case(name, partial(_gaussian, shape))
    for rows in (_ties, _range_ends, _zero_range, _tiny_scale, _denormals):
        yield _case(rows.__name__.lstrip("_"), rows)


OPS = [Op(NAME, cases, decomposed.DTYPES, "an int8 scale and zero point for each row")]
