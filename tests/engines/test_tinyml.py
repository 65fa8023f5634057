"""The ops of a TinyML network, and whole ones, on TFLite's kernels and on our own."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch

import opgauge
from opgauge.engines import Unsupported
from opgauge.lowering import CortexMBuild, HostBuild, emit_c, lower_quantized_int8, quantize_int8
from opgauge.lowering.int8.aten import QUANTIZE
from opgauge.package import Package
from opgauge.record.trace import trace
from tests.support.built_in import engine
from tests.support.helpers import judge, through, verdicts
from tests.support.int8_models import need_compiler, need_cortex_m

ROOT = Path(__file__).parents[2]
OPS = ["softmax", "avg_pool2d", "max_pool2d", "mean", "relu6"]


def passes(words, path, keep=lambda name: True, **options):
    """The notes of the methods that the engine takes, all of which must pass."""
    package, notes = Package(path), {}
    for name in filter(keep, package.methods):
        try:
            notes[name] = getattr(engine(words).load(package.method(name)), "note", None)
        except Unsupported:
            assert "dilated" in name
    results = judge(path, through(engine(words)), notes.__contains__, **options)
    assert verdicts(results) == {"pass"}, path.name
    return notes


@pytest.mark.parametrize(
    ("words", "arithmetic"), [("tflite-micro",) * 2, ("litert kernels=reference", "tflite")]
)
def test_tflites_integer_kernels_pass_under_their_arithmetic(recorded, words, arithmetic):
    paths = recorded(OPS, ["int8"]) + recorded([*OPS, "conv1d", "add", "tanh"], ["int16x8"])
    in_float = set()
    for path in paths:
        notes = passes(words, path, arithmetic=opgauge.arithmetic(arithmetic))
        in_float |= {name[:-4] for name, note in notes.items() if "Q/DQ" in note}
    # TFLite has no operator that divides as these do, or that clamps codes anywhere.
    assert {name for name in in_float if not re.match("ceil_mode|divisor", name)} == {
        *("rescaled", "then_view_permute_clamp")
    }


@pytest.mark.parametrize(
    ("op", "case", "kernel"),
    [
        ("softmax", "middle_axis", "QLinearSoftmax"),
        ("avg_pool2d", "padded", "QLinearAveragePool"),
        ("max_pool2d", "dilated_padded", "MaxPool"),
        ("mean", "spatial", "QLinearGlobalAveragePool"),
    ],
)
def test_onnxruntime_runs_an_integer_kernel(recorded, op, case, kernel):
    notes = passes("onnxruntime", *recorded([op], ["int8"]), f"{case}_f32".__eq__)
    assert list(notes.values()) == [f"integer kernel {kernel}"]


def test_our_int16_kernels_pass(recorded):
    cases = ("wide_sums", "thousand_classes", "whole_image", "out_of_range", "after_conv")
    for path in recorded(["conv1d", "softmax", "avg_pool2d", "add", "mul", "relu6"], ["int16x8"]):
        assert passes("int8", path, lambda name: name[:-4] in cases)


@pytest.fixture(scope="module")
def networks():
    """Of each MLPerf Tiny architecture: the quantized graph, its kernels, and two inputs."""
    example, made = runpy.run_path(str(ROOT / "examples/cortex_m/mlperf_tiny.py")), {}
    for name in example["NETWORKS"]:
        with torch.random.fork_rng():
            model, batch = example["network"](name)
        quantized = quantize_int8(model, [(batch,)], tflite_scales=True)
        made[name] = quantized, lower_quantized_int8(quantized, (batch[:1],)), batch[:2].split(1)
    return made


def test_mlperf_tiny_gives_the_same_codes_on_the_cortex_m_as_on_the_host(networks):
    need_compiler()
    need_cortex_m()
    programs = [emit_c(lowered, name) for name, (_, lowered, _) in networks.items()]
    assert ["og_int8_softmax(" in program.source for program in programs] == [True] * 3 + [False]
    with HostBuild(*programs) as host, CortexMBuild(*programs) as device:
        for program, (_, lowered, inputs) in zip(programs, networks.values(), strict=True):
            expected = [lowered(x).numpy().tobytes() for x in inputs]
            assert expected[0] != expected[1]
            for build in (host, device):
                assert [build.run(program, x)[0].tobytes() for x in inputs] == expected


def layer_by_layer(quantized, x):
    """A graph of the same layers, each with inputs and an output of its own; and those inputs.

    End to end, a code that rounds the other way would spread, and soon nothing could be compared.
    """
    runner = torch.fx.Interpreter(quantized, garbage_collect_values=False)
    runner.run(x)
    graph, copies, inputs, outputs = torch.fx.Graph(), {}, [], []
    made = quantized.graph.find_nodes(op="call_function", target=QUANTIZE)
    for node in made[:-1]:
        copies[node] = graph.placeholder(f"codes{len(inputs)}")
        inputs.append(runner.env[node].contiguous())
    for node in quantized.graph.nodes:
        if node in made[1:]:
            outputs.append(graph.node_copy(node, copies.get))
        elif node.op not in ("placeholder", "output") and node not in (made[0], made[-1].next):
            copies[node] = graph.node_copy(node, copies.get)
    graph.output(tuple(outputs))
    return torch.fx.GraphModule(quantized, graph), inputs


def test_in_every_layer_of_mlperf_tiny_tflite_micro_is_within_one_code_of_us(networks):
    """It rounds twice, and takes halves away from zero."""
    for name, (quantized, _, (x, _)) in networks.items():
        layers, inputs = layer_by_layer(quantized, x)
        ours = lower_quantized_int8(layers, inputs)(*inputs)
        kernel = engine("tflite-micro").load(trace(name, layers, inputs, {}).method)
        assert "Q/DQ" not in kernel.note
        pairs = zip(kernel(*(codes.numpy() for codes in inputs)), ours, strict=True)
        gaps = np.concatenate([np.abs(a - b.int().numpy()).ravel() for a, b in pairs])
        assert gaps.max() <= 1, name
        assert gaps.mean() < 0.01, name
