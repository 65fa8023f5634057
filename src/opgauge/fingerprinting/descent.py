"""Finding the statements that predict some probes' outputs, one aspect at a time.

A probe's outputs depend on few aspects each: one row has a single term, one channel has weights
that any format holds, another has no bias. So the right format for the weights makes some outputs
exactly right, whatever else is still unknown, and the aspects can be settled in turn.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from opgauge.errors import Unsupported, UsageError
from opgauge.fingerprinting.probe import Probe
from opgauge.fingerprinting.ways import Aspect, Way
from opgauge.package.dtypes import Array
from opgauge.reference.choices import Choices

_SWEEPS = 5
_SIGNIFICANT = 3.5  # in standard errors
_NOISE = 0.7  # what `Probe.errors` gives for an error of one allowance


class _Guess(NamedTuple):
    way: Way
    choices: Choices
    errors: Array

    def beats(self, other: "_Guess") -> bool:
        """By more than chance, or else in some outputs with none the worse."""
        gains = (other.errors - self.errors).astype(np.float64)
        if gains.max(initial=0) > _NOISE and gains.min() > -_NOISE / 2 and gains.sum() > 0:
            return True
        return bool(
            gains.sum() > _SIGNIFICANT * np.sqrt(gains @ gains) and gains.max() > _NOISE / 4
        )


class Descent:
    def __init__(self, probes: Sequence[Probe], start: Way, others: Iterable[Way] = ()) -> None:
        """It sets out from `start`, unless one of the `others` is closer."""
        self._probes, self._aspects = probes, list[Aspect]()
        self._best = self._guess(start, probes[0].choices)
        self._take(self._guesses(others))

    @property
    def way(self) -> Way:
        return self._best.way

    @property
    def holds(self) -> bool:
        for probe in self._probes:
            probe.choices = self._best.choices
        return all(probe.holds(self.way) for probe in self._probes)

    def through(self, aspects: Sequence[Aspect], least_gain: float = 0) -> bool:
        """Whether it finds a way that holds, with these aspects and those that it has had.

        Among many options, one may fit an unknown error a little. So if the way does not hold, it
        is kept only if it takes away the share `least_gain` of the errors.
        """
        before = self._best
        self._aspects += aspects
        if not self.holds and self._sweep(aspects):
            self._descend()
        if least_gain and not self.holds and _total(self._best) > (1 - least_gain) * _total(before):
            self._best = before
        return self.holds

    def around(self) -> bool:
        """Tries to do without each statement in turn, as one may stand in for two others."""
        for key in self.way.keys:
            if self.holds or key in self.way.room or not key.startswith("round."):
                continue
            before, others = self._best, [a for a in self._aspects if all(key not in o for o in a)]
            self._best = self._guess(self.way.without([key]), before.choices)
            if self._sweep(others):
                self._descend()
            if not (self.holds or self._best.beats(before)):
                self._best = before
        return self.holds

    def _descend(self) -> None:
        for _ in range(_SWEEPS):
            if self.holds or not self._sweep(self._aspects):
                break

    def _sweep(self, aspects: Iterable[Aspect]) -> bool:
        """Whether anything has changed."""
        before = self._best
        for name, options in self._probes[0].freedoms(self.way).items():
            other = (self._best.choices.choosing({name: option}) for option in options)
            self._take(self._guess(self.way, choices) for choices in other)
        # One cast may stand in for another, if poorly. So whatever helps most goes first.
        closest = [(min(self._options(aspect), key=_total), aspect) for aspect in aspects]
        hopeful = [(guess, aspect) for guess, aspect in closest if guess.beats(self._best)]
        for _, aspect in sorted(hopeful, key=lambda pair: _total(pair[0])):
            if self._take(self._options(aspect)) and self.holds:
                break
        return self._best is not before

    def _options(self, aspect: Aspect) -> Iterator[_Guess]:
        rest = self.way.without(key for option in aspect for key in option)
        return self._guesses([self.way, rest, *map(rest.taking, aspect)])

    def _guesses(self, ways: Iterable[Way]) -> Iterator[_Guess]:
        for way in ways:
            with suppress(UsageError, Unsupported):  # as for a divisor without symmetric codes
                yield self._guess(way, self._best.choices)

    def _take(self, guesses: Iterable[_Guess]) -> bool:
        """Of equals, the first."""
        closest = min(guesses, key=_total, default=self._best)
        if is_better := closest.beats(self._best):
            self._best = closest
        return is_better

    def renamed(self) -> "Descent":
        """Where no quantizer lies between the two, the input is better known as the activations."""
        if cast := self.way.get("round.input"):
            way = self.way.without(["round.input"]).taking({"round.activations": cast})
            if np.array_equal(
                (guess := self._guess(way, self._best.choices)).errors, self._best.errors
            ):
                self._best = guess
        return self

    def pruned(self) -> "Descent":
        """Less what an earlier step needed, or another op, and these outputs don't."""
        self.renamed()
        tables = ("accumulator", "row_accumulator", "activation_quantizer")
        for part in [*map(self.way.under, tables), *([key] for key in self.way.keys)]:
            if (way := self.way.without(part)) == self.way or self.way.room.keys() & set(part):
                continue
            shorter = next(self._guesses([way]), None)
            if shorter is not None and not self._best.beats(shorter):
                longer, held, self._best = self._best, self.holds, shorter
                self._best = shorter if self.holds or not held else longer
        return self

    def _guess(self, way: Way, choices: Choices) -> _Guess:
        return _Guess(way, choices, np.concatenate([p.errors(way, choices) for p in self._probes]))


def _total(guess: _Guess) -> float:
    return float(guess.errors.sum())
