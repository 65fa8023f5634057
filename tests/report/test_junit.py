from xml.dom import minidom

import pytest

import opgauge
from opgauge.results import Expected
from tests.support.made_up import hostile_report, report, result

RUN = report(
    result("fine"),
    result("wrong", "fail", "tail", rerun="opgauge check a.ptn"),
    result("crash", "error", message="it crashed\nlast words"),
    result("other", "differs", "divides", package="quantize_per_token_float"),
    result("declined", "unsupported", message="no bf16"),
    result("known", "fail", "bias", expected=Expected(True, "see the errata", "known.toml:3")),
)


def parsed(tmp_path, run, **options):
    opgauge.write_junit(run, tmp_path / "r.xml", **options)
    root = minidom.parse(str(tmp_path / "r.xml")).documentElement
    cases = root.getElementsByTagName("testcase")
    inside = {c.getAttribute("name"): next(iter(c.getElementsByTagName("*")), None) for c in cases}
    return root, inside


@pytest.mark.parametrize(
    ("strict", "tags", "totals"),
    [
        (False, [None, "failure", "error", "skipped", "skipped", "system-out"], "6 1 1 2"),
        (True, [None, "failure", "error", "failure", "skipped", "failure"], "6 3 1 1"),
    ],
)
def test_what_fails_the_run_fails_in_junit(tmp_path, strict, tags, totals):
    root, cases = parsed(tmp_path, RUN, strict=strict)
    assert [child and child.tagName for child in cases.values()] == tags
    skipped = sum(int(s.getAttribute("skipped")) for s in root.getElementsByTagName("testsuite"))
    assert (
        " ".join([*map(root.getAttribute, ["tests", "failures", "errors"]), str(skipped)]) == totals
    )
    assert [s.getAttribute("tests") for s in root.getElementsByTagName("testsuite")] == ["5", "1"]


# What Jenkins's schema, junit-10.xsd, allows on the elements that opgauge writes.
ALLOWED = {
    "testsuites": "name time tests failures errors",
    "testsuite": "name time tests failures errors skipped",
    "testcase": "name time classname",
    "property": "name value",
    **dict.fromkeys(["failure", "error", "skipped"], "type message"),
    **dict.fromkeys(["properties", "system-out"], ""),
}


def test_every_attribute_is_one_that_jenkins_allows(tmp_path):
    root, _ = parsed(tmp_path, RUN)
    for element in (root, *root.getElementsByTagName("*")):
        assert set(element.attributes.keys()) <= set(ALLOWED[element.tagName].split())


def test_a_failure_has_its_cause_fix_and_rerun_and_a_known_one_its_reason(tmp_path):
    _, cases = parsed(tmp_path, RUN)
    assert cases["wrong"].getAttribute("message") == "fail: tail (fault)"
    assert cases["wrong"].firstChild.data.splitlines() == [
        "It does tail.",
        f"Fix: {opgauge.causes()['tail'].fix}",
        "Rerun: opgauge check a.ptn",
    ]
    assert cases["crash"].firstChild.data == "it crashed\nlast words"
    assert cases["known"].getAttribute("message") == "known fail: bias (fault); see the errata"


def test_an_engine_that_ran_nothing_is_an_error(tmp_path):
    root, _ = parsed(tmp_path, report(result("declined", "unsupported")))
    assert root.getAttribute("errors") == "1"


def test_names_and_messages_stay_text(tmp_path):
    root, cases = parsed(tmp_path, hostile_report())
    name = "</script><img src=x onerror=alert(1)>]]>&amp; \"'$index [b]\\x1b[2J\\x00\\u202e\\ud800"
    assert name in cases[name].firstChild.data
    assert not root.getElementsByTagName("img")
