"""The arithmetic that one node is computed with, and the steps where a fault can enter."""

from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from opgauge.package.dtypes import F32, F64
from tests.support.strangers.formats import through
from tests.support.strangers.summation import ORDERS

PRODUCTS_AT_ONCE = 1 << 22


class Coded(NamedTuple):
    """What a float tensor was decoded from. The arrays broadcast to one another."""

    codes: np.ndarray  # [..., groups, group size]
    scales: np.ndarray
    zero_points: np.ndarray


class Kernel:
    def __init__(self, engine, hooks, dtype, constant, first_input):
        self.engine, self.hooks = engine, hooks
        self.dtype = dtype  # of the node's first operand, before it was widened to float32
        self.constant = constant  # whether that operand is a constant
        self.first_input = first_input  # of the graph, for faults that skip its quantizer
        self.coded = {}  # by the position of an operand that was decoded
        self.decoded = None  # the last thing that this kernel decoded

    def step(self, name, value, **context):
        """`value`, unless a fault has a hook of this name."""
        if name not in self.hooks:
            return value
        return self.hooks[name](value, SimpleNamespace(kernel=self, **context))

    def stored(self, x):
        """Rounded to the node's dtype, if the engine rounds what it passes on."""
        return through(x, self.dtype) if self.engine.round_between else x

    def sum(self, terms):
        """Over the last axis."""
        terms = self.step("terms", terms)
        total = ORDERS[self.engine.order](terms, self.step("accumulator", F32))
        return self.step("total", total, terms=terms).astype(F32)

    def mean(self, terms):
        return self.sum(terms) / np.float32(terms.shape[-1])

    def product(self, a, b):
        """To be added to something: exact if the engine fuses the two."""
        return np.multiply(a, b, dtype=F64 if self.engine.fma else F32)

    def multiply_add(self, a, b, c):
        return (self.product(a, b) + c).astype(F32)

    def dot(self, a, b):
        """[..., M, K] by [..., N, K] gives [..., M, N]."""
        a, b = (np.ascontiguousarray(self.step("factor", x)) for x in (a, b))
        rows = max(1, PRODUCTS_AT_ONCE // b.size)
        parts = [
            self.sum(self.product(a[..., row : row + rows, None, :], b[..., None, :, :]))
            for row in range(0, a.shape[-2], rows)
        ]
        return np.concatenate(parts, -2)

    def decode(self, codes, scales, zero_points):
        self.decoded = Coded(codes.astype(np.int64), scales, np.asarray(zero_points, np.int64))
        codes, scales, zero_points = self.decoded
        plain = (codes - zero_points).astype(scales.dtype) * scales
        if not self.engine.distribute or scales.dtype != F32:
            return plain
        spread = self.multiply_add(codes.astype(F32), scales, -zero_points.astype(F32) * scales)
        # Under a huge scale one product alone may overflow, which is more than rounding.
        # Nor may the zero point decode to a fused product's residue: 1 / 0 would get a sign.
        return np.where(np.isfinite(spread) & (codes != zero_points), spread, plain)
