"""`opgauge hunt` as users run it: what it prints and keeps, and what takes that afterwards."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import opgauge
from opgauge.cli import main
from opgauge.package import Package
from tests.support.helpers import judge, through, tiny_package, verdicts
from tests.support.manual import snippets, text_of
from tests.support.planted import Planted
from tests.support.strangers import HONEST

ROOT = Path(__file__).parents[2]
PLANTED = "tests.support.planted:Planted"
SMALL = {"ops": "linear", "schemes": "float", "dtypes": "f32", "seed": 0, "trials": 16}
SMALL["shape"] = {"M": (1, 2), "N": (1, 6), "K": (1, 2)}


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """The manual's hunt, in a process where torch and wgpu can't be imported."""
    folder, page = tmp_path_factory.mktemp("hunt"), text_of("hunting.md")
    shutil.copy(ROOT / "examples/hunt_python/my_kernel.py", folder)
    for heavy in ("torch", "torchao", "wgpu"):
        (folder / f"{heavy}.py").write_text("raise SystemExit('a hunt must not import this')")
    command, shown = re.search(r"```text\n\$ (.*?)\n(.*?)```", page, re.S).groups()
    files = ["--json", "hunt.json", "--junit", "hunt.xml", "--html", "hunt.html"]
    words = [sys.executable, "-m", *shlex.split(command), *files, "--write-expect", "known.toml"]
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True, timeout=300)
    return folder, done, shown


def test_the_manual_shows_what_is_printed(example):
    _, done, shown = example
    assert done.returncode == 1, done.stderr
    # How many cases are tried may depend on the last bits of NumPy's sums.
    assert re.sub(r"Confirmed.*?\.", "", shown) in re.sub(r"Confirmed.*?\.", "", done.stdout)


def test_the_reports_have_the_trigger(example):
    folder, trigger = example[0], "M == 1 and N > 16 and N % 16 != 0"
    report = json.loads((folder / "hunt.json").read_text())
    (result,) = report["results"]
    assert (report["version"], report["trials"]) == (1, 100)
    assert (result["sizes"], result["trigger"]) == ({"M": 1, "N": 17, "K": 32}, trigger)
    for name in ("hunt.xml", "hunt.html"):
        assert trigger.replace(">", "&gt;") in (folder / name).read_text()
    assert opgauge.merge(folder / "hunt.json", expect=folder / "known.toml").passed()


def test_a_finding_is_an_ordinary_package(example, monkeypatch, capsys):
    monkeypatch.chdir(example[0])
    path, name = Path("found/linear_int4wo_g32.ptn"), "m1_n17_k32_f16"
    assert verdicts(judge(path, through(HONEST["lanes"]))) == {"pass"}
    assert main(shlex.split(opgauge.read_json("hunt.json").results[0].rerun)[1:]) == 1
    assert "tail" in capsys.readouterr().out
    assert {name, "m1_n17_k32_passes_f16"} <= set(Package(path).methods)
    assert (opgauge.export(path, "exported")[0] / "manifest.json").exists()


def test_a_seed_repeats_a_hunt_and_a_folder_keeps_earlier_findings(tmp_path):
    def hunt(trigger):
        options = {"engine_options": {"trigger": trigger}, "out": tmp_path}
        return opgauge.hunt(engine=PLANTED, **options, **SMALL)

    first, _, again = hunt("N > 4"), hunt("K == 2"), hunt("N > 4")
    assert again == first
    results = judge(tmp_path / "linear_float.ptn", through(Planted(trigger="N > 4 or K == 2")))
    assert {"m1_n5_k1_f32", "m1_n1_k2_f32"} <= {n for n in results if results[n].verdict == "fail"}


def test_a_program_that_crashes_gets_a_trigger():
    program = [sys.executable, "-S", Path(__file__).with_name("relu_program.py")]
    options = SMALL | {"ops": "relu", "shape": {"B": 1, "C": 1, "M": 1, "N": (1, 9)}}
    report = opgauge.hunt(command=[*program, "{inputs:raw}", "{outputs}"], **options)
    (result,) = report.results
    assert (result.verdict, result.trigger) == ("error", "N > 8")
    assert "exited with status 3 in this method" in result.message


def test_an_allowed_cause_is_no_finding():
    options = SMALL | {"engine_options": {"trigger": "True", "effect": "slight gain"}}
    assert opgauge.hunt(engine=PLANTED, **options).results
    assert opgauge.hunt(engine=PLANTED, allow="gain", **options).results == ()


def test_a_hunt_without_findings_passes_unless_nothing_ran(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    words = ["hunt", "--ops", "relu", "--seconds", "0.1", "--seed", "0", "--engine"]
    assert main([*words, "reference", "--json", "ok.json", "--html", "ok.html"]) == 0
    assert main(["report", "ok.json"]) == 0
    assert capsys.readouterr().out.count("Passed: no finding in") == 2
    assert main([*words, "tests.support.user_engines:Declines"]) == 1
    assert "not today" in capsys.readouterr().out
    assert not Path("found").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--shape N=1...9", "such as N=1..64"),
        ("--shape N=1 N=2", "twice"),
        ("--trials 0", "must be positive"),
        ("--seconds nan", "must be positive"),
        ("--trials 5 --seconds 5", "not allowed with"),
        ("--rule ratio", "bound rule"),
        ("--out linear_float.ptn", "not a writable folder"),
        ("--out .", "was not written by a hunt"),
    ],
)
def test_bad_options_get_one_line(words, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    tiny_package("linear_float.ptn")
    assert main(["hunt", "--engine", "reference", "--ops", "linear", *words.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_the_marker_makes_a_test_for_each_op(example):
    folder, source = example[0], snippets("testing.md#a-hunt", "python")[0]
    (folder / "test_kernel.py").write_text(source.replace("trials=2000", "trials=40"))
    words = [sys.executable, "-m", "pytest", "-q", "-p", "no:hypothesispytest", "test_kernel.py"]
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True, timeout=300)
    assert "test_kernel[linear] - Failed: fail: tail" in done.stdout
    assert "Fails when M == 1 and N > 16 and N % 16 != 0." in done.stdout
