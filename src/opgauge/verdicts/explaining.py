"""The final results of methods that are outside their bounds.

Allowed causes can make such a method pass, and conventions make it `differs`. Those are searched
first, with no help from other methods. The search among the faults then only finds names.
"""

import contextlib
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache

from opgauge.arithmetics.files import ALLOWABLE
from opgauge.arithmetics.model import Arithmetic
from opgauge.diagnosis.cause import Cause
from opgauge.diagnosis.evidence import ENOUGH_BITS, MOST_BITS, evidence
from opgauge.diagnosis.naming import Casebook, Edits, Failure, Naming
from opgauge.diagnosis.search import Search
from opgauge.errors import one_line
from opgauge.judge import profile, resolution, symptoms
from opgauge.judge.choices import settle
from opgauge.judge.observation import Observation
from opgauge.judge.trial import Hypothesis, Trial
from opgauge.results import Finding, Result

_CUT_SHORT = "The search for a cause was cut short, so one that it would have found may be missing."
UNSURE = "Too few outputs are off to tell this from another slight deviation; check more data."
_BROKEN = "The search for a cause was cut short by an error in opgauge: {}"
# A method with fewer outputs fits much by chance, so it waits for what the others show.
_TELLING_OUTPUTS = 256
_MOST_REFUTERS = 32
_log = logging.getLogger(__name__)


class Explainer:
    """`observe` reads a method again, so that only one is in memory at a time."""

    def __init__(self, observe: Callable[[str], Observation], arithmetic: Arithmetic) -> None:
        self._observe, self._arithmetic = observe, arithmetic
        self._book = Casebook(arithmetic.all_allowed)
        self._results: dict[str, Result] = {}
        self._failures: list[Failure] = []
        self._waiting: list[Failure] = []

    def verdict(self, trial: Trial, start: Hypothesis, result: Result) -> Result:
        """The final verdict alone, which is much quicker than finding a name for a fault."""
        failure = Failure(result.method, start)
        with _surviving(failure, search := self._search(trial, failure)):
            return _verdict(self._book, failure, search, result)
        return result

    def take(self, trial: Trial, start: Hypothesis, result: Result) -> None:
        """`start` has the honest choices that come closest."""
        failure, self._results[result.method] = Failure(result.method, start), result
        self._failures.append(failure)
        search = self._search(trial, failure)
        with _surviving(failure, search):
            self._results[failure.name] = _verdict(self._book, failure, search, result)
        if sum(y.size for batch in trial.batches for y in batch.observed) < _TELLING_OUTPUTS:
            self._waiting.append(failure)
        elif self._needs_a_name(failure):
            search.restart_clock()
            with _surviving(failure, search):
                self._book.examine(failure, search, afresh=True)

    def results(self, passed: Sequence[str]) -> dict[str, Result]:
        """`passed` are the methods that are inside their bounds."""
        book, unnamed = self._book, list(filter(self._needs_a_name, self._failures))
        for failure in filter(self._needs_a_name, self._waiting):
            self._examine_again(failure, afresh=True)
        for failure in filter(book.has_news_for, unnamed):
            self._examine_again(failure, afresh=False)

        @cache
        def refuted(edits: Edits) -> bool:
            trials = (self._trial(name) for name in passed[:_MOST_REFUTERS])
            return not all(settle(trial, Hypothesis(edits=edits))[1].holds for trial in trials)

        results = dict(self._results)
        for name, naming in book.names(unnamed, refuted).items():
            results[name] = _named(results[name], naming)
        for failure in filter(lambda failure: failure.nearest and not failure.fits, unnamed):
            results[failure.name] = _hinted(
                results[failure.name], book.findings(failure.nearest, failure)
            )
        for failure in filter(lambda failure: failure.cut_short or failure.broken, unnamed):
            line = _BROKEN.format(failure.broken) if failure.broken else _CUT_SHORT
            result = results[failure.name]
            results[failure.name] = replace(result, details=(*result.details, line))
        return results

    def _trial(self, name: str) -> Trial:
        return Trial(self._observe(name), self._arithmetic)

    def _needs_a_name(self, failure: Failure) -> bool:
        return self._results[failure.name].verdict in ("fail", "differs")

    def _search(self, trial: Trial, failure: Failure) -> Search:
        return Search(trial, failure.start, self._book.allowed, self._book.origins)

    def _examine_again(self, failure: Failure, afresh: bool) -> None:
        trial = self._trial(failure.name)
        with trial.guard():
            trial.fit(failure.start)  # which also tells how long an evaluation takes
            with _surviving(failure, search := self._search(trial, failure)):
                self._book.examine(failure, search, afresh)


