"""Evaluating a method in float64, from its graph and constants alone."""

import copy
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextvars import copy_context
from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from opgauge.numerics.value import EITHER_WAY, Value, exactly
from opgauge.package import Method, PackedWeight
from opgauge.package.dtypes import Array
from opgauge.reference import nodes, sampling
from opgauge.reference.choices import Choices, Freedoms
from opgauge.reference.guard import Guard
from opgauge.reference.maths import Evaluation, Maths
from opgauge.reference.memo import Memo
from opgauge.reference.planning import Step, plan
from opgauge.reference.sites import Edit, Kind, Site, Standing
from opgauge.reference.window import WHOLE, Window

# Sampling evaluates this many elements at a time, and is left out for graphs with more in all.
_SAMPLED_AT_ONCE, _MOST_SAMPLED = 1 << 20, 1 << 22

# A declared arithmetic. It is asked about each node in turn, with the values so far.
Declaration: TypeAlias = Callable[[Maths, Step, Mapping[str, Any]], Standing]


@dataclass(eq=False)
class Inputs:
    """Those of some calls of equal shapes, and the constants, by name."""

    values: dict[str, Value]
    calls: int

    @cached_property
    def rough(self) -> dict[str, Value]:
        return {name: replace(value, rough=True) for name, value in self.values.items()}

    def of_calls(self, calls: Array) -> "Inputs":
        def chosen(x: Value) -> Value:
            return x.map(lambda a: a[calls]) if len(x.center) == self.calls else x

        return Inputs({name: chosen(x) for name, x in self.values.items()}, len(calls))


class Prediction(NamedTuple):
    results: list[Value]
    freedoms: Freedoms  # the choices that the evaluation met
    sizes: dict[str, int]
    sampled: bool = False  # whether its sigmas come from samples, and are not independent


