"""The engine: a `Stranger` whose products and functions have a precision of their own."""

import math
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from opgauge.package.dtypes import BF16, F16, F32
from tests.support.simulated.units import DTYPES, Blocks, Unit, requantized_twice
from tests.support.strangers import ORDERS, Stranger
from tests.support.strangers.formats import flush
from tests.support.strangers.kernel import Kernel

_PRODUCTS = ("aten.linear.default", "aten.convolution.default", "aten.bmm.default")
_FRACTION_BITS = {F32: 23, F16: 10, BF16: 7}
_MOST_ULPS = {F32: 1000, F16: 5, BF16: 2}  # more would be no approximation, but a fault


class Switch(NamedTuple):
    """A second kernel of linears, for the shapes with `size` `relation` `number`."""

    size: str  # M, N, K or rank
    relation: str  # ==, >= or %, which means "is a multiple of"
    number: int
    unit: Unit

    def applies(self, sizes):
        n, number = sizes[self.size], self.number
        return {"==": n == number, ">=": n >= number, "%": n % number == 0}[self.relation]


@dataclass(frozen=True)
class Accelerator(Stranger):
    unit: Unit = field(default_factory=Unit)
    switch: Switch | None = None
    ulps: tuple[tuple[str, float], ...] = ()  # by how much a function errs, in its dtype
    _steps: list = field(default_factory=list, repr=False, compare=False)

    def kernel(self, method, node, *given):
        if node.op in _PRODUCTS:
            return _Product(self._unit_for(method, node, given[-1]), node, self, *given)
        return _Other(node.op.split(".")[1], self, *given)

    def _unit_for(self, method, node, first_input):
        if self.switch is None or node.op != "aten.linear.default":
            return self.unit
        specs = method.graph.specs
        x, y = specs[node.args["input"].name].shape, specs[node.outputs[0].name].shape
        x = x if all(isinstance(size, int) for size in x) else first_input.shape
        sizes = {"M": math.prod(x[:-1]), "N": y[-1], "K": x[-1], "rank": len(x)}
        return self.switch.unit if self.switch.applies(sizes) else self.unit


def _through(x, *casts):
    for cast in filter(None, casts):
        x = cast(x)
    return x


class _Product(Kernel):
    def __init__(self, unit, node, *given):
        super().__init__(*given)
        self.unit, self.is_linear = unit, node.op == "aten.linear.default"
        self.has_bias = node.args.get("bias") is not None

    @property
    def is_static(self):
        return 0 in self.coded and self.coded[0].scales.size == 1 and self.coded[0].scales.ndim == 0

    def step(self, name, value, **context):
        value, unit = super().step(name, value, **context), self.unit
        if self.is_static:
            return value
        if name == "operand" and unit.flushes:
            return flush(value, context["dtype"])
        if name == "outputs":
            y = _through(value[0], unit.outputs)
            return [flush(y, context["dtypes"][0]) if unit.flushes else y]
        if name == "weight scales":
            return _through(value, *unit.scales)
        return _through(value, {"bias": unit.bias, "before bias": unit.before_bias}.get(name))

    def dot(self, a, b):
        unit = self.unit
        if self.is_static:
            steps = self.coded[0].scales * self.coded[1].scales.astype(float).ravel()
            self.engine._steps[:] = [steps, -1 if self.is_linear else 1] * unit.rounds_twice
            return super().dot(a, b)
        quantizer = unit.quantizer if self.is_linear and 0 not in self.coded else None
        a, b = _through(a, unit.activations, quantizer), _through(b, unit.weights)
        if not isinstance(unit.accumulator, Blocks):
            return super().dot(a, b)
        return unit.accumulator(*(self.step("terms", x) for x in (a, b)))

    def sum(self, terms):
        held = F32 if self.is_static else DTYPES[self.unit.accumulator]
        return ORDERS[self.engine.order](self.step("terms", terms), held).astype(F32)


class _Other(Kernel):
    def __init__(self, op, *given):
        super().__init__(*given)
        self.op = op

    def step(self, name, value, **context):
        value, engine = super().step(name, value, **context), self.engine
        if name == "weight scales" and self.op != "dequantize_per_channel":
            return _through(value, *engine.unit.scales)
        if name == "steps" and engine._steps:
            steps, axis = engine._steps.pop(0), engine._steps.pop()
            x = np.moveaxis(context["x"], axis, -1)
            codes = requantized_twice(np.rint(x / steps), steps / context["scales"])
            return np.moveaxis(codes, -1, axis).astype(F32)
        if name == "outputs" and (ulps := dict(engine.ulps).get(self.op)) and not self.coded:
            return list(map(partial(_inexact, ulps, self.dtype), value))
        return value


def _inexact(ulps, dtype, y):
    """With an error that swings to both sides, as that of a polynomial does."""
    fractions, powers = np.frexp(y.astype(float))
    ulps = min(ulps, _MOST_ULPS[dtype])
    error = ulps * np.sin(40 * fractions) * 2.0 ** (powers - 1 - _FRACTION_BITS[dtype])
    return np.where(np.isfinite(y) & (y != 0), y + error, y).astype(F32)