@contextlib.contextmanager
def _surviving(failure: Failure, search: Search) -> Iterator[None]:
    """Whatever ends a search, running out of memory above all, the verdict stands."""
    try:
        yield
    except MemoryError:
        failure.cut_short = True
    except Exception as error:
        _log.debug("the search for %s failed", failure.name, exc_info=True)
        failure.broken = one_line(error)
    failure.cut_short |= search.cut_short


def _verdict(book: Casebook, failure: Failure, search: Search, result: Result) -> Result:
    def is_allowed(cause: Cause) -> bool:
        return cause.id in book.allowed

    found, leads = search.explain(is_allowed) if book.allowed else ([], [])
    closest = settle(search.trial, leads[0].hypothesis) if leads and not found else None
    if closest is not None and closest[1].holds:
        found = [closest[0]]
    if book.allowed and not found:
        starts = [(), *(lead.hypothesis.edits for lead in leads[:1])]
        loose = search.loose_edits(is_allowed)
        found = search.recognise([(*start, edit) for start in starts for edit in loose])[0]
        # A wide bound must not hide a fault that the residual shows plainly.
        found = [] if found and _has_plain_fault(search) else found
    if found:
        best = min(found, key=lambda h: (len(h.edits), book.plainness(h.edits)))
        book.add(failure, search, [best])
        passing = replace(result, verdict="pass", message="", details=(), worst=None)
        passing = replace(passing, allowed=book.findings(best.edits, failure))
        return _unless_plainly_wrong(passing, result, search, best)

    found = search.explain(lambda cause: cause.kind == "convention" or is_allowed(cause))[0]
    book.add(failure, search, found)
    if found:
        result = _unless_plainly_wrong(replace(result, verdict="differs"), result, search, found[0])
        failure.differs = result.verdict == "differs"
    elif closest and leads[0].clear:  # so say what is wrong beyond the allowed causes
        lead, fit = closest
        errors = profile.under_bound(search.trial, fit)
        result = replace(result, allowed=book.findings(lead.edits, failure), profile=errors)
        result = symptoms.described(result, search.trial, fit)
    return result


def _has_plain_fault(search: Search) -> bool:
    found = search.explain(lambda cause: cause.residual)[0]
    proofs = (evidence(search.trial, hypothesis, search.start).values() for hypothesis in found)
    return any(min(bits) >= ENOUGH_BITS + MOST_BITS for bits in proofs)


def _unless_plainly_wrong(
    excused: Result, failed: Result, search: Search, hypothesis: Hypothesis
) -> Result:
    """`excused`, unless what explains the outputs can't be told from a plain fault."""
    trial, named = search.trial, set(map(search.cause_of, hypothesis.edits))
    looks = resolution.plainly_wrong(trial, trial.fit(search.start))
    # Such a cause fits outputs that are off by any amount, so allowing it can't mean them all.
    if any(cause.residual and cause.id not in ALLOWABLE for cause in named):
        looks = looks or resolution.far_off(trial, trial.fit(search.start))
    if looks:
        ids = " with ".join(sorted(cause.id for cause in named))
        if any(cause.residual for cause in named):
            return replace(failed, message=f"the outputs are {looks}, which nothing may allow")
        message = f"the outputs are {looks}, and on this data {ids} would give that too"
        return replace(failed, verdict="inconclusive", message=message, details=())
    return resolution.with_worth(excused, trial, hypothesis, trial.fit(hypothesis))


def _hinted(result: Result, nearest: Sequence[Finding]) -> Result:
    """It is no cause, since it does not give the outputs. But it says where to look first."""
    what = " and ".join(f"{finding.text} ({finding.id})" for finding in nearest)
    hint = f"An engine that {what} would have most of these errors, but not all."
    return replace(result, details=(*result.details, hint))


def _named(result: Result, naming: Naming) -> Result:
    if naming.unproven:
        ids = " with ".join(finding.id for finding in naming.unproven)
        fits = "would fit the rest" if naming.causes else "would fit"
        hint = f"{ids} {fits}, but too few outputs are off to rule out chance; check more data."
        return replace(result, causes=naming.causes, details=(*result.details, hint))
    details = [line for line in result.details if line == symptoms.DOUBTFUL_GOLDEN]
    if naming.also:
        details.append(f"On this data {' or '.join(naming.also)} would give the same outputs.")
    if naming.unsure:
        details.append(UNSURE)
    if naming.excuse:
        ids = " with ".join(finding.id for finding in naming.excuse)
        details.append(f"On this method {ids} gives the same outputs, so it only differs.")
    result = replace(result, causes=naming.causes, allowed=naming.allowed, details=tuple(details))
    return replace(result, candidates=naming.candidates)
