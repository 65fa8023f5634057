"""Finding the edits under which one method's outputs fit the reference.

Say an engine swaps the nibbles of its weights and also drops the bias. Every edit that a cause
proposes is screened on a focus, a few outputs that hold the worst errors. None fits, but "swaps
the two nibbles" comes clearly closer, so it is a lead. The search starts again from there, with
a new focus. Now "drops the bias" fits the focus, and the two are confirmed on every output.
"""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import combinations, product
from typing import NamedTuple

from opgauge.arithmetics.files import ALLOWABLE
from opgauge.diagnosis import screening
from opgauge.diagnosis.cause import Cause, causes
from opgauge.diagnosis.clues import Clues
from opgauge.diagnosis.screening import Lead
from opgauge.judge.choices import closest_first, settle
from opgauge.judge.focus import Focus
from opgauge.judge.trial import Hypothesis, Trial
from opgauge.reference.sites import Edit

# A search may take this much CPU time, and as long as this many evaluations of the whole method.
SECONDS, EVALUATIONS = 3.0, 12
_CONFIRMING = 0.3  # the share of that time that screening leaves for confirming what it found

# How readily a cause's edits are passed over as too small or too large. A verdict rests on a
# convention, and one that is allowed is never passed over.
_LEEWAY = {"fault": 2.5, "convention": 5.0}
_MOSTLY_MENDED = 0.01  # the share of the squared error that is left
_LEADS = 2  # how many get a second edit
_AS_CLOSE = 1.1  # leads within this factor of each other are equally good
_UNCLEAR = 2  # how many edits that are not clearly closer are tried under other choices
_MOST_EDITS, _MOST_UNALLOWED = 4, 2  # in one explanation

Found = tuple[list[Hypothesis], list[Lead]]  # what fits every output, and what only comes closer


class Origin(NamedTuple):
    """Where an edit comes from."""

    cause: Cause
    place: int  # among the edits of its cause, which yields the plainest first


