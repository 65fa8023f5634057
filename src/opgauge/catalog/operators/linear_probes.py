"""Inputs to `aten.linear` that each expose one kind of fault.

Where it can, a probe uses small integers and powers of two, on which every honest kernel is
exact. A row that spans 255 has the dynamic scale 1, and its minimum sets the zero point.
Most probes also hold an ordinary row, so that an engine that returns only zeros or NaN is not
mistaken for one with that probe's fault.

A probe returns rows and a layer. It is recorded twice, since engines have separate kernels for
the two: `<probe>` with all rows at once, and `<probe>_m1` with the first few, one at a time.
"""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from opgauge.catalog.case_data import (
    SMALLEST_GROUP,
    Layer,
    Rng,
    by_row,
    every_int4_code,
    linear_example,
    normal,
    planted_weight,
    trained_layer,
)
from opgauge.catalog.types import STATIC, Case, Example
from opgauge.package.dtypes import Array, DType

Probe: TypeAlias = Callable[[Rng, int], tuple[Array, Layer]]

ROWS = 40
SINGLE_ROWS = 10


def _column(*values: float) -> Array:
    """`values` over and over, one for each row."""
    return by_row(ROWS, *values)


def _read_back(k: int) -> Layer:
    """Output i is -x[i], so that each activation's code can be seen on its own."""
    return Layer(planted_weight(-8 * np.eye(k, dtype=int), -3))


def _with_ordinary_row(rng: Rng, rows: Array) -> Array:
    rows[SINGLE_ROWS - 1] = normal(rng, rows.shape[1])
    return rows


