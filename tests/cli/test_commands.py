import json
import os
import shlex
import signal
import subprocess
import time

import psutil
import pytest
import safetensors.numpy

from opgauge.cli.arguments import parse
from opgauge.judge.observation import calls_of
from opgauge.package import Package
from tests.support.helpers import results_in, tiny_package
from tests.support.killing import survivors

KERNEL = ["--engine", "tests.support.kernels.linear_tables:engine", "--engine-option"]
MOODY = [
    "--engine",
    "tests.support.user_engines:Moody",
    "--methods",
    "skewed_f32,small_f32,odd_f32",
]


@pytest.mark.parametrize("rule", ["bound", "ratio"])
@pytest.mark.parametrize(
    ("fault", "cause"), [("no-bias", "bias"), ("swapped-nibbles", "nibble-order")]
)
def test_planted_faults_fail_and_the_rerun_command_fails_alone(
    cli, packages, tmp_path, rule, fault, cause
):
    path, selection = packages / "linear_int4wo_g32.ptn", ["--methods", "small_*", "odd_groups_f16"]
    done = cli(
        "check", path, *KERNEL, f"name={fault}", *selection, "--rule", rule, "--json", "r.json"
    )
    assert done.returncode == 1
    assert done.stdout.startswith("FAIL")
    report = json.loads((tmp_path / "r.json").read_text())
    assert (report["version"], len(report["results"])) == (1, 4)
    for result in report["results"]:
        assert (result["package"], result["verdict"], result["rule"]) == (path.stem, "fail", rule)
        expected = [(cause, "fault")] if rule == "bound" else []
        assert [(c["id"], c["kind"]) for c in result["causes"]] == expected
    [rerun] = [line for line in done.stdout.splitlines() if "Rerun: opgauge " in line]
    again = cli(*shlex.split(rerun)[2:])
    assert (again.returncode, again.stdout.splitlines()[-1]) == (1, f"Failed: 1 fail ({rule} rule)")


def test_a_convention_differs_and_fails_only_when_strict(cli, packages):
    check = [
        "check",
        packages / "linear_8da4w_g32.ptn",
        *KERNEL,
        "name=bf16-scales",
        "--methods=small*",
    ]
    done = cli(*check)
    assert done.returncode == 0
    assert done.stdout.count("scales-bf16") == 1
    assert "RMS error against precise" in done.stdout
    strict = cli(*check, "--strict")
    assert (strict.returncode, strict.stdout.splitlines()[-1][:7]) == (1, "Failed:")
    allowed = cli(*check, "--strict", "--allow", "scales-bf16")
    assert (allowed.returncode, allowed.stdout.splitlines()[-1]) == (
        0,
        "Passed: 3 pass (bound rule)",
    )


def test_the_summary_of_many_failures_fits_one_screen(cli, packages):
    check = [
        "check",
        packages,
        "--methods",
        "small_*,rank2_int8*",
        "--engine",
        "tests.support.user_engines:Declines",
    ]
    check += [
        "--engine",
        "tests.support.user_engines:Moody",
        "--engine-option",
        "tests.support.user_engines:Moody.mood=shape",
    ]
    done = cli(*check, *KERNEL, "tests.support.kernels.linear_tables:engine.name=gain")
    lines = done.stdout.splitlines()
    assert (done.returncode, lines[0][:4], lines[-1][:7]) == (1, "FAIL", "Failed:")
    assert len(lines) <= 40
    assert "It multiplies the result by 1.01" in done.stdout


@pytest.mark.parametrize(
    ("mood", "verdict", "message"),
    [
        ("segfault", "error", "killed by SIGSEGV"),
        ("hang", "error", "timed out after 3 s"),
        ("exit", "error", "giving up"),
        ("raise", "error", "KeyError: 'no such kernel' (user_engines.py:"),
        ("none", "error", "returned a NoneType"),
        ("decline", "unsupported", "too small for me"),
        ("dtype", "fail", "wrong dtype: returned f64[4, 16], not f32[4, 16]"),
        ("shape", "fail", "wrong shape"),
        ("chatter", "pass", ""),
    ],
)
def test_trouble_in_one_method_leaves_the_others_alone(
    cli, packages, tmp_path, mood, verdict, message
):
    timeout = 3 if mood == "hang" else 60
    options = ["--engine-option", f"mood={mood}", "--timeout", timeout, "--json", "r.json"]
    done = cli("check", packages / "linear_float.ptn", *MOODY, *options)
    results = results_in(tmp_path / "r.json")
    assert [r["verdict"] for r in results.values()] == ["pass", verdict, "pass"]
    assert message in results["small_f32"]["message"]
    assert done.returncode == (verdict in ("error", "fail"))
    assert "chatter" not in done.stdout + done.stderr


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_hung_engine_does_not_outlive_the_command(command, packages, tmp_path, how):
    arguments = ["check", packages / "linear_float.ptn", *MOODY, "--engine-option", "mood=hang"]
    process = subprocess.Popen(**command(*arguments, TMPDIR=str(tmp_path)))
    while not (tmp_path / "worker.pid").exists():
        assert process.poll() is None
        time.sleep(0.01)
    family = psutil.Process(process.pid).children()
    process.send_signal(how)
    process.communicate(timeout=20)
    assert family
    assert survivors(family) == []


