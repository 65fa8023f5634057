"""A report as JUnit XML: a suite for each engine and package, and a test for each method."""

import os
import xml.etree.ElementTree as ET
from pathlib import Path

from opgauge.files import atomic_write
from opgauge.report.explanation import explanation
from opgauge.report.text import printable, printable_lines
from opgauge.report.topics import reason, verdict_line
from opgauge.results import Report, Result

_TOTALS = {"tests": "", "failures": "/failure", "errors": "/error", "skipped": "/skipped"}


def write_junit(report: Report, path: str | os.PathLike[str], *, strict: bool = False) -> None:
    """What fails the run is a failure or an error. What is known or undecided is skipped."""
    root = ET.Element("testsuites", name="opgauge")
    suites: dict[tuple[str, str], ET.Element] = {}
    for result in report.results:
        if result.key[:2] not in suites:
            suite = _add(root, "testsuite", name=f"{result.engine}.{result.package}")
            if facts := report.engines.get(result.engine):
                properties = _add(suite, "properties")
                for name, value in facts.items():
                    _add(properties, "property", name=name, value=value)
            suites[result.key[:2]] = suite
        _add_case(suites[result.key[:2]], result, strict)
    for tally in report.tallies:  # a hunt's results are only its findings
        if tally.ran and not tally.failed:
            name = f"{tally.engine}.{tally.op}_{tally.scheme}"
            case = _add(_add(root, "testsuite", name=name), "testcase", classname=name, name="hunt")
            _add(case, "system-out", f"{tally.trials} trials")
    if gaps := report.gaps():
        suite = _add(root, "testsuite", name="opgauge")
        case = _add(suite, "testcase", classname="opgauge", name="the run is complete")
        _add(case, "error", message="; ".join(gaps))
    for element in (root, *root):
        for name, child in _TOTALS.items():
            element.set(name, str(len(element.findall(f".//testcase{child}"))))
    del root.attrib["skipped"]  # Jenkins's schema has it only on a suite
    ET.indent(root)
    with atomic_write(Path(path)) as stream:
        stream.write(ET.tostring(root, encoding="utf-8", xml_declaration=True) + b"\n")


def _add(parent: ET.Element, tag: str, /, text: str = "", **attributes: str) -> ET.Element:
    """XML has no way to hold most control characters, so they are spelled out."""
    element = ET.SubElement(parent, tag, {k: printable(v) for k, v in attributes.items()})
    element.text = printable_lines(text)
    return element


def _add_case(suite: ET.Element, result: Result, strict: bool) -> None:
    case = _add(suite, "testcase", classname=suite.attrib["name"], name=result.method)
    text, message = "\n".join(explanation(result)), verdict_line(result)
    if result.fails(strict=strict):
        tag = "error" if result.verdict == "error" else "failure"
        _add(case, tag, text, message=message, type=" ".join(result.cause_ids) or result.verdict)
    elif result.known:
        why = reason(result) if result.expected else "as in the baseline"
        _add(case, "skipped", text, message=f"known {message}" + f"; {why}" * bool(why))
    elif result.verdict == "unsupported":
        _add(case, "skipped", message=message)
    elif result.verdict == "inconclusive":
        _add(case, "skipped", text, message=message)
    elif text:
        _add(case, "system-out", text if result.verdict == "pass" else f"{message}\n{text}")
