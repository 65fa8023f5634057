import contextlib
import os
import resource
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import psutil
import pytest

import opgauge
from opgauge.catalog import Case, Scheme, ops, schemes
from opgauge.catalog.case_data import Layer, linear_example
from opgauge.judge.observation import calls_of
from opgauge.package import Package
from opgauge.resources import pool_size

SMALL = ["--ops", "linear", "--schemes", "float", "--cases", "small"]


def record(path, scheme, selected):
    from opgauge.record.planner import JobPlan
    from opgauge.record.recorder import record_package

    return record_package(path, "linear", JobPlan(scheme, False, selected, {}), {})


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_bytes_do_not_depend_on_jobs_threads_or_what_else_is_recorded(packages, cli, tmp_path):
    selection = ["--ops", "quantize_per_token,linear", "--schemes", "8da4w_g32", "float"]
    hostile = {"OMP_NUM_THREADS": "4", "ATEN_CPU_CAPABILITY": "default", "TZ": "Asia/Tokyo"}
    done = cli("record", "--out", "again", "--jobs", 1, *selection, **hostile)
    assert (done.returncode, "Warning" in done.stderr) == (0, False)
    again = contents(tmp_path / "again")
    assert len(again) == 3
    assert all(data == (packages / name).read_bytes() for name, data in again.items())


def test_precise_is_the_decoded_weights_in_float64_over_goldens_inputs(packages):
    package = Package(packages / "linear_8da4w_g32.ptn")
    for name in ("decode_bf16", "rank4_f16", "outlier_channel_f32"):
        method = package.method(name)
        weight, bias = (
            method.constant(method.graph.nodes[-1].args[k].name) for k in ("weight", "bias")
        )
        for golden, precise in zip(
            *(calls_of(package, s, name) for s in package.sets), strict=True
        ):
            np.testing.assert_array_equal(golden.inputs[0], precise.inputs[0], strict=True)
            exact = golden.inputs[0].astype(float) @ weight.decode().T + bias.astype(float)
            np.testing.assert_allclose(precise.outputs[0], exact.astype("f4"), 2e-7, strict=True)


def test_scales_vary_across_channels_and_groups_and_one_hot_reads_every_code(packages):
    def weight(package, name):
        return Package(packages / f"linear_{package}.ptn").method(name).constant("p_weight")

    scales = np.log2(weight("int4wo_g32", "decode_f32").scales)
    assert min(scales.std(0).min(), scales.std(1).min()) > 0.5
    for package in ("int4wo_g32", "8da4w_g128"):
        assert set(weight(package, "one_hot_bf16").codes()[0, :32]) == set(range(-8, 8))


