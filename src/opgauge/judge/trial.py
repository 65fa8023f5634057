"""Holding one method's outputs against the reference, under one hypothesis after another."""

import copy
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from opgauge.arithmetics.model import RECORDED, Arithmetic
from opgauge.errors import PackageError
from opgauge.judge.bound import Comparison, Fit
from opgauge.judge.observation import Observation, Outputs
from opgauge.judge.unrolling import unrolled
from opgauge.numerics.formats import F32, FORMATS
from opgauge.numerics.value import Value
from opgauge.package import Method
from opgauge.package.dtypes import Array
from opgauge.reference.choices import Choices
from opgauge.reference.interpreter import Inputs, Reference
from opgauge.reference.sites import Edit, Kind, Scope, Site
from opgauge.reference.window import WHOLE, Window

if TYPE_CHECKING:
    from opgauge.arithmetics.declared import Declared


class Hypothesis(NamedTuple):
    """What an engine may have done: honest choices, and any edits to the formulas."""

    choices: Choices = Choices()
    edits: tuple[Edit, ...] = ()

    def with_edit(self, edit: Edit) -> "Hypothesis":
        return Hypothesis(self.choices, (*self.edits, edit))

    def under(self, choices: Choices) -> "Hypothesis":
        return Hypothesis(choices, self.edits)


class Batch(NamedTuple):
    """Calls of equal shapes, which are evaluated together."""

    calls: list[int]
    inputs: Inputs
    observed: list[Array]  # for each output, float64 with a first axis over the calls


class Trial:
    """Raises Unsupported, here or in `fit`, if the reference does not know the method's graph."""

    def __init__(self, observation: Observation, arithmetic: Arithmetic = RECORDED) -> None:
        observation = unrolled(observation) if observation.method.stateful else observation
        self.declared = _declared(arithmetic, observation.method)
        self.observation, self.reference = observation, Reference(observation.method, self.declared)
        by_shape: dict[object, list[int]] = {}
        for number, call in enumerate(observation.calls):
            shapes = tuple(a.shape for a in (*call.inputs, *observation.golden[number]))
            by_shape.setdefault(shapes, []).append(number)
        self.batches = [
            Batch(
                numbers,
                self.reference.bind([observation.calls[n].inputs for n in numbers]),
                _stacked(observation.engine, numbers),
            )
            for numbers in by_shape.values()
        ]
        self.sizes: dict[str, int] = {}  # M, N and K, if it has a product
        self.seconds = 0.0  # that its slowest evaluation without edits has taken
        self._fits: dict[bool, tuple[Hypothesis, Fit]] = {}  # the last with edits, and without

    def of_golden(self) -> "Trial":
        """With PyTorch's own outputs in place of the engine's."""
        other, golden = copy.copy(self), self.observation.golden
        other.batches = [b._replace(observed=_stacked(golden, b.calls)) for b in self.batches]
        other._fits = {}
        return other

    def under(self, arithmetic: Arithmetic) -> "Trial":
        """The same outputs, held to another arithmetic. It is much quicker than a new trial."""
        other, method = copy.copy(self), self.observation.method
        other.declared = _declared(arithmetic, method)
        other.reference, other._fits = self.reference.under(other.declared), {}
        return other

    def guard(self) -> AbstractContextManager[None]:
        """Caps the memory of all that is done within it."""
        calls = self.observation.calls
        return self.reference.guard(array[None] for call in calls for array in call.inputs)

    def fit(self, hypothesis: Hypothesis, rough: bool = False) -> Fit:
        """Every output of every batch, in that order."""
        known, fit = self._fits.get(bool(hypothesis.edits), (None, None))
        if known == hypothesis and fit is not None and not rough:
            return fit
        start = time.perf_counter()
        parts = [self.compare(batch, hypothesis, WHOLE, rough) for batch in self.batches]
        fit = Fit([c for part in parts for c in part.comparisons], parts[0].freedoms)
        if not hypothesis.edits:
            self.seconds = max(self.seconds, time.perf_counter() - start)
        if not rough:
            self._fits[bool(hypothesis.edits)] = hypothesis, fit
        return fit

    def compare(
        self,
        batch: Batch,
        hypothesis: Hypothesis,
        window: Window,
        rough: bool,
        cropped: Sequence[Array] | None = None,
    ) -> Fit:
        """`cropped` are the batch's outputs within the window."""
        edits = hypothesis.edits
        computed = WHOLE if any(edit.whole for edit in edits) else window
        prediction = self.reference.run(batch.inputs, hypothesis.choices, edits, computed, rough)
        self.sizes, comparisons = self.sizes or prediction.sizes, []
        golden = self.observation.golden[batch.calls[0]]
        sides = zip(prediction.results, batch.observed, cropped or batch.observed, strict=True)
        for (y, whole, observed), recorded in zip(sides, golden, strict=True):
            seen = whole if computed is WHOLE else observed
            if (y.dtype, y.shape) != (recorded.dtype, seen.shape[1:]):
                name = self.observation.method.name
                raise PackageError(f"the golden outputs of {name!r} do not fit its graph")
            if len(y.center) != len(seen):  # a result of constants has one entry for all calls
                y = y.map(partial(np.broadcast_to, shape=seen.shape))
            for edit in edits:
                if Kind.OUTPUT in edit.at and edit.when(site := output_site(y, seen, computed)):
                    y = edit.change(y, site)
            y = y if computed is window else window.crop(y)
            comparisons.append(Comparison(observed, y, prediction.sampled))
        return Fit(comparisons, prediction.freedoms)


def _declared(arithmetic: Arithmetic, method: Method) -> "Declared | None":
    if not arithmetic.all_rules:
        return None
    from opgauge.arithmetics.declared import Declared  # most runs start sooner without it

    return Declared(arithmetic, method)


def output_site(y: Value, observed: Array, window: Window) -> Site:
    scope = Scope("", FORMATS.get(y.dtype, F32), window)
    return Site("output", Kind.OUTPUT, scope, y, {"observed": observed})


def _stacked(outputs: Outputs, calls: Sequence[int]) -> list[Array]:
    by_output = zip(*(outputs[call] for call in calls), strict=True)
    return [np.stack(arrays).astype(np.float64) for arrays in by_output]
