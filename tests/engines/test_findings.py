"""Each bug and design of docs/findings.md, and a fixed sample of the catalog and of the suite.

An ExecuTorch worker takes ten seconds to import, so all these tests share one for each engine.
"""

import re
import shlex
import signal
import subprocess
import sys
import tomllib
from dataclasses import replace
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from pkgutil import iter_modules

import numpy as np
import pytest

import opgauge
from benchmarks import known_findings
from opgauge.engines.reference import ReferenceEngine
from opgauge.engines.running.isolated import IsolatedEngine
from opgauge.errors import MissingDependencyError
from opgauge.judge.observation import NoOutputs
from opgauge.package import Call, Dim, Package, SampleSet, write_package
from opgauge.verdicts import judge_package
from tests.support import bugs
from tests.support.bugs.building import method_of
from tests.support.helpers import tiny_package
from tests.support.manual import text_of
from tests.support.prerequisites import missing
from tests.support.processors import processor_kind

PAGE = text_of("findings.md")
# | `engine/name` | What happens | Smallest case | Right | Got | Seen on |
BUGS = re.findall(r"^\| `([\w-]+/[\w-]+)` \| .* \| (.*) \| (.*) \| (.*) \|$", PAGE, re.M)
DESIGNS = tomllib.loads((Path(__file__).parents[1] / "support/designs.toml").read_text())["design"]
CASES = {
    name: case
    for module in iter_modules(bugs.__path__)
    for name, case in getattr(import_module(f"{bugs.__name__}.{module.name}"), "CASES", {}).items()
}

ENGINES = ["xnnpack", "portable", "onnxruntime"]
# By package and method, the verdict of each engine in turn.
P, U = "pass", "unsupported"
SAMPLE = {
    ("linear_int8", "small_f32"): [P, P, P],
    ("linear_float", "k1_bf16"): [U, P, U],
    ("embedding_int4wo_g32", "decode_f32"): [U, P, P],
    ("maxpool2d_float", "suite_dtype_0_f32"): [P, P, P],
    ("argmax_float", "suite_dtype_0_f32"): [U, P, P],
    ("avgpool3d_float", "suite_dtype_0_f32"): [U, U, P],
    ("dynamic", "forward"): [P, P, P],
}


def require_processor(seen_on):
    """An engine picks its kernels by the processor, so a row holds only where it was seen."""
    if seen_on != "any" and processor_kind() not in seen_on.split(", "):
        pytest.skip(f"it was seen on {seen_on}, and this processor is of another kind")


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """What an engine gives for some methods of a package."""
    started = {}

    def outcomes(engine, package, methods, *options):
        if (key := (engine, *options)) not in started:
            try:
                started[key] = IsolatedEngine(
                    engine, dict(o.split("=") for o in options), 300, False
                )
            except MissingDependencyError:
                missing(f"the extra of the engine {engine}")
        scratch = tmp_path_factory.mktemp("outputs") / "spool"
        return started[key].outcomes(package, methods, scratch, lambda: None)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPGAUGE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield outcomes
    for engine in started.values():
        engine.close()


def shows(cell, outcome):
    """A cell lists values to five digits, or has words for a method that gave none."""
    cell = dict(re.findall(r"(\w+): ([^;]+)", cell)).get(processor_kind(), cell)
    if isinstance(outcome, NoOutputs):
        words = ("An abort", "A crash") if "crashed" in outcome.reason else ("An exception",)
        return outcome.verdict == "error" and cell in words
    [[y]] = outcome
    if cell.startswith("Shape"):
        return cell == f"Shape {list(y.shape)}"
    values = np.array(cell.split(", "), float)
    return np.allclose(y.astype(float).ravel(), values, rtol=1e-4, atol=0, equal_nan=True)


def test_every_row_of_the_page_is_read():
    assert len(BUGS) == len(re.findall(r"^\| `", PAGE, re.M))
    tested_apart = {"torch/int8pack-tail", "torch/int8pack-crash", "openvino/empty-sum"}
    assert {name for name, *_ in BUGS} == CASES.keys() | tested_apart
    assert known_findings.BUGS.keys() <= {name for name, *_ in BUGS}


@pytest.mark.parametrize("row", [row for row in BUGS if row[0] in CASES], ids=lambda row: row[0])
def test_the_smallest_case_of_a_bug_gives_the_values_on_the_page(outcomes, tmp_path, row):
    name, right, got, seen_on = row
    method, inputs = method_of(CASES[name])
    exact = ReferenceEngine().load(method)(*inputs)
    assert shows(right, [exact]), exact
    require_processor(seen_on)
    samples = SampleSet([[Call(method.name, inputs, exact)]])
    write_package(tmp_path / "bug.ptn", [method], {"golden": samples, "precise": samples})
    outcome = outcomes(name.split("/")[0], Package(tmp_path / "bug.ptn"), [method.name])[
        method.name
    ]
    assert shows(got, outcome), outcome


