"""What an audit shows and writes."""

import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from playwright.sync_api import expect

import opgauge
from opgauge.report.summary import summarize
from tests.support.models import onnx_models, planted
from tests.support.models.auditing import audit_dump

NAME = "<b>1/down</b>"


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    """A harmless fault in both layers, a later one that matters, and a last node left out."""
    model, folder = onnx_models.transformer(), tmp_path_factory.mktemp("audit")
    given = onnx_models.feeds(model)
    faults = dict.fromkeys(["0/scores", "1/scores"], lambda y, *_: y + np.float32(5))
    for node, kernel in {**faults, "1/down": lambda y, a, b: a[..., :64] @ b[:64]}.items():
        given[f"{node}:0"] = (dump := planted.dump_with(model, given, node, kernel))[f"{node}:0"]
    del dump[model.graph.output[0].name]
    next(node for node in model.graph.node if node.name == "1/down").name = NAME
    return folder, audit_dump(onnx_models.saved(model, folder), dump)


def test_the_terminal_leads_with_the_first_node_and_ends_with_the_coverage(audited):
    first, *lines = (line.text for line in summarize(audited[1], False, None))
    assert first == "First faulty node: 0/scores (MatMul, node 12 of 77): offset (fault)"
    titles = [
        re.sub(r"[\d.e-]+(%| of their size)$", "#", line)
        for line in lines
        if line.startswith("FAIL")
    ]
    assert titles == [
        "FAIL tail (fault) in 1 node of MatMul: it changes the model's outputs by #",
        "FAIL offset (fault) in 2 nodes of MatMul: it changes the model's outputs by #",
    ]
    assert lines[-3:-1] == [
        "Judged 76 of 77 nodes (98.7%). Not judged:",
        "  1 Add: the dump has no tensor that follows it",
    ]


def test_the_command_writes_what_check_does(audited, cli, tmp_path):
    folder, report = audited
    words = "audit", folder / "model.onnx", "--tensors", folder / "dump.npz"
    done = cli(*words, "--json", "r.json", "--junit", "r.xml", "--write-expect", "known.toml")
    assert (done.returncode, done.stdout.splitlines()[-1][:26]) == (1, "Failed: 73 pass, 3 fail, 1")
    merged = opgauge.merge(tmp_path / "r.json")
    assert summarize(merged, False, None) == summarize(report, False, None)
    cases = ElementTree.parse(tmp_path / "r.xml").iter("testcase")
    assert [c.get("name") for c in cases if c.find("failure") is not None] == [
        "0/scores",
        "1/scores",
        NAME,
    ]
    known = opgauge.audit(words[1], tensors=words[3], expect=tmp_path / "known.toml")
    assert known.passed()


def test_a_declared_arithmetic_lets_its_roundings_pass(tmp_path):
    model, fault = (
        onnx_models.cnn(),
        next(f for f in planted.IN_SMALL_MODELS if f.node == "pointwise"),
    )
    dump = planted.dump_with(model, onnx_models.feeds(model), fault.node, fault.kernel)
    (rules := tmp_path / "mine.toml").write_text(
        '[[rule]]\nops = "convolution"\nround.operands = "bf16"'
    )
    assert audit_dump(onnx_models.saved(model, tmp_path), dump, arithmetic=rules).passed()


def test_the_page_shows_the_nodes_in_order(audited, visit):
    page = visit(audited[1])
    expect(page.locator("#nodes .callout")).to_contain_text("First faulty node: 0/scores (MatMul)")
    assert page.locator("#nodes .card .title b").all_inner_texts() == [
        "tail (fault)",
        "offset (fault)",
    ]
    marks = [mark.get_attribute("class") for mark in page.locator(".strip i").all()]
    assert marks == [result.verdict for result in audited[1].results]
    assert page.locator(".node-name button").all_inner_texts()[2] == "0/scores"
    page.click("text=Show all 77 in order")
    assert page.locator(".node-name button").all_inner_texts() == [
        r.method for r in audited[1].results
    ]
    page.click("#nodes .card")
    expect(page.locator("#detail h3")).to_have_text(NAME)


def test_the_page_does_not_take_a_saved_node_for_a_hunts_case(audited, visit):
    results = tuple(replace(result, saved="nodes/down.ptn") for result in audited[1].results)
    page = visit(replace(audited[1], results=results))
    page.click("#nodes .card")
    expect(page.locator("#detail")).to_contain_text("nodes/down.ptn")
    expect(page.locator("#detail")).not_to_contain_text("The hunt")
