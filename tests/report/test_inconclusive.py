"""A method whose data can't tell right from wrong, and what the passes rest on."""

import json
import math
from xml.etree import ElementTree

import pytest

import opgauge
from opgauge.report.layer_tables import layer_tables
from opgauge.report.summary import summarize
from opgauge.results import LayerCost
from tests.support.made_up import report, result, unsure

RUN = report(result("fine"), unsure("a"), unsure("b", resolution=math.inf))


def lines(run, strict=False):
    return [line.text for line in summarize(run, strict, None)]


def test_it_is_counted_apart_from_the_passes_and_fails_only_a_strict_run():
    shown = lines(RUN)
    assert shown[0] == "INCONCLUSIVE mine, 2 methods: the data can't tell right from wrong"
    assert "  In a, the bound of a is wider than its outputs." in shown
    assert "  No resolution: an error of any size could pass." in shown
    counts = dict(zip(shown[-3].split(), shown[-2].split()[1:], strict=True))
    assert (counts["pass"], counts["inconclusive"]) == ("1", "2")
    assert shown[-1] == "Passed: 1 pass, 2 inconclusive"
    assert lines(RUN, strict=True)[-1] == "Failed: 1 pass, 2 inconclusive; --strict is set"


def test_an_engine_with_nothing_else_has_shown_nothing():
    run = report(unsure("a"), result("b", "unsupported"), result("a", engine="theirs"))
    assert not run.passed()
    assert "; mine has shown nothing" in lines(run)[-1]
    shard = report(unsure("c"), partial=True)
    assert (shard.passed(), opgauge.merge(shard).passed()) == (True, False)
    assert opgauge.merge([shard, RUN]).passed()


@pytest.mark.parametrize(("strict", "tag"), [(False, "skipped"), (True, "failure")])
def test_junit_gives_the_reason(tmp_path, strict, tag):
    opgauge.write_junit(RUN, tmp_path / "r.xml", strict=strict)
    [outcome] = ElementTree.parse(tmp_path / "r.xml").find(".//testcase[@name='a']")
    assert outcome.tag == tag
    assert outcome.get("message") == "inconclusive: the bound of a is wider than its outputs"


def test_it_can_be_expected_and_then_excuses_no_failure(tmp_path):
    opgauge.write_expect(RUN, path := tmp_path / "known.toml")
    assert path.read_text().count("[[expect]]") == 1
    assert opgauge.merge(RUN, expect=path).passed(strict=True)
    assert not opgauge.merge(report(result("a", "fail")), expect=path).passed()


def test_an_infinite_resolution_is_strict_json(tmp_path):
    opgauge.write_json(RUN, path := tmp_path / "r.json")
    stored = json.loads(path.read_text(), parse_constant=pytest.fail)
    assert [r["resolution"] for r in stored["results"]] == [None, 3.0, "inf"]
    assert set(opgauge.read_json(path).results) == set(RUN.results)


def test_a_layer_that_is_inconclusive_is_not_counted_as_right():
    costs = [LayerCost("linear_float", m, "net", m, "Linear", "float", "f32", 40) for m in "ab"]
    shown = list(layer_tables(costs, [unsure("a"), result("b")]))
    assert "mine ran 2 of the 2 layers of net (1 inconclusive), and gets none wrong" in shown


@pytest.mark.parametrize(
    ("resolutions", "said"),
    [
        ([1e-6, 0.031, 0.0], "the passes: median 1e-06, coarsest 0.031 (linear_float m1)."),
        ([0.0, 0.0], "the passes: 0, as their outputs must be equal."),
        ([None, 0.01], "1 of the passes: median 0.01, coarsest 0.01 (linear_float m1)."),
    ],
)
def test_the_summary_says_what_the_passes_rest_on(resolutions, said):
    passes = [result(f"m{n}", resolution=share) for n, share in enumerate(resolutions)]
    assert f"Resolution of {said}" in lines(report(*passes, unsure("a")))
