"""A known failure may not grow without limit, under expectations or against a baseline."""

import tomllib
from dataclasses import replace

import numpy as np
import pytest

import opgauge
from opgauge.report.explanation import failure_lines
from opgauge.results import Accuracy, Profile, Statistics
from tests.support.helpers import edited, judge, linear_package
from tests.support.made_up import report, result

ENTRY = """\
# Agreed with the kernel team.
[[expect]]
engine = "mine"
package = "linear_float"
method = "a"
verdict = "fail"
max_rms_error = 4e-4  # measured on the board
reason = "ticket 7"
"""
ENGINE = """
class Scaled:
    def __init__(self, gain):
        self.gain = float(gain)

    def load(self, method):
        return lambda x: x @ method.constant("w").T * self.gain
"""


def failure(rms=1e-4, peak=50.0, nans=0, method="a", dtype="f32"):
    """Of 1,000 outputs. The finite ones are in the histogram's level for 30 to 100 bounds."""
    histogram = (*[0] * 10, 1000 - nans, *[0] * 9, nans)
    profile = Profile(
        output=0,
        dtype=dtype,
        shape=(1000,),
        calls=1,
        peak=np.inf if nans else peak,
        histogram=histogram,
        heat_map=("a",),
        cell=(1, 1000),
    )
    accuracy = Accuracy(np.nan if nans else rms, 1e-7, False) if dtype == "f32" else None
    return result(method, "fail", rule="bound", accuracy=accuracy, profile=profile)


@pytest.fixture
def known(tmp_path):
    return tmp_path / "known.toml"


@pytest.mark.parametrize(
    ("old", "new", "grown"),
    [
        (failure(), failure(3e-4, 900), None),
        (failure(), failure(1e-6, 2), None),
        (failure(), failure(0.049, 24500), "its RMS error is 490 times as large"),
        (failure(4e-3), failure(5e-3, 24500), "its largest error in bounds is 490 times as large"),
        (failure(), failure(nans=1), "not finite went from 0 to 0.001"),
        (failure(nans=1), failure(nans=3), None),
        (failure(nans=1), failure(nans=1000), "from 0.001 to 1"),
        (failure(peak=2, dtype="int8"), failure(peak=4, dtype="int8"), None),
        (failure(peak=2, dtype="int8"), failure(peak=20, dtype="int8"), "10 times as large"),
        (failure(), result("a", "fail", message="wrong shape"), "can no longer be compared"),
    ],
)
def test_a_ceiling_and_a_baseline_excuse_only_a_failure_of_like_size(known, old, new, grown):
    opgauge.write_expect(report(old), known)
    expected = opgauge.merge(report(new), expect=known)
    compared = opgauge.merge(report(new), baseline=report(old))
    assert expected.passed() == compared.passed() == (grown is None)
    if grown:
        assert compared.results[0].before.change == "worse"
        assert grown in failure_lines(compared.results[0])[1]
        assert failure_lines(expected.results[0])[1].endswith(f"({known}:4).")


def test_a_failure_that_grows_into_another_cause_is_worse_too():
    old = replace(failure(), causes=result("a", "fail", "tail").causes)
    [compared] = opgauge.merge(report(failure(nans=1000)), baseline=report(old)).results
    assert compared.before.change == "worse"


def test_a_tighter_bound_on_the_same_errors_is_no_change_from_the_baseline():
    same = Statistics(0.01, 0.03, 0.0, 1e-4, 0)
    old, new = (
        report(replace(r, profile=replace(r.profile, engine=same)))
        for r in (failure(peak=2), failure(peak=2000))
    )
    assert opgauge.merge(new, baseline=old).results[0].before.change is None


def test_an_entry_excuses_nan_only_if_it_has_no_ceiling_or_says_so(known):
    texts = ENTRY, ENTRY + "max_not_finite = 1", ENTRY.replace("max_rms", "# max_rms")
    passed = []
    for text in texts:
        known.write_text(text)
        passed.append(opgauge.merge(report(failure(nans=1000)), expect=known).passed())
    assert passed == [False, True, True]


def test_errors_of_unlike_size_get_entries_of_their_own(known):
    sizes = {"a": 1e-4, "b": 0.03, "c": 2e-4}
    opgauge.write_expect(report(*(failure(rms, method=m) for m, rms in sizes.items())), known)
    entries = tomllib.loads(known.read_text())["expect"]
    assert [(e["method"], e["max_rms_error"]) for e in entries] == [
        (["a", "c"], 8e-4),
        (["b"], 0.2),
    ]
    assert "max_times_bound = 1000\n" in known.read_text()


