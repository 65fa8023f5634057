"""One result in plain text, for JUnit, pytest and assertion errors."""

from collections.abc import Iterator

from opgauge.report.arithmetic_costs import rules_of
from opgauge.report.resolution import resolution_of
from opgauge.report.text import printable
from opgauge.report.topics import (
    allowance,
    deed,
    fix,
    formerly,
    inputs_and_sizes,
    verdict_line,
    worst_element,
)
from opgauge.results import Result


def failure_lines(result: Result) -> list[str]:
    """All that is known of a result that did not pass, with control characters spelled out.

    The first line stands alone, since a test runner's short summary shows no more:

        fail: tail (fault)
        It leaves out the last 3 columns.
        Fix: ...
        24 of 344 outputs are outside the bound, by up to 9e+04 times
        Inputs: f32[8, 32]; M = 8, N = 43, K = 32.
        Worst at [2, 41] of samples[0].calls[0].out[0]: engine 0, reference 13.5, golden 13.5.
    """
    body = (line for text in explanation(result) for line in text.split("\n"))
    first = verdict_line(result)
    rest = (line for line in body if line != result.message or line not in first)
    return [printable(line) for line in (first, *rest)]


def explanation(result: Result) -> Iterator[str]:
    """What follows the verdict. For a plain pass, nothing."""
    if result.expected and not result.expected.met:
        yield f"It now passes, though {result.expected.place} expects otherwise."
    if result.before and result.before.change:
        grown = f"; {result.before.growth}" if result.before.growth else ""
        yield f"Before: {formerly(result.before)}{grown}"
    if result.outgrown:
        yield f"It is larger than expected: {result.outgrown}."
    for finding in result.causes:
        yield deed(finding)
        if advice := fix(finding.id):
            yield f"Fix: {advice}"
    for fit in result.candidates:
        yield "Candidate: " + " ".join(map(deed, fit))
    yield from (f"It {allowance(finding)}." for finding in result.allowed)
    yield from filter(None, [result.message, *result.details])
    if result.verdict == "inconclusive" and result.resolution is not None:
        yield resolution_of(result.resolution)
    if result.verdict != "pass" and (inputs := inputs_and_sizes(result)):
        yield f"Inputs: {inputs}."
    yield from rules_of(result) if result.verdict != "pass" else ()
    if result.worst:
        yield worst_element(result.worst)
    if result.note:
        yield f"Note: {result.note}"
    if result.rerun:
        yield f"Rerun: {result.rerun}"
