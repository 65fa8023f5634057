import tomllib
from dataclasses import replace
from pathlib import Path

import pytest

import opgauge
from tests.support.made_up import hostile_report, report, result

KNOWN = """\
version = 1

# Agreed with the kernel team.
[[expect]]
engine = "mine"
package = "linear_*"
method = ["odd_*", "n1_f32"]
verdict = "fail"
causes = ["tail", "bias"]
reason = "no remainder loop – yet"
"""  # noqa: RUF001


@pytest.fixture
def expecting(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def apply(text, *results):
        (tmp_path / "known.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return opgauge.merge(report(result("fine"), *results), expect="known.toml")

    return apply


def test_a_known_failure_keeps_its_verdict_and_does_not_fail_the_run(expecting):
    run = expecting(
        KNOWN, result("odd_f16", "fail", "tail"), result("n1_f32", "fail", "tail", "bias")
    )
    assert run.passed(strict=True)
    assert [r.verdict for r in run.results] == ["pass", "fail", "fail"]
    assert vars(run.results[1].expected) == {
        "met": True,
        "reason": "no remainder loop \u2013 yet",
        "place": "known.toml:4",
    }


@pytest.mark.parametrize(
    "new",
    [
        result("small_f32", "fail", "tail"),
        result("odd_f32", "fail", "tail", package="conv1d_float"),
        result("odd_f32", "fail", "tail", engine="theirs"),
        result("odd_f32", "fail", "tail", "wraps"),
        result("odd_f32", "fail"),
        result("odd_f32", "error"),
        result("n1_f32_and_more", "fail", "tail"),
    ],
)
def test_another_method_cause_or_verdict_is_a_new_failure(expecting, new):
    assert not expecting(KNOWN, result("odd_f16", "fail", "tail"), new).passed()


def test_no_causes_mean_unexplained_and_one_candidate_is_enough(expecting):
    unexplained = KNOWN.replace('["tail", "bias"]', "[]")
    assert expecting(unexplained, result("odd_f32", "fail")).passed()
    assert not expecting(unexplained, result("odd_f32", "fail", "tail")).passed()
    fits = tuple(result("", "fail", name).causes for name in ("wraps", "tail"))
    assert expecting(KNOWN, result("odd_f32", "fail", candidates=fits)).passed()
    assert not expecting(KNOWN, result("odd_f32", "fail", candidates=fits[:1])).passed()


def test_a_known_failure_that_passes_is_reported_unless_it_comes_and_goes(expecting):
    run = expecting(KNOWN, result("odd_f32"))
    assert (run.passed(strict=True), run.results[1].expected.met) == (True, False)
    assert expecting(KNOWN + "sometimes = true", result("odd_f32")).results[1].expected is None
    assert (run.unmatched, expecting(KNOWN).unmatched) == ((), ("known.toml:4",))


def test_a_byte_order_mark_and_windows_line_ends_change_nothing(expecting):
    text, failure = (
        KNOWN.replace('"no remainder', '"""no\nremainder'),
        result("odd_", "fail", "tail"),
    )
    text = text.replace('yet"', 'yet"""')
    windows = text.replace("\n", "\r\n").encode("utf-8-sig")
    assert expecting(windows, failure) == expecting(text, failure)


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("verdict =", "verdcit =", ":8: unknown key 'verdcit'; did you mean 'verdict'?"),
        ("method =", "methods =", ":7: unknown key 'methods'; did you mean 'method'?"),
        ('"fail"', '"fails"', ":8: unknown verdict 'fails'; did you mean 'fail'?"),
        ('"fail"', '"pass"', ":8: a pass needs no entry"),
        ('"fail"', "fail", ':8:11: invalid value; text needs "straight quotes": verdict = fail'),
        ('"mine"', "\u201cmine\u201d", ":5:10: invalid value"),
        ('"mine"', '"mine', ":5:15: "),
        (' "mine"', '\xa0"mine"', ":5:9: this line holds an invisible character: 'engine =\\xa0"),
        ('"mine"', "3", ":5: engine must be a name in quotes"),
        ('"mine"', "[]", ":5: the list for engine is empty"),
        ('"bias"]', '"bais"]', ":9: unknown cause 'bais'; did you mean 'bias'?"),
        ('"n1_f32"]', '"n1_f32"', ":8:1: Unclosed array"),
        ('verdict = "fail"\n', "", ":4: this entry needs a verdict"),
        ('engine = "mine"', 'verdict = "error"', ":8:17: this key is given twice"),
        ('engine = "mine"', 'sometimes = "no"', ":5: sometimes must be true or false"),
        ("[[expect]]", "[expect]", ":4: start each entry with [[expect]]"),
        ("[[expect]]", "[[expected]]", ":4: unknown key 'expected'; did you mean 'expect'?"),
        ("[[expect]]", "", ":5: 'engine' must come after a line [[expect]]"),
        ("version = 1", "version = 2", ":1: it has version 2"),
        ('yet"\n', 'yet"\n\n[[expect]]\nverdict = "eror"', ":13: unknown verdict 'eror'"),
    ],
)
def test_a_slip_is_named_with_its_place(expecting, right, wrong, complaint):
    with pytest.raises(opgauge.UsageError) as caught:
        expecting(KNOWN.replace(right, wrong))
    assert str(caught.value).startswith(f"known.toml{complaint}")