def test_an_up_to_date_catalog_is_recognised_without_torch(recorded):
    selection = {"ops": ["linear", "quantize_per_token"], "schemes": ["float", "8da4w_g32"]}
    folder = recorded(**selection)[0].parent
    script = (
        "import sys, subprocess, opgauge; subprocess.Popen = None;"
        f"made = opgauge.generate({str(folder)!r}, **{selection!r});"
        "print(sorted({r.status for r in made}), 'torch' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.strip() == "['empty', 'up-to-date'] False"


def test_a_package_is_replaced_when_stale_or_forced_but_not_by_less(cli, tmp_path, monkeypatch):
    path = tmp_path / "out/linear_float.ptn"
    assert cli("record", "--out", "out", *SMALL, "odd").returncode == 0
    wide = path.read_bytes()
    refused = cli("record", "--out", "out", *SMALL)
    assert (refused.returncode, path.read_bytes()) == (2, wide)
    assert "odd_f32; pass --force" in refused.stderr
    assert cli("record", "--out", "out", *SMALL, "--force").returncode == 0
    assert Package(path).methods == ("small_f32", "small_f16", "small_bf16")

    selection = {"ops": ["linear"], "schemes": ["float"], "cases": ["sm*ll"]}
    assert [r.status for r in opgauge.generate(path.parent, **selection)] == ["up-to-date"]
    monkeypatch.setattr("opgauge.record.provenance.source_hash", lambda: "edited")
    assert [r.status for r in opgauge.generate(path.parent, **selection)] == ["recorded"]


def test_a_non_finite_golden_is_refused_unless_declared(tmp_path):
    huge = np.full((1, 4), 6e4)
    case = Case("huge", lambda rng, dtype: linear_example(Layer(huge), [huge], dtype))
    path, scheme = tmp_path / "a.ptn", schemes()["float"]
    with pytest.raises(opgauge.OpgaugeError, match="huge_f16: golden is not finite"):
        record(path, scheme, [(case, "f32"), (case, "f16")])
    assert not path.exists()
    record(path, scheme, [(replace(case, non_finite=True), "f16")])
    assert np.isinf(calls_of(Package(path), "golden", "huge_f16")[0].outputs[0]).all()


def test_a_scheme_sees_the_inputs_and_may_return_a_new_module(tmp_path):
    import torch

    class Calibrating(Scheme):
        def quantize(self, model, samples):
            limit = float(max(x.abs().max() for (x,) in samples))
            return torch.nn.Sequential(torch.nn.Hardtanh(-limit, limit), model)

    [case] = [case for case in ops()["linear"].cases() if case.name == "small"]
    record(tmp_path / "a.ptn", Calibrating("mine"), [(case, "f32")])
    package = Package(tmp_path / "a.ptn")
    clamp, _ = package.method("small_f32").graph.nodes
    largest = max(np.abs(c.inputs[0]).max() for c in calls_of(package, "golden", "small_f32"))
    assert (clamp.op, clamp.args["max_val"]) == ("aten.hardtanh.default", largest)


def first_package_process(process):
    """The first fork of the server that stays one. Importing torch starts other programs too."""
    while True:
        assert process.poll() is None
        for server in psutil.Process(process.pid).children():
            for child in server.children():
                time.sleep(0.1)
                with contextlib.suppress(psutil.Error):
                    if child.cmdline() == server.cmdline():
                        return child
        time.sleep(0.005)


def test_a_crash_costs_one_package(command, tmp_path):
    selection = ["--ops", "linear", "--schemes", "float,int4wo_g128", "--jobs", 1]
    process = subprocess.Popen(**command("record", "--out", "out", *selection))
    first_package_process(process).send_signal(signal.SIGSEGV)
    output, _ = process.communicate()
    assert process.returncode == 1
    assert "linear_float.ptn: failed: its process was killed by SIGSEGV" in output
    assert list(contents(tmp_path / "out")) == ["linear_int4wo_g128.ptn"]


def test_without_fork_the_same_package_is_recorded(cli, recorded, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import opgauge.pool; opgauge.pool.CAN_FORK = False")
    selection = ["--ops", "relu", "--schemes", "float"]
    done = cli("record", "--out", "out", *selection, PYTHONPATH=str(tmp_path))
    assert done.returncode == 0, done.stdout
    [forked] = recorded(["relu"], ["float"])
    assert contents(tmp_path / "out") == {forked.name: forked.read_bytes()}


def test_ctrl_c_leaves_earlier_packages_whole_and_no_partial_file(command, tmp_path):
    arguments = command(
        "record",
        "--out",
        "out",
        "--ops",
        "linear",
        "--schemes",
        "float,int4wo_g32,int4wo_g128",
        "--jobs",
        1,
    )
    process = subprocess.Popen(**arguments, start_new_session=True)
    while not (list(tmp_path.glob("out/*.ptn")) and list(tmp_path.glob("out/.*.partial"))):
        assert process.poll() is None
        time.sleep(0.001)
    family = psutil.Process(process.pid).children(recursive=True)
    os.killpg(process.pid, signal.SIGINT)
    _, errors = process.communicate()
    assert (process.returncode, errors.splitlines()[-1]) == (130, "opgauge: interrupted")
    assert {path.suffix for path in (tmp_path / "out").iterdir()} == {".ptn"}
    for path in (tmp_path / "out").iterdir():
        Package(path).verify()
    assert all(p.status() == psutil.STATUS_ZOMBIE for p in psutil.wait_procs(family, 1)[1])


def test_a_write_that_runs_out_of_room_keeps_the_old_package(cli, command, tmp_path):
    assert cli("record", "--out", "out", *SMALL).returncode == 0
    before = contents(tmp_path / "out")
    done = subprocess.run(
        **command("record", "--out", "out", *SMALL, "decode"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20)),
    )
    assert (done.returncode, contents(tmp_path / "out")) == (1, before)
    assert "failed: can't write it: file too large" in done.stdout


@pytest.mark.parametrize(
    ("membership", "files", "jobs"),
    [
        ("0::/a/b", {}, 64),
        ("0::/a/b", {"a/cpu.max": "250000 100000", "a/b/cpu.max": "max 100000"}, 3),
        (
            "0::/",
            {
                "memory.max": 5 << 30,
                "memory.current": 3 << 30,
                "memory.stat": f"inactive_file {1 << 30}",
            },
            2,
        ),
        (
            "3:cpu,cpuacct:/x",
            {"cpu,cpuacct/cpu.cfs_quota_us": 400, "cpu,cpuacct/cpu.cfs_period_us": 100},
            4,
        ),
        ("5:memory:/x", {"memory/x/memory.limit_in_bytes": 1 << 20}, 1),
    ],
)
def test_the_pool_respects_container_limits(tmp_path, monkeypatch, membership, files, jobs):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    roomy = psutil.virtual_memory()._replace(available=1 << 40)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: roomy)
    for name, text in {"self": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(str(text))
    assert pool_size(1 << 30, 1 << 30, None, tmp_path, tmp_path / "self") == jobs
    assert pool_size(1 << 30, 1 << 30, 2.5, tmp_path, tmp_path / "self") == 1