def test_unsupported_is_never_a_pass(cli, packages):
    path = packages / "linear_float.ptn"
    for done in (
        cli("check", path, "--engine", "tests.support.user_engines:Declines"),
        cli("check", path, *MOODY, "--engine-option", "mood=decline", "--strict"),
    ):
        assert (done.returncode, done.stdout.splitlines()[-1][:7]) == (1, "Failed:")


def test_stored_outputs_may_be_absent_but_not_partial(cli, packages, tmp_path):
    package = Package(packages / "linear_int4wo_g32.ptn")

    def outputs(name):
        return {c.output_keys[0]: c.outputs[0] for c in calls_of(package, "golden", name)}

    partial = dict(list(outputs("n1_f32").items())[1:])
    wrong = {key: y + 1 for key, y in outputs("tall_f32").items()}
    safetensors.numpy.save_file(
        outputs("small_f16") | partial | wrong, tmp_path / f"{package.name}.safetensors"
    )
    assert cli("check", package.path, "--outputs", ".", "--json", "r.json").returncode == 1
    results = results_in(tmp_path / "r.json")
    ran = {name: r["verdict"] for name, r in results.items() if r["verdict"] != "unsupported"}
    assert ran == {"small_f16": "pass", "n1_f32": "error", "tall_f32": "fail"}
    (tmp_path / f"{package.name}.safetensors").write_bytes(b"not tensors")
    done = cli("check", package.path, "--outputs", ".")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert done.stderr.startswith(f"opgauge: {package.name}.safetensors: ")


def test_engines_load_from_a_file_and_from_an_entry_point(cli, tmp_path):
    tiny_package(tmp_path / "a.ptn")
    (tmp_path / "mine.py").write_text(
        "class Mine:\n    def load(self, method):\n"
        "        return lambda x: x @ method.constant('w').T\n"
    )
    (tmp_path / "in").mkdir()
    (tmp_path / "in/select.py").write_text("from mine import Mine")  # named as a standard module
    (tmp_path / "mine-1.dist-info").mkdir()
    (tmp_path / "mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    (tmp_path / "mine-1.dist-info/entry_points.txt").write_text(
        "[opgauge.engines]\nplugin = mine:Mine\n"
    )
    done = cli("check", "a.ptn", "--engine", "in/select.py:Mine,mine:Mine", "--engine", "plugin")
    assert done.stdout.endswith("Passed: 3 pass (bound rule)\n")
    assert "plugin" in cli("list", "engines").stdout


def test_an_engine_s_path_may_hold_spaces_and_commas(tmp_path):
    (path := tmp_path / "my engines, old.py").touch()
    (other := tmp_path / "a b.py").touch()
    words = ["check", "a.ptn", "--engine", f"{path}:E", f"torch, {other}:F", "c vulkan"]
    assert parse(words).engine == [f"{path}:E", "torch", f"{other}:F", "c", "vulkan"]


def test_run_keeps_a_cache_for_each_selection(cli, tmp_path):
    run = ["run", "--engine", "reference", "--ops", "linear", "--schemes", "float", "--cases"]
    outputs = [cli(*run, cases).stdout for cases in ("small,odd", "small", "odd,small")]
    assert ["Recorded 1 package" in output for output in outputs] == [True, True, False]
    assert [output.splitlines()[-1][:14] for output in outputs] == [
        f"Passed: {n} pass" for n in (6, 3, 6)
    ]


def test_no_process_of_check_inspect_or_list_needs_torch_and_help_needs_no_numpy(
    cli, packages, tmp_path
):
    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')")
    path, broken = packages / "linear_8da4w_g32.ptn", {"PYTHONPATH": str(tmp_path)}
    assert (
        cli("check", path, "--engine", "reference", "--methods", "small*", **broken).returncode == 0
    )
    assert "int4 g32 [512, 2048]" in cli("inspect", path, **broken).stdout
    assert "8da4w_g128" in cli("list", **broken).stdout
    assert "nibble-order (fault)" in cli("list", "causes", **broken).stdout
    assert "torch was imported" in cli("check", path, "--engine", "torch", **broken).stderr
    (tmp_path / "numpy.py").write_text("raise SystemExit('numpy was imported')")
    assert "--allow" in cli("check", "--help", **broken).stdout


def test_names_from_a_package_reach_neither_the_terminal_nor_the_shell_raw(cli, tmp_path):
    tiny_package(tmp_path / "a.ptn", name="-x; touch pwned, [a]* \x1b[2J")
    done = cli("check", "a.ptn", *KERNEL, "name=gain", "--json", "r.json")
    assert "\x1b" not in done.stdout + cli("inspect", "a.ptn").stdout
    [result] = results_in(tmp_path / "r.json").values()
    assert cli(*shlex.split(result["rerun"])[1:]).stdout.endswith("Failed: 1 fail (bound rule)\n")


def test_a_name_that_the_terminal_cannot_encode_is_spelled_out(cli, tmp_path):
    tiny_package(tmp_path / "a.ptn", name="na\xefve")
    assert "na\\xefve" in cli("inspect", "a.ptn", PYTHONIOENCODING="ascii").stdout


def test_json_goes_through_a_link_and_into_a_pipe_without_replacing_them(cli, tmp_path):
    check = ["check", tiny_package(tmp_path / "a.ptn"), "--engine", "reference", "--json"]
    (tmp_path / "link.json").symlink_to("real.json")
    assert cli(*check, "link.json").returncode == 0
    assert (tmp_path / "link.json").is_symlink()
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    assert cli(*check, "pipe").returncode == 0
    assert os.read(reader, 1 << 16) == (tmp_path / "real.json").read_bytes()
    os.close(reader)
