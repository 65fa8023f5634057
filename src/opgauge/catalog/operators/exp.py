"""`exp`. Kernels compute 2^n * p(r) with x = n ln 2 + r, and the probes aim at each part."""

import math
from collections.abc import Callable, Iterator

import ml_dtypes
import numpy as np

from opgauge.catalog.case_data import Rng, normal, spread
from opgauge.catalog.types import Case, Example, Op
from opgauge.package.dtypes import Array, DType

_SHAPE = (5, 67)  # odd, so that every vector width leaves a tail
_LN2 = math.log(2)


def _exponents(dtype: DType) -> tuple[int, int]:
    """2^low is the dtype's smallest normal number, and 2^high the first power that overflows."""
    limits = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    return int(limits.minexp), int(limits.maxexp)


def _near_zero(rng: Rng, dtype: DType) -> Array:
    """Results next to 1, and 1 itself."""
    signs = rng.choice([-1, 1], _SHAPE)
    x: Array = np.ldexp(spread(rng, *_SHAPE) * signs, rng.integers(-24, 0, _SHAPE))
    x[0, :2] = 0.0, -0.0
    return x


def _whole_range(rng: Rng, dtype: DType) -> Array:
    """An error in ln 2, or in x / ln 2, grows with x."""
    low, high = _exponents(dtype)
    return rng.uniform(low + 1, high - 1, _SHAPE) * _LN2


def _seams(rng: Rng, dtype: DType) -> Array:
    """Multiples of ln 2 / 2, where n steps and the polynomial is at its worst."""
    low, high = _exponents(dtype)
    return np.arange(2 * low + 2, 2 * high - 1) * _LN2 / 2


def _near_overflow(rng: Rng, dtype: DType) -> Array:
    """Finite results whose 2^n alone may not be."""
    _, high = _exponents(dtype)
    return (high - rng.uniform(0.02, 2, 67)) * _LN2


def _overflow(rng: Rng, dtype: DType) -> Array:
    """Infinite results, where an n that isn't clamped wraps around."""
    _, high = _exponents(dtype)
    return np.concatenate([(high + rng.uniform(1, 300, 31)) * _LN2, [1e3, 6e4, np.inf, 0, 1, -1]])


def _underflow(rng: Rng, dtype: DType) -> Array:
    """Results that round to zero, as those of masked attention scores must."""
    low, _ = _exponents(dtype)
    return np.concatenate(
        [(low - rng.uniform(26, 300, 31)) * _LN2, [-1e4, -6e4, -np.inf, 0, 1, -1]]
    )


def _case(name: str, inputs: Callable[[Rng, DType], Array], non_finite: bool = False) -> Case:
    def build(rng: Rng, dtype: DType) -> Example:
        import torch

        from opgauge.catalog.modules import FunctionModule, example

        return example(FunctionModule(torch.exp), dtype, [[inputs(rng, dtype)]])

    return Case(name, build, non_finite=non_finite, layers=("exp",))


def cases() -> Iterator[Case]:
    yield _case("odd", lambda rng, dtype: 2 * normal(rng, 3, 5, 67))
    yield _case("short", lambda rng, dtype: normal(rng, 3))
    yield _case("near_zero", _near_zero)
    yield _case("whole_range", _whole_range)
    yield _case("seams", _seams)
    yield _case("near_overflow", _near_overflow)
    yield _case("overflow", _overflow, non_finite=True)
    yield _case("underflow", _underflow)


OPS = [Op("exp", cases, ("f32", "f16", "bf16"), "e to the power x")]
