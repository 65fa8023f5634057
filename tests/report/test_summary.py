import os
from dataclasses import replace
from pathlib import Path

import pytest

import opgauge
from opgauge.cli import listings
from opgauge.record import Recording
from opgauge.report.arithmetic_costs import costs_of_passes
from opgauge.report.summary import summarize
from opgauge.report.text import show
from opgauge.results import ArithmeticUse, Expected
from tests.support.made_up import hostile_report, report, result

KNOWN, FIXED = Expected(True, "see the errata", "known.toml:3"), Expected(False, "", "known.toml:9")


def lines(run, columns=160, rows=40):
    screen = os.terminal_size((columns, rows)) if rows else None
    return [line.text for line in summarize(run, False, screen)]


@pytest.mark.parametrize(("columns", "rows"), [(80, 23), (120, 30), (160, 40)])
def test_a_run_of_many_engines_packages_and_causes_fits_one_screen(columns, rows):
    faults = [cause.id for cause in opgauge.causes().values() if cause.kind == "fault"]
    kinds = [
        lambda n, **place: result("a", "differs", "divides", expected=KNOWN, **place),
        lambda n, **place: result("b", "fail", faults[n % len(faults)], rerun="opgauge", **place),
        lambda n, **place: result("c", "unsupported", message=f"no op{n} " * 30, **place),
        lambda n, **place: result("d", note=f"{n} cycles", expected=FIXED, **place),
    ]
    results = [
        kind(n, engine=f"engine{e}", package=f"op{n}_float")
        for e in range(5)
        for n in range(120)
        for kind in kinds
    ]
    engines = {f"engine{e}": {"cpu": "a long name " * 20} for e in range(5)}
    shown = lines(report(*results, engines=engines), columns, rows)
    assert sum(-(-len(line) // columns) or 1 for line in shown) <= rows
    assert shown[0].startswith("FAIL engine0")
    assert any("Rerun: opgauge" in line for line in shown)
    assert any(line.startswith("NOW PASSES") for line in shown)
    assert shown[-1] == "Failed: 600 pass, 600 differs (600 known), 600 fail, 600 unsupported"


def test_new_failures_come_before_changes_known_findings_and_notes():
    run = report(
        result("a", "fail", "bias", expected=KNOWN),
        result("b", expected=FIXED, note="412 instructions"),
        result("c", "error", message="it exited with status 3\nbad register"),
        unmatched=("known.toml:20",),
    )
    expected = [
        "ERROR mine, 1 method: it exited with status 3",
        "    bad register",
        "NOW PASSES mine, 1 method: update known.toml:9",
        "  linear_float: b",
        "KNOWN fail mine, 1 method: bias (fault)",
        "  see the errata",
        "No method of this run matches known.toml:20",
        "mine notes: 412 instructions (1 method)",
        "Failed: 1 pass, 1 fail (1 known), 1 error",
    ]
    for shown in (lines(run), lines(run, rows=None)):
        assert [line for line in shown if line in expected] == expected


def test_errors_that_differ_only_in_a_shape_are_one_finding():
    errors = [result(f"m{n}", "error", message=f"can't take [{n}, 16]") for n in range(3)]
    shown = lines(report(*errors))
    assert shown[0] == "ERROR mine, 3 methods: can't take [...]"
    assert "  In m0, can't take [0, 16]." in shown


def test_a_comparison_says_what_each_method_was():
    before = report(result("a"), result("b", "fail", "bias"), result("old"))
    shown = lines(opgauge.merge(report(result("a", "fail", "tail"), result("b")), baseline=before))
    assert "WORSE mine, 1 method: pass, now fail (tail)" in shown
    assert "BETTER mine, 1 method: fail (bias), now pass" in shown
    assert "GONE mine, 1 method: only in the baseline" in shown


def test_names_and_messages_stay_text(capsys):
    show(summarize(hostile_report(), False, None))
    printed = capsys.readouterr().out
    assert "[b]\\x1b[2J" in printed
    assert printed.replace("\n", "").isprintable()


@pytest.mark.parametrize(("ops", "most_lines"), [(30, 33), (120, 2)])
def test_recording_a_wide_catalog_stays_readable(ops, most_lines):
    made = [
        Recording(
            f"op{n}", f"s{s}", Path(f"out/op{n}_s{s}.ptn"), "recorded" if fits else "empty", 5
        )
        for n in range(ops)
        for s in range(8)
        for fits in [n > 0 and s < 2]
    ]
    shown = [getattr(line, "text", line) for line in listings.recordings(made, each=True)]
    assert len(shown) <= most_lines
    assert shown[-2].startswith(f"{10 * (ops - 1)} methods in {2 * (ops - 1)} packages in out")
    assert shown[-1] == "No package for op0: no selected case fits."


@pytest.mark.parametrize(
    ("declined", "end"),
    [(1, "1 unsupported"), (40, "; but the engine was checked on only 1 of 41 methods")],
)
def test_the_last_line_says_if_little_was_checked(declined, end):
    run = report(result("a"), *(result(f"m{n}", "unsupported") for n in range(declined)))
    assert summarize(run, False, None)[-1].text.endswith(end)


def test_a_cost_names_each_of_several_engines_once():
    runs = [
        replace(result("a", arithmetic=ArithmeticUse(name, (), True, 40.0)), engine=engine)
        for engine, name in [("xnnpack", "xnnpack"), ("mine", "npu"), ("other", "")]
    ]
    assert [line.partition(" costs accuracy: ")[0] for line in costs_of_passes(runs)] == [
        "xnnpack's own arithmetic",
        "On mine, the arithmetic npu",
        "On other, what is allowed",
    ]
