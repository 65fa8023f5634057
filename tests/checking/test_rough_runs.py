"""Unplugged devices, hangs, Ctrl-C and closed pipes cost no result that was already there."""

import json
import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import opgauge
from opgauge.checking.providers import choose_providers
from opgauge.hunting.inquiry import Inquiry
from opgauge.judge.observation import NoOutputs
from opgauge.package import Package
from opgauge.pytest_plugin.check import Check
from opgauge.scratch import scratch_folder
from tests.support.devices import ROOT, negations
from tests.support.helpers import results_in
from tests.support.killing import wait_until

ROUGH = "tests.support.rough_engines:Rough"
PROGRAM = [sys.executable, "-IS", str(ROOT / "tests/engines/negating_program.py")]
RELU = ["--ops", "relu", "--schemes", "float", "--dtypes", "f32"]


@pytest.fixture(autouse=True)
def in_its_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def said(report):
    return [r.message.partition("\n")[0] or r.verdict for r in report.results]


def reasons(names, engine=(), command=None, timeout=60):
    """Without a judge: for each method, why it has no outputs, or None."""
    (provider,) = choose_providers(engine, None, command, {}, timeout, False)
    try:
        found = provider.outcomes(Package(negations("p.ptn", names)), names, Path("0"), lambda: 0)
    finally:
        provider.close()
    return [o.reason if isinstance(o, NoOutputs) else None for o in found.values()]


def test_an_unplugged_device_costs_only_the_rest_and_that_is_never_taken_as_known():
    paths = [negations("p.ptn", ["a", "unplugs", "c"]), negations("q.ptn", ["d"])]
    report = opgauge.check(paths, engine=ROUGH)
    rest = "not run: the engine could not be started again: OSError: no device on the bus"
    assert said(report) == ["pass", "the engine crashed: it exited with status 5", rest, rest]
    assert [r.left_out for r in report.results] == [False, False, True, True]
    assert not opgauge.merge(report, baseline=report).passed()
    old = '[[expect]]\nengine = "x"\npackage = "p"\nmethod = "c"\nverdict = "fail"\n'
    Path("known.toml").write_text(old.replace('"x"', f'"{ROUGH}"'))
    opgauge.write_expect(report, "known.toml")
    assert 'method = "c"' in Path("known.toml").read_text()
    assert "not run" not in Path("known.toml").read_text()


def test_hangs_cost_their_package_and_an_engine_that_stays_stuck_is_given_up():
    hanging = [f"hangs_{n}" for n in range(4)]
    names = {"p": ["a"], "q": hanging, "r": ["b", "wedges", "c", "d", "e"], "s": ["f", "g"]}
    paths = [negations(f"{name}.ptn", methods) for name, methods in names.items()]
    found = said(opgauge.check(paths, engine=ROUGH, timeout=1.5))
    hang, package = "the engine timed out after 1.5 s", "not run: gave up on its package after 3"
    assert found[0] == found[5] == "pass"
    assert (
        sorted(found[1:5]) == sorted(found[6:10]) == [f"{package} timeouts in a row", *[hang] * 3]
    )
    assert found[10:] == ["not run: gave up on the engine after 4 timeouts in a row"] * 2


def test_one_case_that_hangs_in_each_dtype_does_not_cost_its_package():
    # Hangs for the methods that are named so, and answers the others with zeros.
    script = f"""
import json, sys, time
manifest = json.load(open(sys.argv[1] + "/manifest.json"))
for call in manifest["calls"]:
    method = manifest["methods"][call["method"]]
    open(sys.argv[2] + "/" + method["status_file"], "w").write("started")
    time.sleep(600 * method["name"].startswith("hangs"))
    open(sys.argv[2] + "/" + call["outputs"][0]["file"], "wb").write(bytes({4 * 80}))
"""
    names = ["hangs_f32", "hangs_f16", "hangs_bf16", *"abcde"]
    command = [sys.executable, "-ISc", script, "{inputs:raw}", "{outputs}"]
    found = reasons(names, command=command, timeout=1.5)
    assert found == ["the program timed out after 1.5 s in this method"] * 3 + [None] * 5


HANGS = ["sh", "-c", "echo >>launches; exec sleep 600", "{inputs}"]


def test_a_program_that_hangs_on_everything_is_given_up_by_every_command(tmp_path):
    paths = [negations(f"p{n}.ptn", list("abcdefgh")) for n in range(4)]
    options = {"command": HANGS, "timeout": 0.1}
    assert "gave up on the engine after 6" in opgauge.check(paths, **options).results[-1].message
    *_, hang, rest = opgauge.hunt(ops=["relu"], trials=500, seed=0, **options).results
    assert ("timed out" in hang.message, rest.left_out) == (True, True)
    found = opgauge.fingerprint(ops=["relu", "tanh"], **options)
    assert (found.stopped[:21], ("tanh", "float", "f32") in found.left_out) == (
        "gave up on the engine",
        True,
    )
    assert Path("launches").stat().st_size <= 6 + 14 + 7