INT8PACK = """
import torch
x, w = torch.ones(64, dtype=torch.bfloat16), torch.ones(64, dtype=torch.int8)
for m, n, k in (1, 1, 1), (2, 4, 9):
    y = torch._weight_int8pack_mm(x[: m * k].view(m, k), w[: n * k].view(n, k), x[:n])
    print(y[0, 0].item(), flush=True)
"""


def test_the_int8_kernel_of_torch_reads_past_a_row_and_then_crashes():
    """No package can say what lies behind its tensors, so this calls the kernel itself."""
    require_processor("AVX2, BF16")
    done = subprocess.run([sys.executable, "-c", INT8PACK], capture_output=True, text=True)
    lanes = 8 if processor_kind() == "AVX2" else 16
    assert (done.stdout, done.returncode) == (f"{lanes}.0\n", -signal.SIGSEGV)


def test_openvino_leaves_a_sum_of_no_terms_unwritten():
    """No package can say what an output held before, so this makes the request itself."""
    require_processor("AVX2, BF16")
    if find_spec("openvino") is None:
        missing("the extra of the engine openvino")
    import_module("opgauge.engines.openvino")  # which keeps its telemetry from loading
    ov, nothing = import_module("openvino"), np.ones((1, 0), np.float32)
    x = ov.opset14.parameter([1, 0], ov.Type.f32)
    model = ov.Model([ov.opset14.matmul(x, ov.opset14.constant(nothing), False, True)], [x])
    request = ov.Core().compile_model(model, "CPU").create_infer_request()
    request.output_tensors[0].data[:] = 7
    request.infer([nothing])
    assert request.output_tensors[0].data.tolist() == [[7]]


def test_each_engines_section_names_the_causes_of_its_designs():
    for design in DESIGNS:
        engine = re.search(r"--engine (\S+)", design["command"])[1]
        (section,) = [text for text in PAGE.split("\n## ") if f"\n| `{engine}/" in text]
        assert "cause" not in design or f"`{design['cause']}`" in section, design


@pytest.mark.parametrize("design", DESIGNS, ids=lambda design: design["command"])
def test_a_command_shows_its_verdict(outcomes, recorded, design):
    verdict, cause = design["verdict"], design.get("cause")
    require_processor(design["seen_on"])
    words = shlex.split(design["command"].removeprefix("opgauge run "))
    pairs = list(zip(words[::2], words[1::2], strict=True))
    given, options = dict(pairs), [value for key, value in pairs if key == "--engine-option"]
    package = Package(*recorded([given["--ops"]], [given["--schemes"]]))
    found = outcomes(given["--engine"], package, given["--methods"].split(","), *options)
    results = judge_package("test", package, found)
    assert {result.verdict for result in results} == {verdict}
    assert not cause or {",".join(result.cause_ids) for result in results} == {cause}


def dynamic_package(path):
    method = Package(tiny_package(path.with_name("fixed.ptn"))).method("forward")
    specs = {k: replace(s, shape=(Dim(1, 8), s.shape[1])) for k, s in method.graph.specs.items()}
    x, weight = np.linspace(-1, 1, 8 * 16, dtype=np.float32).reshape(8, 16), method.constant("w")
    calls = [Call("forward", [x[:rows]], [x[:rows] @ weight.T]) for rows in (3, 8, 1)]
    method = replace(method, graph=replace(method.graph, specs=specs))
    write_package(path, [method], dict.fromkeys(["golden", "precise"], SampleSet([calls])))
    return path


@pytest.fixture(scope="module")
def sources(tmp_path_factory, recorded):
    folder = tmp_path_factory.mktemp("suite")
    ops = ["maxpool2d", "argmax", "avgpool3d"]
    opgauge.generate(folder, ops=ops, suite=True, cases=["suite_dtype_0"], dtypes=["f32"])
    dynamic_package(folder / "dynamic.ptn")
    paths = [*folder.glob("*.ptn"), *recorded(["linear"], ["int8", "float"])]
    return {path.stem: path for path in [*paths, *recorded(["embedding"], ["int4wo_g32"])]}


@pytest.fixture(scope="module")
def result(outcomes, sources):
    @cache
    def result(engine, stem, method):
        package = Package(sources[stem])
        options = ["x64quantprecision=true"] if engine == "onnxruntime" else []
        [judged] = judge_package(engine, package, outcomes(engine, package, [method], *options))
        return judged

    return result


@pytest.mark.parametrize("key", SAMPLE, ids="-".join)
def test_a_sample_gets_its_verdicts(result, key):
    assert [result(engine, *key).verdict for engine in ENGINES] == SAMPLE[key]


def test_a_declined_method_says_why(result):
    suite = "suite_dtype_0_f32"
    assert "argmax to portable kernels" in result("xnnpack", "argmax_float", suite).message
    assert "no kernel for aten::avg_pool3d" in result("portable", "avgpool3d_float", suite).message


def test_torch_runs_the_sample(sources):
    paths = [
        sources[package] for package, method in SAMPLE if method.startswith(("suite", "forward"))
    ]
    assert opgauge.check(paths, engine="torch").passed(strict=True)
