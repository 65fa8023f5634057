"""From all that fits the failing methods of a package to the causes that are named.

A wrong cause is worse than none, so a fault is named only if the evidence for it rules out
chance. Other methods add to that evidence, suggest edits to try, and choose among those that
fit. They never take a cause away, and never change a verdict.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

from opgauge.diagnosis.cause import Cause, Precedence, causes
from opgauge.diagnosis.evidence import (
    ENOUGH_BITS,
    MOST_BITS,
    evidence,
    ignores_its_input,
    is_drowned,
    only_decides_ties,
)
from opgauge.diagnosis.search import Origin, Search
from opgauge.judge.trial import Hypothesis
from opgauge.reference.sites import Edit
from opgauge.results import Finding

Edits = tuple[Edit, ...]
_BEYOND_DOUBT = 4 * ENOUGH_BITS
_RIVAL_BITS = 4  # with less, it fits merely because the outputs are barely outside the bound


@dataclass(eq=False)
class Failure:
    """A method outside the bound, and the sets of edits that fit it."""

    name: str
    start: Hypothesis  # the honest choices that come closest
    fits: list[Edits] = field(default_factory=list)
    nodes_of: dict[Edit, list[str]] = field(default_factory=dict)  # empty for a single op
    nearest: Edits = ()  # if none fits, those that account for most of the error
    tried: int = 0  # how many of the package's known explanations
    differs: bool = False  # whether conventions alone explain it
    cut_short: bool = False
    broken: str | None = None  # what went wrong in opgauge itself


class Naming(NamedTuple):
    causes: tuple[Finding, ...] = ()
    allowed: tuple[Finding, ...] = ()
    candidates: tuple[tuple[Finding, ...], ...] = ()
    unproven: tuple[Finding, ...] = ()  # these fit, but on too few elements to rule out chance
    also: tuple[str, ...] = ()  # causes that give the same outputs, but are less likely or unproven
    unsure: bool = False  # whether the conventions that are named could fit by chance
    excuse: tuple[Finding, ...] = ()  # conventions that fit too, on which the verdict rests


class Casebook:
    """What the searches of one package have found so far."""

    def __init__(self, allowed: Collection[str]) -> None:
        self.allowed = allowed
        self.origins: dict[Edit, Origin] = {}
        self._known: dict[frozenset[Edit], Edits] = {}
        self._bits: defaultdict[Edit, float] = defaultdict(float)

    def cause_of(self, edit: Edit) -> Cause:
        return self.origins[edit].cause

    def is_excusable(self, edit: Edit) -> bool:
        """Whether it leaves a verdict no worse than `differs`."""
        return self.cause_of(edit).kind == "convention" or self._is_allowed(edit)

    def has_news_for(self, failure: Failure) -> bool:
        return failure.tried < len(self._known)

    def examine(self, failure: Failure, search: Search, afresh: bool) -> None:
        """Try what has explained other methods, and then, `afresh`, every cause."""
        untried = list(self._known.values())[failure.tried :]
        untried = [k for k in untried if not any(set(fit) <= set(k) for fit in failure.fits)]
        failure.tried = len(self._known)
        found, leads = search.recognise(untried)
        if afresh and not any(self._is_conclusive(h.edits) for h in found):
            more, leads = search.explain(lambda cause: True, leads)
            found += more
            if not found and not failure.fits and leads and search.mends_most(leads[0]):
                failure.nearest = leads[0].hypothesis.edits
            if not found and not failure.fits:
                found = search.by_their_own_tests()
                self._known |= {frozenset(h.edits): h.edits for h in found}
        self.add(failure, search, found)

    def add(self, failure: Failure, search: Search, found: Iterable[Hypothesis]) -> None:
        new = []
        for hypothesis in found:
            edits = self._without_ties(search, hypothesis)
            if not any(set(edits) == set(fit) for fit in failure.fits):
                failure.fits.append(edits)
                new.append(hypothesis)
        for hypothesis in new:
            if not any(edit.loose for edit in hypothesis.edits):
                self._learn(search, hypothesis, self._has_rival(hypothesis.edits, failure))
        if sum(not step.is_quantization for step in search.trial.reference.steps) > 1:
            failure.nodes_of |= {
                e: search.nodes_of[e] for fit in failure.fits for e in fit if e in search.nodes_of
            }

    def _without_ties(self, search: Search, hypothesis: Hypothesis) -> Edits:
        """Its edits, less any convention beside a fault that only does what is honest."""
        if all(map(self.is_excusable, hypothesis.edits)):
            return hypothesis.edits
        return tuple(
            edit
            for edit in hypothesis.edits
            if self.cause_of(edit).kind == "fault"
            or not only_decides_ties(search.trial, hypothesis, edit)
        )

    def _has_rival(self, fit: Edits, failure: Failure) -> bool:
        """Whether quite other causes give the same outputs, as they may on a probe."""
        own = self._ids(fit)
        others = (other for other in failure.fits if own.isdisjoint(self._ids(other)))
        return any(not self.cause_of(edit).residual for other in others for edit in other)

    def _learn(self, search: Search, hypothesis: Hypothesis, has_rival: bool) -> None:
        edits, trial = hypothesis.edits, search.trial
        if not all(map(self._has_proof, edits)):
            blind = ignores_its_input(trial.fit(search.start)) or is_drowned(trial.fit(hypothesis))
            shown = evidence(trial, hypothesis, search.start)
            # An edit that proves nothing itself was picked from hundreds, to make the others fit.
            props = [e for e, bits in shown.items() if bits < ENOUGH_BITS and self._is_new(e)]
            for edit, bits in shown.items():
                if bits < _BEYOND_DOUBT and any(prop != edit for prop in props):
                    continue
                cause = self.cause_of(edit)
                if cause.precedence is Precedence.LAST_RESORT and blind:  # each output is news
                    bits += trial.fit(search.start).outside
                if cause.residual and (not blind or self._is_last_resort((edit,))):
                    self._bits[edit] += max(bits - MOST_BITS, 0)  # one element's worth fitted it
                elif not blind:
                    self._bits[edit] += bits
        # Once a tight edit of a family is proven, its loose one may stand in for it. That fits
        # almost any small error, so the more edits it took to show the tight one, the more proof.
        needed = ENOUGH_BITS * max(sum(not self._is_allowed(edit) for edit in edits), 1)
        proven = (edit for edit in edits if edit.family and self._bits[edit] >= needed)
        related = set() if has_rival else set(map(self.cause_of, proven))
        loose = {
            edit.family: edit for edit in search.loose_edits(related.__contains__) if not edit.node
        }
        widened = tuple(loose.get(e.family, e) if self._has_proof(e) else e for e in edits)
        for size in range(1, len(edits) + 1):
            for part in (*combinations(edits, size), *combinations(widened, size)):
                self._known.setdefault(frozenset(part), part)

    def _is_allowed(self, edit: Edit) -> bool:
        return self.cause_of(edit).id in self.allowed

    def _has_proof(self, edit: Edit) -> bool:
        return self._bits[edit] >= ENOUGH_BITS

    def _is_new(self, edit: Edit) -> bool:
        return not (self._is_allowed(edit) or self._has_proof(edit))

    def _least_bits(self, fit: Edits) -> float:
        return min(self._bits[edit] for edit in fit)

    def _is_proven(self, fit: Edits) -> bool:
        return all(e.loose or self._is_allowed(e) or self._has_proof(e) for e in fit)

    def _is_last_resort(self, fit: Edits) -> bool:
        return self._precedence(fit) < Precedence.EQUAL

    def _precedence(self, fit: Edits) -> Precedence:
        return min(self.cause_of(edit).precedence for edit in fit)

    def _is_conclusive(self, fit: Edits) -> bool:
        """Whether it makes a further search needless."""
        blind = all(self.cause_of(edit).residual for edit in fit) and self._is_last_resort(fit)
        return self._is_proven(fit) and not blind and not any(e.loose or e.alone for e in fit)

    def _choice(self, edit: Edit) -> tuple[str, str]:
        return self.cause_of(edit).id, edit.family or edit.text

    def _ids(self, fit: Edits) -> frozenset[str]:
        return frozenset(self.cause_of(edit).id for edit in fit)

    def names(
        self, failures: Sequence[Failure], refuted: Callable[[Edits], bool]
    ) -> dict[str, Naming]:
        """`refuted` tells whether a method that passed would have failed under some edits."""
        support: Counter[tuple[str, str]] = Counter()
        for failure in failures:  # a loose edit fits much, so it counts only as the sole fit
            tight = [fit for fit in failure.fits if not any(edit.loose for edit in fit)]
            support.update({self._choice(edit) for fit in tight or failure.fits for edit in fit})

        def merit(fit: Edits) -> tuple[int, ...]:
            """The higher the better: tight, saying why, shared by many methods, and short."""
            shared = [support[self._choice(edit)] for edit in fit]
            tight = not any(e.loose for e in fit) and self._least_bits(fit) >= _RIVAL_BITS
            precedence = self._precedence(fit)
            return (
                tight,
                min(precedence, Precedence.EQUAL),
                min(shared),
                -len(fit),
                precedence,
                sum(shared),
            )

        names = {}
        for failure in filter(lambda failure: failure.fits, failures):
            excused = [
                fit for fit in failure.fits if failure.differs and all(map(self.is_excusable, fit))
            ]
            fits = sorted(failure.fits, key=self.plainness)
            if not (proven := [fit for fit in fits if fit in excused or self._is_proven(fit)]):
                names[failure.name] = self._short_of_proof(fits, failure)
                continue
            # One that is short of proof is not named, but may still be a rival.
            top = max(map(merit, proven))
            rivals = (f for f in fits if f in proven or self._least_bits(f) >= _RIVAL_BITS)
            best = [fit for fit in rivals if merit(fit) == top]
            if len(set(map(self._ids, best))) > 1:
                standing = [fit for fit in best if not refuted(fit)]
                best = standing if any(fit in proven for fit in standing) else best
            names[failure.name] = self._naming(best, failure)
            naming = names[failure.name]._replace(also=self._twins(best, fits))
            names[failure.name] = naming._replace(unsure=not any(map(self._is_proven, best)))
            if excused and not any(fit in excused for fit in best):
                excuse = self.findings(max(excused, key=merit), failure)
                names[failure.name] = names[failure.name]._replace(excuse=excuse)
        return names

    def _twins(self, best: Sequence[Edits], fits: Sequence[Edits]) -> tuple[str, ...]:
        """Other causes with the same outputs. Beside one that only says where they are wrong,
        any that says why. Beside one that says why, a wrong order of the right values."""
        alone = {self.cause_of(fit[0]).id for fit in fits if len(fit) == 1}
        alone -= {id for fit in best for id in self._ids(fit)}
        if self._is_last_resort(best[0]):
            return tuple(sorted(id for id in alone if causes()[id].precedence >= Precedence.EQUAL))
        return tuple(alone & {"misplaced"})

    def _short_of_proof(self, fits: Sequence[Edits], failure: Failure) -> Naming:
        """A gross fault is named even where a second one shows in too few outputs to be proven."""
        best = max(fits, key=self._least_bits)
        sure = tuple(
            edit
            for edit in best
            if self._bits[edit] >= _BEYOND_DOUBT
            and not self._is_allowed(edit)
            and all(self.cause_of(edit).id in self._ids(fit) for fit in fits)
        )
        rest = tuple(edit for edit in best if edit not in sure)
        return Naming(self.findings(sure, failure), unproven=self.findings(rest, failure))

    def plainness(self, fit: Edits) -> list[tuple[str, int, bool]]:
        return sorted((self.cause_of(e).id, self.origins[e].place, e.node is None) for e in fit)

    def _naming(self, fits: Sequence[Edits], failure: Failure) -> Naming:
        by_ids: dict[frozenset[str], Edits] = {}
        for fit in fits:
            by_ids.setdefault(self._ids(fit), fit)
        first, *rivals = by_ids.values()
        if rivals:
            return Naming(
                candidates=tuple(self.findings(f, failure, fits) for f in by_ids.values())
            )
        allowed = tuple(filter(self._is_allowed, first))
        rest = tuple(edit for edit in first if edit not in allowed)
        if not rest:  # it is allowed by name, but not at this size
            allowed, rest = (), allowed
        return Naming(self.findings(rest, failure, fits), self.findings(allowed, failure))

    def findings(
        self, edits: Edits, failure: Failure, fits: Sequence[Edits] = ()
    ) -> tuple[Finding, ...]:
        """`fits` are as good as `edits`, and may put the same cause in other nodes."""
        by_cause: dict[Cause, list[Edit]] = {}
        for edit in edits:
            by_cause.setdefault(self.cause_of(edit), []).append(edit)
        findings = []
        for cause, own in sorted(by_cause.items(), key=lambda item: item[0].id):
            texts = [edit.family or edit.text for edit in own]
            if any(edit.loose and self._is_allowed(edit) for edit in own):
                how = ", in an unknown order" * any(edit.family for edit in own)
                texts[-1] += f"{how}, so the bound is wide and may hide other faults"
            alike = [e for fit in (own, *fits) for e in fit if self.cause_of(e) is cause]
            reached = (failure.nodes_of.get(edit, []) for edit in alike)
            nodes = sorted({names[0] for names in reached if len(names) == 1} - {""})
            node = " or ".join(nodes) or None
            findings.append(Finding(cause.id, cause.kind, ", and ".join(texts), node))
        return tuple(findings)
