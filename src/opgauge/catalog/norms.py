"""The cases and probes that `rms_norm` and `layer_norm` share.

`small_rows*` and `flat_rows` expose the cause `epsilon`, `narrow` exposes `variance`, `offset_rows`
`norm-formula`, and `large_rows` `f16-overflow`. `square` and `two_axes` expose `layout`.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from opgauge.catalog.case_data import Rng, Rows, by_row, normal, spread
from opgauge.catalog.types import Case, Example
from opgauge.package.dtypes import Array, DType


def _outlier(rng: Rng, *shape: int) -> Array:
    """One channel that dwarfs the others, as in the residual stream of a trained model."""
    x = normal(rng, *shape)
    x[..., 37] *= 60
    return x


def _offset(rng: Rng, m: int, n: int) -> Array:
    """Means that are not small, so that it matters whether they are subtracted."""
    return normal(rng, m, n) + by_row(m, 1, -3, 0.25, 8, 0)


def _small(rng: Rng, m: int, n: int) -> Array:
    """Variances on both sides of every usual epsilon."""
    return normal(rng, m, n) * by_row(m, 1, 3e-2, 1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 1e-5)


def _flat(rng: Rng, m: int, n: int) -> Array:
    """Rows of zeros and of one value, where epsilon is all that is under the root."""
    constant = by_row(m, 0, np.nan, 0.75, np.nan, -0.125)
    return np.where(np.isnan(constant), normal(rng, m, n), constant)


def _large(rng: Rng, m: int, n: int) -> Array:
    """Values that fit f16, although their squares or the sum of those do not."""
    rows: Array = normal(rng, m, n).clip(-3, 3) * by_row(m, 1, 60, 400, 4, 16000)
    return rows


@dataclass(frozen=True)
class Norm:
    name: str
    layer: str  # its class in `torch.nn`

    def case(
        self,
        name: str,
        shape: tuple[int, ...],
        rows: Rows = normal,
        *,
        eps: float = 1e-5,
        axes: int = 1,
        samples: int = 1,
        dtypes: tuple[str, ...] | None = None,
        **options: bool,
    ) -> Case:
        def build(rng: Rng, dtype: DType) -> Example:
            import torch

            from opgauge.torch_bridge import to_torch

            row = shape[-axes:]
            model = getattr(torch.nn, self.layer)(row, eps, **options)
            values = {"weight": spread(rng, *row), "bias": normal(rng, *row)}
            for key, parameter in model.named_parameters():
                parameter.data = to_torch(values[key].astype(dtype))
            return Example(model, [[rows(rng, *shape).astype(dtype)] for _ in range(samples)])

        return Case(name, build, dtypes, layers=(self.name,))

    def cases(self) -> Iterator[Case]:
        yield self.case("decode", (1, 4096), samples=2)
        yield self.case("prefill", (1, 24, 384), eps=1e-6)
        yield self.case("per_head", (2, 3, 5, 64), eps=1e-6)
        yield self.case("odd", (37, 67))
        yield self.case("narrow", (131, 6))  # where n - 1 is far from n
        yield self.case("square", (32, 32))  # where the wrong axis has the right length
        yield self.case("two_axes", (9, 6, 20), axes=2)
        yield self.case("no_weight", (8, 160), elementwise_affine=False)
        yield self.case("outlier_channel", (4, 512), _outlier)
        yield self.case("offset_rows", (20, 64), _offset)
        # Two epsilons, since a kernel may have either of them built in.
        yield self.case("small_rows", (24, 64), _small)
        yield self.case("small_rows_small_eps", (24, 64), _small, eps=1e-6)
        yield self.case("flat_rows", (10, 64), _flat)
        yield self.case("large_rows", (20, 64), _large)
