"""What the tests of exports, commands and the C header share."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np

from opgauge.engines.running.stored import StoredOutputs
from opgauge.exporting import include_dir
from opgauge.package import (
    Call,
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
from tests.support.prerequisites import missing

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/c_engine"
STRICT_C = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Werror"]
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


def need(program, debian_package):
    if shutil.which(program) is None:
        missing(debian_package)


def compile_c(program, *arguments):
    need("gcc", "gcc")
    subprocess.run(["gcc", *STRICT_C, f"-I{include_dir()}", *arguments, "-o", program], check=True)
    return program


def one_node(name, x, y, op="aten.neg.default", value="x", **args):
    node = Node("y", op, {"self": Ref(value), **args}, (Output("y"),))
    specs = {value: TensorSpec(x.dtype, x.shape), "y": TensorSpec(y.dtype, y.shape)}
    return Method(name, Graph((node,), (value,), ("y",), specs))


def save(path, methods, samples):
    write_package(path, methods, dict.fromkeys(["golden", "precise"], SampleSet(samples)))
    return Path(path)


def negations(path, names=("a", "b", "c"), dtype=np.float32, seed=0):
    """A package whose methods each negate a [4, 20] matrix, in two samples."""
    inputs = np.random.default_rng(seed).normal(0, 9, (len(names), 2, 4, 20)).astype(dtype)
    methods = [one_node(name, x, x) for name, (x, _) in zip(names, inputs, strict=True)]
    pairs = zip(names, inputs, strict=True)
    return save(path, methods, [[Call(name, [x], [-x])] for name, both in pairs for x in both])


def manifest_of(folder):
    return json.loads((folder / "manifest.json").read_text())


def read_back(path, folder):
    """For each method of a package, its outputs in `folder` or why there are none."""
    package, scratch = Package(path), folder.with_name(f"{folder.name}.spool")
    return dict(StoredOutputs(folder).outcomes(package, package.methods, scratch, lambda: None))
