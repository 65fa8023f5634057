"""What is done for the nodes that are wrong: measuring their effect, and saving them."""

from dataclasses import replace
from pathlib import Path

from opgauge.auditing.effects import effect
from opgauge.auditing.judging import Case
from opgauge.auditing.saving import save
from opgauge.errors import Unsupported
from opgauge.models.model import Model
from opgauge.report.audit_findings import kind_of
from opgauge.results import Result

_MOST_MEASURED = 32  # findings. Each costs up to two runs of the reference over the model.


def with_effects(model: Model, heard: dict[Case, Result]) -> dict[Case, Result]:
    """The nodes of one finding are measured together, and each gets that figure."""
    alike: dict[object, list[Case]] = {}
    for case, result in heard.items():
        if result.verdict in ("fail", "differs") and case.outputs:
            alike.setdefault(kind_of(result), []).append(case)
    heard = dict(heard)
    faults_first = sorted(alike.values(), key=lambda cases: heard[cases[0]].verdict != "fail")
    for number, cases in enumerate(faults_first):
        try:
            if number >= _MOST_MEASURED:
                raise Unsupported(f"only {_MOST_MEASURED} findings are")
            size = effect(model, cases)
            heard |= {case: replace(heard[case], effect=size) for case in cases}
        except Unsupported as reason:
            line = f"Its effect on the outputs was not measured: {reason}."
            heard |= {c: replace(heard[c], details=(*heard[c].details, line)) for c in cases}
    return heard


def saved(model: Model, heard: dict[Case, Result], folder: Path) -> dict[Case, Result]:
    heard = dict(heard)
    for case, result in heard.items():
        if result.verdict in ("fail", "differs", "error"):
            try:
                heard[case] = replace(result, saved=str(save(model, case, folder)))
            except Unsupported as reason:
                line = f"It was not saved: {reason}."
                heard[case] = replace(result, details=(*result.details, line))
    return heard
