"""ExecuTorch is the oracle: it reads what we write, and we read and judge what it writes."""

import copy
import dataclasses
import json
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from executorch.backends.native.serialization.graph_serialize import (
    deserialize_program,
    validate_program,
)
from executorch.exir._serialize._ptn import read_ptn
from executorch.exir.native import to_native
from torchao.quantization import (
    Int8DynamicActivationIntxWeightConfig,
    IntxWeightOnlyConfig,
    MappingType,
    PerGroup,
    quantize_,
)

import opgauge
from opgauge.catalog import ops, schemes
from opgauge.package import Dim, Package
from opgauge.package.dtypes import METHOD_DTYPES
from opgauge.torch_bridge import to_torch, torch_dtype
from tests.support.helpers import edited, judge, named, through, verdicts
from tests.support.kernels.linear import SCHEMES
from tests.support.kernels.linear_tables import FAULTS

STRICT = Path(__file__).parents[3] / "shared/tools/ptn_strict.py"


def test_executorch_reads_and_validates_every_package(recorded):
    paths = recorded()
    assert len(paths) > len(ops())
    for path in paths:
        blob, constants = read_ptn(str(path))
        program = deserialize_program(blob)
        validate_program(program, set(constants))
        assert tuple(method.name for method in program.methods) == Package(path).methods


def test_every_package_keeps_the_rules_of_the_sample_readers(recorded):
    for path in recorded():
        raw, archive = path.read_bytes(), zipfile.ZipFile(path)
        assert archive.testzip() is None
        assert {info.compress_type for info in archive.infolist()} == {zipfile.ZIP_STORED}
        for name in ("golden", "precise"):
            info = archive.getinfo(f"samples/{name}/data.safetensors")
            start = (
                info.header_offset
                + 30
                + sum(struct.unpack_from("<HH", raw, info.header_offset + 26))
            )
            assert (start + 8 + struct.unpack_from("<Q", raw, start)[0]) % 64 == 0
            samples = json.loads(archive.read(f"samples/{name}/index.json"))["samples"]
            keys = {
                f"samples[{i}].calls[{j}].{side}[{k}]": key
                for i, sample in enumerate(samples)
                for j, call in enumerate(sample["calls"])
                for side in ("in", "out")
                for k, key in enumerate(call[side])
            }
            assert list(keys) == list(keys.values())
            assert set(keys) == set(safetensors.torch.load(archive.read(info)))
    if STRICT.exists():  # a fuller checker, where one lies beside the project
        subprocess.run([sys.executable, STRICT, *recorded()], check=True)


def up_to_names(method):
    """The method as plain data, with values and data keys numbered in order of appearance."""
    names = [method.name, *(c.data_key for c in method.constants)]
    names += [
        n for node in method.graph.nodes for n in (node.name, *(o.name for o in node.outputs or []))
    ]
    numbers = {name: i for i, name in enumerate(dict.fromkeys(names))}

    def plain(value, parent=None):
        if dataclasses.is_dataclass(value):
            kind = type(value).__name__
            keep = {"name": value.name} if kind == "NamedArgument" else {}
            return kind, {k: plain(v) for k, v in vars(value).items()} | keep
        if isinstance(value, list):
            return [plain(item) for item in value]
        return numbers.get(value, value) if isinstance(value, str) else value

    return plain(method)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_linear_graphs_and_constants_equal_those_of_to_native(packages, tmp_path, scheme):
    import zlib

    blob, our_constants = read_ptn(str(packages / f"linear_{scheme}.ptn"))
    ours = {method.name: method for method in deserialize_program(blob).methods}
    cases = {case.name: case for case in ops()["linear"].cases()}
    for name, dtype in [("small", "f32"), ("leading_batch_no_bias", "bf16"), ("unbatched", "f16")]:
        rng = np.random.default_rng([0, zlib.crc32(f"linear/{name}".encode())])
        example = cases[name].build(rng, METHOD_DTYPES[dtype])
        inputs = tuple(map(to_torch, example.samples[0]))
        model = torch.nn.Sequential(schemes()[scheme].quantize(example.model, [inputs]))
        to_native(torch.export.export(model, inputs)).save(str(tmp_path / "theirs.ptn"))
        blob, their_constants = read_ptn(str(tmp_path / "theirs.ptn"))
        [theirs], mine = deserialize_program(blob).methods, ours[f"{name}_{dtype}"]
        assert up_to_names(mine) == up_to_names(theirs)
        for a, b in zip(mine.constants, theirs.constants, strict=True):
            assert torch.equal(our_constants[a.data_key], their_constants[b.data_key])


def native_package(path, model, samples, float_model=None, dynamic_shapes=None):
    """A package from to_native, with samples added by safetensors and zipfile alone."""
    program = torch.export.export(
        copy.deepcopy(model), (samples[0][0],), dynamic_shapes=dynamic_shapes
    )
    to_native(program).save(str(path))
    exact = copy.deepcopy(float_model or model).double()
    with zipfile.ZipFile(path, "a") as archive, torch.no_grad():
        for name, module in (("golden", model), ("precise", exact), ("golden-int8_act", model)):
            index, tensors = [], {}
            for i, sample in enumerate(samples):
                fresh, calls = copy.deepcopy(module), []
                for j, x in enumerate(sample):
                    at = f"samples[{i}].calls[{j}]"
                    y = fresh(x.double()).float() if name == "precise" else fresh(x)
                    tensors |= {f"{at}.in[0]": x.clone(), f"{at}.out[0]": y.clone()}
                    calls.append(
                        {"method": "forward", "in": [f"{at}.in[0]"], "out": [f"{at}.out[0]"]}
                    )
                index.append({"calls": calls})
            archive.writestr(
                f"samples/{name}/index.json", json.dumps({"version": "1.0", "samples": index})
            )
            archive.writestr(f"samples/{name}/data.safetensors", safetensors.torch.save(tensors))
    return path


