"""Reading an accumulator from sums that cancel.

Each row is a large term, its negative, and a few small ones. What is left of the small ones shows
how many bits an adder keeps, and where its blocks end. Every candidate adds the same rows bit for
bit, and those that give the engine's sums remain.
"""

import itertools
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from opgauge.arithmetics.statements import Accumulator
from opgauge.arithmetics.sum_edits import adder_of
from opgauge.fingerprinting.aspects import table
from opgauge.fingerprinting.ways import Option
from opgauge.numerics import accumulator
from opgauge.numerics.formats import BF16, F32
from opgauge.package.dtypes import Array

# The terms have three bits, and are normal numbers of f16. So no cast of an operand changes them.
_LARGE, _DEEPEST = 2.0**15, 29
_WIDTHS = range(4, _DEEPEST + 1)
_BLOCKS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64)
_COLUMNS, _RANDOM_ROWS = 72, 64
SHORTEST = 8


def experiments(terms: int) -> Array:
    """[rows, terms]. The first rows need only three terms."""
    rng, columns = np.random.default_rng(0), min(terms, _COLUMNS)
    rows = [{0: _LARGE, 1: 1.75 * _LARGE * 2.0**-bits, 2: -_LARGE} for bits in _WIDTHS]
    ends = (k for block in _BLOCKS for k in (block - 1, block) if 1 < k < columns)
    rows += [{0: _LARGE, 1: -_LARGE, k: _LARGE * 2.0**-_DEEPEST} for k in sorted(set(ends))]
    for depth in np.resize(np.arange(6, _DEEPEST - 1, 1.5).astype(int), _RANDOM_ROWS):
        small = rng.choice([-1, 1], 4) * rng.choice([1, 1.25, 1.5, 1.75], 4)
        small *= _LARGE * 2.0 ** -(depth + rng.integers(0, 3, 4))
        places = np.sort(rng.choice(columns, 8, replace=False))
        values = [_LARGE / 2, *rng.permutation([_LARGE / 2, *small]), -_LARGE / 2, -_LARGE / 2]
        rows.append(dict(zip(places.tolist(), values, strict=True)))
    matrix = np.zeros((len(rows), terms))
    for row, given in zip(matrix, rows, strict=True):
        row[list(given)] = list(given.values())
    return matrix


def _candidates() -> Iterator[dict[str, object]]:
    """The likeliest first."""
    cut: dict[str, object] = {"rounding": "toward zero"}
    yield {}  # float32, in turn
    yield cut
    for form, rounding in itertools.product(("f16", "bf16"), ({}, cut)):
        narrow = {"format": form, "order": "in turn"} | rounding
        yield narrow
        yield from (narrow | {"lanes": n} for n in (2, 4, 8, 16, 32))
        yield from (
            narrow | {key: n} for key in ("block", "promote") for n in (2, 4, 8, 16, 32, 64)
        )
    yield from (cut | {"block": block} for block in _BLOCKS[1:])
    for rounding, block, bits in itertools.product((cut, {}), _BLOCKS, range(28, 7, -1)):
        yield rounding | {"alignment": bits} | ({"block": block} if block > 1 else {})


@lru_cache(maxsize=256)
def read(terms: int, sums: tuple[float, ...]) -> Option | None:
    """The accumulator that makes `sums` of the rows of `experiments`, if it is a special one."""
    rows = experiments(terms)

    def matches(fields: dict[str, object], count: int, columns: int) -> bool:
        some, adder = rows[:count, :columns], adder_of(Accumulator(**fields), F32)  # type: ignore[arg-type]
        ours = accumulator.dot(adder, some, np.ones_like(some), np.zeros(()), (F32, F32))
        # The outputs may have been rounded to 16 bits since.
        return bool((np.abs(ours - sums[:count]) <= 2 * BF16.roundoff * np.abs(ours)).all())

    for fields in _candidates():
        if matches(fields, len(_WIDTHS), 3) and matches(fields, len(rows), _COLUMNS):
            return table("accumulator", **fields) or None
    return None