def one_hot(rng: Rng, k: int) -> tuple[Array, Layer]:
    """Each output is one weight: every code, under a scale unlike its neighbours'."""
    exponents = (np.arange(24)[:, None] * 2 + np.arange(k // 128) * 3) % 7 - 12
    rows = 255.0 * np.eye(k)[np.arange(k) * 37 % k]
    return rows, Layer(planted_weight(every_int4_code(rng, 24, k), exponents))


def ties(rng: Rng, k: int) -> tuple[Array, Layer]:
    """Halves and quarters of a step, under even and odd zero points."""
    rows = rng.integers(-12, 12, (ROWS, k)) + rng.choice([0.5, 0.5, 0.25, 0.75], (ROWS, k))
    rows[:, :1] = -128 - _column(0, 1, -3, -100, 27)
    rows[:, 1:2] = rows[:, :1] + 255
    return rows * _column(1, 1, 2**-3, 2**-6, 4, 1, 2**-1), _read_back(k)


def range_ends(rng: Rng, k: int) -> tuple[Array, Layer]:
    """The lowest and highest codes, under zero points from -128 to 127.

    A row from -127.5 to 127.5 rounds up at both ends, so its top code must saturate.
    """
    low = _column(-127.5, -128, -28, 0, -255, -127.5, -200)
    steps = rng.choice([0, 0, 1, 2, 27, 128, 200, 253, 254, 255, 255], (ROWS, k))
    steps[:, :2] = 0, 255
    return (low + steps) * _column(1, 2**-4, 2), _read_back(k)


def saturating_sums(rng: Rng, k: int) -> tuple[Array, Layer]:
    """The largest activation code against the largest weight codes, which 16 bits can't sum."""
    codes = np.where(rng.random((24, k)) < 0.9, np.resize([7, -8], (24, 1)), 3)
    rows = np.where(rng.random((ROWS, k)) < _column(1, 0.95, 0.8, 0.6), 255.0, 0.0)
    return _with_ordinary_row(rng, rows * _column(1, -1, 1)), Layer(planted_weight(codes, -9))


def f16_overflow(rng: Rng, k: int) -> tuple[Array, Layer]:
    """Modest results whose partial sums pass 65504: before their scale, or before they cancel."""
    codes, exponents = np.full((24, k), 7), np.full((24, 1), -10) - np.arange(24)[:, None] % 3
    codes[16:] = np.where(np.arange(k) < k // 2, 4, -4)
    codes[16:, ::SMALLEST_GROUP], exponents[16:] = -8, 0
    rows = _column(100, 400, -400, 50, 510) * np.ones(k)
    rows[:, ::SMALLEST_GROUP] = 0
    return _with_ordinary_row(rng, rows), Layer(planted_weight(codes, exponents))


def lost_term(rng: Rng, k: int) -> tuple[Array, Layer]:
    """A large term, a small one, and a bias that cancels the large one.

    The result is the small term, unless a partial sum was held in 16 bits. With only two
    products there is no order of summation to guess.
    """
    codes = rng.choice([-6, -5, -3, -1, 1, 2, 3, 5], (24, k))
    codes[:, 128:256], codes[:, ::SMALLEST_GROUP] = 4, -8
    rows = np.zeros((ROWS, k))
    rows[:, 129] = 255
    for number, row in enumerate(rows):
        row[1 + 256 * (number % 2)] = rng.integers(1, 32)  # before the large term, or after it
    return rows, Layer(planted_weight(codes, np.array([-4, 0, -4])), np.full(24, -1020.0))


def same_sign(rng: Rng, k: int) -> tuple[Array, Layer]:
    """A long sum of positive terms, in which a narrow accumulator stops growing."""
    codes = rng.integers(1, 7, (8, k))
    codes[:, ::SMALLEST_GROUP] = 7
    rows = rng.integers(1, 256, (SINGLE_ROWS, k)) / 256
    return rows, Layer(planted_weight(codes, -6))


def zero_range(rng: Rng, k: int) -> tuple[Array, Layer]:
    """Rows and weight groups with no spread to take a scale from."""
    layer = trained_layer(rng, 24, k)
    layer.weight[2], layer.weight[5, :128], layer.weight[11, -SMALLEST_GROUP:] = 0, 0, 0
    constant = _column(0, 3, np.nan, -0.75, np.nan)
    return np.where(np.isnan(constant), normal(rng, ROWS, k), constant), layer


def row_sizes(rng: Rng, k: int) -> tuple[Array, Layer]:
    """Rows of very different size, which can't share a scale."""
    rows = normal(rng, ROWS, k) * _column(1, 1e-2, 100, 0.1, 10)
    return rows, trained_layer(rng, 24, k, bias=False)


def tiny_rows(rng: Rng, k: int) -> tuple[Array, Layer]:
    """Rows whose scales fall below the floors that engines put under them."""
    rows = normal(rng, ROWS, k) * _column(1, 1e-2, 1e-4, 1e-8, 1e-3, 1e-5, 1e-6, 1e-7, 1e-11)
    return rows, trained_layer(rng, 24, k, bias=False)


def tiny_weights(rng: Rng, k: int) -> tuple[Array, Layer]:
    """Weights near 1e-7: beside a bias that no int32 at their scale can hold, and alone."""
    sizes = np.resize([1e-7, 1e-7, 1e-7, 1e-5, 1e-3, 1], (24, 1))
    bias = np.resize([5, 0, -3, 0, 0, 1], 24) * (1 + np.arange(24) / 32)
    return normal(rng, ROWS, k), Layer(normal(rng, 24, k) * sizes, bias)


def bias_only(rng: Rng, k: int) -> tuple[Array, Layer]:
    """Inputs of real zero, which must give the bias alone whatever their zero point.

    The first two columns set that zero point, and have no weight.
    """
    codes = every_int4_code(rng, 24, k)
    codes[:, :3] = 0, 0, -8
    rows = np.zeros((ROWS, k))
    rows[:, :1] = -128 - _column(-100, 0, 27, -128, 127)
    rows[:, 1:2] = rows[:, :1] + 255
    rows *= _column(2**-6, 2**-3, 0)
    bias = (np.arange(24) - 11.5) * 2.0 ** (np.arange(24) % 5 - 2)
    return _with_ordinary_row(rng, rows), Layer(planted_weight(codes, -5), bias)


def _cases(probe: Probe, k: int, dtypes: tuple[str, ...] | None = None) -> Iterator[Case]:
    def together(rng: Rng, dtype: DType) -> Example:
        rows, layer = probe(rng, k)
        return linear_example(layer, [rows], dtype)

    def singly(rng: Rng, dtype: DType) -> Example:
        rows, layer = probe(rng, k)
        return linear_example(layer, list(rows[:SINGLE_ROWS, None]), dtype)

    # Static int8 has one scale for all rows, and probes of its own.
    for name, build in ((probe.__name__, together), (f"{probe.__name__}_m1", singly)):
        yield Case(name, build, dtypes, (k,), layers=("linear",), not_under=STATIC)


def probes() -> Iterator[Case]:
    yield from _cases(one_hot, 256)
    yield from _cases(ties, 128)
    yield from _cases(range_ends, 128)
    yield from _cases(saturating_sums, 256)
    yield from _cases(f16_overflow, 256)
    yield from _cases(lost_term, 384)
    yield from _cases(same_sign, 4096)
    yield from _cases(zero_range, 256)
    yield from _cases(row_sizes, 128)
    yield from _cases(bias_only, 256)
    # Not in f16, where torchao floors every scale at 6.1e-5.
    yield from _cases(tiny_rows, 128, ("f32", "bf16"))
    yield from _cases(tiny_weights, 128, ("f32", "bf16"))