def test_an_engines_own_words_about_a_timeout_are_no_hang():
    options = {"engine": ROUGH, "engine_options": {"after": "0:disconnects"}}
    found = opgauge.fingerprint(ops=["relu", "tanh"], schemes=["float"], **options)
    assert found.stopped is None
    assert {doubt.op for doubt in found.doubts} == {"relu", "tanh"}


def test_pytests_marker_gives_up_across_packages(tmp_path):
    paths = [negations(tmp_path / f"p{n}.ptn", list("abcd")) for n in range(5)]
    hangs = 'sh -c \'sed -n "s/.*status_file\\": \\"\\([^\\"]*\\).*/\\1/p" $0/manifest.json'
    hangs += " | { read name; echo started >$1/$name; }; exec sleep 600' {inputs} {outputs}"
    marked = Check(paths, {"command": hangs, "timeout": 0.3}, tmp_path)
    with pytest.raises(opgauge.OpgaugeError, match="gave up on the engine after"):  # noqa: PT012
        for path in paths:
            marked.results(path, tmp_path)


def test_a_program_that_is_gone_costs_only_the_rest():
    Path("once").write_text(f'#!/bin/sh\nrm "$0"\nexec {" ".join(PROGRAM)} "$@" fine\n')
    Path("once").chmod(0o755)
    paths = [negations("p.ptn", ["a"]), negations("q.ptn", ["b"])]
    first, second = said(opgauge.check(paths, command="./once {inputs:raw} {outputs}"))
    assert (first, second[:48]) == ("pass", "not run: the program could not be started again:")


def interrupted(command, *arguments, once="hangs", blow=signal.SIGINT):
    with subprocess.Popen(**command(*arguments)) as process:
        wait_until(lambda: Path(once).exists() or process.poll() is not None)
        process.send_signal(blow)
        process.send_signal(blow)  # as `timeout` does, and an impatient user
        output, errors = process.communicate(timeout=60)
    assert (process.returncode, errors.splitlines()[-1]) == (130, "opgauge: interrupted")
    return output


def test_ctrl_c_writes_the_reports_and_a_second_run_completes_them(command):
    paths = [negations("p.ptn", ["a", "declines", "hangs", "d"]), negations("q.ptn", ["e"])]
    files = ["--json", "r.json", "--junit", "r.xml", "--html", "r.html"]
    output = interrupted(command, "check", *paths, "--engine", ROUGH, *files)
    report = opgauge.read_json("r.json")
    assert said(report) == ["pass", "not this one", *["not run: the run was interrupted"] * 3]
    assert output.endswith("; cut short, with 3 methods left out\n")
    assert ('errors="3"' in Path("r.xml").read_text(), Path("r.html").exists()) == (True, True)
    merged = opgauge.merge([report, opgauge.check("q.ptn", engine=ROUGH)])
    assert said(merged)[-1] == "pass"


def test_a_plain_kill_keeps_what_a_program_has_finished(command):
    program = " ".join([*PROGRAM, "{inputs:raw} {outputs} hang"])
    arguments = ["check", negations("p.ptn"), "--command", program, "--json", "r.json"]
    interrupted(command, *arguments, once="pids", blow=signal.SIGTERM)
    assert [r["left_out"] for r in results_in("r.json").values()] == [False, True, True]
    assert results_in("r.json")["a"]["verdict"] == "pass"


def test_an_interrupted_hunt_reports_its_trials(command):
    engine = ["--engine", ROUGH, "--engine-option", "after=30:hangs"]
    interrupted(command, "hunt", *engine, *RELU, "--seed", 0, "--json", "r.json")
    report = opgauge.read_json("r.json")
    assert (said(report), report.trials > 0) == (["not run: the run was interrupted"], True)


def test_ctrl_c_while_a_failure_is_being_shrunk_keeps_it(monkeypatch):
    def once(inquiry, cases):
        monkeypatch.setattr(Inquiry, "run", run)
        raise KeyboardInterrupt

    run = Inquiry.run
    monkeypatch.setattr(Inquiry, "run", once)
    options = {"ops": ["relu"], "schemes": ["float"], "dtypes": ["f32"], "trials": 50, "seed": 0}
    with pytest.raises(KeyboardInterrupt) as raised:
        opgauge.hunt(engine=ROUGH, engine_options={"after": "0:wrong"}, out="found", **options)
    finding, *_, rest = raised.value.so_far.results
    assert (finding.verdict, Path(finding.saved).exists(), rest.left_out) == ("fail", True, True)


def test_a_hunt_keeps_the_case_that_unplugged_the_device():
    options = {"ops": ["relu"], "schemes": ["float"], "trials": 200, "seed": 0, "out": "found"}
    report = opgauge.hunt(engine=ROUGH, engine_options={"after": "9:unplugs"}, **options)
    crash, rest = report.results
    assert (crash.message[:18], Path(crash.saved).exists()) == ("the engine crashed", True)
    assert (rest.left_out, report.trials, report.passed()) == (True, 10, False)


