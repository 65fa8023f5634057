"""`bmm`: a matrix product for each entry of a batch. Both operands are inputs, as in attention.

The plain shapes expose tails, a transposed operand and a wrong batch stride.
"""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from opgauge.catalog.case_data import Rng, normal, spread
from opgauge.catalog.types import Case, Example, Op
from opgauge.package.dtypes import Array, DType

Shape: TypeAlias = tuple[int, int, int]
Operands: TypeAlias = Callable[[Rng, Shape, Shape], list[Array]]


def _random(rng: Rng, left: Shape, right: Shape) -> list[Array]:
    return [normal(rng, *left), normal(rng, *right)]


def _same_sign(rng: Rng, left: Shape, right: Shape) -> list[Array]:
    """Nothing cancels, so a narrow accumulator stops growing."""
    return [spread(rng, *left), spread(rng, *right)]


def _f16_overflow(rng: Rng, left: Shape, right: Shape) -> list[Array]:
    """Whole numbers. Each of the first 8 products is past 65504, and the last 8 cancel them."""
    a, b = rng.integers(-4, 5, left), rng.integers(-4, 5, right)
    a[:, :, :8], a[:, :, -8:] = 256, -256
    b[:, :8], b[:, -8:] = 256, 256
    return [a, b]


def _heavy_ends(rng: Rng, left: Shape, right: Shape) -> list[Array]:
    """The first and last terms outweigh the others, so one too few or too many still shows."""
    a, b = _random(rng, left, right)
    a[:, :, 16:-16] /= 4096
    return [a, b]


def _case(
    name: str, batch: int, m: int, k: int, n: int, operands: Operands = _random, **fields: Any
) -> Case:
    def build(rng: Rng, dtype: DType) -> Example:
        import torch

        from opgauge.catalog.modules import FunctionModule, example

        return example(
            FunctionModule(torch.bmm), dtype, [operands(rng, (batch, m, k), (batch, k, n))]
        )

    return Case(name, build, layers=("bmm",), **fields)


def cases() -> Iterator[Case]:
    yield _case("prefill", 4, 16, 64, 24)
    yield _case("decode", 6, 1, 64, 37)
    yield _case("odd", 3, 17, 67, 19)
    yield _case("square", 8, 8, 8, 8)
    yield _case("one_batch", 1, 33, 40, 35)
    yield _case("many_batches", 259, 2, 3, 2)
    yield _case("k1", 2, 13, 1, 21)
    yield _case("n1", 3, 29, 48, 1)
    yield _case("same_sign", 2, 3, 2051, 5, _same_sign)
    yield _case("f16_overflow", 2, 5, 48, 7, _f16_overflow)
    # Kernels split a sum this long another way. It takes 4 MB, so one dtype must do.
    yield _case("long_tail", 1, 16, 2**15 + 3, 16, _heavy_ends, dtypes=("f32",))


OPS = [Op("bmm", cases, ("f32", "f16", "bf16"), "a[i] @ b[i], for each entry of a batch")]
