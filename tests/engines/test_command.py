import json
import os
import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import psutil
import pytest
import safetensors.numpy

import opgauge
from opgauge.engines.running.command import CommandEngine
from opgauge.judge.observation import NoOutputs, calls_of
from opgauge.package import Package
from tests.support.devices import negations
from tests.support.killing import wait_until

PROGRAM = [sys.executable, "-IS", str(Path(__file__).with_name("negating_program.py"))]


@pytest.fixture
def package(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return negations(tmp_path / "p $(touch pwned); é.ptn")


def moody(mood):
    return [*PROGRAM, "{inputs:raw}", "{outputs}", mood]


def run(package, command, timeout=60):
    """For each method, "outputs", or the lines of what went wrong."""
    opened, scratch = Package(package), package.with_name("spool")
    outcomes = CommandEngine(command, timeout, False).outcomes(opened, "abc", scratch, lambda: None)
    return [
        ": ".join(o).split("\n") if isinstance(o, NoOutputs) else "outputs"
        for o in outcomes.values()
    ]


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_outputs_are_judged_and_the_rerun_command_works(package, cli):
    results = opgauge.check(package, command=moody("wrong")).results
    assert [r.verdict for r in results] == ["pass", "fail", "pass"]
    rerun = f'"{sys.executable}" -m {results[1].rerun}'
    done = subprocess.run(rerun, shell=True, capture_output=True, text=True)
    assert done.stdout.splitlines()[-1].startswith("Failed: 1 fail")
    assert "complaint" not in done.stdout + done.stderr
    assert [file.name for file in package.parent.iterdir()] == [package.name]


@pytest.mark.parametrize(
    ("mood", "how"), [("exit", "exited with status 3"), ("signal", "was killed by SIGTERM")]
)
def test_a_crash_costs_one_method(package, mood, how):
    a, b, c = run(package, moody(mood))
    assert a == c == "outputs"
    assert (b[0], b[-1]) == (f"error: the program {how} in this method", "last complaint")
    assert "first complaint" not in b


@pytest.mark.parametrize(
    ("mood", "where"),
    [("silent", "in this method"), ("all_at_once", "in this method"), ("leak", "at its end")],
)
def test_the_culprit_is_found_in_a_program_that_does_not_name_it(package, mood, where):
    a, b, c = run(package, moody(mood))
    assert (a, b[0], c) == (
        "outputs",
        f"error: the program exited with status 3 {where}",
        "outputs",
    )


def test_a_crash_that_no_method_causes_alone_is_still_reported(package):
    firsts = {lines[0] for lines in run(package, moody("crowded"))}
    assert firsts == {
        "error: the program exited with status 3, though on none of its methods alone"
    }


def test_a_program_that_never_works_is_given_up(tmp_path):
    package = negations(tmp_path / "p.ptn", [f"m{n}" for n in range(60)])
    command = ["sh", "-c", 'echo >>"$0"; exit 1', tmp_path / "launches", "{inputs}"]
    assert {r.verdict for r in opgauge.check(package, command=command).results} == {"error"}
    assert (tmp_path / "launches").stat().st_size <= 16


def test_a_program_with_its_methods_built_in_names_the_culprit_of_those_it_lost(package):
    (folder,) = opgauge.export(package, "exported", format="raw")
    *_, c = run(package, [*PROGRAM, folder, "{outputs}", "exit"])
    assert c[0] == "error: the program exited with status 3 in b, before it got to this method"


def test_a_failure_after_the_last_output_is_not_lost(package):
    firsts = {lines[0] for lines in run(package, moody("exit_at_end"))}
    assert firsts == {"error: the program exited with status 23 at its end"}


def test_a_short_output_comes_with_the_error_output(package):
    a, b, c = run(package, moody("short"))
    assert (a, c, b[-1]) == ("outputs", "outputs", "last complaint")
    assert b[0].startswith("error: short output")


def test_the_right_outputs_of_an_earlier_run_are_stale(package):
    assert run(package, moody("keep")) == ["outputs"] * 3
    outcomes = run(package, moody("replay"))
    assert {(o[0][:19], o[-1]) for o in outcomes} == {("error: stale output", "last complaint")}


def test_safetensors_are_read_unless_old_damaged_or_misshapen(package):
    name = f"{package.stem}.safetensors"
    calls = [call for method in "ab" for call in calls_of(Package(package), "golden", method)]
    outputs = {call.output_keys[0]: call.outputs[0] for call in calls}
    safetensors.numpy.save_file(outputs | {calls[-1].output_keys[0]: np.ones(3, "f4")}, name)
    a, b, c = run(package, ["cp", name, "{outputs}"])
    assert (a, b[0][:17], c[0][:11]) == ("outputs", "fail: wrong shape", "unsupported")
    os.utime(name, (0, 0))
    assert run(package, ["cp", "-p", name, "{outputs}"])[0][0].startswith("error: stale output")
    Path(name).write_text("not tensors")
    assert run(package, ["cp", name, "{outputs}"])[0][0].startswith("error: damaged output")


@pytest.mark.parametrize("stream", [1, 2])
def test_a_dump_may_be_printed_on_either_stream_among_other_text(package, stream):
    printing = f'"$@" && echo hello && sed "s/^/I engine: /; s/$/\\r\\r/" dump >&{stream}'
    assert run(package, ["sh", "-c", printing, "-", *moody("dump")]) == ["outputs"] * 3


def test_a_printed_dump_may_end_its_lines_with_a_carriage_return(package):
    printing = '"$@" && tr "\\n" "\\r" <dump'
    assert run(package, ["sh", "-c", printing, "-", *moody("dump")]) == ["outputs"] * 3


def test_no_shell_sees_the_command(package):
    printing = """sh -c 'printf "%s\\n" "$@"; exit 1' - 'a b' $HOME * ; {print} ${input}"""
    assert run(package, printing)[0][1:] == ["a b", "$HOME", "*", ";", "{print}", "${input}"]


def test_the_program_may_remove_its_folders(package):
    outcomes = run(package, "rm -r {inputs} {outputs}")
    assert outcomes == [["unsupported: the program wrote no outputs for it"]] * 3


@pytest.mark.parametrize("line", ["y", "@og1 00"])
def test_a_flood_of_text_times_out_in_little_memory(package, line):
    tracemalloc.start()
    outcomes, (_, peak) = run(package, ["yes", line], 0.2), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert outcomes[0][0].startswith("error: the program timed out after 0.2 s")
    assert peak < 8 << 20


def test_a_time_out_ends_all_that_the_program_started(package):
    a, b, _ = run(package, moody("hang"), timeout=3)
    assert (a, b[0][:42]) == ("outputs", "error: the program timed out after 3 s in ")
    wait_until(lambda: all(map(has_ended, json.loads(Path("pids").read_text()))))


def test_a_child_that_keeps_the_pipes_open_is_not_waited_for(package):
    assert run(package, moody("leave"), timeout=900) == ["outputs"] * 3
    wait_until(lambda: all(map(has_ended, json.loads(Path("pids").read_text()))))


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_the_process_group_does_not_outlive_opgauge(package, command, how):
    text = CommandEngine(moody("hang"), 1, False).text
    with subprocess.Popen(**command("check", package, "--command", text, TMPDIR=".")) as process:
        wait_until(Path("pids").exists)
        process.send_signal(how)
        assert process.wait(60) == (130 if how == signal.SIGINT else -9)
    *group, apart = json.loads(Path("pids").read_text())
    if how == signal.SIGKILL:  # nobody was left to find one that had moved to a session of its own
        os.kill(apart, signal.SIGKILL)
    wait_until(lambda: all(map(has_ended, [*group, apart])))


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        ("", "is empty"),
        ("true 'unclosed", "no closing quotation"),
        ("./absent {inputs}", "can't run ./absent: no such program"),
        ("./text {inputs}", "not executable"),
        ("./for_arm {inputs}", "exec format error"),
        ("true {input} {outputs}", "unknown placeholder {input}"),
        ("true {outputs:raw}", "unknown placeholder {outputs:raw}"),
        ("true {inputs:rwa}", "did you mean 'raw'"),
        ("true {inputs} {inputs:c}", "as c and npy"),
    ],
)
def test_a_command_that_cannot_work_is_a_usage_error(package, command, complaint):
    Path("text").touch()
    Path("for_arm").write_bytes(b"\x7fELF")
    Path("for_arm").chmod(0o755)
    with pytest.raises(opgauge.UsageError, match=complaint):
        run(package, command)
