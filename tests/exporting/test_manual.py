"""The pages on devices and CMake, followed to the letter."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import opgauge
from opgauge.exporting import cmake_dir, include_dir
from tests.support.devices import EXAMPLE, ROOT, compile_c, need
from tests.support.manual import snippets

BIN = Path(sys.executable).parent
ACTIVATED = {**os.environ, "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}


@pytest.fixture
def checkout(tmp_path):
    need("cmake", "cmake")
    root = tmp_path / "my checkout é"
    shutil.copytree(EXAMPLE, root / "examples/c_engine")
    for folder in (cmake_dir(), include_dir()):
        shutil.copytree(folder, root / "src/opgauge/exporting" / folder.name)
    return root


def shell(script, folder, status=0, env=ACTIVATED):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    done = subprocess.run(["/bin/sh", "-ec", script], cwd=folder, env=env, timeout=600, **streams)
    assert done.returncode == status, done.stdout
    return done.stdout


def test_the_example_passes_under_ctest_and_with_its_fault_fails_with_the_cause(checkout):
    honest, faulty = snippets("testing.md#cmake", "sh")
    assert "100% tests passed, 0 tests failed out of 2" in shell(honest, checkout)
    printed = shell(faulty, checkout / "build/c_engine", status=8)
    assert snippets("testing.md#cmake", "text")[0].split(" methods: ")[1] in printed
    assert printed.count("FAIL command") == 1


def test_the_ways_to_a_device_work(checkout, recorded):
    need("arm-none-eabi-gcc", "gcc-arm-none-eabi")
    need("qemu-system-arm", "qemu-system-arm")
    (checkout / "packages").mkdir()
    shutil.copy(*recorded(["linear"], ["int4wo_g32"]), checkout / "packages")  # to save time
    by_command, by_hand, on_board = snippets("devices.md", "sh")
    assert re.search(r"Passed: \d+ pass \(bound rule\)", shell(by_command, checkout))
    assert "Passed: 9 pass, " in shell(by_hand, checkout)
    assert "Passed: 3 pass (bound rule)" in shell(on_board, checkout)

    shell(on_board.split("mkdir serial")[0].replace("-O2", "-O2 -DENGINE_FAULT"), checkout)
    qemu = ["qemu-system-arm", "-M", "mps2-an385", "-nographic", "-no-reboot", "-kernel"]
    command = [*qemu, checkout / "firmware.elf"]
    report = opgauge.check(checkout / "packages", command=command, methods="small_*")
    assert [result.cause_ids for result in report.results] == [("nibble-order",)] * 3


def test_the_script_for_a_board_brings_back_outputs_and_the_status(tmp_path, recorded, monkeypatch):
    """The board is a folder here, and ssh and scp are stand-ins that reach nothing else."""
    board, tools = tmp_path / "board", tmp_path / "tools"
    scripts = {
        tools / "ssh": f'shift; cd "{board}" && exec sh -c "$*"',
        tools / "scp": f'exec cp -r $(echo "$2" "$3" | sed "s|board:|{board}/|")',
        tools / "on_board.sh": (EXAMPLE / "on_board.sh").read_text(),
        board / "engine": './real "$@"; echo "bus error" >&2; rm out/*_f16.*.bin; exit 7',
    }
    for path, text in scripts.items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)
    compile_c(board / "real", EXAMPLE / "engine.c")
    monkeypatch.setenv("PATH", f"{tools}{os.pathsep}{os.environ['PATH']}")
    packages, command = recorded(["linear"], ["int4wo_g32"]), "on_board.sh {inputs} {outputs}"
    good, lost = opgauge.check(packages, command=command, methods="small_f*").results
    assert (good.verdict, lost.verdict) == ("pass", "error")
    assert re.fullmatch("the program exited with status 7.*bus error", lost.message, re.DOTALL)


def test_the_python_program_passes_what_it_accepts(recorded):
    command = [sys.executable, ROOT / "examples/python_program/engine.py", "{inputs}", "{outputs}"]
    methods = ["small_f*", "leading_batch_no_bias_f32"]
    report = opgauge.check(recorded(["linear"], ["float"]), command=command, methods=methods)
    assert sorted(result.verdict for result in report.results) == ["pass", "pass", "unsupported"]


@pytest.fixture
def project(checkout):
    (checkout / "CMakeLists.txt").write_text(*snippets("testing.md#cmake", "cmake"))
    shutil.copy(EXAMPLE / "engine.c", checkout / "harness.c")
    return checkout


def test_a_plain_build_needs_neither_opgauge_nor_python(project, tmp_path):
    tools = tmp_path / "tools/bin"
    tools.mkdir(parents=True)
    for tool in ("cmake", "make", "cc", "as", "ld", "ar", "uname"):
        (tools / tool).symlink_to(shutil.which(tool))
    bare, build = {"PATH": str(tools)}, "&& cmake --build build"
    shell(f"cmake -S . -B build -DCMAKE_FIND_USE_CMAKE_SYSTEM_PATH=OFF {build}", project, env=bare)
    assert not (project / "build/harness").exists()
    copied = '-Dopgauge_DIR="$PWD/src/opgauge/exporting/cmake"'
    printed = shell(f"cmake -S . -B build {copied} {build}", project, env=bare)
    assert "opgauge was not found. The build works without it" in printed
    assert (project / "build/harness").exists()
    assert not (project / "build/opgauge").exists()
    (project / ".venv").symlink_to(BIN.parent)  # as after make install, with nothing activated
    assert "was not found" not in shell("cmake build", project, env=bare)


def test_the_functions_pass_their_arguments_on_unchanged(project):
    spy = project / "spy"
    spy.write_text('#!/bin/sh\nprintf "<%s>" "$@"\n')
    spy.chmod(0o755)
    (project / "--cases=odd one").touch()  # a shell that saw the glob would find this
    with (project / "CMakeLists.txt").open("a") as stream:
        stream.write(
            "set(CMAKE_CROSSCOMPILING ON)\nset_target_properties(harness PROPERTIES "
            'CROSSCOMPILING_EMULATOR "emu;-L")\n'
            'opgauge_add_test(other PACKAGES a.ptn COMMAND harness [[it\'s "x" \\ y]] '
            'METHODS "*_f16" ARITHMETIC h100 '
            "ALLOW ties-away EXPECT known.toml TIMEOUT 5 STRICT HOSTILE OPTIONS --json r.json)\n"
            'opgauge_add_test(semicolons PACKAGES "a;b.ptn" COMMAND harness "x;y" "" z '
            'EXPECT "c;d.toml" OPTIONS --json "e;f.json")\n'
        )
    found = '-Dopgauge_DIR="$(opgauge path cmake)" -DOPGAUGE_EXECUTABLE="$PWD/spy"'
    printed = shell(
        f"cmake -S . -B build {found} && cmake --build build --target packages", project
    )
    packages = project / "build/opgauge/packages"
    selection = "<--ops=linear><--schemes=int4wo_g32><--cases=small><--cases=odd*>"
    assert f"<record><--out><{packages}>{selection}" in printed
    assert (
        f'<check><a.ptn><--command><"emu" "-L" "{project}/build/harness" "it\'s \\"x\\" \\\\ y">'
        "<--methods=*_f16><--arithmetic=h100><--allow=ties-away><--expect=known.toml>"
        "<--timeout=5><--strict><--hostile><--json><r.json>"
    ) in shell("ctest -V -R other", project / "build")
    assert (
        f'<check><a;b.ptn><--command><"emu" "-L" "{project}/build/harness" "x;y" "" "z">'
        "<--expect=c;d.toml><--json><e;f.json>"
    ) in shell("ctest -V -R semicolons", project / "build")

    packages.mkdir(parents=True)
    shell("cmake build", project)
    assert packages.exists()
    lists = project / "CMakeLists.txt"
    lists.write_text(lists.read_text().replace("CASES small", "CASES"))
    shell("cmake build", project)
    assert not packages.exists()
    lists.write_text(lists.read_text().replace("OPS linear", "OP linear"))
    assert "unknown arguments: OP;linear" in shell("cmake build", project, status=1)


def test_find_package_takes_a_version(project):
    ours = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    wanted = {"0.1": 1, f"{ours} EXACT": 1, "0.0.1...99": 1, "99": 0, f"0.0.1...<{ours}": 0}
    lines = ["cmake_minimum_required(VERSION 3.19)", "project(p NONE)"]
    for version in wanted:
        lines.append(
            f"find_package(opgauge {version} CONFIG QUIET PATHS src/opgauge/exporting/cmake)"
        )
        lines.append('message(STATUS "<${opgauge_FOUND}>")')
    text = "\n".join(lines).replace("PATHS ", "NO_DEFAULT_PATH PATHS ${CMAKE_SOURCE_DIR}/")
    (project / "CMakeLists.txt").write_text(text)
    found = re.findall(r"<(\d)>", shell("cmake -S . -B build", project))
    assert list(map(int, found)) == list(wanted.values())
