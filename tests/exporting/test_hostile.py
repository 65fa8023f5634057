"""The hostile harness, on a C program that has one memory fault in each method."""

import re
import subprocess
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import opgauge
from opgauge.engines.running.stored import NOT_HOSTILE
from opgauge.package import Call
from opgauge.pytest_plugin.check import Check
from tests.support.devices import (
    EXAMPLE,
    ROOT,
    SANITIZERS,
    STRICT_C,
    compile_c,
    need,
    negations,
    one_node,
    save,
)

CARELESS = Path(__file__).with_name("careless.c")
KILLED = "error: the program was killed by SIG(ILL|TRAP) in this method"
# Each tensor has 320 bytes, so one that ends at a page is aligned.
WITH_CANARIES = {
    "honest": "pass: ",
    "accumulates": "fail: the kernel read the output 'y' before writing it",
    "skips_last": "fail: .* part of the output 'y' was never written",
    "writes_past": "fail: the kernel wrote past the end of the output 'y'\n.*320 bytes.* byte 320",
    "adds_past": "fail: the kernel wrote past the end of the output 'y'",
    "scribbles": "fail: the kernel wrote into the input 'x'\n.* byte 12",
    "bad_prologue": "fail: .* judged with the input 'x' misaligned",
    "bad_fast_path": "fail: ",
    "declines_misaligned": "pass: ",
    "writes_before": "fail: the kernel wrote before the start of the output 'y'\n.* byte -4",
}
WITH_GUARDS = {
    "reads_past": "fail: the kernel read past the end of the input 'x'\n.* byte 320",
    "reads_before": "fail: the kernel read before the start of the input 'x'\n.* byte -4",
    "reads_a_row_past": "fail: the kernel read past the end of the input 'x'\n.* byte 400320",
    "runs_away": "fail: the kernel wrote past the end of the output 'y'",
    "aligned_load": f"{KILLED}, with the input 'x' misaligned ",
    "aligned_store": f"{KILLED}, with the output 'y' misaligned ",
    "null": "error: the program was killed by SIGSEGV in this method ",
    "honest_too": "pass: ",
}


def assert_verdicts(report, expected):
    found = {r.method: f"{r.verdict}: {r.message} {r.note}" for r in report.results}
    assert found.keys() == expected.keys()
    assert {name: text for name, text in found.items() if not re.match(expected[name], text)} == {}


def check(tmp_path, program, names, **options):
    package = negations(tmp_path / "p.ptn", list(names))
    return opgauge.check(package, command=[program, "{inputs}", "{outputs}"], **options)


@pytest.fixture(scope="module")
def careless(tmp_path_factory):
    return compile_c(tmp_path_factory.mktemp("careless") / "careless", CARELESS)


@pytest.mark.parametrize("dialect", ["c99", "gnu99"])
def test_each_fault_is_named_with_its_buffer(tmp_path, dialect):
    program = compile_c(tmp_path / "careless", CARELESS, f"-std={dialect}")
    expected = WITH_CANARIES | WITH_GUARDS
    report = check(tmp_path, program, expected, hostile=True)
    assert_verdicts(report, expected)
    assert " --hostile " in report.results[1].rerun


def test_without_the_flag_outputs_are_zeroed_and_buffers_aligned(tmp_path, careless):
    expected = dict.fromkeys(["accumulates", "aligned_load", "bad_prologue"], "pass:  None")
    expected["scribbles"] = "error: the kernel overwrote an input"
    assert_verdicts(check(tmp_path, careless, expected), expected)


@pytest.mark.parametrize("dialect", ["c99", "gnu99"])
def test_the_headers_find_the_same_faults_on_aarch64(tmp_path, dialect):
    need("aarch64-linux-gnu-gcc", "gcc-aarch64-linux-gnu and libc6-dev-arm64-cross")
    need("qemu-aarch64", "qemu-user")
    flags = [*STRICT_C, f"-std={dialect}", "-static", f"-I{opgauge.exporting.include_dir()}"]
    subprocess.run(["aarch64-linux-gnu-gcc", *flags, CARELESS, "-o", tmp_path / "arm"], check=True)
    expected = WITH_CANARIES | WITH_GUARDS
    # Without `ulimit`, the emulator would leave a core file for each crash.
    script = 'ulimit -c 0; exec qemu-aarch64 "$@"'
    command = ["sh", "-c", script, "-", tmp_path / "arm", "{inputs}", "{outputs}"]
    package = negations(tmp_path / "p.ptn", list(expected))
    report = opgauge.check(package, command=command, hostile=True)
    # The emulator has a line of its own to say about a signal.
    results = [replace(r, message=r.message.split("\nqemu:")[0]) for r in report.results]
    assert_verdicts(replace(report, results=results), expected)


def test_pytests_marker_takes_the_flag(tmp_path, careless):
    package = negations(tmp_path / "p.ptn", ["accumulates"])
    marked = Check(
        [package], {"command": [careless, "{inputs}", "{outputs}"], "hostile": True}, tmp_path
    )
    assert "before writing it" in marked.results(package, tmp_path)["accumulates"].message


def test_a_method_that_keeps_state_is_called_only_once(tmp_path, careless):
    x = np.ones(4, np.float32)
    plain = one_node("fails_when_repeated", x, x)
    graph = replace(plain.graph, specs={**plain.graph.specs, "sum": plain.graph.specs["x"]})
    stateful = replace(plain, graph=graph, zeroed_buffers={"sum": "sum"})
    for method, verdict in ((plain, "error"), (stateful, "pass")):
        package = save(tmp_path / "p.ptn", [method], [[Call(method.name, [x], [-x])]])
        report = opgauge.check(package, command=[careless, "{inputs}", "{outputs}"], hostile=True)
        assert report.results[0].verdict == verdict


