"""The bound rule: are an engine's outputs within rounding of the reference? See docs/bound.md."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from opgauge.numerics.formats import FORMATS
from opgauge.numerics.value import SIGMAS, Value, nonzero
from opgauge.package.dtypes import Array
from opgauge.reference.choices import Freedoms

# Stands for the error of a value that is not finite where it should be, or the reverse.
HOPELESS = 1e300
_TINY = 1e-300  # so that an allowance of zero can be divided by
FAR = 1e9  # in allowances: beyond this, one error is as bad as another
# Errors that many outputs share don't average out, so only a far larger variance is too much.
_SHARED_VARIANCE = 4


@dataclass(frozen=True, eq=False)
class Comparison:
    """One output of an engine, in float64, beside the reference's."""

    observed: Array
    expected: Value
    sampled: bool = False  # whether its sigmas come from samples, so that errors may be shared

    @cached_property
    def half_ulp(self) -> Any:
        """Of the output dtype, at the far end of the other allowances."""
        if self.expected.dtype not in FORMATS:
            return 0.0
        far_end = np.abs(self.expected.center) + self.expected.margin
        # What is at most a power of two rounds with the spacing below it, so a copy must be equal.
        return FORMATS[self.expected.dtype].ulp(far_end * (1 - 2.0**-53)) / 2

    @cached_property
    def allowance(self) -> Array:
        allowance = self.expected.margin + self.half_ulp + np.zeros_like(self.observed)
        if np.isfinite(allowance).all():
            return np.asarray(allowance)
        return np.where(np.isfinite(self.expected.center) & ~np.isnan(allowance), allowance, 0.0)

    @cached_property
    def difference(self) -> Array:
        """Observed less expected. Zero where both are rightly not finite."""
        observed, center = self.observed, self.expected.center
        difference: Array = observed - center
        if np.isfinite(difference).all():
            return difference
        right = (observed == center) | (np.isnan(center) & ~np.isfinite(observed))
        right |= np.isinf(self.expected.slack) & np.isfinite(center)
        if (to := FORMATS.get(self.expected.dtype)) is not None:
            overflow = to.largest + to.ulp(np.array(to.largest)) / 2
            reach = np.sign(observed) * center + self.expected.margin
            right |= np.isinf(observed) & (reach >= overflow)
        return np.where(np.isfinite(difference), difference, np.where(right, 0.0, HOPELESS))

    @cached_property
    def _room(self) -> Array:
        return self.allowance + (_TINY if self.expected.dtype in FORMATS else 0.5)

    @cached_property
    def yardstick(self) -> Array:
        """What other hypotheses' errors are measured in: no less than the rounding of what the
        engine gave. Where the reference is tiny or exact, that would seem as bad as the fault."""
        if (form := FORMATS.get(self.expected.dtype)) is None:
            return self._room
        sizes = np.where(np.isfinite(self.observed), np.abs(self.observed), 0.0)
        yardstick: Array = np.fmax(self._room, max(form.roundoff, 2.0**-26) * sizes)
        return yardstick

    def measure(self, difference: Array) -> Array:
        measured: Array = np.fmin(np.abs(difference) / self.yardstick, FAR)
        return measured

    @cached_property
    def excess(self) -> Array:
        """In allowances. An integer that is one code off has 2."""
        excess: Array = np.fmin(np.abs(self.difference) / self._room, HOPELESS)
        return excess

    @property
    def inside(self) -> bool:
        return bool((self.excess <= 1).all())

    def drift(self) -> str | None:
        """What is wrong with errors that are each allowed, but not all together."""
        if not nonzero(self.expected.sigma):
            return None
        sigma = np.broadcast_to(self.expected.sigma, self.observed.shape)
        random = (sigma > 0) & np.isfinite(sigma) & np.isfinite(self.expected.center)
        beyond = np.maximum(np.abs(self.difference) - self.half_ulp - self.expected.slack, 0)
        errors = (np.copysign(beyond, self.difference) / sigma)[random]
        if not errors.any():
            return None
        center = self.expected.center[random]
        # Equal outputs are often equal sums, with equal errors: count each only once.
        if not _drift(errors, center, errors.size, self.sampled):
            return None
        return _drift(errors, center, len(np.unique(center)), self.sampled)


def distance(errors: Array) -> float:
    """Falls as a hypothesis comes closer, whether the errors are few and large or many."""
    return float(np.log1p(errors * errors).sum()) / max(errors.size, 1)


def _drift(errors: Array, center: Array, count: int, shared: bool) -> str | None:
    t = SIGMAS**2 / 2
    square, most = float(np.mean(errors**2)), 1 + 2 * math.sqrt(t / count) + 2 * t / count
    most *= _SHARED_VARIANCE if shared else 1
    if square > most:
        return f"their variance is {square / most:.3g} times what rounding allows"
    if shared:
        return None
    most = 0.5 + SIGMAS / math.sqrt(count)
    for name, mean in (("offset", errors.mean()), ("gain", (errors * np.sign(center)).mean())):
        if abs(mean) > most:
            return f"their mean {name} is {abs(mean) / most:.3g} times what rounding allows"
    return None


@dataclass(frozen=True, eq=False)
class Fit:
    """All outputs of a method, or a window of one, beside one hypothesis."""

    comparisons: list[Comparison]
    freedoms: Freedoms = field(default_factory=dict)  # the choices that its evaluation met

    @cached_property
    def inside(self) -> bool:
        return all(comparison.inside for comparison in self.comparisons)

    @cached_property
    def outside(self) -> int:
        return sum(int(np.count_nonzero(c.excess > 1)) for c in self.comparisons)

    @cached_property
    def wrong(self) -> Array:
        """What the engine has where it is outside the bound."""
        return np.concatenate([c.observed[c.excess > 1] for c in self.comparisons])

    @cached_property
    def drift(self) -> str | None:
        return next(filter(None, (comparison.drift() for comparison in self.comparisons)), None)

    @property
    def holds(self) -> bool:
        return self.inside and self.drift is None

    @cached_property
    def distance(self) -> float:
        return self.distance_of(self)

    def errors_of(self, other: "Fit") -> Array:
        """The errors under another hypothesis, in the allowances of this one.

        By its own allowances, a hypothesis could come closer just by being vaguer.
        """
        pairs = zip(self.comparisons, other.comparisons, strict=True)
        errors = [ours.measure(theirs.difference).ravel() for ours, theirs in pairs]
        return errors[0] if len(errors) == 1 else np.concatenate(errors)

    def distance_of(self, other: "Fit") -> float:
        return distance(self.errors_of(other))

    def worst(self) -> int:
        """Which comparison holds the worst element."""
        return int(np.argmax([c.excess.max(initial=-1) for c in self.comparisons]))
