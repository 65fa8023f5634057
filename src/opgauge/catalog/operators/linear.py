"""`aten.linear` on random data: the shapes of real models, and the awkward ones."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from opgauge.catalog.case_data import Rng, linear_example, normal, trained_layer
from opgauge.catalog.operators import block_probes, static_probes
from opgauge.catalog.operators.linear_probes import probes
from opgauge.catalog.operators.plain import TOKENS
from opgauge.catalog.types import Case, Example, Op
from opgauge.package.dtypes import Array, DType

# The rules test means and variances, so a method gets samples until it has this many outputs.
ENOUGH_OUTPUTS = 2048
MAX_SAMPLES = 16


def _outlier_channel(x: Array) -> None:
    x[..., 37] *= 60


def _zero_row(x: Array) -> None:
    x[1] = 0


def _skewed(x: Array) -> None:
    """Mostly positive, as after a gated activation; symmetric codes waste half their range."""
    x *= np.where(x > 0, x, np.float32(0.1))


def _case(
    name: str,
    shape: tuple[int, ...],
    n: int,
    *,
    bias: bool = True,
    edit: Callable[[Array], None] | None = None,
    schemes: tuple[str, ...] = ("*",),
) -> Case:
    """Random inputs of `shape`, changed in place by `edit`, into `n` channels."""

    def build(rng: Rng, dtype: DType) -> Example:
        layer = trained_layer(rng, n, shape[-1], bias)
        count = min(math.ceil(ENOUGH_OUTPUTS / (math.prod(shape[:-1]) * n)), MAX_SAMPLES)
        inputs = [normal(rng, *shape) for _ in range(count)]
        if edit is not None:
            for x in inputs:
                edit(x)
        return linear_example(layer, inputs, dtype)

    return Case(name, build, weight_widths=(shape[-1],), layers=("linear",), schemes=schemes)


def _dynamic(name: str, shapes: list[tuple[int, ...]], n: int) -> Case:
    """One method, called at each shape in turn. No call may spoil the next."""

    def build(rng: Rng, dtype: DType) -> Example:
        layer = trained_layer(rng, n, shapes[0][-1])
        return linear_example(layer, [normal(rng, *shape) for shape in shapes], dtype)

    return Case(name, build, weight_widths=shapes[0][-1:], layers=("linear",), dynamic=True)


def cases() -> Iterator[Case]:
    yield _case("decode", (1, 2048), 512)
    yield _case("prefill", (64, 1024), 256)
    yield _case("large_k", (4, 8192), 64)
    yield _case("leading_batch_no_bias", (2, 3, 256), 64, bias=False)
    yield _case("outlier_channel", (8, 512), 96, edit=_outlier_channel)
    yield _case("zero_row", (4, 256), 64, edit=_zero_row)
    yield _case("skewed", (8, 256), 64, edit=_skewed)
    yield _case("small", (4, 128), 16)
    yield _case("odd", (5, 67), 43)
    yield _case("odd_groups", (50, 384), 43)  # 3 groups of 128
    yield _case("odd_groups_m1", (1, 384), 43)
    yield _case("odd_small_groups", (7, 160), 29)  # 5 groups of 32
    yield _case("tall", (131, 128), 24)  # M > K
    yield _case("unbatched", (512,), 43)
    yield _case("rank4", (2, 3, 5, 128), 24)
    yield _case("k1", (64, 1), 32)
    yield _case("n1", (32, 256), 1)
    yield _dynamic("dynamic_tokens", [(tokens, 256) for tokens in TOKENS], 43)
    yield _dynamic("dynamic_batch", [(2, 5, 128), (1, 9, 128), (3, 1, 128), (2, 5, 128)], 24)
    wide = partial(_case, schemes=block_probes.SHORTLISTED)
    yield wide("odd_blocks", (19, 768), 43)  # 3 blocks of 256
    yield wide("odd_blocks_m1", (1, 768), 43)
    yield wide("odd_tiles", (9, 300), 150)  # neither side is a multiple of any block
    yield from block_probes.linear_probes()
    yield from probes()
    yield from static_probes.linear_probes()


OPS = [Op("linear", cases, ("f32", "f16", "bf16"), "x @ weight.T + bias")]
