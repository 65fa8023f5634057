"""The plugin, in projects of its own that a real pytest runs."""

import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import entry_points
from xml.etree import ElementTree

import pytest

from opgauge.record.selection import cache_key
from tests.support.devices import negations
from tests.support.manual import snippets

# A checkout that was never installed has no entry point.
PLUGIN = "opgauge" if entry_points(group="pytest11", name="opgauge") else "opgauge.pytest_plugin"

MOODY = """
import pytest

class Moody:
    def __init__(self, declines="no"):
        self.declines = declines.split()

    def load(self, method):
        from opgauge import Unsupported
        with open("loads", "a") as log:
            print(method.name, file=log)
        if method.name in self.declines:
            raise Unsupported("not today")
        if method.name == "crash":
            raise KeyError("no kernel")
        return lambda x: x if method.name == "wrong" else -x
"""


@pytest.fixture
def run(tmp_path):
    """Runs pytest on a test file, from the folder above it. Gives what became of each test."""

    def run(source, *arguments, status=1):
        (tmp_path / "tests/test_it.py").write_text(source)
        env = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "OPGAUGE_CACHE": "cache"}
        words = [sys.executable, "-m", "pytest", "-p", PLUGIN, "--strict-markers", *arguments]
        words += ["--junitxml=r.xml", "--basetemp=temporary", "tests"]
        done = subprocess.run(words, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        outcomes = {"printed": done.stdout}
        for case in ElementTree.parse(tmp_path / "r.xml").iter("testcase"):
            ends = [f"{e.get('type', e.tag).split('.')[-1]}: {e.get('message')}" for e in case]
            outcomes[case.get("name")] = ends[0] if ends else "passed"
        return outcomes

    (tmp_path / "tests").mkdir()
    return run


def test_it_imports_nothing_heavy_where_it_is_not_used(run):
    source = """
import sys
def test_modules():
    assert "opgauge.pytest_plugin" in sys.modules
    assert not {"numpy", "torch", "psutil", "filelock", "opgauge.package"} & set(sys.modules)
"""
    assert run(source, status=0)["test_modules"] == "passed"


def test_each_verdict_becomes_an_outcome_and_each_package_is_judged_once(run, tmp_path):
    negations(tmp_path / "tests/p.ptn", ["good", "wrong", "crash", "no"])
    negations(tmp_path / "tests/q.ptn", ["fine"])
    (tmp_path / "tests/known.toml").write_text(
        '[[expect]]\nmethod = ["wrong", "good"]\nverdict = "fail"\nreason = "ticket 7"\n'
    )
    source = """
@pytest.mark.opgauge(".", engine=Moody)
def test_plain(): ...

@pytest.mark.opgauge(".", engine=Moody, strict=True)
def test_strict(opgauge_result):
    assert opgauge_result.package == "p"

@pytest.mark.opgauge("p.ptn", engine="test_it.py:Moody", expect="known.toml", methods="*o[on]?")
def test_known(): ...
"""
    found = run(MOODY + source, "-p", "xdist", "-n", "2")
    assert found["test_plain[p-good]"] == found["test_plain[q-fine]"] == "passed"
    assert found["test_plain[p-wrong]"].startswith("failure: Failed: fail: ")
    assert "KeyError: 'no kernel'" in found["test_plain[p-crash]"]
    assert found["test_plain[p-no]"] == "skip: unsupported: not today"
    assert found["test_strict[p-no]"].startswith("failure: Failed: unsupported: not today")
    assert found["test_strict[p-good]"] == "passed"
    assert "assert 'q' == 'p'" in found["test_strict[q-fine]"]
    assert re.fullmatch("xfail: fail: .*: ticket 7", found["test_known[p-wrong]"])
    assert re.search(r"now passes; update \S+known.toml:1", found["printed"])
    loads = sorted((tmp_path / "loads").read_text().split())
    assert loads == ["crash", "fine", "good", "good", "no", "wrong", "wrong"]


def test_an_engine_that_declines_everything_fails(run, tmp_path):
    negations(tmp_path / "tests/p.ptn", "ab")
    negations(tmp_path / "tests/q.ptn", "c")
    source = """
@pytest.mark.opgauge(".", engine=Moody, engine_options={"declines": "a b c"})
def test_none(): ...

@pytest.mark.opgauge(".", engine=Moody, engine_options={"declines": "b c"})
def test_one(): ...

@pytest.mark.opgauge("q.ptn", command="./absent {inputs}")
def test_absent(): ...

def test_unmarked(opgauge_result): ...

import unittest
class Old(unittest.TestCase):
    @pytest.mark.opgauge(".", engine=Moody)
    def test_old(self): ...
"""
    found = run(MOODY + source)
    assert "the engine ran no method" in found["test_none[q-c]"]
    assert found["test_none[p-a]"] == found["test_one[q-c]"] == "skip: unsupported: not today"
    assert f"can't run {tmp_path}/tests/absent" in found["test_absent[q-c]"]
    assert "needs a test with @pytest.mark.opgauge" in found["test_unmarked"]
    assert "needs a plain test function" in found["test_old"]


def test_an_inconclusive_method_is_skipped_unless_strict_or_alone(run, tmp_path):
    negations(tmp_path / "tests/p.ptn", "ab")
    source = """
import opgauge, pytest

def made_up(path, methods, **options):
    fields = {"a": {"verdict": "pass"}, "b": {"verdict": "inconclusive", "message": "too wide"}}
    results = (opgauge.Result(engine="e", package="p", method=m, **fields[m]) for m in methods)
    return opgauge.Report(tuple(results))

opgauge.check = made_up

@pytest.mark.opgauge(".", engine="e")
def test_plain(): ...

@pytest.mark.opgauge(".", engine="e", strict=True)
def test_strict(): ...

@pytest.mark.opgauge(".", engine="e", methods="b")
def test_alone(): ...
"""
    found = run(source)
    assert found["test_plain[p-b]"] == "skip: inconclusive: too wide"
    assert found["test_strict[p-b]"].startswith("failure: Failed: inconclusive: too wide")
    assert found["test_alone[p-b]"].startswith("failure: Failed: the engine has shown nothing")


def test_a_slip_in_the_marker_stops_collection_with_one_line(run, tmp_path):
    slips = {
        "engine='torch', op=['linear']": "unknown keyword 'op'; did you mean 'ops'?",
        "ops=['linear']": "give one of engine=, command= and outputs=",
        "engine='torch', ops=['liner']": "did you mean 'linear'?",
        "'absent.ptn', engine='torch'": "absent.ptn: no such file",
        "'.', engine='torch', ops=['linear']": "give packages, or else ops=",
        "engine=lambda: 0": "at the top level of a module",
    }
    for number, arguments in enumerate(slips):
        source = f"import pytest\n@pytest.mark.opgauge({arguments})\ndef test_it(): ...\n"
        (tmp_path / f"tests/test_{number}.py").write_text(source)
    lines = [
        line for line in run("", status=2)["printed"].split("\n") if line.startswith("test_it")
    ]
    assert [c in line for c, line in zip(slips.values(), lines, strict=True)] == [True] * len(slips)


def test_the_manuals_tests_pass_and_one_selected_test_gets_its_cause(run, tmp_path, recorded):
    cache = tmp_path / "cache" / cache_key(None, None, False, ())
    cache.mkdir(parents=True)
    shutil.copy(*recorded(["linear"], ["int4wo_g32"]), cache)  # to save time
    engine = snippets("adapters.md", "python")[0]
    (tmp_path / "tests/my_engine.py").write_text(engine)
    swap = "type(weight)(weight.packed << 4 | weight.packed >> 4, *list(vars(weight).values())[1:])"
    (tmp_path / "tests/swapped.py").write_text(
        engine.replace("weight.decode()", f"{swap}.decode()")
    )
    first, second, *_ = snippets("testing.md#pytest", "python")
    third = first.replace("my_engine", "swapped").replace("])", "], methods='[sn][m1]*')")
    selection = re.fullmatch(r"pytest -k '(.*)'\n", *snippets("testing.md#pytest", "sh"))[1]
    found = run(first + second + third, "-k", selection)
    assert found["test_my_engine[linear_int4wo_g32-small_f16]"] == "passed"
    assert found["test_the_bound_rule_applies[linear_int4wo_g32-small_f32]"] == "passed"
    assert (
        snippets("testing.md#pytest", "text")[0]
        in found["test_swapped[linear_int4wo_g32-small_f32]"]
    )
    assert not [name for name in found if "decode" in name or "bf16" in name]


def test_an_arithmetic_is_found_beside_the_test(run, tmp_path):
    negations(tmp_path / "tests/p.ptn", ["good"])
    (tmp_path / "tests/npu.toml").write_text('[[rule]]\nrounding = "either way"\n')
    source = """
@pytest.mark.opgauge(".", engine=Moody, arithmetic="npu.toml")
def test_it(opgauge_result):
    assert opgauge_result.arithmetic.name == "npu"
"""
    assert run(MOODY + source, status=0)["test_it[p-good]"] == "passed"