def quantized(model, config):
    model = copy.deepcopy(model)
    quantize_(model, config)
    return model


class Accumulates(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.ones(4))
        self.register_buffer("count", torch.zeros(4), persistent=False)

    def forward(self, x):
        self.total.add_(x)
        self.count.add_(1)
        return self.total * self.count


@pytest.fixture(scope="module")
def foreign(tmp_path_factory):
    folder = tmp_path_factory.mktemp("foreign")
    torch.manual_seed(0)
    dynamic = Int8DynamicActivationIntxWeightConfig(torch.int4, PerGroup(32))
    one = torch.nn.Sequential(torch.nn.Linear(128, 48))
    sample = [torch.randn(m, 128) for m in (8, 2, 16, 8)]
    shapes = [{0: torch.export.Dim("m", min=2, max=16)}]
    native_package(folder / "dynamic.ptn", quantized(one, dynamic), [sample], one, shapes)
    for name, config in {
        "int8": IntxWeightOnlyConfig(torch.int8, PerGroup(64)),
        "asymmetric": IntxWeightOnlyConfig(torch.int4, PerGroup(32), MappingType.ASYMMETRIC),
    }.items():
        native_package(folder / f"{name}.ptn", quantized(one, config), [sample[:1]], one)
    for name, dtype in [
        (f"two_{suffix}", torch_dtype(dtype)) for suffix, dtype in METHOD_DTYPES.items()
    ]:
        two = torch.nn.Sequential(torch.nn.Linear(128, 128), torch.nn.Linear(128, 128)).to(dtype)
        native_package(
            folder / f"{name}.ptn", quantized(two, dynamic), [[sample[0].to(dtype)]], two
        )
    native_package(folder / "no_rows.ptn", one, [[torch.zeros(0, 128)]])
    deep = torch.nn.Sequential(*(torch.nn.Linear(128, 128) for _ in range(4))).bfloat16()
    native_package(folder / "deep.ptn", quantized(deep, dynamic), [[sample[0].bfloat16()]], deep)
    gelu = torch.nn.Sequential(torch.nn.Linear(128, 48), torch.nn.GELU())
    native_package(folder / "gelu.ptn", gelu, [sample[:1]])
    native_package(folder / "stateful.ptn", Accumulates(), [list(torch.randn(3, 4)) for _ in "ab"])
    return folder


def test_the_reader_takes_dynamic_dimensions_aliases_and_extra_sets(foreign):
    package = Package(foreign / "dynamic.ptn")
    graph = package.method("forward").graph
    assert graph.specs[graph.inputs[0]].shape == (Dim(2, 16), 128)
    assert package.sets == ("golden", "precise", "golden-int8_act")
    assert [call.inputs[0].shape[0] for call in package.sample_set("golden")[0]] == [8, 2, 16, 8]
    assert "aliases.json" in zipfile.ZipFile(foreign / "two_f32.ptn").namelist()
    data = Package(foreign / "two_f32.ptn").method("forward").data
    for key, tensor in read_ptn(str(foreign / "two_f32.ptn"))[1].items():
        np.testing.assert_array_equal(data[key], tensor.numpy())


def test_engines_are_judged_on_packages_that_to_native_made(foreign):
    report = opgauge.check(foreign, engine=["torch", "reference", "onnxruntime"])
    got = {(r.engine, r.package): (r.verdict, r.rule) for r in report.results}
    for package in ("dynamic", "int8", "asymmetric", "two_f32", "two_f16", "two_bf16", "no_rows"):
        assert got["torch", package] == got["reference", package] == ("pass", "bound")
    for package in ("dynamic", "asymmetric", "two_f32", "no_rows"):
        assert got["onnxruntime", package] == ("pass", "bound")
    assert got["torch", "gelu"] == got["reference", "gelu"] == ("pass", "bound")  # in place
    # Only if each sample starts afresh.
    assert got["torch", "stateful"] == got["reference", "stateful"] == ("pass", "bound")
    assert got["onnxruntime", "stateful"] == ("unsupported", None)
    assert not any(r.fallback for r in report.results)


def test_faults_are_caught_and_named_on_packages_that_to_native_made(foreign):
    for fault, cause in (("swapped-nibbles", "nibble-order"), ("bf16-scales", "scales-bf16")):
        assert named(judge(foreign / "dynamic.ptn", through(FAULTS[fault].kernel))) == {cause}
    for package in ("two_f32", "gelu", "stateful"):
        assert verdicts(judge(foreign / f"{package}.ptn", edited(lambda y: y * 1.01))) == {"fail"}


def test_a_deep_chain_keeps_a_bound_that_sees_a_gain(foreign):
    assert verdicts(judge(foreign / "deep.ptn", edited(lambda y: y))) == {"pass"}
    [result] = judge(foreign / "deep.ptn", edited(lambda y: y * 1.1)).values()
    assert (result.verdict, result.rule) == ("fail", "bound")