def test_writing_again_raises_a_ceiling_in_place_and_never_lowers_one(known):
    known.write_text(ENTRY)
    for rms in (0.01, 1e-6):
        opgauge.write_expect(report(failure(rms)), known)
        assert known.read_text() == ENTRY.replace("4e-4", "0.04")


def test_a_ceiling_is_raised_in_an_inline_table_too(known):
    names = 'engine = "mine", package = "linear_float", method = "a"'
    known.write_text(f'expect = [{{{names}, verdict = "fail", max_rms_error = 4e-4}}]')
    opgauge.write_expect(report(failure(nans=1)), known)
    [entry] = tomllib.loads(known.read_text())["expect"]
    assert (entry["max_rms_error"], entry["max_not_finite"]) == (4e-4, 0.004)


@pytest.mark.parametrize("methods", ['["a", "b"]', '"*"'])
def test_a_method_that_outgrows_a_shared_entry_takes_the_reason_with_it(known, methods):
    known.write_text(ENTRY.replace('"a"', methods))
    run = report(failure(0.01), failure(method="b"))
    opgauge.write_expect(run, known)
    assert "max_rms_error = 4e-4  # measured on the board" in known.read_text()
    assert [r.expected.reason for r in opgauge.merge(run, expect=known).results] == ["ticket 7"] * 2
    assert not opgauge.merge(report(failure(0.01, method="b")), expect=known).passed()


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("4e-4", '"4e-4"', "must be a plain number, such as 0.004 or 4e-3, with no quotes"),
        ("4e-4", "true", "must be a plain number"),
        ("4e-4", "0,0004", "a ceiling is a plain number"),
        ("4e-4", "4%", "a ceiling is a plain number"),
        ("4e-4", ".0004", "a ceiling is a plain number"),
        ("4e-4", "-1", "must be 0 or more, not -1"),
        ("4e-4", "nan", "must be 0 or more, not nan"),
        ("max_rms_error", "max_rms", "did you mean 'max_rms_error'?"),
        ("max_rms_error = 4e-4", "max_not_finite = 12", "from 0 to 1, not 12"),
        ('"fail"', '"error"', "only 'fail' and 'differs' have a size"),
    ],
)
def test_a_mistyped_ceiling_is_named_with_its_line(known, right, wrong, complaint):
    known.write_text(ENTRY.replace(right, wrong))
    with pytest.raises(opgauge.UsageError, match=r"known\.toml:7:") as caught:
        opgauge.merge(report(failure()), expect=known)
    assert complaint in str(caught.value)


def random_linear(path, seed):
    x, weight = np.random.default_rng(seed).standard_normal((2, 24, 32), np.float32)
    return linear_package(path, x, weight)


@pytest.mark.parametrize("fault", [lambda y: y * 1.001, lambda y: y + 0.01, np.abs, np.float16])
def test_other_data_does_not_trip_a_ceiling(tmp_path, known, fault):
    first, *others = (
        report(*judge(random_linear(tmp_path / "a.ptn", seed), edited(fault)).values())
        for seed in range(4)
    )
    opgauge.write_expect(first, known)
    assert all(opgauge.merge(run, expect=known).results[0].known for run in others)


def test_a_real_engine_whose_error_grows_fails_again(cli, tmp_path):
    random_linear(tmp_path / "a.ptn", 0)
    (tmp_path / "mine.py").write_text(ENGINE)

    def check(gain, *options):
        engine = ["--engine", "mine.py:Scaled", "--engine-option", f"gain={gain}"]
        return cli("check", "a.ptn", *engine, "--json", f"{gain}.json", *options)

    assert check(1.0001, "--write-expect", "known.toml").returncode == 1
    # Whatever the cause is called, so that only the ceiling stands in the way.
    known = tmp_path / "known.toml"
    known.write_text(known.read_text().replace("causes =", "# causes ="))
    assert check(1.0002, "--expect", "known.toml").returncode == 0
    for gain, said in [(1.049, "RMS error is 0.049, above"), ("nan", "not finite is 1, above")]:
        done = check(gain, "--expect", "known.toml")
        assert (done.returncode, said in done.stdout) == (1, True), done.stdout
    done = cli("report", "1.049.json", "--baseline", "1.0001.json")
    assert done.returncode == 1
    assert "WORSE mine.py:Scaled, 1 method: still fail" in done.stdout
    assert "its RMS error is 490 times as large, from 0.0001 to 0.049" in done.stdout
