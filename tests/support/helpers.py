"""Small packages and outputs for tests."""

import json
import zipfile
from pathlib import Path

import numpy as np

from opgauge.judge.observation import calls_of
from opgauge.package import (
    Call,
    Constant,
    Graph,
    Method,
    Node,
    Output,
    Package,
    Ref,
    SampleSet,
    TensorSpec,
    write_package,
)
from opgauge.verdicts import judge_package


def spec(array):
    return TensorSpec(array.dtype, array.shape, tuple(range(array.ndim)))


def linear_package(path, x, weight, name="forward", op="aten.linear.default"):
    """A float linear without a bias, with one sample."""
    exact = x.astype(float) @ weight.astype(float).T
    golden = exact.astype(x.dtype)
    node = Node("y", op, {"input": Ref("x"), "weight": Ref("w"), "bias": None}, (Output("y"),))
    graph = Graph((node,), ("x",), ("y",), {"x": spec(x), "y": spec(golden)})
    method = Method(name, graph, {"w": Constant("w", spec(weight))}, data={"w": weight})
    sets = {
        "golden": SampleSet([[Call(name, [x], [golden])]]),
        "precise": SampleSet([[Call(name, [x], [exact.astype(np.float32)])]]),
    }
    write_package(path, [method], sets)
    return Path(path)


def tiny_package(path, **options):
    rng = np.random.default_rng(0)
    x, weight = rng.standard_normal((2, 8, 16), np.float32)
    return linear_package(path, x, weight, **options)


def rewrite(source, target, compression=zipfile.ZIP_STORED, **edits):
    """A copy of a package. Each edit takes a member's bytes, and returns new ones or None."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w", compression) as new:
        for name in old.namelist():
            data = edits.get(name, lambda same: same)(old.read(name))
            if data is not None:
                new.writestr(name, data)
    return target


def judge(path, outputs_of, keep=lambda name: True, **options):
    """Results by method, for the outputs that `outputs_of(method, golden calls)` gives."""
    package = Package(path)
    outcomes = {
        name: outputs_of(package.method(name), calls_of(package, "golden", name))
        for name in filter(keep, package.methods)
    }
    return {r.method: r for r in judge_package("test", package, outcomes, **options)}


def through(kernel):
    """`outputs_of` for an engine."""

    def outputs_of(method, calls):
        run = kernel.load(method)
        results = (run(*call.inputs) for call in calls)
        return [list(y) if isinstance(y, list | tuple) else [y] for y in results]

    return outputs_of


def edited(change):
    """`outputs_of` that applies `change` to each of golden's outputs."""
    return lambda method, calls: [
        [np.asarray(change(y.copy())).astype(y.dtype) for y in call.outputs] for call in calls
    ]


def named(results):
    return {cause.id for result in results.values() for cause in result.causes}


def verdicts(results):
    return {result.verdict for result in results.values()}


def results_in(path):
    return {r["method"]: r for r in json.loads(Path(path).read_text())["results"]}
