"""`aten._softmax`, which is what ExecuTorch makes of `softmax`."""

from collections.abc import Iterator

import numpy as np

from opgauge.catalog.case_data import normal
from opgauge.catalog.norms import Rows, by_row
from opgauge.catalog.types import Case, Example, Op
from opgauge.package.dtypes import Array, DType


def _logits(rng: np.random.Generator, *shape: int) -> Array:
    return 2 * normal(rng, *shape)


def _shifted(rng: np.random.Generator, m: int, n: int) -> Array:
    """Rows whose exponentials overflow or vanish, in f16 or in float32, unless they are shifted."""
    return _logits(rng, m, n) + by_row(m, 0, 120, -130, 24, -40, 1000, -1000)


def _wide_range(rng: np.random.Generator, m: int, n: int) -> Array:
    """Probabilities down to where they underflow, each judged by its own size."""
    return rng.random((m, n)) * by_row(m, -10, -30, -80, -120)


def _sorted(rng: np.random.Generator, m: int, n: int) -> Array:
    """A maximum that rises at every step, so that an online softmax must rescale; or never."""
    rows: Array = np.sort(_logits(rng, m, n)) * by_row(m, 1, -1)
    return rows


def _masked(rng: np.random.Generator, m: int, n: int) -> Array:
    """Rows that start or end with -inf, or with the large number that stands in for it."""
    cut = rng.integers(1, n, (m, 1))
    cut[:2] = n - 1
    hidden = (np.arange(n) < cut) == by_row(m, 1, 0)
    return np.where(hidden, by_row(m, -np.inf, -np.inf, -1e4), _logits(rng, m, n))


def _nearly_flat(rng: np.random.Generator, m: int, n: int) -> Array:
    """A long sum of like terms, in which a narrow accumulator stops growing."""
    return normal(rng, m, n) * by_row(m, 0, 0.125)


def _case(name: str, shape: tuple[int, ...], rows: Rows = _logits, dim: int = -1) -> Case:
    def build(rng: np.random.Generator, dtype: DType) -> Example:
        import torch

        return Example(torch.nn.Softmax(dim), [[rows(rng, *shape).astype(dtype)]])

    return Case(name, build, layers=("softmax",))


def cases() -> Iterator[Case]:
    yield _case("decode", (1, 8, 1, 257))
    yield _case("prefill", (2, 3, 24, 24))
    yield _case("vocabulary", (1, 32000))
    yield _case("odd", (37, 67))
    yield _case("pairs", (131, 2))
    yield _case("first_axis", (33, 20), dim=0)
    yield _case("middle_axis", (2, 19, 5, 7), dim=1)
    yield _case("shifted_rows", (21, 48), _shifted)
    yield _case("wide_range", (16, 64), _wide_range)
    yield _case("sorted_rows", (8, 160), _sorted)
    yield _case("masked", (12, 160), _masked)
    yield _case("nearly_flat", (2, 3000), _nearly_flat)


OPS = [Op("softmax", cases, ("f32", "f16", "bf16"), "exp(x) / sum(exp(x)), along one axis")]
