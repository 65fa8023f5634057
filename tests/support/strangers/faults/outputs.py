"""Faults in how a right result is written, which any op can have.

They are in the node that gives the graph's results, unless the engine is told of another.
"""

import numpy as np

from opgauge.package.dtypes import BF16, F16, F32, is_float
from tests.support.strangers.faults.fault import EVERY, Fault, fault
from tests.support.strangers.formats import flush, through


def in_values(name, causes, change):
    """Changes a node's float outputs, or its codes if it has none."""

    def hook(outputs, at):
        if not any(map(is_float, at.dtypes)):
            return [change(y.astype(F32)) for y in outputs]
        return [change(y) if is_float(y.dtype) else y for y in outputs]

    return fault(name, causes, EVERY, "results", hook)


def in_places(name, causes, change):
    """Changes each output, seen as rows along its last axis."""

    def hook(outputs, at):
        return [change(y.reshape(-1, (1, *y.shape)[-1])).reshape(y.shape) for y in outputs]

    return fault(name, causes, EVERY, "results", hook)


def skipping(name, causes, skipped, left=0.0):
    """`skipped` takes an element's row and column and their counts. Integers can't be NaN."""

    def change(y):
        if np.isnan(left) and not is_float(y.dtype):
            return y
        return np.where(skipped(*np.indices(y.shape, sparse=True), *y.shape), y.dtype.type(left), y)

    return in_places(name, causes, change)


def everything(i, j, m, n):
    return np.True_


def odd_elements(i, j, m, n):
    return ((i * n + j) % 2 == 1) & (m * n > 2)


def first_column(i, j, m, n):
    return (j == 0) & (n > 1)


def every_fourth_row(i, j, m, n):
    return (i % 4 == 1) & (m > 2)


def inner_tile(i, j, m, n):
    return (i // 4 == m // 3 // 4) & (j >= n // 4) & (j < n // 2)


def past_whole(width, index, count):
    """What a loop in steps of `width` leaves, if it runs at all."""
    return (index >= count - count % width) & (count > width)


def last_columns(i, j, m, n):
    return past_whole(8, j, n)


def last_rows(i, j, m, n):
    return past_whole(4, i, m)


def last_elements(i, j, m, n):
    return past_whole(16, i * n + j, m * n)


def very_last(i, j, m, n):
    return (i == m - 1) & (j == n - 1) & (m * n > 1)


def swap_last_axes(outputs, at):
    return [y.mT.reshape(y.shape) if y.ndim > 1 else y for y in outputs]


def swap_neighbours(y):
    columns = np.arange(y.shape[1]) ^ 1
    return y[:, columns.clip(max=y.shape[1] - 1)]


def flush_outputs(outputs, at):
    return [flush(y, dtype) for y, dtype in zip(outputs, at.dtypes, strict=True)]


def flush_operand(x, at):
    return flush(x, at.dtype)


FAULTS = [
    in_values("stores-bf16", "narrow-output", lambda y: through(y, BF16)),
    in_values("stores-f16", "narrow-output", lambda y: through(y, F16)),
    in_values("gain-1.01", "gain", lambda y: y * 1.01),
    in_values("gain-1.1", "gain", lambda y: y * 1.1),
    in_values("halved", "gain", lambda y: y * 0.5),
    in_values("negated", "gain", lambda y: -y),
    in_values("plus-0.01", "offset", lambda y: y + 0.01),
    in_values("minus-1", "offset", lambda y: y - 1),
    skipping("all-zeros", "unwritten", everything),
    skipping("all-nan", "unwritten", everything, np.nan),
    skipping("odd-elements-zero", "unwritten", odd_elements),
    skipping("first-column-zero", "unwritten", first_column),
    skipping("every-fourth-row-zero", "unwritten", every_fourth_row),
    skipping("inner-tile-zero", "unwritten", inner_tile),
    skipping("inner-tile-nan", "unwritten", inner_tile, np.nan),
    skipping("last-columns-zero", "tail unwritten", last_columns),
    skipping("last-columns-nan", "tail unwritten", last_columns, np.nan),
    skipping("last-rows-zero", "tail unwritten", last_rows),
    skipping("last-elements-zero", "tail unwritten", last_elements),
    skipping("last-element-zero", "tail unwritten", very_last),
    fault("transposed", "misplaced layout", EVERY, "results", swap_last_axes),
    in_places("reversed", "misplaced", lambda y: y[::-1, ::-1]),
    in_places("shifted-by-one", "misplaced", lambda y: np.roll(y, 1)),
    in_places("neighbours-swapped", "misplaced", swap_neighbours),
    in_places(
        "rows-shuffled", "misplaced layout", lambda y: np.random.default_rng(1).permutation(y)
    ),
    fault("flushes-results", "flushes-denormals", EVERY, "results", flush_outputs),
    Fault(
        "flushes-everything",
        ("flushes-denormals",),
        EVERY,
        {"operand": flush_operand, "outputs": flush_outputs},
    ),
]
