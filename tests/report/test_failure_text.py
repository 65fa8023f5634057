"""Every view of a failure says on which inputs, where and in which node."""

import os
from dataclasses import replace

import pytest

import opgauge
from opgauge.report.explanation import failure_lines
from opgauge.report.summary import summarize
from opgauge.results import Finding
from tests.support.made_up import hostile_report, in_node, report, result

INPUTS = "f32[2, 1, 64], int8[17, 64]; M = 2, N = 17, K = 64."
WORST = "Worst at [1, 0, 16] of out[0], where the inputs are -0.75 and 4: engine 0, golden 2.5."
SCREEN = os.terminal_size((160, 40))


def lines(*results, screen=SCREEN):
    return [line.text.strip() for line in summarize(report(*results), False, screen)]


def test_plain_text_gives_the_node_the_fix_the_inputs_and_the_worst_element():
    assert failure_lines(in_node("up")) == [
        "fail: tail (fault) in node up",
        "In node up, it drops the tail.",
        f"Fix: {opgauge.causes()['tail'].fix}",
        "3 of 34 outputs are outside the bound",
        f"Inputs: {INPUTS}",
        WORST,
    ]
    assert all(line.isprintable() for line in failure_lines(hostile_report().results[0]))


def test_the_summary_keeps_nodes_apart_and_gives_inputs_and_the_worst_element():
    shown = lines(in_node("up", "a"), in_node("up", "b"), in_node("down", "c"))
    assert [line for line in shown if line.startswith("FAIL")] == [
        "FAIL mine, 2 methods: tail (fault) in node up",
        "FAIL mine, 1 method: tail (fault) in node down",
    ]
    assert shown[shown.index(f"Inputs of c: {INPUTS}") + 1] == WORST


def test_candidates_in_different_nodes_are_told_apart():
    fits = tuple(in_node(node).causes for node in ("up", "down"))
    said = failure_lines(result("a", "fail", candidates=fits))
    assert said[0].startswith("fail: tail in node up or tail in node down")
    assert "Candidate: In node down, it drops the tail." in said


def test_the_example_is_the_method_with_more_to_say_and_verbose_shows_each():
    allowed = (Finding("divides", "convention", "divides by the scale"),)
    further = in_node(None, "b", details=("The search was cut short.",), allowed=allowed)
    results = in_node(None, "a", outside=9), further
    shown = lines(*results)
    assert {*further.details, "It is allowed divides: it divides by the scale."} <= set(shown)
    assert f"Inputs of a: {INPUTS}" not in shown
    assert {f"Inputs of {name}: {INPUTS}" for name in "ab"} <= set(lines(*results, screen=None))


@pytest.mark.parametrize(("old", "change"), [("up", None), (None, None), ("down", "other")])
def test_a_cause_in_another_node_is_a_change_from_the_baseline(old, change):
    [compared] = opgauge.merge(report(in_node("up")), baseline=report(in_node(old))).results
    assert compared.before.change == change


def test_json_keeps_the_node_the_inputs_and_the_worst_element(tmp_path):
    failure = in_node("up")
    failure = replace(failure, worst=replace(failure.worst, inputs=(float("-inf"), 1.0)))
    opgauge.write_json(report(failure), tmp_path / "r.json")
    assert opgauge.read_json(tmp_path / "r.json").results == (failure,)
