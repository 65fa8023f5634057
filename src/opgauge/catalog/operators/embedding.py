"""`aten.embedding`, on float and on quantized tables.

`many_rows`, `rows_past_16_bits`, `padding_idx` and `int32_indices` expose the cause
`embedding-index`. `int4_codes` and `int8_codes` expose faults of unpacking and of indexing scales,
and `tiny_rows` a floor under the scales or scales kept in f16.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from opgauge.catalog.case_data import (
    SMALLEST_GROUP,
    Rng,
    by_row,
    every_int4_code,
    normal,
    planted_weight,
    trained_layer,
)
from opgauge.catalog.operators.block_probes import ENCODED, SHORTLISTED, with_random_blocks
from opgauge.catalog.operators.plain import TOKENS
from opgauge.catalog.types import Case, Example, Op
from opgauge.package.dtypes import Array, DType

_PADDING_ROW = 3


def _trained(rng: Rng, rows: int, width: int) -> Array:
    return trained_layer(rng, rows, width).weight


def _int4_codes(rng: Rng, rows: int, width: int) -> Array:
    """All 16 codes in every group, under a scale unlike its neighbours'."""
    exponents = (np.arange(rows)[:, None] * 2 + np.arange(width // 128) * 3) % 7 - 8
    return planted_weight(every_int4_code(rng, rows, width), exponents)


def _int8_codes(rng: Rng, rows: int, width: int) -> Array:
    """All 256 codes in every row. Its scale is its largest magnitude over 127.5."""
    codes: Array = rng.permuted(np.resize(np.arange(-128.0, 128), (rows, width)), axis=1)
    return np.maximum(codes, -127.5) * by_row(rows, 2**-7, 2**-9, 2**-6)


def _zeros(rng: Rng, rows: int, width: int) -> Array:
    """Rows and groups with no spread to take a scale from."""
    table = _trained(rng, rows, width)
    table[2], table[5, :128], table[7, -SMALLEST_GROUP:] = 0, 0, 0
    return table


def _tiny(rng: Rng, rows: int, width: int) -> Array:
    """Rows whose scales fall below the floors that engines put under them, and below f16."""
    return normal(rng, rows, width) * by_row(rows, 1, 1e-2, 1e-4, 1e-6, 1e-8)


def _case(
    name: str,
    table: tuple[int, int],
    shape: tuple[int, ...] | None = None,
    values: Callable[[Rng, int, int], Array] = _trained,
    *,
    samples: int = 1,
    index: type = np.int64,
    padding_idx: int | None = None,
    dtypes: tuple[str, ...] | None = None,
    schemes: tuple[str, ...] = ("*",),
) -> Case:
    """Indices of `shape` that start with the last row and the first; or else every row once."""
    rows, width = table

    def build(rng: Rng, dtype: DType) -> Example:
        import torch

        from opgauge.torch_bridge import to_torch

        weight = to_torch(values(rng, rows, width).astype(dtype))
        model = torch.nn.Embedding.from_pretrained(weight, padding_idx=padding_idx)
        if shape is None:
            return Example(model, [[rng.permutation(rows).astype(index)]])
        indices: Array = rng.integers(0, rows, (samples, *shape)).astype(index)
        indices.flat[:2] = rows - 1, 0
        return Example(model, [[call] for call in indices])

    return Case(name, build, dtypes, weight_widths=(width,), layers=("embedding",), schemes=schemes)


def _random_blocks(name: str, table: tuple[int, int], tiny_rows: bool = False) -> Case:
    case = _case(name, table, schemes=ENCODED)
    return replace(
        case, build=lambda rng, dtype: with_random_blocks(case.build(rng, dtype), rng, tiny_rows)
    )


def _dynamic_tokens(rng: Rng, dtype: DType) -> Example:
    example = _case("table", (20, 256)).build(rng, dtype)
    return replace(example, samples=[[rng.integers(20, size=(1, tokens))] for tokens in TOKENS])


def cases() -> Iterator[Case]:
    yield _case("decode", (40, 1024), (1, 1), samples=4)
    yield _case("prefill", (300, 128), (1, 37))
    yield _case("leading_batch", (20, 384), (2, 3, 5))  # 3 groups of 128; rows that repeat
    yield _case("odd", (43, 67), (21,))
    yield _case("odd_small_groups", (29, 160), (11,))  # 5 groups of 32
    yield _case("int32_indices", (50, 128), (2, 7), index=np.int32)
    # The padding row matters only to training. It is looked up as any other.
    yield _case("padding_idx", (8, 128), padding_idx=_PADDING_ROW)
    yield _case("many_rows", (4100, 32), (48,))  # more than f16 can count
    yield _case("rows_past_16_bits", (70000, 2), (256,))
    yield _case("int4_codes", (12, 256), values=_int4_codes)
    yield _case("int8_codes", (6, 256), values=_int8_codes)
    yield _case("zero_range", (10, 256), values=_zeros)
    # Not in f16, where torchao floors every scale at 6.1e-5.
    yield _case("tiny_rows", (10, 128), values=_tiny, dtypes=("f32", "bf16"))
    yield Case("dynamic_tokens", _dynamic_tokens, None, (256,), layers=("embedding",), dynamic=True)
    yield _case("odd_blocks", (21, 768), (5,), schemes=SHORTLISTED)  # 3 blocks of 256
    yield _case("odd_tiles", (150, 300), (9,), schemes=SHORTLISTED)
    yield _random_blocks("random_blocks", (6, 512))
    yield _random_blocks("tiny_scales", (8, 256), tiny_rows=True)


OPS = [Op("embedding", cases, ("f32", "f16", "bf16"), "weight[indices]")]
