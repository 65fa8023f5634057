"""`native.rope`, which is what ExecuTorch makes of rotary position embeddings.

`to_native` makes that node of Hugging Face's rotary pattern, but recording it needs no ExecuTorch.
The op defines its angles, cosines and sines as float32, so `precise` keeps them so. `golden` rounds
the two tables to the method's dtype, and turns the pairs in that dtype.
"""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from opgauge.catalog.case_data import Rng, normal
from opgauge.catalog.types import Case, Example, Op
from opgauge.package.dtypes import F32, Array, DType

Positions: TypeAlias = Callable[[Rng, int, int], Array]  # from the batch size and the tokens
Frequencies: TypeAlias = Callable[[int, DType], Array]  # from the number of pairs


def _counting_from(start: int) -> Positions:
    """One row, which the whole batch shares."""
    return lambda rng, batch, tokens: np.arange(start, start + tokens)[None]


def _scattered_below(limit: int) -> Positions:
    """A row for each sequence, in no order, so that a token's index can't pass for its position."""
    return lambda rng, batch, tokens: rng.integers(0, limit, (batch, tokens))


def _usual(pairs: int, dtype: DType) -> Array:
    frequencies: Array = 10000.0 ** -(np.arange(pairs) / pairs)
    return frequencies.astype(dtype)


def _in_float32(pairs: int, dtype: DType) -> Array:
    """Whatever the method's dtype, as models with a long context keep them."""
    return _usual(pairs, F32)


def _powers_of_two(pairs: int, dtype: DType) -> Array:
    """Every angle is exact, so what is left is the error of the sine and cosine themselves."""
    frequencies: Array = np.ldexp(1.0, -np.arange(pairs))
    return frequencies.astype(dtype)


def _case(
    name: str,
    shape: tuple[int, int, int, int],
    positions: Positions,
    frequencies: Frequencies = _usual,
    rotated: int | None = None,
    interleaved: bool = False,
    scale: float = 1.0,
) -> Case:
    """`shape` is [batch, heads, tokens, channels]. The first `rotated` channels turn, or all."""

    def build(rng: Rng, dtype: DType) -> Example:
        from opgauge.catalog.modules import Rope

        batch, _, tokens, channels = shape
        model = Rope(frequencies((rotated or channels) // 2, dtype), interleaved, scale)
        x = normal(rng, *shape).astype(dtype)
        return Example(model, [[x, positions(rng, batch, tokens).astype(np.int64)]])

    return Case(name, build, layers=("rope",))


def cases() -> Iterator[Case]:
    yield _case("prefill", (1, 3, 12, 64), _counting_from(0))
    yield _case("decode", (1, 8, 1, 128), _counting_from(517))
    yield _case("shared_positions", (3, 2, 5, 32), _counting_from(7))
    yield _case("own_positions", (3, 3, 3, 32), _scattered_below(200))
    yield _case("odd_pairs", (2, 3, 5, 38), _counting_from(1))
    yield _case("interleaved", (2, 3, 5, 38), _counting_from(1), interleaved=True)
    yield _case("partial", (1, 3, 7, 80), _counting_from(3), rotated=20)
    yield _case(
        "partial_interleaved", (2, 3, 5, 33), _counting_from(3), rotated=18, interleaved=True
    )
    # The channels that don't turn aren't scaled either.
    yield _case("partial_scaled", (2, 3, 5, 48), _scattered_below(50), rotated=32, scale=1.2)
    # bf16 holds whole numbers up to 256, and f16 up to 2048. Past 65504 it has none.
    yield _case("large_positions", (2, 2, 9, 32), _scattered_below(2**17), _in_float32)
    yield _case("exact_angles", (2, 2, 9, 16), _scattered_below(2**20), _powers_of_two)


OPS = [Op("rope", cases, ("f32", "f16", "bf16"), "rotary position embedding")]
