"""`aten._softmax`, which is what ExecuTorch makes of `softmax`.

`shifted_rows`, `masked` and `sorted_rows` expose the cause `softmax-max`, and the cases along other
axes `layout`. `nearly_flat`, `vocabulary` and `wide_range` expose a narrow accumulator, narrow
operands and an inexact exp.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from opgauge.catalog.case_data import Rng, Rows, by_row, normal
from opgauge.catalog.operators.plain import drawn, dynamic_case
from opgauge.catalog.types import STATIC, Case, Example, Op
from opgauge.package.dtypes import Array, DType


def _logits(rng: Rng, *shape: int) -> Array:
    return 2 * normal(rng, *shape)


def _shifted(rng: Rng, m: int, n: int) -> Array:
    """Rows whose exponentials overflow or vanish, in f16 or in float32, unless they are shifted."""
    return _logits(rng, m, n) + by_row(m, 0, 120, -130, 24, -40, 1000, -1000)


def _wide_range(rng: Rng, m: int, n: int) -> Array:
    """Probabilities down to where they underflow, each judged by its own size."""
    return rng.random((m, n)) * by_row(m, -10, -30, -80, -120)


def _sorted(rng: Rng, m: int, n: int) -> Array:
    """A maximum that rises at every step, so that an online softmax must rescale; or never."""
    rows: Array = np.sort(_logits(rng, m, n)) * by_row(m, 1, -1)
    return rows


def _masked(rng: Rng, m: int, n: int) -> Array:
    """Rows that start or end with -inf, or with the large number that stands in for it."""
    cut = rng.integers(1, n, (m, 1))
    cut[:2] = n - 1
    hidden = (np.arange(n) < cut) == by_row(m, 1, 0)
    return np.where(hidden, by_row(m, -np.inf, -np.inf, -1e4), _logits(rng, m, n))


def _nearly_flat(rng: Rng, m: int, n: int) -> Array:
    """A long sum of like terms, in which a narrow accumulator stops growing."""
    return normal(rng, m, n) * by_row(m, 0, 0.125)


def _every_step(rng: Rng, m: int, n: int) -> Array:
    """The largest value against each code below it: every entry of a table of exponentials."""
    rows = np.full((m, n), 127 / 32)
    rows[:, 1:] -= np.arange(m)[:, None] / 32
    return rng.permuted(rows, axis=1)


def _equal_maxima(rng: Rng, m: int, n: int) -> Array:
    """Row i has i + 1 of them. The first row's probability of 1 has no code, and must saturate."""
    return rng.permuted(np.where(np.tri(m, n), 12.0, rng.uniform(-20, -10, (m, n))), axis=1)


def _few_peaks(rng: Rng, m: int, n: int) -> Array:
    """A long row, whose many small terms together outweigh its few large ones."""
    rows: Array = normal(rng, m, n) + 5 * (rng.random((m, n)) < 0.01)
    return rows


def _case(
    name: str, shape: tuple[int, ...], rows: Rows = _logits, dim: int = -1, **fields: Any
) -> Case:
    def build(rng: Rng, dtype: DType) -> Example:
        import torch

        return Example(torch.nn.Softmax(dim), [[rows(rng, *shape).astype(dtype)]])

    return Case(name, build, layers=("softmax",), **fields)


def cases() -> Iterator[Case]:
    # Codes can't show these: their probabilities are all below a step, or their logits share none.
    in_float, in_codes = partial(_case, not_under=STATIC), partial(_case, schemes=STATIC)
    yield _case("decode", (1, 8, 1, 257))
    yield _case("prefill", (2, 3, 24, 24))
    yield in_float("vocabulary", (1, 32000))
    yield _case("odd", (37, 67))
    yield _case("pairs", (131, 2))
    yield _case("first_axis", (33, 20), dim=0)
    yield _case("middle_axis", (2, 19, 5, 7), dim=1)
    yield in_float("shifted_rows", (21, 48), _shifted)
    yield _case("wide_range", (16, 64), _wide_range)
    yield in_float("sorted_rows", (8, 160), _sorted)
    yield in_float("masked", (12, 160), _masked)
    yield in_float("nearly_flat", (2, 3000), _nearly_flat)
    yield in_codes("every_step", (256, 2), _every_step)
    yield in_codes("equal_maxima", (12, 12), _equal_maxima)
    yield in_codes("thousand_classes", (4, 1001), _few_peaks)
    yield dynamic_case(
        "softmax", lambda torch, x: x.softmax(-1), lambda n: drawn((3, n, 2 * n + 1))
    )


OPS = [Op("softmax", cases, ("f32", "f16", "bf16"), "exp(x) / sum(exp(x)), along one axis")]
