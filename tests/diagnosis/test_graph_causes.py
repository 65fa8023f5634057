"""Convolutions, elementwise ops and static int8, against kernels of their own."""

import json
import platform
import shutil
import subprocess
import sys

import numpy as np
import pytest

import opgauge
from opgauge.judge.observation import calls_of
from opgauge.package import Package
from opgauge.reference.interpreter import Reference
from tests.support.helpers import edited, judge, named, through, verdicts
from tests.support.kernels.graph import ACTIVATIONS, FAULTS, HONEST, OPS, GraphKernel
from tests.support.prerequisites import missing


@pytest.fixture(scope="module")
def paths(recorded):
    made = recorded([*OPS, "linear"], ["int8", "w8a32"]) + recorded(OPS, ["float"])
    return {path.stem: path for path in made}


def last_node(method):
    return method.graph.nodes[-1].args


@pytest.mark.parametrize("quirks", [None, *HONEST], ids=str)
def test_golden_and_honest_kernels_pass(paths, quirks):
    outputs = edited(lambda y: y) if quirks is None else through(GraphKernel(*quirks))
    for name, path in paths.items():
        results = judge(path, outputs).values()
        assert {(r.verdict, r.rule) for r in results} == {("pass", "bound")}, name


@pytest.mark.parametrize(("quirk", "cause", "packages"), FAULTS, ids=[f[0] for f in FAULTS])
def test_a_planted_fault_is_named(paths, quirk, cause, packages):
    # `benchmarks.graph_rules` takes every package.
    results = judge(paths[packages[len(packages) // 2]], through(GraphKernel(quirk)))
    assert verdicts(results) != {"pass"}
    assert named(results) == {cause} - {None}


def test_double_rounding_differs_until_it_is_allowed(paths):
    outputs, path = through(GraphKernel("rounds twice")), paths["linear_int8"]
    results = judge(path, outputs, lambda name: name.startswith("quarter"))
    assert verdicts(results) == {"differs"}
    assert verdicts(judge(path, outputs, allow=["double-rounding"])) == {"pass"}


@pytest.mark.parametrize("name", ["conv2d_int8", "add_int8", "tanh_int8", "log_int8"])
def test_one_step_is_no_flat_allowance(paths, name):
    """Three codes of each method are one step off. Nothing explains that."""

    def outputs(method, calls):
        results = [[call.outputs[0].copy()] for call in calls]
        flat = results[-1][0].reshape(-1)
        flat[np.random.default_rng(1).choice(flat.size, 3)] += last_node(method)["scale"]
        return results

    results = judge(paths[name], outputs, list(Package(paths[name]).methods)[::3].__contains__)
    assert (verdicts(results), named(results)) == ({"fail"}, set())


@pytest.mark.parametrize("name", ["conv1d_float", "mul_float", "gelu_float", "sqrt_float"])
def test_noise_is_a_failure_without_a_cause(paths, name):
    rng = np.random.default_rng(2)
    noisy = edited(lambda y: y * (1 + 1e-3 * rng.standard_normal(y.shape)))
    results = judge(paths[name], noisy, lambda method: method.endswith("f32"))
    assert (verdicts(results), named(results)) == ({"fail"}, set())


def uncertain(path, name):
    package = Package(path)
    reference, calls = Reference(package.method(name)), calls_of(package, "golden", name)
    [value] = reference.run(reference.bind([call.inputs for call in calls])).results
    return np.mean(value.margin > value.grid.scale / 4)


def test_few_codes_are_left_uncertain(paths):
    for name in ("then_conv_f32", "between_convs_f32", "then_view_permute_clamp_f32"):
        assert uncertain(paths["tanh_int8"], name) < 0.02
    assert 0 < uncertain(paths["linear_int8"], "prefill_f32") < 0.02


@pytest.mark.parametrize("op", ACTIVATIONS)
def test_activation_cases_cover_every_code(paths, op):
    package = Package(paths[f"{op}_int8"])
    for name in ("every_code_f32", "off_grid_f32"):
        first = package.method(name).graph.nodes[0].args
        [x] = calls_of(package, "golden", name)[0].inputs
        codes = np.rint(x / first["scale"]) + first["zero_point"]
        assert set(codes.clip(-128, 127).ravel()) == set(range(-128, 128))
    assert package.method("quant_min_127_f32").graph.nodes[0].args["quant_min"] == -127


def test_probes_get_the_parameters_that_they_plant(paths):
    package = Package(paths["linear_int8"])
    assert last_node(package.method("quarter_5_f32"))["scale"] == 4
    nodes = package.method("real_zero_f32").graph.nodes
    assert next(n for n in nodes if ".quantize" in n.op).args["zero_point"] == -100


def test_torch_and_onnxruntime_pass_and_the_notes_name_the_int8_kernels(paths):
    report = opgauge.check(
        paths.values(), engine=["torch", "onnxruntime"], allow="int16-saturation"
    )
    for result in report.results:
        declined = result.engine == "onnxruntime" and result.method.endswith("bf16")
        assert result.verdict == ("unsupported" if declined else "pass"), result
    notes = {r.package: r.note for r in reversed(report.results) if r.note}
    kernels = {"linear": "QGemm", "conv1d": "QLinearConv", "conv2d": "QLinearConv"}
    kernels |= {op: f"QLinear{op.title()}" for op in ("add", "mul", "sigmoid")}
    assert notes == {
        f"{op}_int8": f"integer kernel {kernels[op]}"
        if op in kernels
        else f"Q/DQ around a float {op}"
        for op in [*OPS, "linear"]
    }


ON_HASWELL = """
import sys
from safetensors.numpy import save_file
from opgauge.engines.onnxruntime import OnnxRuntimeEngine
from opgauge.package import Package

for path in sys.argv[1:]:
    package, outputs = Package(path), {}
    golden = package.sample_set("golden")
    for name in ("saturating_pairs_f32", "real_zero_f32", "quarter_4_f32"):
        [call] = golden.calls_of(name)
        kernel = OnnxRuntimeEngine().load(package.method(name))
        [outputs[call.output_keys[0]]] = kernel(*call.inputs)
    save_file(outputs, f"{package.name}.safetensors")
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it emulates this interpreter's CPU")
def test_onnxruntime_saturates_on_a_cpu_with_avx2_and_no_vnni(paths, tmp_path, cli):
    qemu = shutil.which("qemu-x86_64") or missing("qemu-user")
    packages = [paths["linear_int8"], paths["conv2d_int8"]]
    command = [qemu, "-cpu", "Haswell", sys.executable, "-c", ON_HASWELL, *packages]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert cli("check", *packages, "--outputs", ".", "--json", "r.json").returncode == 1
    results = json.loads((tmp_path / "r.json").read_text())["results"]
    found = {
        (r["method"], r["verdict"], *(cause["id"] for cause in r["causes"]))
        for r in results
        if r["verdict"] != "unsupported"
    }
    assert found == {
        ("saturating_pairs_f32", "fail", "int16-saturation"),
        ("real_zero_f32", "fail", "int16-saturation"),
        ("quarter_4_f32", "pass"),
    }


def test_a_clamp_that_ends_a_step_too_low_is_not_taken_for_a_gain(recorded):
    low_clamp = edited(lambda y: np.minimum(y, np.float32(6 - 1 / 16)))
    results = judge(*recorded(["relu6"], ["int8"]), low_clamp, "quant_min_127_f32".__eq__)
    assert (verdicts(results), named(results)) == ({"fail"}, set())


def test_a_huge_fill_in_scattered_places_is_unwritten(paths):
    poison = np.frombuffer(b"\xef\xbe\xad\xde", np.float32)[0]
    idle = edited(lambda y: np.where(np.arange(y.size).reshape(y.shape) // 16 % 3 == 1, poison, y))
    results = judge(paths["tanh_float"], idle, "off_grid_f32".__eq__)
    assert named(results) == {"unwritten"}


def test_columns_of_a_huge_fill_are_not_taken_for_a_bias(recorded):
    idle = edited(lambda y: np.where(np.arange(y.shape[-1]) // 16 % 3 == 1, np.float32(-6e18), y))
    results = judge(*recorded(["linear"], ["float"]), idle, "outlier_channel_f32".__eq__)
    assert named(results) == {"unwritten"}
