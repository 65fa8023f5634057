"""`aten.scaled_dot_product_attention`: prefill and decode, grouped heads, and each kind of mask.

The causal and masked cases and `read_back` expose the cause `attention-mask`, and `empty_rows` also
`masked-row`. `given_scale` and `cross` expose `attention-scale`, the grouped cases `head-mapping`,
`shifted_scores` and `sliding_window` `softmax-max`, and `large_products` `f16-overflow`.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from opgauge.catalog.case_data import Rng, by_row, normal
from opgauge.catalog.types import Case, Example, Op
from opgauge.package.dtypes import Array, DType


class Shape(NamedTuple):
    heads: int
    kv_heads: int
    queries: int
    keys: int
    width: int
    batch: int = 1
    value_width: int | None = None

    @property
    def lag(self) -> Array:
        """How far each key lies behind each query, when the queries are the newest tokens."""
        return np.arange(self.keys - self.queries, self.keys)[:, None] - np.arange(self.keys)


def _after_a_cache(rng: Rng, shape: Shape) -> Array:
    return shape.lag >= 0


def _filled_cache(rng: Rng, shape: Shape) -> Array:
    """A cache of fixed size, whose end holds stale entries."""
    return np.arange(shape.keys)[None] < rng.integers(shape.keys // 2, shape.keys)


def _window(rng: Rng, shape: Shape) -> Array:
    """Whole blocks of keys are hidden before the first that is not."""
    return (shape.lag >= 0) & (shape.lag < 24)


def _padding(rng: Rng, shape: Shape) -> Array:
    lengths = shape.keys - 1 - 5 * np.arange(shape.batch)
    return np.arange(shape.keys) < lengths.reshape(-1, 1, 1, 1)


def _empty_rows(rng: Rng, shape: Shape) -> Array:
    """Padding on the left, under a causal mask: the first queries see no key at all."""
    return (shape.lag >= 0) & (np.arange(shape.keys) >= 5)


def _slopes(rng: Rng, shape: Shape) -> Array:
    """A float mask: a penalty on distance that differs by head, and -inf for the future."""
    slopes = 0.5 ** np.arange(1, shape.heads + 1).reshape(1, -1, 1, 1)
    return np.where(shape.lag >= 0, -slopes * shape.lag, -np.inf)


def _read_back(q: Array, k: Array, v: Array) -> None:
    """Each output is one probability."""
    v[...] = np.eye(*v.shape[-2:])


def _shifted(q: Array, k: Array, v: Array) -> None:
    """Rows of scores whose exponentials overflow or vanish unless their maximum is subtracted."""
    k[..., 0], q[..., :1] = 16, by_row(q.shape[-2], 0, 32, -36, 6, -10)


def _past_f16(q: Array, k: Array, v: Array) -> None:
    """Products that pass 65504 in some rows, and that a small scale makes ordinary scores of."""
    k *= 64
    q *= by_row(q.shape[-2], 16, 128)


def _case(
    name: str,
    shape: Shape,
    *,
    causal: bool = False,
    mask: Callable[[Rng, Shape], Array] | None = None,
    scale: float | None = None,
    edit: Callable[[Array, Array, Array], None] | None = None,
    samples: int = 1,
    sizes: Sequence[tuple[int, int]] = (),
) -> Case:
    """`sizes` are the queries and keys of each call, if those are dynamic."""
    shapes = [shape._replace(queries=q, keys=k) for q, k in sizes] or [shape] * samples

    def sample(rng: Rng, dtype: DType, shape: Shape) -> list[Array]:
        # Scores of this spread give a few keys most of the weight, as a trained model's do.
        q = 2 * normal(rng, shape.batch, shape.heads, shape.queries, shape.width)
        k, v = (
            normal(rng, shape.batch, shape.kv_heads, shape.keys, width)
            for width in (shape.width, shape.value_width or shape.width)
        )
        if edit is not None:
            edit(q, k, v)
        arrays = [q, k, v, *([mask(rng, shape)] if mask else [])]
        return [array if array.dtype == bool else array.astype(dtype) for array in arrays]

    def build(rng: Rng, dtype: DType) -> Example:
        from torch.nn.functional import scaled_dot_product_attention as attend

        from opgauge.catalog.modules import FunctionModule

        grouped = shape.heads != shape.kv_heads
        model = FunctionModule(partial(attend, is_causal=causal, scale=scale, enable_gqa=grouped))
        return Example(model, [sample(rng, dtype, own) for own in shapes])

    return Case(name, build, layers=("sdpa",), dynamic=bool(sizes))


def cases() -> Iterator[Case]:
    yield _case("prefill", Shape(2, 2, 48, 48, 64), causal=True)
    yield _case("prefill_long", Shape(1, 1, 150, 150, 16), causal=True)
    yield _case("prefill_grouped", Shape(6, 2, 21, 21, 32), causal=True)
    yield _case("prefill_after_cache", Shape(4, 2, 8, 45, 32), mask=_after_a_cache)
    yield _case("decode", Shape(2, 2, 1, 601, 32))
    yield _case("decode_grouped", Shape(8, 2, 1, 67, 128), mask=_filled_cache, samples=2)
    yield _case("decode_one_kv_head", Shape(7, 1, 1, 35, 64, batch=2))
    yield _case("cross", Shape(3, 3, 9, 21, 20, batch=2, value_width=28))
    yield _case("padded_batch", Shape(2, 2, 17, 17, 16, batch=3), mask=_padding)
    yield _case("float_mask", Shape(4, 4, 13, 19, 16), mask=_slopes)
    yield _case("given_scale", Shape(2, 2, 16, 16, 24), scale=0.11)
    # `is_causal` aligns the first query with the first key, which shows only off the square.
    yield _case("causal_more_keys", Shape(2, 2, 11, 19, 24), causal=True)
    yield _case("causal_more_queries", Shape(2, 2, 19, 11, 24), causal=True)
    yield _case("sliding_window", Shape(2, 1, 12, 160, 16), mask=_window)
    yield _case("empty_rows", Shape(2, 2, 16, 16, 16), mask=_empty_rows)
    yield _case("read_back", Shape(2, 2, 24, 24, 24), causal=True, edit=_read_back)
    yield _case("shifted_scores", Shape(2, 2, 15, 24, 16), edit=_shifted)
    yield _case("large_products", Shape(2, 2, 12, 24, 16), scale=2**-14, edit=_past_f16)
    growing = (9, 9), (1, 10), (17, 27), (1, 28)
    yield _case("dynamic_tokens", Shape(4, 2, 0, 0, 16), mask=_after_a_cache, sizes=growing)


def grouped_cases() -> Iterator[Case]:
    """Many wide heads on each of few, over a cache of fixed size. GPUs have kernels for it."""
    yield _case("decode", Shape(12, 2, 1, 256, 128), mask=_filled_cache)
    yield _case("prefill", Shape(6, 1, 5, 64, 256), mask=_after_a_cache)
    yield _case("odd_groups", Shape(15, 3, 3, 45, 40), mask=_after_a_cache)


OPS = [
    Op("sdpa", cases, ("f32", "f16", "bf16"), "softmax(scale * q @ k.T + mask) @ v"),
    Op(
        "sdpa_grouped",
        grouped_cases,
        ("f32", "f16"),
        "sdpa, with several heads for each of the keys'",
    ),
]