class Reference:
    """A method, ready to be evaluated under any choices and any edits.

    Raises Unsupported, naming what it doesn't know, for a graph that it can't evaluate.
    """

    def __init__(self, method: Method, declared: Declaration | None = None) -> None:
        self._declared = declared
        self.method, self.steps, self.guard = method, plan(method), Guard(method)
        self._memo, self._reads = Memo(), Counter(n for step in self.steps for n in step.inputs)
        self._constants: dict[str, Value] = {}
        for name in self._reads.keys() & method.constants.keys():
            data = method.constant(name)
            assert not isinstance(data, PackedWeight)  # `plan` has checked
            self._constants[name] = exactly(data[None])

    def under(self, declared: Declaration | None) -> "Reference":
        other = copy.copy(self)
        other._declared, other._memo = declared, Memo()
        return other

    def bind(self, calls: Sequence[Sequence[Array]]) -> Inputs:
        """From the inputs of each call."""
        stacks = (exactly(np.stack(arrays)) for arrays in zip(*calls, strict=True))
        given = dict(zip(self.method.graph.inputs, stacks, strict=True))
        return Inputs(given | self._constants, len(calls))

    def run(
        self,
        inputs: Inputs,
        choices: Choices = Choices(),  # noqa: B008 (immutable)
        edits: Sequence[Edit] = (),
        window: Window = WHOLE,
        rough: bool = False,
    ) -> Prediction:
        """`window` needs a method with one result. `rough` leaves out the bounds."""
        evaluation = Evaluation(choices, edits, rough, self._memo)
        with np.errstate(all="ignore"):
            prediction, compounds = self._evaluate(inputs, evaluation, window)
            if compounds and any(map(sampling.is_wide, prediction.results)):
                return self._tightened(prediction, inputs, evaluation, window)
        return prediction

    def survey(self, inputs: Inputs, choices: Choices, window: Window) -> list[Site]:
        """The sites that an evaluation passes, in that order."""
        sites: dict[tuple[str, str], Site] = {}
        with np.errstate(all="ignore"):
            self._evaluate(inputs, Evaluation(choices, (), True, None, survey=sites), window)
        return list(sites.values())

    def __call__(self, *inputs: Array) -> list[Array]:
        """One call under PyTorch's choices, rounded to the dtypes of the results."""
        with self.guard(array[None] for array in inputs):
            return [y.cast()[0] for y in self.run(self.bind([inputs]), rough=True).results]

    @cached_property
    def _windowed(self) -> set[str]:
        """The values that need computing only within a window of the result."""
        names, specs = set(self.method.results), self.method.graph.specs
        if len(self.method.results) != 1 or not names.isdisjoint(self._reads):
            return set()
        windowed = set()
        for step in reversed(self.steps):
            if step.outputs[0] in names and step.read == (0,):
                windowed.add(step.outputs[0])
                shape = specs[step.outputs[0]].shape
                alike = all(name in specs and specs[name].shape == shape for name in step.inputs)
                if step.formula.elementwise and alike and all(type(n) is int for n in shape):
                    names.update(name for name in step.inputs if self._reads[name] == 1)
        return windowed

    def _evaluate(
        self, inputs: Inputs, evaluation: Evaluation, window: Window
    ) -> tuple[Prediction, bool]:
        """Also whether a sum was taken of what an earlier step had left uncertain."""
        return copy_context().run(self._each_step, inputs, evaluation, window)

    def _each_step(
        self, inputs: Inputs, evaluation: Evaluation, window: Window
    ) -> tuple[Prediction, bool]:
        values: dict[str, Any] = dict(inputs.rough if evaluation.rough else inputs.values)
        results, freedoms, compounds, left = {}, {}, False, self._reads.copy()
        for step in self.steps:
            part = window if window is not WHOLE and step.outputs[0] in self._windowed else WHOLE
            m = nodes.maths_for(step, values, evaluation, part)
            if self._declared is not None:
                m.adopt(standing := self._declared(m, step, values))
                EITHER_WAY.set(standing.either_way)
            computed = nodes.results_of(m, step, values)
            if not evaluation.rough and Kind.ACCUMULATOR in m.passed.sites:
                uncertain = (_is_uncertain(values[name]) for name in step.inputs)
                compounds = compounds or "state" in m.passed.sites or any(uncertain)
            for name, y in computed.items():
                if name in self.method.results:
                    results[name] = y
                if name in self._reads:
                    values[name] = self._handed_on(m, name, y, evaluation.sample)
            freedoms.update(m.passed.freedoms)
            for name in step.inputs:  # so that memory follows the largest node
                left[name] -= 1
                if not left[name]:
                    del values[name]
        outputs = [window.crop(nodes.returned(results[name])) for name in self.method.results]
        return Prediction(outputs, freedoms, evaluation.sizes), compounds

    @staticmethod
    def _handed_on(m: Maths, name: str, y: Any, sample: Callable[[Value], Value] | None) -> Any:
        if not isinstance(y, Value):
            return y
        y = m.remember(name, y, lambda: nodes.passed_on(m, y))
        return y if sample is None else sample(y)

    def _tightened(
        self, worst: Prediction, inputs: Inputs, evaluation: Evaluation, window: Window
    ) -> Prediction:
        elements = inputs.calls * self.guard.declared_elements
        if elements > _MOST_SAMPLED:
            return worst
        exact = self._evaluate(inputs, replace(evaluation, rough=True), window)[0]
        varying, runs = set(self.method.graph.inputs), []
        count = -(-sampling.RUNS * elements // _SAMPLED_AT_ONCE)
        for numbers in np.array_split(np.arange(sampling.RUNS), min(count, sampling.RUNS // 2)):
            again = np.tile(np.arange(inputs.calls), len(numbers))
            tiled = {n: x.map(itemgetter(again)) for n, x in inputs.values.items() if n in varying}
            sampler = sampling.Sampler(numbers.tolist(), inputs.calls)
            trial = replace(evaluation, memo=None, sample=sampler)
            runs.append(self._evaluate(Inputs(inputs.values | tiled, len(again)), trial, window)[0])
        sides = zip(worst.results, exact.results, *(run.results for run in runs), strict=True)
        results = [sampling.tightened(first, second, rest) for first, second, *rest in sides]
        return worst._replace(results=results, sampled=True)


def _is_uncertain(x: Any) -> bool:
    return isinstance(x, Value) and x.grid is None and not x.held().exact
