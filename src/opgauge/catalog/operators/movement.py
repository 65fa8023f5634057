"""`pad`, `split`, `repeat_interleave` and `index_put`, which only move their elements.

A cache goes in as an input and comes out as a result, where ExecuTorch's own packages keep theirs
in a buffer.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opgauge.catalog.case_data import Rng, normal
from opgauge.catalog.operators.plain import Inputs, drawn, dynamic_case, plain_case
from opgauge.catalog.types import Case, Example, Op
from opgauge.package.dtypes import DType

_F32 = {"dtypes": ("f32",)}


def _pad_cases() -> Iterator[Case]:
    def padded(*sides: int, **options: Any) -> Any:
        return lambda torch, x: torch.nn.functional.pad(x, sides, **options)

    case, image = partial(plain_case, "pad"), drawn((2, 3, 7, 11))
    yield case("uneven_sides", padded(1, 4, 3, 0), image)
    yield case("with_a_value", padded(0, 0, 2, 1, 1, 2, value=-1.5), image)
    yield case("causal", padded(3, 0), drawn((1, 5, 67)), **_F32)
    yield case("cropping", padded(-2, 3, 1, -3), image, **_F32)
    yield case("reflect", padded(2, 3, 1, 4, mode="reflect"), image, **_F32)
    yield case("replicate", padded(2, 3, 1, 4, mode="replicate"), image, **_F32)
    yield dynamic_case("pad", padded(3, 1), lambda tokens: drawn((2, 5, tokens)), **_F32)


def _split_cases() -> Iterator[Case]:
    def split(sizes: int | list[int], dim: int) -> Any:
        return lambda torch, x: torch.split(x, sizes, dim)

    case = partial(plain_case, "split")
    yield case("query_key_value", split([64, 17, 17], -1), drawn((5, 98)))
    yield case("middle_axis", split([1, 7, 3], 1), drawn((3, 11, 13)))
    yield case("short_last_part", split(4, 0), drawn((11, 19)), **_F32)
    yield dynamic_case("split", split([24, 19], 1), lambda tokens: drawn((tokens, 43)), **_F32)


def _repeat_cases() -> Iterator[Case]:
    def repeated(repeats: int, dim: int) -> Any:
        return lambda torch, x: torch.repeat_interleave(x, repeats, dim)

    op = "repeat_interleave"
    yield plain_case(op, "kv_heads", repeated(3, 1), drawn((2, 2, 5, 19)))
    yield plain_case(op, "last_axis", repeated(2, -1), drawn((7, 43)))
    yield plain_case(op, "first_axis", repeated(5, 0), drawn((3, 67)), **_F32)
    yield dynamic_case(op, repeated(4, 2), lambda tokens: drawn((1, tokens, 2, 19)), **_F32)


def _into_cache(torch: Any, cache: Any, positions: Any, new: Any) -> Any:
    return torch.ops.aten.index_put(cache, [None, None, positions], new)


def _cache_write(positions: list[int]) -> Inputs:
    """A cache [1, heads, keys, width], some places in it, and what goes there."""
    return lambda rng: [
        normal(rng, 1, 2, 40, 19),
        np.array(positions),
        normal(rng, 1, 2, len(positions), 19),
    ]


def _carrying(case: Case) -> Case:
    """Each call gets the cache that the last one gave back."""

    def build(rng: Rng, dtype: DType) -> Example:
        example = case.build(rng, dtype)
        return replace(example, calls_per_sample=len(example.samples), carry={0: 0})

    return replace(case, build=build)


def _index_put_cases() -> Iterator[Case]:
    def added(torch: Any, x: Any, rows: Any, new: Any) -> Any:
        return torch.index_put(x, [rows], new, accumulate=True)

    def repeating_rows(rng: Rng) -> list[Any]:
        return [normal(rng, 9, 43), rng.integers(9, size=21), normal(rng, 21, 43)]

    case = partial(plain_case, "index_put")
    yield case("decode", _into_cache, _cache_write([39]), _cache_write([0]))
    yield case("ring_buffer", _into_cache, _cache_write([37, 38, 39, 0, 1]))
    yield case("negative_places", _into_cache, _cache_write([-1, 4, -40]), **_F32)
    yield case("accumulate", added, repeating_rows, **_F32)
    spans = (0, 9), (9, 10), (10, 27), (27, 36)
    writes = [_cache_write(list(range(*span))) for span in spans]
    yield _carrying(case("dynamic_tokens", _into_cache, *writes, dynamic=True, **_F32))


OPS = [
    Op("pad", _pad_cases, description="a border of a constant, or of the tensor's own elements"),
    Op("split", _split_cases, description="the parts of a tensor along one axis"),
    Op("repeat_interleave", _repeat_cases, description="each slice of an axis, several times"),
    Op("index_put", _index_put_cases, description="new values at some indices, as in a KV cache"),
]