def test_a_kernel_may_ask_for_alignment_and_slack(tmp_path):
    program = compile_c(tmp_path / "c", CARELESS, "-DOG_ALIGNMENT=16", "-DOG_READ_SLACK=4")
    expected = {"aligned_load": "pass", "reads_past": "pass", "writes_past": "fail: the kernel wr"}
    assert_verdicts(check(tmp_path, program, expected, hostile=True), expected)


@pytest.mark.parametrize("hostile", [False, True])
def test_a_sanitizers_report_costs_one_method_and_keeps_its_first_line(tmp_path, hostile):
    program = compile_c(tmp_path / "careless", CARELESS, "-g", *SANITIZERS)
    ended = "error: the program exited with status 1 in this method\n"
    overflow = ".*ERROR: AddressSanitizer: heap-buffer-overflow.*\nREAD of size 4.*\n.*#0.* run "
    expected = {
        "honest": "pass",
        "reads_past": WITH_GUARDS["reads_past"] if hostile else ended + overflow,
        "null": ended + ".*careless.c.* runtime error: load of null pointer",
        "honest_too": "pass",
    }
    assert_verdicts(check(tmp_path, program, expected, hostile=hostile), expected)


def test_an_export_is_hostile_by_itself_and_says_so_if_it_was_not(tmp_path, careless, cli):
    package = negations(tmp_path / "p.ptn", ["accumulates"])
    for flags, said in (["--hostile"], "before writing it"), ([], NOT_HOSTILE[:30]):
        assert cli("export", package, "--out", "exported", *flags).returncode == 0
        (out := tmp_path / f"out{len(flags)}").mkdir()
        subprocess.run([careless, tmp_path / "exported/p", out], check=True)
        assert said in cli("check", package, "--outputs", out, "--hostile").stdout


def test_a_program_with_the_released_header_works_and_is_known_not_to_be_hostile(tmp_path):
    zipfile.ZipFile(ROOT / "tests/data/release-0.1.0/headers.zip").extractall(tmp_path)
    (tmp_path / "careless.c").write_text(CARELESS.read_text())  # it finds the headers beside it
    program = compile_c(tmp_path / "careless", tmp_path / "careless.c")
    expected = {"accumulates": f"pass:  {NOT_HOSTILE}", "aborts": KILLED, "honest": "pass"}
    report = check(tmp_path, program, expected, hostile=True)
    assert_verdicts(report, expected)
    assert report.engines["command"]["hostile"] == "ignored by the program"


def test_a_bare_board_has_canaries_and_is_started_again_after_a_fault(tmp_path):
    need("arm-none-eabi-gcc", "gcc-arm-none-eabi")
    need("qemu-system-arm", "qemu-system-arm")
    script = (
        f"arm-none-eabi-gcc {' '.join(STRICT_C)} -mcpu=cortex-m3 -nostartfiles -DON_BOARD "
        '-T "$2/board.ld" -I"$1" "$2/board.c" "$3" "$1/package.c" -o "$1/elf" && '
        'qemu-system-arm -M mps2-an385 -nographic -no-reboot -kernel "$1/elf"'
    )
    expected = WITH_CANARIES | {
        "aligned_load": "error: the program stopped in this method, with the input 'x' misaligned",
        "uses_past": "fail: ",
        "honest_too": "pass",
    }
    command = ["sh", "-c", script, "-", "{inputs:c}", EXAMPLE, CARELESS]
    package = negations(tmp_path / "p.ptn", list(expected))
    assert_verdicts(opgauge.check(package, command=command, hostile=True), expected)


@pytest.mark.parametrize("format", ["raw", "c"])
def test_an_honest_engine_with_packed_weights_passes(tmp_path, recorded, format):
    script = (
        f'gcc {" ".join(SANITIZERS)} -I"$4" "$3"/engine.c -o "$1/engine" && "$1/engine" "$1" "$2"'
    )
    if format == "c":
        put = tmp_path / "put.c"
        put.write_text("#include <stdio.h>\nvoid board_put_char(char c) { putchar(c); }\n")
        script = script.replace("-o", f'-DENGINE_ON_BOARD "$1/package.c" "{put}" -o')
    include = opgauge.exporting.include_dir()
    command = ["sh", "-c", script, "-", f"{{inputs:{format}}}", "{outputs}", EXAMPLE, include]
    packages = recorded(["linear"], ["int4wo_g32"])
    report = opgauge.check(packages, command=command, methods="small_*", hostile=True)
    assert [(r.verdict, r.note) for r in report.results] == [("pass", None)] * 3


ENGINE = """
import ctypes

class Engine:
    def load(self, method):
        def kernel(x):
            y = -x
            if method.name == "scribbles":
                x *= 2
            if method.name == "writes_past":
                ctypes.memset(x.ctypes.data + x.nbytes, 0, 1)
            return y * 0 if method.name == "aligned_load" and x.ctypes.data % 16 else y
        return kernel
"""


def test_an_engine_in_python_gets_misaligned_inputs_that_are_checked_afterwards(tmp_path):
    (tmp_path / "engine.py").write_text(ENGINE)
    expected = {
        "honest": "pass",
        "scribbles": "fail: the kernel wrote into the input 'x'",
        "writes_past": "fail: the kernel wrote past the end of the input 'x'",
        "aligned_load": "fail",
    }
    package, engine = negations(tmp_path / "p.ptn", list(expected)), f"{tmp_path}/engine.py:Engine"
    assert_verdicts(opgauge.check(package, engine=engine, hostile=True), expected)
    assert opgauge.check(package, engine=engine, methods="aligned_load").passed()
