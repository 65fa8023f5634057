"""Rerun commands, as a colleague would paste them."""

import shlex
from pathlib import Path

import pytest

import opgauge
from opgauge.checking.rerunning import from_here, recording_afresh
from opgauge.cli.arguments import parse
from opgauge.record import Recording
from tests.support.made_up import result

RECORDED = [Recording("linear", "float", Path("/my cache/linear_float.ptn"), "recorded")]
CHECK = "opgauge check '/my cache/linear_float.ptn' --engine k.py:K --rule ratio"


def test_with_an_empty_cache_it_gives_the_same_errors_on_the_same_data(recorded, cli, tmp_path):
    [path] = recorded(["linear"], ["float"])  # among all of its other cases
    engine = {"engine": "tests.support.kernels.linear_tables:engine"}
    report = opgauge.check(path, methods="odd_f16", engine_options={"name": "gain"}, **engine)
    mine = recording_afresh(*report.results, [Recording("linear", "float", path, "recorded")], ())
    assert ".ptn" not in mine.rerun
    assert cli(*shlex.split(mine.rerun)[1:], "--json", "r.json").returncode == 1
    [theirs] = opgauge.read_json(tmp_path / "r.json").results
    assert (theirs.key, theirs.profile, theirs.rerun) == (mine.key, mine.profile, mine.rerun)


@pytest.mark.parametrize(
    ("method", "option", "case", "suite"),
    [
        ("suite_bias_f16", "--methods suite_bias_f16", "suite_bias", True),
        ("-a [0], b_f16", "'--methods=-a?[[]0]??b_f16'", "-a?[[]0]??b", False),
    ],
)
def test_it_names_the_sources_the_suite_and_any_case(method, option, case, suite):
    again = recording_afresh(result(method, rerun=f"{CHECK} {option}"), RECORDED, ["my cases.py:A"])
    given = parse(shlex.split(again.rerun)[1:])
    assert (given.sources, given.suite, given.cases) == (["my cases.py:A"], suite, [case])
    assert (given.engine, given.rule, given.methods) == (["k.py:K"], "ratio", None)


def test_a_source_that_is_an_object_leaves_only_the_cached_file():
    checked = result("a_f32", rerun=f"{CHECK} --methods a_f32")
    assert recording_afresh(checked, RECORDED, [object()]) == checked


def test_paths_below_the_working_directory_become_relative(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = "check {0}/p.ptn --engine a={0}/k.py:K --command '{0}/run -v' --outputs /else{1}/out"
    again = from_here(result("a", rerun=words.format(tmp_path, tmp_path)))
    assert again.rerun == words.format(".", tmp_path)
