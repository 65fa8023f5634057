"""Tensors made from nothing, casts, and the sizes of a graph with dynamic shapes."""

import math
import operator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opgauge.numerics.formats import FORMATS
from opgauge.numerics.selection import BOOL, INDEX, equal, truth_of
from opgauge.numerics.value import Value
from opgauge.package.dtypes import F32
from opgauge.reference.formula import formula
from opgauge.reference.maths import Maths


@formula("aten._to_copy", elementwise=True)
def cast(m: Maths, x: Value, must_round: bool = False) -> Value:
    if m.dtype == BOOL:
        return truth_of(x)
    if m.dtype in FORMATS:
        return x.rounded(m.scope.format) if must_round else x
    whole = m.apply("trunc", x)
    if not whole.exact:
        return whole
    return whole.like(whole.center.astype(np.int64).astype(m.dtype).astype(np.float64))  # it wraps


def _spread(x: Value, shape: list[int] | tuple[int, ...]) -> Value:
    return x.with_rank(len(shape)).map(lambda a: np.broadcast_to(a, (len(a), *shape)))


@formula("aten.copy")
def copy(m: Maths, x: Value, src: Value) -> Value:
    return _spread(cast(m, src), x.shape)


@formula("aten.full")
def full(m: Maths, size: list[int], fill_value: Value) -> Value:
    return _spread(cast(m, fill_value), size)


@formula("aten.full_like")
def full_like(m: Maths, x: Value, fill_value: Value) -> Value:
    return full(m, list(x.shape), fill_value)


@formula("aten.fill")
def fill(m: Maths, x: Value, value: Value) -> Value:
    return full_like(m, x, value)


@formula("aten.scalar_tensor")
def scalar_tensor(m: Maths, s: Value) -> Value:
    return cast(m, s)


def _filled(number: int, m: Maths, x: Value | None = None, size: list[int] | None = None) -> Value:
    return full(m, list(x.shape) if size is None and x else size or [], m.tensor(number, INDEX))


formula("aten.zeros", "aten.zeros_like", "aten.new_zeros")(partial(_filled, 0))
formula("aten.ones", "aten.ones_like", "aten.new_ones")(partial(_filled, 1))


@formula("aten.empty", "aten.empty_like", "aten.new_empty")
def empty(m: Maths, x: Value | None = None, size: list[int] | None = None) -> Value:
    """Anything is right, until it is overwritten."""
    return _filled(0, m, x, size).widened(np.inf)


@formula("aten.arange")
def arange(m: Maths, end: float, start: float = 0, step: float = 1) -> Value:
    count = max(math.ceil((end - start) / step), 0)
    places = m.tensor(np.arange(count), F32 if m.dtype in FORMATS else INDEX)
    # In 16 bits, PyTorch rounds the first number of each vector, and counts on from that.
    steps = m.loosely_rounded_steps(places * step + start, 1, abs(start) + abs(end))
    return replace(steps, dtype=m.dtype)


@formula("aten.one_hot")
def one_hot(m: Maths, x: Value, num_classes: int) -> Value:
    count = num_classes if num_classes > 0 else int(x.center.max()) + 1
    return equal(x[..., None], m.tensor(np.arange(count)))


@formula("aten.sym_size")
def size_of(m: Maths, x: Value, dim: int) -> int:
    return x.shape[dim]


@formula("aten.sym_numel")
def count_of(m: Maths, x: Value) -> int:
    return math.prod(x.shape)


def _on_sizes(operation: Any, m: Maths, first: int, second: int) -> Any:
    return operation(operator.index(first), operator.index(second))


for _name in ("add", "sub", "mul", "floordiv", "mod"):
    formula(f"operator.{_name}", f"_operator.{_name}")(partial(_on_sizes, getattr(operator, _name)))
