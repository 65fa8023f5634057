"""The baseline of `benchmarks.record`: the same packages, made the plain way.

A spawned process for each package, and `torch.export` and `to_native` for each method.
Arguments: the folder, the number of jobs, and modules of the suite, or none for `linear`.
"""

import json
import sys
import zipfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks.measure import CASES
from opgauge.catalog import ops, schemes, suite
from opgauge.package.dtypes import METHOD_DTYPES
from tests.support.kernels.linear import SCHEMES


def record(folder: Path, op: str, scheme_name: str, from_suite: bool) -> None:
    import safetensors.torch
    import torch
    from executorch.exir.native import to_native

    from opgauge.record.trace import outputs_of
    from opgauge.torch_bridge import to_torch

    class Named(torch.nn.Module):
        """`to_native` wants the weights of each method under names of their own."""

        def __init__(self, name: str, model: torch.nn.Module) -> None:
            super().__init__()
            self.name = name
            self.add_module(name, model)

        def forward(self, *inputs):
            return getattr(self, self.name)(*inputs)

    def cast(tensors, dtype):
        return [x.to(dtype) if x.is_floating_point() else x for x in tensors]

    torch.set_num_threads(1)
    scheme, programs, calls = schemes()[scheme_name], {}, []
    cases = suite.collect(op).cases if from_suite else ops()[op].cases()
    for case in (case for case in cases if from_suite or case.name in CASES):
        for suffix in case.dtypes or METHOD_DTYPES:
            name = f"{case.name}_{suffix}"
            example = case.build(np.random.default_rng(0), METHOD_DTYPES[suffix])
            samples = [list(map(to_torch, sample)) for sample in example.samples]
            model = scheme.quantize(example.model.eval(), samples)
            exact = scheme.decode(model)
            with torch.no_grad():
                for inputs in samples:
                    precise = cast(outputs_of(exact(*cast(inputs, torch.float64))), torch.float32)
                    calls.append((name, inputs, outputs_of(model(*inputs)), precise))
            programs[name] = torch.export.export(Named(name, model), tuple(samples[0]))
    path = folder / f"{op}_{scheme_name}.ptn"
    to_native(programs).save(str(path))
    with zipfile.ZipFile(path, "a") as archive:
        for column, set_name in enumerate(("golden", "precise")):
            index, tensors = [], {}
            for number, (name, inputs, *outputs) in enumerate(calls):
                call = {"method": name}
                for side, values in (("in", inputs), ("out", outputs[column])):
                    keys = [f"samples[{number}].calls[0].{side}[{k}]" for k in range(len(values))]
                    call[side] = keys
                    tensors.update(zip(keys, (x.contiguous().clone() for x in values), strict=True))
                index.append({"calls": [call]})
            text = json.dumps({"version": "1.0", "samples": index})
            archive.writestr(f"samples/{set_name}/index.json", text)
            archive.writestr(
                f"samples/{set_name}/data.safetensors", safetensors.torch.save(tensors)
            )


if __name__ == "__main__":
    out, jobs, modules = Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]
    tasks = [(module, "float", True) for module in modules]
    tasks = tasks or [("linear", scheme, False) for scheme in SCHEMES]
    with ProcessPoolExecutor(jobs, get_context("spawn"), max_tasks_per_child=1) as pool:
        for future in [pool.submit(record, out, *task) for task in tasks]:
            future.result()