class Search:
    """For one method. `start` has the honest choices that come closest.

    `origins` is filled in as causes propose edits, and may be shared with other searches.
    """

    def __init__(
        self, trial: Trial, start: Hypothesis, allowed: Iterable[str], origins: dict[Edit, Origin]
    ) -> None:
        self.trial, self.start, self._allowed, self._origins = trial, start, set(allowed), origins
        self.nodes_of: dict[Edit, list[str]] = {}  # those in which each edit reaches a site
        self.cut_short = False
        self._clues: dict[Hypothesis, Clues] = {}
        self._screened: dict[tuple[Hypothesis, Cause], list[Lead]] = {}
        self._confirmed: dict[Hypothesis, Hypothesis | None] = {}
        self.restart_clock()

    def restart_clock(self) -> None:
        self._budget = SECONDS + EVALUATIONS * self.trial.seconds
        self._began, self._began_by_the_wall = time.thread_time(), time.monotonic()

    def cause_of(self, edit: Edit) -> Cause:
        return self._origins[edit].cause

    def explain(self, wanted: Callable[[Cause], bool], leads: Sequence[Lead] = ()) -> Found:
        """The smallest explanations by `wanted` causes, and the best leads, the closest first."""
        # The residual first: that is cheap, and must not be what the budget cuts off.
        chosen = sorted(filter(wanted, causes().values()), key=lambda cause: not cause.residual)
        found, closer = self._extend(self.start, chosen)
        if not found and closer and closer[0].clear:
            found, still_closer = self._under_other_choices(closer[0].hypothesis)
            closer += still_closer
        found = found or self._quantizer_conventions(chosen)
        waiting = self._best([*closer, *leads])
        followed: dict[frozenset[Edit], Lead] = {}
        last = 0.0
        # Once something is found, go on only with leads that were just as good: they are rivals.
        while waiting and (not found or waiting[0].share <= _AS_CLOSE * last):
            lead = waiting.pop(0)
            edits, last = frozenset(lead.hypothesis.edits), lead.share
            if followed.setdefault(edits, lead) is lead and self._may_extend(lead.hypothesis):
                is_full = self._unallowed(lead.hypothesis) >= _MOST_UNALLOWED
                further = [cause for cause in chosen if cause.id in ALLOWABLE or not is_full]
                more, closer = self._extend(lead.hypothesis, further)
                found += more
                deeper = [c._replace(share=c.share * last) for c in self._best(closer)[:1]]
                waiting = waiting if found else deeper + waiting
        return found, sorted(followed.values(), key=lambda lead: lead.share)

    def recognise(self, known: Iterable[tuple[Edit, ...]]) -> Found:
        """Tries what has explained other methods."""
        clues = self._look(self.start)
        found: list[Hypothesis] = []
        leads = []
        for edits in sorted(known, key=len):
            reached = {edit: clues.nodes(edit) for edit in edits}
            is_longer = any(set(smaller.edits) <= set(edits) for smaller in found)
            if is_longer or not all(reached.values()) or self._out_of_time():
                continue
            self.nodes_of |= reached
            hypothesis = Hypothesis(self.start.choices, edits)
            with suppress(*screening.SENSELESS):
                hopeful = screening.may_fit(clues.focus, hypothesis)
                if hopeful and (confirmed := self._confirm(clues.focus, hypothesis, known=True)):
                    found.append(confirmed)
                else:
                    leads.append(screening.as_lead(clues.focus, hypothesis))
        return found, leads

    def mends_most(self, lead: Lead) -> bool:
        """Of the error of all outputs, by an edit that is not allowed."""
        if not lead.clear or not self._unallowed(lead.hypothesis) or self._out_of_time():
            return False
        start = self.trial.fit(self.start)
        before, after = start.errors_of(start), start.errors_of(self.trial.fit(lead.hypothesis))
        return bool(after @ after < _MOSTLY_MENDED * (before @ before))

    def loose_edits(self, wanted: Callable[[Cause], bool]) -> list[Edit]:
        proposed = (self._proposed(self.start, c) for c in causes().values() if wanted(c))
        return [edit for edits in proposed for edit in edits if edit.loose]

    def by_their_own_tests(self) -> list[Hypothesis]:
        """What fits, of the loose causes that the outputs show in some other way."""
        clues = self._look(self.start)
        edits = self.loose_edits(lambda cause: cause.shows is not None and cause.shows(clues))
        return self.recognise([(edit,) for edit in edits if edit.node is None])[0]

    def _extend(self, start: Hypothesis, chosen: Sequence[Cause]) -> Found:
        """By one more edit."""
        focus = self._look(start).focus
        leads = sorted(
            (lead for c in chosen for lead in self._screen(start, c)), key=lambda c: c.share
        )
        found, closer, unclear = [], [], 0
        for lead in leads:
            unclear += not lead.clear
            is_allowed = not self._unallowed(lead.hypothesis)  # so it need prove nothing
            if (not lead.clear and unclear > _UNCLEAR * (1 + is_allowed)) or self._out_of_time():
                continue
            hopeful = screening.may_fit(focus, lead.hypothesis)
            is_doubted = hopeful and not is_allowed
            if is_doubted and screening.is_vague(focus.fit(lead.hypothesis), focus.yardstick):
                continue
            if hopeful and (confirmed := self._confirm(focus, lead.hypothesis)):
                found.append(confirmed)
            else:
                closer.append(lead)
        return found, closer

    def _under_other_choices(self, lead: Hypothesis) -> Found:
        """A gross fault hides which choices the engine made, and a number that was fitted under
        the wrong ones is off. With most of the fault undone they show, so its cause tries again."""
        focus = self._look(self.start).focus
        if not focus.fit(lead, rough=True).freedoms or self._out_of_time():
            return [], []
        choices = closest_first(focus, lead)[0].choices
        if not focus.between(self.start, self.start.under(choices)).any():
            return [], []
        return self._extend(self.start.under(choices), [self.cause_of(lead.edits[-1])])

    def _quantizer_conventions(self, chosen: Sequence[Cause]) -> list[Hypothesis]:
        """Each convention moves other codes next to a tie, so one alone need not come closer.
        A lone quantize op is quick to evaluate, and gets every combination."""
        clues, focus = self._look(self.start), self._look(self.start).focus
        if not clues.is_one_node or not clues.sites("quantizer"):
            return []
        near = self._proposed(self.start, causes()["near-ties"])
        if not any(focus.fit(self.start.with_edit(edit)).inside for edit in near):
            return []
        own = [list(self._proposed(self.start, c)) for c in chosen if c.kind == "convention"]
        for size in (2, 3):
            sets = (edits for lists in combinations(own, size) for edits in product(*lists))
            hopeful = (
                hypothesis
                for hypothesis in (self.start._replace(edits=edits) for edits in sets)
                if not self._out_of_time() and focus.errors(hypothesis).max() <= 1
            )
            if found := list(filter(None, (self._confirm(focus, h) for h in hopeful))):
                return found
        return []

    def _screen(self, start: Hypothesis, cause: Cause) -> list[Lead]:
        if (start, cause) not in self._screened:
            # Two edits of one cause at one site would only undo each other.
            taken = {at for edit in start.edits if self.cause_of(edit) is cause for at in edit.at}
            edits = (e for e in self._proposed(start, cause) if not e.loose and not taken & e.at)
            focus = self._look(start).focus
            # A verdict rests on these causes, so they get the slower and surer look.
            is_sparse = cause.kind == "convention" and screening.few_codes_are_wrong(focus)
            surely = is_sparse or cause.id in self._allowed
            leads = screening.screen(focus, edits, lambda: self._out_of_time(_CONFIRMING), surely)
            if self._out_of_time(_CONFIRMING):  # so a later search takes it up again
                return leads
            self._screened[start, cause] = leads
        return self._screened[start, cause]

    def _proposed(self, start: Hypothesis, cause: Cause) -> Iterator[Edit]:
        """A cause's edits that reach a site: in every node, and then in each one alone."""
        clues = self._look(start)
        leeway = math.inf if cause.id in self._allowed else _LEEWAY[cause.kind]
        for place, edit in enumerate(cause.edits(clues.with_leeway(leeway))):
            if (edit.alone and start.edits) or not (nodes := clues.nodes(edit)):
                continue
            for own in [edit, *(map(edit.in_node, nodes) if len(nodes) > 1 else ())]:
                self._origins.setdefault(own, Origin(cause, place))
                self.nodes_of[own] = nodes if own.node is None else [own.node]
                yield own

    def _confirm(
        self, focus: Focus, hypothesis: Hypothesis, known: bool = False
    ) -> Hypothesis | None:
        """The hypothesis, perhaps under other choices, if it fits every output."""
        if hypothesis not in self._confirmed:
            self._confirmed[hypothesis] = None
            if (hopeful := screening.under_best_choices(focus, hypothesis, known)) is not None:
                settled, whole = settle(self.trial, hopeful)
                self._confirmed[hypothesis] = settled if whole.holds else None
        return self._confirmed[hypothesis]

    def _look(self, start: Hypothesis) -> Clues:
        if start not in self._clues:
            # Each holds all the outputs, so only the first and the latest are kept.
            self._clues = {h: kept for h, kept in self._clues.items() if h == self.start}
            self._clues[start] = Clues(Focus(self.trial, start, self.trial.fit(start)))
        return self._clues[start]

    def _best(self, leads: Iterable[Lead]) -> list[Lead]:
        """The closest few that are clear, with no two for the same causes."""
        by_causes: dict[frozenset[Cause], list[Lead]] = {}
        for lead in sorted(leads, key=lambda lead: lead.share):
            if any(edit.alone for edit in lead.hypothesis.edits):
                continue
            named = frozenset(map(self.cause_of, lead.hypothesis.edits))
            if lead.clear or (
                lead.share < screening.CLOSER and not self._unallowed(lead.hypothesis)
            ):
                by_causes.setdefault(named, []).append(lead)

        def plainness(lead: Lead) -> list[int]:
            return [self._origins[edit].place for edit in lead.hypothesis.edits]

        # A fitted number comes a little closer by fitting the second cause's errors too.
        return [
            min((c for c in rivals if c.share <= _AS_CLOSE * rivals[0].share), key=plainness)
            for rivals in list(by_causes.values())[:_LEADS]
        ]

    def _unallowed(self, hypothesis: Hypothesis) -> int:
        return sum(self.cause_of(edit).id not in self._allowed for edit in hypothesis.edits)

    def _may_extend(self, hypothesis: Hypothesis) -> bool:
        # An engine that saves precision on purpose does so in several places at once.
        on_purpose = all(self.cause_of(edit).id in ALLOWABLE for edit in hypothesis.edits)
        has_room = on_purpose or self._unallowed(hypothesis) < _MOST_UNALLOWED
        if not has_room or len(hypothesis.edits) >= _MOST_EDITS or self._out_of_time():
            return False
        # A focus is small, so what is clear there may still be luck.
        before, after = self.trial.fit(self.start), self.trial.fit(hypothesis)
        errors = before.errors_of(before), before.errors_of(after)
        return not self._unallowed(hypothesis) or screening.is_clearly_less(*errors)

    def _out_of_time(self, reserve: float = 0.0) -> bool:
        most = (1 - reserve) * self._budget
        # CPU time, so that a busy machine finds the same. The wall clock is quicker to read.
        late = time.monotonic() - self._began_by_the_wall > most
        late = late and time.thread_time() - self._began > most
        self.cut_short |= late
        return late
