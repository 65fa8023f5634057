"""An audit's results as its views need them: findings folded over the layers, and the coverage."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from opgauge.report.topics import headline
from opgauge.results import UNDECIDED, WORST_FIRST, Audit, Report, Result

# An engine's error goes on to names and sizes, which differ from layer to layer.
_PARTICULARS = re.compile(r"""(?<=\s)\(?['"/].*|(?<=.{100}).+""")
_FIGURES = re.compile(r"\d[\d,.]*")


def title_of(result: Result) -> str:
    """Its causes, or else what is wrong, in words that name no node."""
    fits = [result.causes] if result.causes else result.candidates
    named = (" with ".join(f"{finding.id} ({finding.kind})" for finding in fit) for fit in fits)
    title = " or ".join(named) or headline(result)
    return _PARTICULARS.sub("...", title, count=1) if result.verdict == "error" else title


def kind_of(result: Result) -> tuple[str, str | None, str]:
    """Results of one kind are the same finding, in different layers."""
    title = title_of(result)
    return (
        result.verdict,
        result.op,
        _FIGURES.sub("#", title) if result.verdict == "error" else title,
    )


def results_of(report: Report, audit: Audit) -> list[Result]:
    own = (r for r in report.results if (r.engine, r.package) == (audit.engine, audit.package))
    return sorted(own, key=lambda result: result.place or math.inf)


def first_faulty(results: Iterable[Result]) -> Result | None:
    return next((r for r in results if r.fails() and r.place and not r.left_out), None)


def folded(results: Iterable[Result]) -> list[list[Result]]:
    """Each finding's results. Those that change the model's outputs most come first."""
    alike: dict[object, list[Result]] = {}
    for result in results:
        if result.verdict not in ("pass", *UNDECIDED) and not result.left_out:
            alike.setdefault((kind_of(result), result.known), []).append(result)

    def rank(own: list[Result]) -> tuple[bool, float, int]:
        effect = math.inf if own[0].verdict == "error" else own[0].effect
        return own[0].known, 1 if effect is None else -effect, WORST_FIRST.index(own[0].verdict)

    return sorted(alike.values(), key=rank)


def effect_text(effect: float) -> str:
    if not math.isfinite(effect):
        return "ruins the model's outputs: they are not finite, or of another shape"
    if not effect:
        return "leaves the model's outputs as they are, on these inputs"
    size = f"{effect:.2g} times their size" if effect >= 0.995 else f"{100 * effect:.2g}%"
    size = size if effect >= 1e-5 else f"{effect:.1g} of their size"
    return f"changes the model's outputs by {size}"


class Gap(NamedTuple):
    op: str
    reason: str
    nodes: int


def coverage(results: Sequence[Result]) -> tuple[int, list[Gap]]:
    """How many nodes were held to a bound, and the others by op and reason."""
    judged = {n for r in results if r.verdict in ("pass", "differs", "fail") for n in r.nodes}
    gaps, counted = Counter[tuple[str, str]](), set(judged)
    for result in results:
        if rest := set(result.nodes) - counted:
            reason = result.message.partition("\n")[0]
            if result.verdict == "inconclusive":
                reason = "its bound is too wide to tell right from wrong on this data"
            elif result.verdict == "error" and not result.left_out:
                reason = "the engine gave an error"
            gaps[result.op or "", reason] += len(rest)
            counted |= rest
    return len(judged), [Gap(*key, count) for key, count in gaps.most_common()]


def coverage_text(audit: Audit, judged: int, gaps: Sequence[Gap]) -> str:
    running, left = audit.nodes - audit.constant, sum(gap.nodes for gap in gaps)
    share = f" ({math.floor(1000 * judged / running) / 10:g}%)" if running else ""
    text = f"Judged {judged:,} of {running:,} nodes{share}."
    if unasked := running - judged - left:
        text += f" {unasked:,} were not selected."
    if audit.constant:
        text += f" {audit.constant:,} more give constants or sizes, and nothing ran for them."
    return text
