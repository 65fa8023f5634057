"""What a cause may look at when it proposes edits for a method."""

import copy
import math
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from opgauge.errors import PackageError, Unsupported
from opgauge.judge.bound import FAR, HOPELESS, Fit
from opgauge.judge.focus import Focus
from opgauge.judge.trial import Hypothesis, output_site
from opgauge.numerics.formats import BF16
from opgauge.package.dtypes import Array
from opgauge.reference.sites import Edit, Site

_SECANT_STEPS = 8


class Clues:
    def __init__(self, focus: Focus) -> None:
        self.focus, self.whole = focus, focus.whole
        trial, first = focus.trial, focus.yardstick.comparisons[0]
        sites = trial.reference.survey(focus.batch.inputs, focus.start.choices, focus.window)
        self._sites: dict[str, list[Site]] = {}
        self.every_site = (*sites, output_site(first.expected, first.observed, focus.window))
        for site in self.every_site:
            for key in {site.name, site.kind}:
                self._sites.setdefault(key, []).append(site)
        # Edits of one sort move a result about equally far, to within this factor.
        self.leeway = math.inf
        self._reaches: dict[Edit, Array] = {}
        # Whether an edit of a result shows in the outputs as it is.
        self.is_one_node = len(trial.reference.steps) == 1

    def with_leeway(self, leeway: float) -> "Clues":
        other = copy.copy(self)
        other.leeway = leeway
        return other

    def sites(self, *names_or_kinds: str) -> list[Site]:
        return [site for key in names_or_kinds for site in self._sites.get(key, ())]

    def names(self, kind: str) -> list[str]:
        """Of the method's sites of one kind."""
        return list(dict.fromkeys(site.name for site in self.sites(kind)))

    def nodes(self, edit: Edit) -> list[str]:
        """Those in which an edit reaches a site."""
        sites = (site for site in self.sites(*edit.at) if edit.node in (None, site.scope.node))
        return list({site.scope.node: None for site in sites if edit.when(site)})

    @property
    def wrong(self) -> Array:
        """What the engine has where it is outside the bound."""
        return self.whole.wrong

    @cached_property
    def typical_error(self) -> float:
        errors = np.concatenate([c.difference[c.excess > 1] for c in self.whole.comparisons])
        errors = errors[np.abs(errors) < HOPELESS]
        return float(np.median(errors)) if errors.size else 0.0

    @property
    def are_all_wrong(self) -> bool:
        """Or nearly all."""
        return self.whole.outside > 0.9 * sum(c.observed.size for c in self.whole.comparisons)

    @cached_property
    def is_far_off(self) -> bool:
        """Whether some error is about as large as the results are."""
        return any(
            np.abs(c.difference).max(initial=0) > np.abs(c.expected.center).max(initial=0) / 4
            or not np.isfinite(c.expected.center).all()
            for c in self.whole.comparisons
        )

    @cached_property
    def is_finite(self) -> bool:
        """Whether the engine has numbers wherever it is wrong."""
        return bool(np.isfinite(self.wrong).all())

    @property
    def error_size(self) -> float:
        """In allowances."""
        return self.focus.error_size

    def within_reach(self, coarsest: Edit) -> bool:
        """Whether the engine is off by no more than an edit and its like could explain.

        This and `is_as_gross_as` spare the search from trying each of many similar edits.
        """
        least = self.error_size / self.leeway
        return least <= 1 or least <= self._moves(coarsest).mean() + 1

    def is_as_gross_as(self, typical: Edit) -> bool:
        """Whether the engine is off by as much as an edit and its like would put it."""
        errors = self.focus.start_errors
        # An output that must be exactly zero, and is, would outweigh all the others.
        moves = np.fmin(self._moves(typical), self.leeway * errors.max(initial=1))
        return bool(errors.mean() >= moves.mean() / self.leeway)

    def leaves(self, edit: Edit) -> float:
        """The share of the squared error that is left with an edit. Unrelated ones add to it."""
        if not self.nodes(edit):
            return math.inf
        before, after = self.focus.start_errors, self.focus.errors(self.focus.start.with_edit(edit))
        return float(after @ after) / (float(before @ before) or 1.0)

    def _moves(self, edit: Edit) -> Array:
        """How far an edit moves each output, in allowances."""
        if edit not in self._reaches:
            moved = np.zeros(1)
            if self.nodes(edit):
                moved = self._differences(self.focus.fit, edit) - self._differences(self.focus.fit)
            self._reaches[edit] = np.fmin(np.abs(moved), FAR)
        return self._reaches[edit]

    def tuned(self, make: Callable[[float], Edit], neutral: float, guess: float) -> Iterator[float]:
        """Short numbers near the one for which `make` gives the edit that comes closest.

        `neutral` is the number that changes nothing.
        """
        if guess == neutral or not self.nodes(make(guess)):
            return
        try:
            found = self._secant(self.focus.fit, self.focus.yardstick, make, neutral, guess)
            if found is not None and found[0] != neutral:  # promising, so worth all the outputs
                found = self._secant(self.focus.trial.fit, self.whole, make, neutral, found[0])
        except (Unsupported, PackageError):  # as where a number on the way spoils an index
            return
        if found is not None:
            best, leeway = found
            rounded = dict.fromkeys(float(f"{best:.{digits}g}") for digits in range(1, 10))
            near = [n for n in rounded if abs(n - best) <= leeway and n != neutral][:3]
            # A gross fault hides the engine's 16-bit choices, and the wrong ones shift the number.
            play = BF16.roundoff * abs(best) * bool(self.whole.freedoms)
            shortest = [n for n in list(rounded)[:1] if abs(n - best) < play and n != neutral]
            yield from dict.fromkeys([*shortest, *near])

    def _differences(
        self,
        fit: Callable[[Hypothesis, bool], Fit],
        edit: Edit | None = None,
        yardstick: Fit | None = None,
    ) -> Array:
        start, yardstick = self.focus.start, yardstick or self.focus.yardstick
        edited = fit(start if edit is None else start.with_edit(edit), True)
        pairs = zip(edited.comparisons, yardstick.comparisons, strict=True)
        return np.concatenate(
            [(ours.difference / theirs.yardstick).ravel() for ours, theirs in pairs]
        )

    def _secant(
        self,
        fit: Callable[[Hypothesis, bool], Fit],
        yardstick: Fit,
        make: Callable[[float], Edit],
        last: float,
        number: float,
    ) -> tuple[float, float] | None:
        """The best number, and how far from it another may fit too. None if it explains little."""
        errors = self._differences(fit, None, yardstick)
        # Outputs that are not finite, or that must be exact, would outweigh all the others.
        usable = np.abs(errors) < 1e12
        errors = errors[usable]
        before = errors @ errors
        for _ in range(_SECANT_STEPS):
            following = self._differences(fit, make(number), yardstick)[usable]
            slope = (following - errors) / (number - last)
            if not 0 < (steepness := slope @ slope) < np.inf:
                return None
            step = (following @ slope) / steepness
            left = following - step * slope
            last, errors, number = number, following, number - step
            leeway = 2 / np.abs(slope).max()
            if left @ left > 0.8 * before:
                return None
            if abs(step) < leeway / 16 or number == last:
                break
        if not left @ left < before / 4 or not math.isfinite(number):
            return None
        # What is left, if it is more than rounding, is a second fault's, and blurs the number.
        return float(number), max(leeway, 3 * math.sqrt(left @ left / left.size / steepness))
