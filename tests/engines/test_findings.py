"""The commands of docs/findings.md, and a fixed sample of the catalog and of the suite.

An ExecuTorch worker takes ten seconds to import, so each engine gets all its methods at once.
"""

import re
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import opgauge
from opgauge.engines.running.host import describe_cpu
from opgauge.package import Call, Dim, Package, SampleSet, write_package
from tests.support.helpers import tiny_package

PAGE = Path(__file__).parents[2] / "docs" / "findings.md"
ROWS = re.findall(r"^\| `(\w+)`(?: `(\S+)`)? \| .* `opgauge run (.*)` \|$", PAGE.read_text(), re.M)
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


def options_of(arguments):
    words = shlex.split(arguments)
    return dict(zip((word.removeprefix("--") for word in words[::2]), words[1::2], strict=True))


def dynamic_package(path):
    method = Package(tiny_package(path.with_name("fixed.ptn"))).method("forward")
    specs = {k: replace(s, shape=(Dim(1, 8), s.shape[1])) for k, s in method.graph.specs.items()}
    x, weight = np.linspace(-1, 1, 8 * 16, dtype=np.float32).reshape(8, 16), method.constant("w")
    calls = [Call("forward", [x[:rows]], [x[:rows] @ weight.T]) for rows in (3, 8, 1)]
    method = replace(method, graph=replace(method.graph, specs=specs))
    write_package(path, [method], dict.fromkeys(["golden", "precise"], SampleSet([calls])))
    return path


def excerpt(source, names, folder):
    """A copy with only some methods, as `methods` would select a name in every package."""
    package = Package(source)
    sets = {
        name: SampleSet([samples[i] for method in names for i in samples.samples_of[method]])
        for name, samples in ((name, package.sample_set(name)) for name in ("golden", "precise"))
    }
    write_package(folder / source.name, list(map(package.method, names)), sets)


@pytest.fixture(scope="module")
def sources(tmp_path_factory, recorded):
    folder = tmp_path_factory.mktemp("suite")
    ops = ["maxpool2d", "argmax", "avgpool3d"]
    opgauge.generate(folder, ops=ops, suite=True, cases=["suite_dtype_0"], dtypes=["f32"])
    dynamic_package(folder / "dynamic.ptn")
    commands = [options_of(arguments) for _, _, arguments in ROWS]
    pairs = {(c["ops"], c["schemes"]) for c in commands}
    pairs |= {("linear", "int8"), ("linear", "float"), ("embedding", "int4wo_g32")}
    paths = list(folder.glob("*.ptn"))
    for scheme in {scheme for _, scheme in pairs}:
        paths += recorded([op for op, other in pairs if other == scheme], [scheme])
    return {path.stem: path for path in paths}


@pytest.fixture(scope="module")
def results(sources, tmp_path_factory):
    found = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPGAUGE_CACHE", str(tmp_path_factory.mktemp("cache")))
        for engine in ENGINES:
            wanted = {package: [method] for package, method in SAMPLE}
            for c in (options_of(arguments) for _, _, arguments in ROWS):
                if c["engine"] == engine:
                    names = wanted.setdefault(f"{c['ops']}_{c['schemes']}", [])
                    names += c["methods"].split(",")
            folder = tmp_path_factory.mktemp(engine)
            for package, names in wanted.items():
                excerpt(sources[package], names, folder)
            # Without VNNI, ONNX Runtime's int8 linear saturates; test_graph_causes.py shows that.
            allow = ["int16-saturation"] if engine == "onnxruntime" else []
            report = opgauge.check(folder, engine=engine, allow=allow, timeout=300)
            found |= {(engine, r.package, r.method): r for r in report.results}
    return found


def test_every_row_of_the_page_is_read():
    assert len(ROWS) == len(re.findall(r"^\| `", PAGE.read_text(), re.M)) > 0


@pytest.mark.parametrize(("verdict", "cause", "arguments"), ROWS, ids=[row[2] for row in ROWS])
def test_a_command_shows_its_finding(results, sources, verdict, cause, arguments):
    command = options_of(arguments)
    package, methods = f"{command['ops']}_{command['schemes']}", command["methods"].split(",")
    features = describe_cpu()["cpu_features"].split()
    if command["engine"] != "portable" and (
        "avx512_vnni" not in features or "avx512_fp16" in features
    ):
        pytest.skip("the page describes the kernels of another kind of processor")
    shown = [results[command["engine"], package, method] for method in methods]
    if "engine-option" in command:
        options = dict([command["engine-option"].split("=")])
        shown = opgauge.check(
            sources[package], engine=command["engine"], methods=methods, engine_options=options
        ).results
    assert {(r.verdict, ",".join(c.id for c in r.causes)) for r in shown} == {(verdict, cause)}


@pytest.mark.parametrize("key", SAMPLE, ids="-".join)
def test_a_sample_gets_its_verdicts(results, key):
    assert [results[engine, *key].verdict for engine in ENGINES] == SAMPLE[key]


def test_a_declined_method_says_why(results):
    suite = "suite_dtype_0_f32"
    assert "argmax to portable kernels" in results["xnnpack", "argmax_float", suite].message
    assert "no kernel for aten::avg_pool3d" in results["portable", "avgpool3d_float", suite].message


def test_torch_runs_the_sample(sources):
    paths = [
        sources[package] for package, method in SAMPLE if method.startswith(("suite", "forward"))
    ]
    assert opgauge.check(paths, engine="torch").passed(strict=True)