def test_another_encoding_is_named_with_its_line(expecting):
    with pytest.raises(opgauge.UsageError, match=r"known\.toml:10: this is not UTF-8"):
        expecting(KNOWN.encode("cp1252"))


def test_a_written_file_covers_its_run_and_nothing_more(tmp_path):
    path = tmp_path / "known.toml"
    run = report(
        result("fine"),
        result("a*", "fail", "tail"),
        result("b", "differs", "divides"),
        result("c", "unsupported", message="no bf16"),
        result("d", "fail"),
        *hostile_report().results,
    )
    opgauge.write_expect(run, path)
    assert opgauge.merge(run, expect=path).passed(strict=True)
    assert not opgauge.merge(report(result("ab", "fail", "tail")), expect=path).passed()
    written = path.read_text()
    assert {"no bf16", "It does tail."} <= {e["reason"] for e in tomllib.loads(written)["expect"]}
    opgauge.write_expect(replace(run, results=run.results[::-1]), path)
    assert path.read_text() == written


def test_writing_again_keeps_what_people_wrote_and_drops_what_is_fixed(tmp_path):
    path = tmp_path / "known.toml"
    path.write_text(
        KNOWN + '\n[[expect]]\nengine = "mine"\npackage = "linear_float"\nverdict = "error"\n'
        'method = ["fixed", "still", "not_run"]\nreason = "see the errata"  # page 4\n'
        '\n[[expect]]\nengine = "mine"\npackage = "linear_float"\nverdict = "fail"\n'
        'method = "done"\n'
    )
    run = [
        result("fixed"),
        result("still", "error"),
        result("done"),
        result("new", "fail", "wraps"),
    ]
    opgauge.write_expect(report(*run, result("odd_f32", "fail", "tail")), path)
    assert path.read_text().startswith(KNOWN)
    assert 'reason = "see the errata"  # page 4' in path.read_text()
    entries = tomllib.loads(path.read_text())["expect"]
    assert [entry["method"] for entry in entries[1:]] == [["still", "not_run"], ["new"]]


def test_dropping_an_entry_keeps_the_comment_on_the_next(tmp_path):
    entry = (
        '[[expect]]\nengine = "mine"\npackage = "linear_float"\nverdict = "fail"\nmethod = "{}"\n'
    )
    rest = "# Ask before you change this.\n" + entry.format("still")
    (path := tmp_path / "known.toml").write_text(entry.format("fixed") + "\n" + rest)
    opgauge.write_expect(report(result("fixed"), result("still", "fail")), path)
    assert path.read_text() == rest
    opgauge.write_expect(report(result("still")), path)
    assert path.read_text() == "# Ask before you change this.\n"


def test_the_demo_passes_with_or_without_the_finding_that_depends_on_the_cpu():
    known = Path(__file__).parents[2] / "examples/demo/known.toml"
    place = {"engine": "onnxruntime", "package": "linear_int8"}
    outcomes = [["pass"], ["fail", "int16-saturation"], ["fail", "bias"]]
    runs = [opgauge.merge(report(result("odd_f32", *o, **place)), expect=known) for o in outcomes]
    assert [run.passed() for run in runs] == [True, True, False]
    assert runs[0].results[0].expected is None


@pytest.mark.parametrize("start", ["", "expect = []", 'expect = [{verdict = "error"}]', "# none"])
def test_entries_are_added_to_a_file_of_any_layout(tmp_path, start):
    path, run = tmp_path / "known.toml", report(result("a", "fail", "tail"))
    path.write_text(start)
    opgauge.write_expect(run, path)
    assert opgauge.merge(run, expect=path).passed()


def test_a_file_of_something_else_is_not_overwritten(tmp_path):
    (path := tmp_path / "pyproject.toml").write_text("[project]\n")
    with pytest.raises(opgauge.UsageError, match="unknown key 'project'"):
        opgauge.write_expect(report(result("a", "fail")), path)
    assert path.read_text() == "[project]\n"
