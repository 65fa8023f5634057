import json
import mmap
import zipfile

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

import opgauge
from opgauge.package import (
    Call,
    Codec,
    Dim,
    Graph,
    Method,
    Node,
    Output,
    Package,
    PackedWeight,
    Ref,
    SampleSet,
    TensorSpec,
    write_package,
)
from opgauge.package.graph import OutputKind
from tests.support.helpers import rewrite, tiny_package

INDEX, DATA = "samples/golden/index.json", "samples/golden/data.safetensors"


def test_every_kind_of_argument_survives_a_round_trip(tmp_path):
    spec = TensorSpec(np.dtype("float32"), (Dim(1, 8), Dim(0, None), 3), (0, 2, 1))
    size = Node("n", "aten.sym_size.int", {"self": Ref("x")}, (Output("n", OutputKind.INT),))
    body = Graph((), ("a",), ("a",), {"a": spec})
    args = {
        "0": Ref("n"),
        "scalars": None,
        "flag": True,
        "zero": 0,
        "real": -0.0,
        "text": "é",
        "dtype": np.dtype(ml_dtypes.bfloat16),
        "sizes": [Ref("n"), -1],
        "reals": [0.5, 1.0],
        "flags": [True, False],
        "tensors": [Ref("x"), Ref("state")],
        "optional": [None, Ref("x")],
        "empty": [],
        "body": body,
    }
    outputs = (Output("", OutputKind.TENSOR_LIST, elements=("p", "q")), Output("v", alias_of="x"))
    specs = {"x": spec, "state": spec, "p": TensorSpec(np.dtype("uint8"), (4,), (), Codec("q4k"))}
    graph = Graph(
        (size, Node("call", "my.op.default", args, outputs, ("0",))), ("x",), ("p", "v"), specs
    )
    method = Method("m", graph, zeroed_buffers={"state": "cache"}, write_backs={"v": "cache"})
    write_package(tmp_path / "a.ptn", [method], {})
    read = Package(tmp_path / "a.ptn").method("m")
    assert read == method
    assert repr(read.graph.nodes[1].args) == repr(args)  # True is not 1, nor -0.0 zero
    assert read.results == ("p",)


def test_samples_keep_their_calls_dtypes_and_intermediates(tmp_path):
    arrays = [np.arange(6).reshape(2, 3).T.astype(d) for d in ("?", "u1", "i8", ml_dtypes.bfloat16)]
    first = Call("a", arrays, [np.zeros((0, 3), "f2")], {"inner": np.array(1.5)})
    write_package(tmp_path / "a.ptn", [], {"extra-1": SampleSet([[first, Call("b", [])]], "what")})
    stored = Package(tmp_path / "a.ptn").sample_set("extra-1")
    one, two = stored[0]
    assert (stored.description, stored.samples_of) == ("what", {"a": [0], "b": [0]})
    assert [(a.dtype, a.tolist()) for a in one.inputs] == [(a.dtype, a.tolist()) for a in arrays]
    assert (one.outputs[0].shape, one.intermediates["inner"], two.outputs) == ((0, 3), 1.5, None)


def test_numbers_nested_lists_and_later_minor_versions_are_read(tmp_path):
    key = "samples[0].calls[0].in[1][0]"
    call = {"method": "forward", "in": [2.5, [key, True]], "later": 1}
    edits = {
        INDEX: lambda _: json.dumps({"version": "1.7", "samples": [{"calls": [call]}]}),
        DATA: lambda _: safetensors.numpy.save({key: np.ones(2), "x": np.ones(1)}, {"a": "b"}),
    }
    path = rewrite(tiny_package(tmp_path / "a.ptn"), tmp_path / "b.ptn", **edits)
    [read] = Package(path).sample_set("golden")[0]
    assert [a.tolist() for a in read.inputs] == [2.5, [1.0, 1.0], True]


def test_tensors_are_aligned_views_of_the_file_that_safetensors_reads_alike(recorded):
    [path] = recorded(["dequantize_per_token"], ["float"])
    theirs = dict(safetensors.deserialize(zipfile.ZipFile(path).read(DATA)))
    samples = Package(path).sample_set("golden")
    for number in range(len(samples)):
        [call] = samples[number]
        [ours], [key] = call.outputs, call.output_keys
        assert (list(ours.shape), ours.tobytes()) == (theirs[key]["shape"], theirs[key]["data"])
        assert ours.flags.aligned
    assert isinstance(ours.base.base.obj, mmap.mmap)


@pytest.mark.parametrize("bits", [2, 3, 4, 6, 8])
def test_packed_codes_are_read_lowest_bits_first_without_row_padding(bits):
    low = -(2 ** (bits - 1))
    codes = np.random.default_rng(bits).integers(low, -low, (3, 5))
    number = sum(int(code - low) << (bits * i) for i, code in enumerate(codes.flat))
    packed = np.frombuffer(number.to_bytes((15 * bits + 7) // 8, "little"), np.uint8)
    scales = np.full(3, 0.5, np.float32)
    weight = PackedWeight.from_stored(packed, (3, 5), scales, np.ones(3), (low, -low - 1), 0)
    np.testing.assert_array_equal(weight.decode(), (codes - 1) / 2)


def test_a_failed_write_leaves_the_old_package_and_nothing_else(tmp_path, monkeypatch):
    path = tiny_package(tmp_path / "a.ptn")
    before = path.read_bytes()

    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        tiny_package(path, name="other")
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("edits", "complaint"),
    [
        ({"program.ptg": lambda _: None}, "no program.ptg"),
        ({"program.ptg": lambda b: b.replace(b"NPTG", b"ET12")}, "not an ExecuTorch native"),
        ({"program.ptg": lambda b: b.replace(b"1.0\0", b"2.0\0")}, "version '2.0'"),
        ({"program.ptg": lambda b: b[:60]}, "malformed"),
        ({"program.safetensors": lambda _: None}, "missing constant"),
        ({"program.safetensors": lambda b: b[:-4]}, "outside the file"),
        ({"program.safetensors": lambda b: b.replace(b"[8,16]", b"[9,16]")}, "number of bytes"),
        ({INDEX: lambda b: b.replace(b'"1.0"', b'"2.0"')}, "only 1.x"),
        ({INDEX: lambda b: b"[" * 100}, "not valid JSON"),
        ({DATA: lambda b: b.replace(b"[512,768]", b"[256,512]")}, "overlap"),
        ({DATA: lambda b: b.replace(b"[512,768]", b'"512,768"')}, "without valid offsets"),
        ({DATA: lambda b: b"\xff" * 8 + b[8:]}, "truncated"),
    ],
)
def test_a_malformed_package_is_refused_with_its_cause(tmp_path, edits, complaint):
    path = rewrite(tiny_package(tmp_path / "a.ptn"), tmp_path / "b.ptn", **edits)
    with pytest.raises(opgauge.PackageError, match=f"b.ptn: .*{complaint}"):
        opgauge.inspect(path)
