"""From what fits each failing method of a package to the causes that are named.

A wrong cause is worse than none. So a variant is named only if the evidence for it, summed over
the package, rules out chance, and if it explains as many methods as stay unexplained.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import combinations

from opgauge.judge.evidence import evidence
from opgauge.judge.search import Effort, Searcher
from opgauge.judge.trial import Trial, Variants
from opgauge.reference.arithmetic import Arithmetic, Honest, Variant
from opgauge.results import Finding

# For each variant of an explanation: 8 because the search tries some 2^8, and 8 to spare.
ENOUGH_BITS = 16
# After this many methods of a dtype with no explanation, pairs of new variants are not tried.
PATIENCE = 2


@dataclass(eq=False)
class Suspect:
    """A method outside the bound."""

    name: str
    closest: Honest
    dtype: object  # methods of one dtype are taken to share their kernels
    order: tuple[bool, int]  # methods that are telling and cheap are searched first
    fits: list[Variants] = field(default_factory=list)
    tried: int = 0  # how many of the package's known explanations


@dataclass(frozen=True)
class Diagnosis:
    causes: tuple[Finding, ...] = ()
    allowed: tuple[Finding, ...] = ()
    candidates: tuple[tuple[Finding, ...], ...] = ()
    unproven: tuple[Finding, ...] = ()  # these fit, but on too few elements to rule out chance
    refused: bool = False  # a cause is allowed, but not in the form it takes here


class Diagnostician:
    """`open_trial` reads a method again, so that only one is in memory at a time."""

    def __init__(
        self,
        open_trial: Callable[[str], Trial],
        allowed: Collection[str],
        on_progress: Callable[[], None],
    ) -> None:
        self._open, self._searcher, self._on_progress = open_trial, Searcher(allowed), on_progress
        self._known: dict[frozenset[Variant], Variants] = {}
        self._bits: defaultdict[Variant, float] = defaultdict(float)

    def diagnose(self, suspects: Sequence[Suspect], passed: Sequence[str]) -> dict[str, Diagnosis]:
        """For each suspect that is explained, how."""
        suspects = sorted(suspects, key=lambda suspect: suspect.order)
        counts, fruitless = Counter(s.dtype for s in suspects), Counter[object]()
        for suspect in suspects:
            effort = Effort.PAIRS if fruitless[suspect.dtype] < PATIENCE else Effort.SINGLES
            if 2 * fruitless[suspect.dtype] > counts[suspect.dtype]:
                effort = Effort.ALLOWED  # whatever else is found could not be named
            self._examine(suspect, effort)
            fruitless[suspect.dtype] += not suspect.fits
            self._on_progress()
        for suspect in suspects:
            if suspect.tried < len(self._known):
                self._examine(suspect, None)
        hints = {}
        for suspect in suspects:
            if suspect.fits and not any(map(self._proven, suspect.fits)):
                hints[suspect.name] = Diagnosis(unproven=self._findings(suspect.fits[0]))
                suspect.fits = []
        return hints | self._name(suspects, passed)

    def _proven(self, fit: Variants) -> bool:
        allowed = self._searcher.is_allowed
        return all(v.loose or allowed(v) or self._bits[v] >= ENOUGH_BITS for v in fit)

    def _examine(self, suspect: Suspect, effort: Effort | None) -> None:
        """Try what has explained other methods, and then, with `effort`, everything else."""
        trial, base = self._open(suspect.name), Arithmetic(suspect.closest)
        untried = list(self._known.values())[suspect.tried :]
        untried = [k for k in untried if not any(set(fit) <= set(k) for fit in suspect.fits)]
        suspect.tried = len(self._known)
        found, leads = self._searcher.recognise(trial, base, suspect.dtype, untried)
        if effort and not any(self._proven(arithmetic.variants) for arithmetic in found):
            found += self._searcher.search(trial, base, leads, effort)
        for arithmetic in {frozenset(a.variants): a for a in found}.values():
            suspect.fits.append(arithmetic.variants)
            if not any(variant.loose for variant in arithmetic.variants):
                self._learn(trial, arithmetic)

    def _learn(self, trial: Trial, arithmetic: Arithmetic) -> None:
        variants, cause_of = arithmetic.variants, self._searcher.cause_of
        if any(self._bits[variant] < ENOUGH_BITS for variant in variants):
            for variant, bits in evidence(trial, arithmetic).items():
                self._bits[variant] += bits
        # Once a tight variant of a family is established, its loose one may stand in for it.
        loose = {(cause_of[v], v.family): v for v in cause_of if v.loose}
        widened = tuple(
            loose.get((cause_of[v], v.family), v) if self._bits[v] >= ENOUGH_BITS else v
            for v in variants
        )
        for size in range(1, len(variants) + 1):
            for part in (*combinations(variants, size), *combinations(widened, size)):
                self._known.setdefault(frozenset(part), part)

    def _choice(self, variant: Variant) -> tuple[str, str]:
        return self._searcher.cause_of[variant].id, variant.family or variant.text

    def _name(self, suspects: Sequence[Suspect], passed: Sequence[str]) -> dict[str, Diagnosis]:
        support = Counter(c for s in suspects for c in {self._choice(v) for f in s.fits for v in f})

        def merit(fit: Variants) -> tuple[int, ...]:
            shared = [support[self._choice(variant)] for variant in fit]
            allowed, tight = all(map(self._searcher.is_allowed, fit)), not any(v.loose for v in fit)
            return allowed, tight, min(shared), -len(fit), sum(shared)

        @cache
        def refuted(fit: Variants) -> bool:
            """Whether a method that passed would have failed under it."""
            trials = (t for t in map(self._open, passed) if any(map(t.reference.can_vary, fit)))
            return not all(trial.settle(fit, Honest())[1].holds for trial in trials)

        best: dict[Suspect, list[Variants]] = {}
        for suspect in filter(lambda s: s.fits, suspects):
            # One that is short of proof is not named, but may still be a rival.
            top = max(map(merit, filter(self._proven, suspect.fits)))
            fits = [fit for fit in suspect.fits if merit(fit) == top]
            fits.sort(key=self._searcher.plainness)
            if len(set(map(self._ids, fits))) > 1:
                standing = [fit for fit in fits if not refuted(fit)]
                fits = standing if any(map(self._proven, standing)) else fits
            best[suspect] = fits

        explained = Counter(
            (suspect.dtype, choice)
            for suspect, fits in best.items()
            for choice in {self._choice(v) for fit in fits for v in fit}
        )
        unexplained = Counter(suspect.dtype for suspect in suspects if suspect not in best)
        return {
            suspect.name: self._diagnosis(fits, self._held_to(suspect.dtype, explained))
            for suspect, fits in best.items()
            if all(
                self._searcher.is_allowed(v)
                or explained[suspect.dtype, self._choice(v)] >= unexplained[suspect.dtype]
                for v in fits[0]
            )
        }

    def _ids(self, fit: Variants) -> frozenset[str]:
        return frozenset(self._searcher.cause_of[variant].id for variant in fit)

    def _held_to(
        self, dtype: object, explained: Mapping[tuple[object, tuple[str, str]], int]
    ) -> set[tuple[str, str]]:
        """For each allowed cause, the one choice the engine may make at each stage."""
        chosen: dict[object, tuple[str, str]] = {}
        allowed = filter(self._searcher.is_allowed, self._searcher.cause_of)
        for variant in sorted(allowed, key=lambda v: -explained.get((dtype, self._choice(v)), 0)):
            choice = self._choice(variant)
            chosen.setdefault((choice[0], frozenset(variant.hooks)), choice)
        return set(chosen.values())

    def _diagnosis(self, fits: Sequence[Variants], held_to: set[tuple[str, str]]) -> Diagnosis:
        by_ids: dict[frozenset[str], Variants] = {}
        for fit in sorted(fits, key=lambda f: -sum(self._choice(v) in held_to for v in f)):
            by_ids.setdefault(self._ids(fit), fit)
        first, *rivals = by_ids.values()
        allowed = [variant for variant in first if self._choice(variant) in held_to]
        if rivals and len(allowed) < len(first):
            return Diagnosis(candidates=tuple(map(self._findings, by_ids.values())))
        rest = [variant for variant in first if variant not in allowed]
        refused = any(map(self._searcher.is_allowed, rest))
        return Diagnosis(self._findings(rest, refused), self._findings(allowed), refused=refused)

    def _findings(self, variants: Sequence[Variant], refused: bool = False) -> tuple[Finding, ...]:
        texts: dict[str, list[str]] = {}
        for variant in variants:
            text = variant.family or variant.text
            if variant.loose and self._searcher.is_allowed(variant):
                text += ", in an unknown order, so the bound is wide and may hide other faults"
            if refused and self._searcher.is_allowed(variant):
                text += " (allowed, but other methods make another choice)"
            texts.setdefault(self._searcher.cause_of[variant].id, []).append(text)
        kinds = {self._searcher.cause_of[v].id: self._searcher.cause_of[v].kind for v in variants}
        return tuple(Finding(i, kinds[i], ", and ".join(texts[i])) for i in sorted(texts))
