"""Killed processes, full disks and rival writers. `python -m fuzz.faults` tries many more."""

import os
import random
import resource
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

import opgauge
from opgauge.files import atomic_write, remove_partial_files
from opgauge.package import Package
from tests.support.helpers import linear_package, tiny_package
from tests.support.killing import contents, generations, heed_signals, start, survivors

REWRITE = """
import os, sys
from opgauge.package import Package, write_package

methods = [Package(path).method("forward") for path in sys.argv[2:]]
while sys.stdin.readline():
    if not (pid := os.fork()):
        while True:
            for method in methods:
                write_package(sys.argv[1], [method], {})
    print(pid, flush=True)
"""


def test_a_writer_killed_at_random_leaves_a_whole_package_and_litter_that_is_cleared(tmp_path):
    x, path, rng = np.ones((1, 512), np.float32), tmp_path / "out/a.ptn", random.Random(0)
    sources = [
        linear_package(tmp_path / f"{n}.ptn", x, np.full((n, 512), n, "f4")) for n in (9, 900)
    ]
    path.parent.mkdir()
    tiny_package(path)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([sys.executable, "-c", REWRITE, path, *sources], **pipes) as forker:
        kills = littered = 0
        while kills < 20 or not littered:
            forker.stdin.write(b"\n")
            writer = psutil.Process(int(forker.stdout.readline()))
            time.sleep(rng.uniform(0, 0.03))
            writer.kill()
            assert not survivors([writer])
            Package(path).verify()
            kills, littered = kills + 1, littered + len(os.listdir(path.parent)) - 1
            remove_partial_files(path.parent)
            assert os.listdir(path.parent) == ["a.ptn"]
            assert kills < 500


def test_rival_writers_and_cleaners_do_not_disturb_a_write(tmp_path):
    path = tmp_path / "a"
    (tmp_path / ".a.partial").write_text("somebody else's")
    with atomic_write(path) as slow:
        slow.write(b"slow")
        slow.flush()
        with atomic_write(path) as quick:
            quick.write(b"quick and long")
        remove_partial_files(tmp_path)
        assert path.read_bytes() == b"quick and long"
    assert contents(tmp_path) == {"a": b"slow", ".a.partial": b"somebody else's"}

    def write(number):
        remove_partial_files(tmp_path)
        with atomic_write(path) as stream:
            stream.write(bytes([number]) * 1000)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(write, range(100)))
    assert len(set(path.read_bytes())) == 1


def test_a_file_that_cannot_be_created_is_named_as_it_was_asked_for(tmp_path):
    with pytest.raises(FileNotFoundError) as raised, atomic_write(tmp_path / "no/report.json"):
        pass
    assert raised.value.filename == str(tmp_path / "no/report.json")


def test_after_a_kill_two_recordings_at_once_finish_the_job(recorded, tmp_path, monkeypatch):
    monkeypatch.setenv("OPGAUGE_CACHE", str(tmp_path / "cache"))
    ops = ["dequantize_per_token", "relu", "tanh"]
    whole = {path.name: path.read_bytes() for path in recorded(ops, ["float"])}
    folder, selection = tmp_path / "où donc", ["--ops", *ops, "--schemes", "float", "--jobs", "1"]
    killed = start(folder, selection)
    family = [process for members in generations(killed) for process in members]
    family[-1].suspend()  # as a worker that is stuck, and can't notice anything
    killed.kill()
    killed.communicate()
    assert (len(family), survivors(family)) == (3, [])
    assert contents(folder, "*.ptn").items() < whole.items()

    (folder / ".relu_float.ptn.opgauge-0123456789ab.partial").write_text("a killed writer's")
    for command in [start(folder, selection), start(folder, selection)]:
        errors = command.communicate()[1]
        assert command.returncode == 0, errors
    assert contents(folder) == whole


@pytest.mark.parametrize("room", [100, 5000])
def test_a_check_without_room_says_so_and_keeps_the_old_report(command, tmp_path, room):
    """With 100 bytes the engine's outputs don't fit, and with 5000 the report doesn't."""
    tiny_package(tmp_path / "a.ptn")
    (tmp_path / "r.html").write_text("old")
    before = contents(tmp_path)
    done = subprocess.run(
        **command(
            "check", "a.ptn", "--engine", "reference", "--html", "r.html", TMPDIR=str(tmp_path)
        ),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )
    assert (done.returncode, contents(tmp_path)) == (2, before)
    assert done.stderr.startswith("opgauge: ")
    assert done.stderr.lower().endswith("file too large\n")


def test_a_temporary_folder_that_fills_up_costs_only_the_packages_after_that(command, tmp_path):
    tiny_package(tmp_path / "a.ptn")
    linear_package(tmp_path / "b.ptn", np.ones((300, 4), "f4"), np.ones((300, 4), "f4"))
    words = ("check", "a.ptn", "b.ptn", "--engine", "reference", "--json", "r.json")
    done = subprocess.run(
        **command(*words, TMPDIR=str(tmp_path)),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
    )
    first, second = opgauge.read_json(tmp_path / "r.json").results
    assert (done.returncode, first.verdict, second.left_out) == (1, "pass", True)
    assert second.message == f"not run: outputs can't be kept in {tmp_path}: file too large"


STUBBORN = """
import ctypes, os, pathlib, subprocess, time

class Engine:
    def load(self, method):
        if not (fork := os.fork()):
            time.sleep(600)
        subprocess.run(["sh", "-c", "sleep 600 & echo $! > orphan"])
        pids = [os.getpid(), fork, pathlib.Path("orphan").read_text()]
        pathlib.Path("pids~").write_text(" ".join(map(str, pids)))
        os.rename("pids~", "pids")
        ctypes.PyDLL(None).sleep(600)  # holds the interpreter lock
"""


@pytest.mark.parametrize(
    ("victim", "blow", "status"),
    [
        ("command", signal.SIGINT, 130),
        ("command", signal.SIGKILL, -signal.SIGKILL),
        ("worker", signal.SIGKILL, 1),
    ],
)
def test_nothing_that_an_engine_starts_outlives_it(command, tmp_path, victim, blow, status):
    if blow == -status and sys.platform != "linux":
        pytest.skip("only Linux can end a process that is stuck when its parent dies")
    tiny_package(tmp_path / "a.ptn")
    (tmp_path / "stubborn.py").write_text(STUBBORN)
    process = psutil.Popen(
        **command("check", "a.ptn", "--engine", "stubborn.py:Engine", TMPDIR=str(tmp_path)),
        preexec_fn=heed_signals,
    )
    while not (tmp_path / "pids").exists():
        assert process.poll() is None
        time.sleep(0.01)
    family = [psutil.Process(int(pid)) for pid in (tmp_path / "pids").read_text().split()]
    family += process.children()
    (process if victim == "command" else family[0]).send_signal(blow)
    output, errors = process.communicate(timeout=50)
    left = survivors(family)
    for survivor in left:
        survivor.kill()
    assert (process.returncode, left, "Traceback" in errors) == (status, [], False)
    assert ("killed by SIGKILL" in output) == (victim == "worker")
