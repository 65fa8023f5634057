"""A fixed sample of ExecuTorch's operator suite. `make suite` records all of it."""

import subprocess
import sys

import numpy as np
import pytest
import torch

import opgauge
from opgauge.catalog import suite
from opgauge.judge.observation import Observation
from opgauge.package import Package
from opgauge.package.dtypes import F32
from opgauge.torch_bridge import to_torch
from tests.support import invariants

SAMPLE = ["argmax", "avgpool3d", "index_put", "linear", "lstm", "maxpool2d", "relu", "split"]
SELECTION = {"ops": SAMPLE, "schemes": ["float"], "cases": ["suite_*", "small"], "suite": True}


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    return {r.op: r for r in opgauge.generate(tmp_path_factory.mktemp("suite"), **SELECTION)}


def test_nearly_every_module_has_a_model_that_runs():
    assert len(suite.modules()) >= 80
    assert sum(bool(suite.collect(op).cases) for op in suite.modules()) >= 75


def test_what_can_not_be_recorded_is_listed_and_stops_nothing(sample):
    assert {recording.status for recording in sample.values()} == {"recorded"}
    assert "fails in eager PyTorch" in sample["linear"].skipped["suite_dtype_0"]
    assert "the test skips itself: In place" in sample["relu"].skipped["suite_f32_inplace"]
    assert "not implemented for 'Half'" in sample["avgpool3d"].skipped["suite_dtype_0_f16"]
    assert "suite_dtype_0_f32" in Package(sample["avgpool3d"].path).methods


def test_a_module_adds_to_the_catalogs_op_of_its_name(sample):
    assert {"small_f16", "suite_feature_sizes_0_bf16"} <= {*Package(sample["linear"].path).methods}


def test_an_op_of_the_suite_needs_the_flag(tmp_path):
    with pytest.raises(opgauge.UsageError, match=r"argmax is an op of .* pass --suite"):
        opgauge.generate(tmp_path, ops="argmax")


def test_an_up_to_date_suite_needs_no_torch_and_lists_the_same(sample):
    script = (
        "import sys, subprocess, opgauge; subprocess.Popen = None;"
        f"made = opgauge.generate({str(sample['relu'].path.parent)!r}, **{SELECTION!r});"
        "print({r.status for r in made}, sum(len(r.skipped) for r in made), 'torch' in sys.modules)"
    )
    skipped = sum(len(recording.skipped) for recording in sample.values())
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.strip() == f"{{'up-to-date'}} {skipped} False"


def test_executorch_validates_the_packages(sample):
    from executorch.backends.native.serialization import graph_serialize
    from executorch.exir._serialize._ptn import read_ptn

    for op in ("index_put", "lstm", "maxpool2d", "split"):
        blob, constants = read_ptn(str(sample[op].path))
        graph_serialize.validate_program(graph_serialize.deserialize_program(blob), set(constants))


@pytest.mark.parametrize("op", ["convtranspose2d", "split", "transpose"])
def test_a_graph_is_that_of_to_native(op, tmp_path):
    from executorch.exir.native import to_native

    def plain(path):
        package = Package(path)
        nodes = package.method(package.methods[0]).graph.nodes
        return [
            (
                node.op,
                [out.kind for out in node.outputs],
                [(key, "ref" if hasattr(v, "name") else v) for key, v in node.args.items()],
            )
            for node in nodes
        ]

    case = suite.collect(op).cases[0]
    [ours] = opgauge.generate(tmp_path, sources=case, schemes="float", dtypes="f32")
    example = case.build(np.random.default_rng(0), F32)
    program = torch.export.export(example.model, tuple(map(to_torch, example.samples[0])))
    to_native(program).save(str(tmp_path / "theirs.ptn"))
    assert plain(ours.path) == plain(tmp_path / "theirs.ptn")


def test_the_sample_has_the_bound_rule_and_keeps_both_invariants(sample):
    for recording in sample.values():
        package = Package(recording.path)
        names = list(enumerate(package.methods))
        for number, name in names[:1] if recording.op == "lstm" else names[:: 1 + len(names) // 4]:
            observation = Observation.of(package, name, [])
            assert invariants.verdict_on(observation, observation.golden).rule == "bound"
            assert invariants.on_recorded(package, name, number)[0] == []


def test_no_wrong_output_passes_where_golden_and_precise_disagree(tmp_path):
    ops = ["embedding_bag", "round"]
    for recording in opgauge.generate(tmp_path, ops=ops, schemes=["float"], suite=True):
        package = Package(recording.path)
        for number, name in enumerate(package.methods):
            assert invariants.on_recorded(package, name, number, ["zeros", "halved"])[0] == []
