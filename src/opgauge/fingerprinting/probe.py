"""A probe: one small method, what the engine made of it, and how well a way accounts for that."""

import math
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import TypeAlias

import numpy as np

from opgauge.arithmetics.model import Arithmetic
from opgauge.drafts import Draft
from opgauge.drafts.runner import blank_call
from opgauge.errors import Unsupported
from opgauge.fingerprinting.ways import PLAIN, Way, arithmetic_of
from opgauge.judge.bound import Fit
from opgauge.judge.choices import settle
from opgauge.judge.observation import Observation, Outputs
from opgauge.judge.trial import Hypothesis, Trial
from opgauge.numerics.formats import F16, same
from opgauge.package.dtypes import Array
from opgauge.reference.choices import (
    ARITHMETIC,
    AS_RECORDED,
    DECLARED,
    UNROUNDED,
    Choices,
    Freedoms,
)
from opgauge.reference.window import WHOLE, Window

# By the names of a rule's conditions, such as M and K, and then any further details of a method.
Sizes: TypeAlias = Mapping[str, int]

_FOLLOWING = (DECLARED, AS_RECORDED)
_LIKELIEST = Choices().choosing(
    {"dynamic quantizer": "float32, float32", "dequantized activations": UNROUNDED}
)
# Of the part that a search looks at.
_MOST_OUTPUTS, _MOST_TERMS, _FEWEST_ALONG = 768, 1 << 18, 16


class Probe:
    def __init__(self, sizes: Sizes, draft: Draft, outputs: Outputs) -> None:
        calls = [blank_call(draft, number) for number in range(len(draft.calls))]
        blanks = [call.outputs or () for call in calls]
        self.sizes = sizes
        self.observation = Observation(draft.method, calls, outputs, blanks, None)
        self.choices = _LIKELIEST  # the honest ones that came closest so far
        self.outputs = sum(blank[0].size for blank in blanks)
        self._holds: dict[Way, bool] = {}
        self._errors: dict[tuple[Way, Choices], Array] = {}

    def holds(self, way: Way) -> bool:
        """Whether the outputs are within the bound of an engine that computes in that way."""
        if way not in self._holds:
            self._holds[way] = False
            with suppress(Unsupported):  # the reference can't evaluate every combination
                self._holds[way] = self._finds_choices(self._trial(way))
        return self._holds[way]

    def _finds_choices(self, trial: Trial) -> bool:
        hypothesis = Hypothesis(self.choices)
        fit = self._in_part(trial, hypothesis, rough=False)
        fit = trial.fit(hypothesis) if fit.inside and self._window is not WHOLE else fit
        if fit.holds or fit.freedoms.keys() <= {ARITHMETIC}:
            return fit.holds
        hypothesis, fit = settle(trial, hypothesis)
        # The judge also passes an engine that does none of what is declared.
        holds = fit.holds and hypothesis.choices.option(ARITHMETIC, _FOLLOWING) == DECLARED
        self.choices = hypothesis.choices if holds else self.choices
        return holds

    def _in_part(self, trial: Trial, hypothesis: Hypothesis, rough: bool) -> Fit:
        return trial.compare(trial.batches[0], hypothesis, self._window, rough, self._part)

    def passes(self, arithmetic: Arithmetic) -> bool:
        return settle(self._plain.under(arithmetic), Hypothesis(self.choices))[1].holds

    def fit(self, way: Way, choices: Choices | None = None, rough: bool = False) -> Fit:
        return self._trial(way).fit(Hypothesis(choices or self.choices), rough)

    def errors(self, way: Way, choices: Choices) -> Array:
        """For each output of a part, about the logarithm of how far it is from its prediction.

        So it counts for much that some outputs are exactly right, however wrong the others are.
        """
        if (way, choices) not in self._errors:
            part = self._in_part(self._trial(way), Hypothesis(choices), rough=True)
            errors = []
            for ours, recorded in zip(part.comparisons, self._recorded.comparisons, strict=True):
                predicted = ours.expected.cast().astype(np.float64)
                off = np.where(same(predicted, ours.observed), 0, predicted - ours.observed)
                errors.append(recorded.measure(off).ravel())
            self._errors[way, choices] = np.log1p(np.concatenate(errors) ** 2).astype(np.float32)
        return self._errors[way, choices]

    @cached_property
    def has_denormals(self) -> bool:
        """Among its right results. Those of f16 count in any dtype, since a kernel may use it."""
        sizes = np.abs(self._plain.fit(Hypothesis(), rough=True).comparisons[0].expected.center)
        return bool(((sizes > 0) & (sizes < F16.smallest_normal)).any())

    def freedoms(self, way: Way) -> Freedoms:
        """The choices that an honest 16-bit kernel has, which a quantizer adds to."""
        met = self._in_part(self._trial(way), Hypothesis(self.choices), rough=True).freedoms
        return {name: options for name, options in met.items() if name != ARITHMETIC}

    def _trial(self, way: Way) -> Trial:
        return self._plain if way == PLAIN else self._plain.under(arithmetic_of(way))

    @cached_property
    def _plain(self) -> Trial:
        return Trial(self.observation)

    @cached_property
    def _recorded(self) -> Fit:
        """Its allowances are the unit of all errors."""
        return self._in_part(self._plain, Hypothesis(), rough=False)

    @cached_property
    def _part(self) -> list[Array]:
        return [self._window.crop_array(array) for array in self._plain.batches[0].observed]

    @cached_property
    def _window(self) -> Window:
        """The first rows and channels of a large product. They have data of every kind."""
        observed = self._plain.batches[0].observed[0]
        if "N" not in self.sizes:
            return WHOLE
        calls, *shape = observed.shape
        most = min(_MOST_OUTPUTS, _MOST_TERMS // self.sizes["K"]) / calls
        kept = dict(enumerate(shape, -len(shape)))
        while math.prod(kept.values()) > most and max(kept.values()) >= 2 * _FEWEST_ALONG:
            kept[max(kept, key=kept.__getitem__)] //= 2
        cut = {axis: size for axis, size in kept.items() if size < shape[axis]}
        indices = {axis: np.arange(size) for axis, size in cut.items()}
        return Window(indices, {axis: shape[axis] for axis in cut}) if cut else WHOLE
