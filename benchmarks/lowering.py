"""CPU time to lower a method for ExecuTorch: the plain way, opgauge's way, and from the cache.

Run with: python -m benchmarks.lowering
"""

import os
import tempfile
import time
from pathlib import Path

import torch

import opgauge
from opgauge.engines.executorch import lowering
from opgauge.engines.executorch.cache import ProgramCache, fetch, store
from opgauge.engines.helpers.torch_program import example_inputs, rebuild
from opgauge.package import Package

OPS = ("linear", "conv2d", "tanh", "add")


def cpu_seconds(function, methods):
    start = time.process_time()
    results = [function(method) for method in methods]
    return results, (time.process_time() - start) / len(methods)


def measure(methods, xnnpack):
    def plain(method):
        program = torch.export.export(rebuild(method), example_inputs(method))
        return lowering.lower_exported(program, xnnpack, bf16=False)

    lowering.warm_up(xnnpack)
    cache = ProgramCache({"xnnpack": xnnpack})
    quick, ours = cpu_seconds(lambda method: lowering.lower(method, xnnpack, False), methods)
    slow, theirs = cpu_seconds(plain, methods)
    for method, lowered in zip(methods, quick, strict=True):
        store(cache.entry(method), lowered)
    _, cached = cpu_seconds(lambda method: fetch(cache.entry(method)), methods)
    same = sum(a == b for a, b in zip(quick, slow, strict=True))
    name = "xnnpack" if xnnpack else "portable"
    print(f"| `{name}` | {theirs:.2f} | {ours:.2f} | {cached:.4f} | {same} of {len(methods)} |")


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.environ["OPGAUGE_CACHE"] = folder
        recordings = opgauge.generate(Path(folder), ops=OPS, schemes=["float"], dtypes=["f32"])
        packages = [Package(recording.path) for recording in recordings]
        methods = [package.method(name) for package in packages for name in package.methods[:2]]
        print("| CPU seconds a method | Plain | opgauge | Cached | Programs identical |")
        print("| --- | --- | --- | --- | --- |")
        for xnnpack in (False, True):
            measure(methods, xnnpack)


if __name__ == "__main__":
    main()
