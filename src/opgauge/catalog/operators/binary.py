"""`add`, `sub`, `mul` and `div` of two tensors, whose scales and zero points differ."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from opgauge.catalog.case_data import Rng, normal, spread
from opgauge.catalog.types import STATIC, Case, Example, Op
from opgauge.package.dtypes import Array, DType

Operands: TypeAlias = Callable[[Rng], tuple[Array, Array]]


def _random(first: tuple[int, ...], second: tuple[int, ...], size: float = 1) -> Operands:
    """The second stays away from zero, so that it can divide, and leans positive."""

    def operands(rng: Rng) -> tuple[Array, Array]:
        signs = rng.choice([-0.5, 1, 1], second)
        return normal(rng, *first) + 1, (spread(rng, *second) + 0.5) * signs * size

    return operands


def _codes(rng: Rng, zero_point: int) -> Array:
    """Every code, many times over, less its zero point."""
    return rng.permutation(np.resize(np.arange(-128, 128) - zero_point, 31 * 67)).reshape(31, 67)


def _every_code(rng: Rng) -> tuple[Array, Array]:
    """Real zero is left out of the second operand."""
    second = _codes(rng, 27)
    return _codes(rng, -100) / 16, np.where(second == 0, 5, second) / 64


def _zero_divisor(rng: Rng) -> tuple[Array, Array]:
    first, second = _every_code(rng)
    second[(first != 0) & (rng.random(first.shape) < 0.1) & (abs(second) < 1)] = 0
    return first, second


def _nearly_equal(rng: Rng) -> tuple[Array, Array]:
    """The difference is exact, and is lost if an operand is narrowed first."""
    first = normal(rng, 13, 67)
    return first, first * (1 + np.ldexp(normal(rng, 13, 67), rng.integers(-22, -3, first.shape)))


def _mild(first: Array, second: Array, name: str) -> list[Array]:
    """The same ranges, but with the largest results taken out, which then saturate."""
    results = {"add": np.add, "mul": np.multiply, "div": np.divide}[name](first, second)
    low, high = np.quantile(results, [0.1, 0.9])
    mild = (low <= results) & (results <= high)
    return [np.where(mild, x, x[mild][0]) for x in (first, second)]


def _case(
    op: str,
    name: str,
    operands: Operands,
    narrow: bool = False,
    alpha: float | None = None,
    **options: Any,
) -> Case:
    def build(rng: Rng, dtype: DType) -> Example:
        import torch

        from opgauge.catalog.modules import FunctionModule, example

        first, second = operands(rng)
        calibration = [_mild(first, second, op)] if narrow else None
        function = getattr(torch, op) if alpha is None else partial(getattr(torch, op), alpha=alpha)
        return example(FunctionModule(function), dtype, [[first, second]], calibration)

    return Case(name, build, layers=(op,), **options)


def cases(op: str) -> Iterator[Case]:
    case = partial(_case, op)
    yield case("same_shape", _random((3, 5, 67), (3, 5, 67)))
    yield case("every_code", _every_code)
    yield case("unequal_scales", _random((29, 37), (29, 37), 1 / 50))
    yield case("by_channel", _random((2, 5, 7, 11), (1, 5, 1, 1)))
    yield case("by_column", _random((3, 7, 43), (43,)))
    yield case("outer", _random((29, 1), (1, 37)))
    yield case("one_element", _random((5, 131), (1,)))
    if op == "sub":
        # A kernel that exchanges its operands, to broadcast the second, gets the sign wrong.
        yield case("first_broadcast", _random((43,), (3, 7, 43)))
        yield case("one_row", _random((13, 37), (1, 37)))
        yield case("alpha", _random((13, 67), (13, 67)), alpha=3)
        yield case("alpha_first_broadcast", _random((5, 1, 1), (2, 5, 7, 11)), alpha=-0.375)
        yield case("nearly_equal", _nearly_equal)
    else:
        yield case("out_of_range", _every_code, narrow=True, schemes=STATIC)
    if op == "div":
        yield case("zero_divisor", _zero_divisor, non_finite=True)


OPS = [
    Op(name, partial(cases, name), ("f32", "f16", "bf16"), f"a {sign} b, with broadcasting")
    for name, sign in (("add", "+"), ("sub", "-"), ("mul", "*"), ("div", "/"))
]