def test_an_interrupted_fingerprint_is_shown_and_replaces_no_file(command):
    Path("mine.toml").write_text("# whole\n")
    engine = ["--engine", ROUGH, "--engine-option", "after=4:hangs"]
    arguments = ["fingerprint", *engine, "--ops", "relu", "--schemes", "float"]
    output = interrupted(command, *arguments, "--out", "mine.toml")
    assert output.endswith("of op, scheme and dtype: the run was interrupted\n")
    assert Path("mine.toml").read_text() == "# whole\n"
    assert opgauge.arithmetic("mine.incomplete.toml").about.startswith("Incomplete.")


def test_a_closed_pipe_changes_neither_the_reports_nor_the_status(command):
    arguments = ["check", negations("p.ptn", ["warns", "b"]), "--engine", ROUGH, "--verbose"]
    theirs, ours = os.pipe()
    os.close(theirs)  # as `2>&1 | head` does, once it has its lines
    done = subprocess.run(
        **command(*arguments, "--json", "r.json") | {"stdout": ours, "stderr": ours}
    )
    os.close(ours)
    assert (done.returncode, said(opgauge.read_json("r.json"))) == (0, ["pass", "pass"])


def test_overwriting_an_input_is_an_error_and_a_crash_quotes_only_its_own_method():
    assert reasons(["overwrites", "warns", "exits"], ROUGH) == [
        "the kernel overwrote the input 'x'",
        None,
        "the engine crashed: it exited with status 3",
    ]


def test_a_programs_crash_quotes_only_its_own_method():
    script = 'grep -q \'"name": "a"\' "$3/manifest.json" && echo about a >&2; "$0" "$1" "$2" "$3" "$4" exit >/dev/null 2>&1'  # noqa: E501
    found = reasons(["a", "b"], command=["sh", "-c", script, *PROGRAM, "{inputs:raw}", "{outputs}"])
    assert found == [None, "the program exited with status 3 in this method"]


def test_a_flood_of_text_takes_no_room(command):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    arguments = ["check", negations("p.ptn", ["floods"]), "--engine", ROUGH]
    done = subprocess.run(**command(*arguments), preexec_fn=limit)
    assert "exited with status 3, after printing: enough" in done.stdout


def test_a_killed_run_leaves_no_files(command, tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    (temporary / "opgauge-00000000-lost.scratch").mkdir()  # its janitor was killed too
    (temporary / "opgauge-notes").mkdir()
    arguments = ["check", negations("p.ptn"), "--command", " ".join(map(repr, HANGS))]
    with subprocess.Popen(**command(*arguments, TMPDIR=str(temporary))) as process:
        wait_until(Path("launches").exists)
        assert list(temporary.glob("*.scratch/*"))
        process.kill()
    wait_until(lambda: os.listdir(temporary) == ["opgauge-notes"])


def test_a_folder_in_use_is_left_alone_by_another_run():
    other = "from opgauge.scratch import scratch_folder\nwith scratch_folder(): pass"
    with scratch_folder() as folder:
        subprocess.run([sys.executable, "-c", other], check=True)
        assert folder.is_dir()
    assert not folder.exists()


# What macOS lacks. psutil comes first, since it picks its native module by the platform's name.
NOT_LINUX = """
import fcntl, multiprocessing, os, subprocess, sys, sysconfig
import psutil
sysconfig.get_config_vars()
sys.platform = "darwin"
multiprocessing.set_start_method("spawn")
del os.fork, os.forkpty, os.sched_getaffinity, os.memfd_create, os.O_TMPFILE, fcntl.F_SETSIG
sys.addaudithook(
    lambda event, args: event == "open" and "/proc/cpuinfo" in str(args[0]) and open("/absent")
)
"""
UNGUARDED = """
import json, opgauge
engine, relu = "tests.support.rough_engines:Rough", {"ops": ["relu"], "schemes": ["float"]}
checked = opgauge.check("p.ptn", engine=engine)
hunted = opgauge.hunt(engine=engine, trials=20, seed=0, **relu)
probed = opgauge.fingerprint(engine=engine, dtypes=["f32"], **relu)
print(json.dumps([[r.verdict for r in checked.results], hunted.passed(), probed.probes > 0]))
"""


def test_checking_and_hunting_need_neither_fork_nor_linux_nor_a_guarded_main(tmp_path):
    negations("p.ptn", ["a", "exits", "c"])
    (tmp_path / "sitecustomize.py").write_text(NOT_LINUX)
    (tmp_path / "script.py").write_text(UNGUARDED)
    env = os.environ | {"PYTHONPATH": f"{tmp_path}:{ROOT}"}
    done = subprocess.run([sys.executable, "script.py"], env=env, capture_output=True, text=True)
    assert done.stderr == ""
    assert json.loads(done.stdout) == [["pass", "error", "pass"], True, True]
