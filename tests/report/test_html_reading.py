"""What the HTML report says, and whether a newcomer can find it."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect

import opgauge
from opgauge.results import Element, Expected, Origin, Tally
from tests.support.made_up import report, result

KNOWN = Expected(True, "The delegate drops quant_min.", "known.toml:3")


def test_search_finds_names_verdicts_and_the_words_of_explanations(visit):
    page = visit(
        report(
            result("range", "fail", "range-127", package="quantize_float", expected=KNOWN),
            result("ties", "differs", "divides", package="quantize_float"),
            result("wide", "unsupported", message="only conv2d in f16 is done"),
            result("depthwise_f16", package="conv2d_float"),
        )
    )
    for words, found in {
        "conv": ["depthwise_f16"],
        "F16": ["depthwise_f16"],
        "convention": ["ties"],
        "fail": ["range"],
        "error": [],
        "known": ["range"],
        '"quant_min"': ["range"],
        "quant_mi differs": [],
        "is done": ["wide"],
    }.items():
        page.fill("#search", words)
        assert page.locator(".entry b").all_inner_texts() == found, words


def test_a_cell_says_whether_it_is_filtered_out_or_was_not_checked(visit, run):
    page = visit(run)
    page.click(".chip.pass")
    page.click(".chip.differs")
    assert page.locator(".absent").all_inner_texts() == ["not checked", "filtered out"]
    page.click(".chip.differs")
    page.click(".chip.fail")
    expect(page.locator("#detail h3")).to_have_text("odd_f32")
    expect(page.locator("#detail .verdict")).to_contain_text("pass")  # it was open, and matches


@pytest.mark.parametrize(("width", "engines"), [(360, 3), (1280, 14)])
def test_the_matrix_hides_no_engine(visit, width, engines):
    names = [f"onnxruntime{n}" for n in range(engines)]
    page = visit(report(*(result("a", engine=name) for name in names)), width)
    cells = page.locator(".cell")
    assert [text.split()[0] for text in cells.all_inner_texts()] == names
    boxes = cells.evaluate_all("(cells) => cells.map((cell) => cell.getBoundingClientRect())")
    assert all(0 < box["left"] < box["right"] - 90 < width - 90 for box in boxes)


def test_the_heat_map_can_be_read_with_keys(visit, run):
    page = visit(run)
    expect(page.locator(".heat figcaption")).to_contain_text("rows 0 to 7, columns 40 to 42")
    page.locator("#detail header .copy").press("Tab")
    expect(page.locator(".map")).to_be_focused()
    for key in ["ArrowUp"] * 7 + ["Home"]:
        page.keyboard.press(key)
    for key, place in [
        ("ArrowDown", "1, column 0"),
        ("n", "1, column 40"),
        ("End", "1, column 42"),
    ]:
        page.keyboard.press(key)
        expect(page.locator(".reading")).to_contain_text(f"Row {place}: ")
    cursor, whole = (page.locator(name).bounding_box() for name in (".cursor", ".map"))
    assert cursor["x"] + cursor["width"] == pytest.approx(whole["x"] + whole["width"], abs=1)


def test_known_failures_get_no_green_tick_and_the_words_are_explained(visit, run):
    profile = replace(run.results[-1].profile, dtype="int8", peak=240.0)
    worst = Element("out[0]", (0, 0), 127.0, 6.0, 8.0, 7.0, 0.0)
    failure = result("a", "fail", "range-127", expected=KNOWN, profile=profile, worst=worst)
    origins = {"linear_float": Origin("linear", "float")}
    page = visit(report(failure, result("b", "differs", "divides"), packages=origins))
    expect(page.locator("h1")).to_contain_text("Passed, with 1 known failure")
    expect(page.locator("h1 .pass")).to_have_count(0)
    expect(page.locator(".chip.fail")).to_contain_text("1 fail known")
    expect(page.locator("#causes .heading")).to_contain_text("Differs: another sound convention")
    expect(page.locator("#causes .heading")).to_contain_text("Known: already in the expectation")
    expect(page.locator(".card .ops")).to_have_text(["linear float"] * 2)
    expect(page.locator(".entry .peak").first).to_have_text("off by 120")
    for name, value in [("Expected (reference)", "7"), ("Bound", "must be equal")]:
        expect(page.get_by_role("row", name=name).locator("td")).to_have_text(value)


def test_under_the_ratio_rule_precise_is_expected(visit):
    worst = Element("out[0]", (0,), 3.0, 1.5, 1.25, None, None)
    page = visit(report(result("a", "fail", rule="ratio", worst=worst)))
    expect(page.get_by_role("row", name="Expected (precise)")).to_contain_text("1.25")


def test_what_was_not_run_is_summed_up_and_leads_to_its_methods(visit):
    declined = [result(op, "unsupported", message=f"no shader for {op}") for op in ("elu", "gru")]
    page = visit(report(result("a"), result("b", "unsupported", message="no bf16"), *declined))
    expect(page.locator("h1")).to_contain_text("Passed, but it shows little")
    expect(page.locator("#outcome")).to_contain_text("checked on only 1 of 4 methods")
    expect(page.locator("#unsupported button")).to_have_text(
        ["no shader for elu or gru", "no bf16"]
    )
    expect(page.locator("#unsupported td")).to_have_text(["2", "1"])
    page.locator("#unsupported button").first.click()
    expect(page.locator(".entry b")).to_have_text(["elu", "gru"])


def test_a_hunt_shows_its_triggers_and_trials_also_beside_a_check(visit):
    trigger, smallest = "N > 16 and N % 16 != 0", "Smallest: N=17; with N=16 it passes."
    story = (f"Fails when {trigger}. {smallest}", "Confirmed on 9 fresh cases inside, 8 outside.")
    found = result("n17_f16", "fail", "tail", trigger=trigger, details=story)
    flaky = result("n3_f16", "error", message="it died", details=("Seen with: N=3.",))
    tallies = (Tally("mine", "linear", "float", 90, 4, 10, "K is odd"),)
    hunt = report(found, flaky, trials=90, seed=7, tallies=tallies)
    page = visit(opgauge.merge([hunt, report(result("small_f32"))]))
    expect(page.locator("#outcome")).to_contain_text("2 findings in 90 trials, of which 80 ran")
    triggers = [f"Fails when {trigger}", "No trigger was confirmed."]
    expect(page.locator("#findings .trigger")).to_have_text(triggers)
    expect(page.locator("#trials td")).to_have_text(["80", "4", "10"])
    expect(page.locator(".cell .counts")).to_have_text("✓1")  # the check's alone
    for text in (triggers[0], smallest, story[1]):
        expect(page.locator("#detail")).to_contain_text(text)


def test_a_hunt_without_findings_shows_what_it_tried(visit):
    page = visit(report(trials=9, seed=7, tallies=(Tally("mine", "gelu", "float", 9, 0, 0),)))
    expect(page.locator("#outcome")).to_contain_text("no finding in 9 trials (seed 7)")
    expect(page.locator("nav a")).to_have_text(["Trials", "Environment"])
