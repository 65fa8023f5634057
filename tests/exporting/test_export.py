import io
import shutil
import zipfile
from dataclasses import replace

import numpy as np
import pytest

import opgauge
from opgauge.exporting import folder as exporter
from opgauge.package import Call, Package
from opgauge.package.dtypes import BF16
from tests.support.devices import manifest_of, negations, one_node, read_back, save
from tests.support.helpers import rewrite, tiny_package

DTYPES = {"f32": "<f4", "f16": "<f2", "bf16": "<u2", "uint8": "u1", "int8": "i1"}


def load(folder, tensor):
    """As the manual says, with nothing of opgauge's."""
    path, dtype = folder / tensor["file"], DTYPES[tensor["dtype"]]
    array = np.load(path) if path.suffix == ".npy" else np.fromfile(path, dtype)
    assert array.dtype == dtype
    assert path.suffix == ".bin" or list(array.shape) == tensor["shape"]
    array = array.reshape(tensor["shape"])
    return (array.astype("<u4") << 16).view("<f4") if tensor["dtype"] == "bf16" else array


@pytest.mark.parametrize("format", ["npy", "raw"])
def test_packed_weights_and_every_dtype_can_be_computed_from_the_files(recorded, tmp_path, format):
    (path,) = recorded(["linear"], ["int4wo_g32"])
    (folder,) = opgauge.export(path, tmp_path, format=format, methods="odd_small_groups_*")
    manifest = manifest_of(folder)
    assert [m["name"].split("_")[-1] for m in manifest["methods"]] == ["f32", "f16", "bf16"]
    precise = Package(path).sample_set("precise")
    for call in manifest["calls"]:
        method = manifest["methods"][call["method"]]
        args = method["graph"]["nodes"][0]["args"]
        named = {tensor["name"]: tensor for tensor in call["inputs"] + method["constants"]}
        x, weight, bias = (named[args[key]["ref"]] for key in ("input", "weight", "bias"))
        packed, nibbles = weight["packed"], load(folder, weight).astype(float)
        codes = np.stack([nibbles % 16, nibbles // 16], -1).reshape(packed["shape"])
        scales, zero_points = (
            load(folder, packed[part]).repeat(packed["group_size"], -1)
            for part in ("scales", "zero_points")
        )
        decoded = (codes + packed["quant_min"] - zero_points) * scales
        (wanted,) = precise[precise.samples_of[method["name"]][call["number"]]]
        assert call["outputs"][0]["key"] == wanted.output_keys[0]
        y = load(folder, x) @ decoded.T + load(folder, bias)
        np.testing.assert_allclose(y, wanted.outputs[0], rtol=1e-6)


def test_recorded_outputs_are_not_exported(tmp_path):
    path = tiny_package(tmp_path / "p.ptn")
    (call,) = Package(path).sample_set("golden")[0]
    for format, spell in (("raw", np.ndarray.tobytes), ("c", lambda a: b"%.8e" % a[0])):
        (folder,) = opgauge.export(path, tmp_path / format, format=format)
        everything = b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())
        assert spell(call.inputs[0][0]) in everything
        assert spell(call.outputs[0][0]) not in everything


def test_names_from_a_package_stay_inside_the_folder_and_apart(tmp_path):
    names = ["../../up", "/tmp/root", "a b", "a_b", "A_b", "é", "ü", "x" * 300, "x" * 301, "-rf"]
    path = negations(tmp_path / "...ptn", names)
    (folder,) = opgauge.export(path, tmp_path / "deep/out")
    assert folder.resolve().parent == tmp_path / "deep/out"
    manifest, outputs = manifest_of(folder), tmp_path / "outputs"
    assert sorted(method["name"] for method in manifest["methods"]) == sorted(names)
    files = [t["file"] for call in manifest["calls"] for t in call["inputs"] + call["outputs"]]
    assert len({file.lower() for file in files}) == 4 * len(names)
    assert all(file.removeprefix("tensors/")[0] not in "-./" for file in files)
    outputs.mkdir()
    for call in manifest["calls"]:
        np.save(outputs / call["outputs"][0]["file"], -load(folder, call["inputs"][0]))
    assert opgauge.check(path, outputs=outputs).passed(strict=True)
    assert {p.name for p in tmp_path.iterdir()} == {"...ptn", "deep", "outputs"}


def test_a_sample_of_several_methods_is_exported_whole(tmp_path):
    x = np.ones(2, np.float32)
    a, b, c = (Call(name, [x], [-x]) for name in "abc")
    path = save(tmp_path / "p.ptn", [one_node(n, x, x) for n in "abc"], [[b], [a, b, a], [c]])
    manifest = manifest_of(*opgauge.export(path, tmp_path, methods="a"))
    calls = [
        (manifest["methods"][call["method"]]["name"], call["number"], call["starts_sample"])
        for call in manifest["calls"]
    ]
    assert calls == [("b", 0, True), ("a", 0, True), ("b", 1, False), ("a", 1, False)]


def test_arguments_and_state_are_plain_json(tmp_path):
    x = np.ones(2, np.float32)
    method = one_node("m", x, x, low=-np.inf, size=[1, 2], dtype=BF16, mode="tanh", bias=None)
    graph = replace(method.graph, specs={**method.graph.specs, "h": method.graph.specs["x"]})
    method = replace(method, graph=graph, zeroed_buffers={"h": "shared"})
    path = save(tmp_path / "p.ptn", [method], [[Call("m", [x], [x])]])
    graph = manifest_of(*opgauge.export(path, tmp_path))["methods"][0]["graph"]
    assert list(graph["state"]) == ["h"]
    assert graph["nodes"][0]["args"] == {
        "self": {"ref": "x"},
        "low": {"float": "-inf"},
        "size": [1, 2],
        "dtype": {"dtype": "bf16"},
        "mode": "tanh",
        "bias": None,
    }


def test_an_export_replaces_only_an_earlier_export(tmp_path):
    path = negations(tmp_path / "p.ptn")
    (folder,) = opgauge.export(path, tmp_path)
    (folder / "notes").write_text("mine")
    opgauge.export(path, tmp_path, format="c")
    kept = {"manifest.json", "notes", "opgauge.h", "package.c"}
    assert {file.name for file in folder.iterdir()} == kept
    (folder / "manifest.json").write_text('{"name": "my web app"}')
    with pytest.raises(opgauge.UsageError, match="was not exported by opgauge"):
        opgauge.export(path, tmp_path)
    assert {file.name for file in folder.iterdir()} == kept


def test_a_failed_export_leaves_the_earlier_one(tmp_path, monkeypatch):
    path = negations(tmp_path / "p.ptn")
    (folder,) = opgauge.export(path, tmp_path)
    before = {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}
    write = exporter.write_tensor
    monkeypatch.setattr(exporter, "write_tensor", lambda file, x: write(type(file)("/dev/full"), x))
    with pytest.raises(opgauge.UsageError, match="no space left"):
        opgauge.export(path, tmp_path, format="raw")
    assert {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()} == before


@pytest.mark.parametrize(
    ("out", "options", "complaint"),
    [
        ("out", {"format": "npz"}, "did you mean 'npy'"),
        ("out", {"methods": "z*"}, "nothing to export"),
        ("p.ptn", {}, "can't export into"),
    ],
)
def test_bad_arguments_are_named(tmp_path, out, options, complaint):
    with pytest.raises(opgauge.UsageError, match=complaint):
        opgauge.export(negations(tmp_path / "p.ptn"), tmp_path / out, **options)


def test_outputs_still_fit_a_package_that_was_zipped_again(tmp_path):
    path = negations(tmp_path / "p.ptn", ["a"])
    (folder,) = opgauge.export(path, tmp_path)
    (tmp_path / "again").mkdir()
    for call in manifest_of(folder)["calls"]:
        shutil.copy(folder / call["inputs"][0]["file"], folder / call["outputs"][0]["file"])
    again = rewrite(io.BytesIO(path.read_bytes()), tmp_path / "again/p.ptn", zipfile.ZIP_DEFLATED)
    assert len(read_back(again, folder)["a"][0]) == 1


def test_the_names_of_outputs_never_change(tmp_path):
    """Outputs that were stored with one release are judged by the next."""
    x = np.arange(3, dtype=np.float32)
    path = save(tmp_path / "p.ptn", [one_node("M", x, x, alpha=0.5)], [[Call("M", [x], [-x])]])
    manifest = manifest_of(*opgauge.export(path, tmp_path))
    assert manifest["version"] == 1
    assert manifest["calls"][0]["outputs"][0]["file"] == "p.m_-08f271887ce9.eda9e4c7.0.0.npy"
