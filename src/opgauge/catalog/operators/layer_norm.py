"""`aten.native_layer_norm`, which is what ExecuTorch makes of `layer_norm`."""

from collections.abc import Iterator

import numpy as np

from opgauge.catalog.case_data import Rng, by_row, normal
from opgauge.catalog.norms import Norm
from opgauge.catalog.types import Case, Op
from opgauge.package.dtypes import Array


def _large_mean(rng: Rng, m: int, n: int) -> Array:
    """Rows whose variance is exactly zero by mean(x^2) - mean(x)^2, in any order of summation.

    Each is 2^14 plus small integers that cancel. Float32 holds every sum of them exactly, and
    drops the square of the small part from the square of each element.
    """
    half = rng.integers(1, 4, (m, n // 2))
    small: Array = rng.permuted(np.hstack([half, -half]), axis=1)
    return small + by_row(m, 2**14, -(2**14), 0)


def _large_mean_noisy(rng: Rng, m: int, n: int) -> Array:
    """The same cancellation on ordinary values, where its result depends on the order."""
    return normal(rng, m, n) + by_row(m, 1000, -300, 100, 0)


def cases() -> Iterator[Case]:
    norm = Norm("layer_norm", "LayerNorm")
    yield from norm.cases()
    yield norm.case("no_bias", (8, 160), bias=False, eps=1e-12)
    yield norm.case("large_mean", (24, 16), _large_mean, dtypes=("f32",))
    yield norm.case("large_mean_noisy", (16, 64), _large_mean_noisy, dtypes=("f32",))


OPS = [
    Op(
        "layer_norm",
        cases,
        ("f32", "f16", "bf16"),
        "(x - mean(x)) / sqrt(var(x) + eps) * weight + bias",
    )
]
