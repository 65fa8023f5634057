"""The C headers and C arrays, under the sanitizers, with NumPy as the oracle."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

import opgauge
from opgauge.exporting import include_dir
from opgauge.judge.observation import NoOutputs
from opgauge.package import Call
from opgauge.package.dtypes import BF16, F16, F32, SCALAR_TYPES
from tests.support.devices import (
    EXAMPLE,
    SANITIZERS,
    compile_c,
    manifest_of,
    need,
    negations,
    one_node,
    read_back,
    save,
)

PROBE = Path(__file__).with_name("probe.c")
HOSTILE = 'x"); */ #error ??/\n\\ %s%n é 🙂'


@pytest.fixture(scope="module")
def probe(tmp_path_factory):
    return compile_c(tmp_path_factory.mktemp("probe") / "probe", PROBE, *SANITIZERS)


def outcomes(tmp_path, probe, format, cases, samples=None):
    """`cases` are (name, x, y, op, arguments), and by default each is a sample."""
    methods = [one_node(n, x, y, f"test.{op}.default", HOSTILE, **a) for n, x, y, op, a in cases]
    calls = {name: Call(name, [x], [y]) for name, x, y, *_ in cases}
    samples = [[calls[name] for name in sample] for sample in samples or zip(calls)]
    path, out = save(tmp_path / "p.ptn", methods, samples), tmp_path / "out"
    (folder,) = opgauge.export(path, tmp_path, format=format)
    out.mkdir()
    if format == "c":
        probe = compile_c(tmp_path / "arrays", PROBE, folder / "package.c", "-DARRAYS", *SANITIZERS)
    with (out / "console.log").open("wb") as log:
        subprocess.run([probe, folder, out], stdout=log, check=True)
    return read_back(path, out)


def assert_same(found, cases):
    for name, _, y, *_ in cases:
        ((got,),) = found[name]
        assert (got.dtype, got.shape) == (y.dtype, y.shape)
        same_bits = got.reshape(-1).view(f"u{y.itemsize}") == y.reshape(-1).view(f"u{y.itemsize}")
        assert (same_bits | ((got != got) & (y != y)).reshape(-1)).all(), name


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("format", ["npy", "raw", "c"])
def test_tensors_arguments_and_names_arrive_unchanged(tmp_path, probe, format):
    rng, cases = np.random.default_rng(0), []
    for dtype in SCALAR_TYPES.values():
        x = np.frombuffer(rng.bytes(60 * dtype.itemsize), dtype).reshape(3, 4, 5).copy()
        if dtype.kind in "iu":
            x.flat[:2] = np.iinfo(dtype).min, np.iinfo(dtype).max
        elif dtype.kind == "b":
            x = x.view(np.uint8) > 127
        else:
            x.flat[:5] = np.inf, -np.inf, np.nan, -0.0, 1e-45
        cases.append((dtype.name, x, x, "bytes", {}))
    x = np.ones((), F32)
    cases += [(HOSTILE, x, x, "bytes", {}), ("empty", *[np.ones((2, 0), F32)] * 2, "bytes", {})]
    numbers = [0.1, -1e-300, 1e300, 7, True, False, np.inf, -np.inf, np.nan, -0.0]
    arguments = {f"{HOSTILE}{n}": number for n, number in enumerate(numbers)}
    cases.append(("numbers", x, np.array(numbers), "numbers", arguments))
    integers = [-(2**63), 2**63 - 1, 2**53 + 1, 0]
    cases.append(("integers", x, np.array(integers), "integers", {"list": integers}))
    assert_same(outcomes(tmp_path, probe, format, cases), cases)


@pytest.mark.filterwarnings("ignore:invalid value", "ignore:overflow")
def test_every_half_and_every_tie_between_two_converts_exactly(tmp_path, probe):
    cases = []
    for dtype in (F16, BF16):
        halves = np.arange(1 << 16, dtype=np.uint16).view(dtype)
        wide = halves.astype(np.float64)
        ties = np.append((wide[:-1] + wide[1:]) / 2, [65520, 1e5, 3.4e38, 1e-45]).astype(F32)
        x = np.concatenate([halves.astype(F32), ties, *(np.nextafter(ties, s) for s in (0, 1e38))])
        cases.append((f"from_{dtype.name}", halves, halves.astype(F32), "cast", {}))
        cases.append((f"to_{dtype.name}", x, x.astype(dtype), "cast", {}))
    assert_same(outcomes(tmp_path, probe, "raw", cases), cases)


@pytest.mark.parametrize("format", ["raw", "c"])
def test_a_kernel_can_decline_fail_or_die(tmp_path, probe, format):
    x = np.ones(3, F32)
    ops = {"d": "other", "f": "fails_later", "b": "bytes", "s": "bytes", "e": "exits", "n": "bytes"}
    cases = [(name, x, x, op, {}) for name, op in ops.items()]
    found = outcomes(tmp_path, probe, format, cases, ["d", "ds", "f", "f", "f", "b", "e", "n"])
    assert found["d"] == found["s"] == NoOutputs("unsupported", "not this op")
    assert found["f"] == NoOutputs("error", "out of arena")
    assert found["b"][0][0].tolist() == [1, 1, 1]
    assert (found["e"].verdict, found["n"].verdict) == ("error", "unsupported")


def test_a_damaged_export_stops_the_program_with_one_line(tmp_path, probe):
    (folder,) = opgauge.export(negations(tmp_path / "p.ptn"), tmp_path)
    manifest, tensor = (
        folder / "manifest.json",
        manifest_of(folder)["calls"][0]["inputs"][0]["file"],
    )
    text = manifest.read_text()

    def complaint(*arguments):
        done = subprocess.run([probe, *arguments], capture_output=True, text=True)
        assert (done.returncode, done.stderr.count("\n")) == (2, 1)
        return done.stderr

    assert "give two folders" in complaint()
    assert "can't write" in complaint(folder, tmp_path / "absent")
    (folder / tensor).write_bytes((folder / tensor).read_bytes()[:-1])
    assert f"another size for {tensor}" in complaint(folder, tmp_path)
    manifest.write_text(text.replace('"version": 1', '"version": 2'))
    assert "another version" in complaint(folder, tmp_path)
    for length in range(0, len(text) - 2, len(text) // 11):
        manifest.write_text(text[:length])
        assert "damaged manifest.json" in complaint(folder, tmp_path)


def test_the_example_is_clean_in_c_and_in_cpp_and_declines_other_schemes(recorded, tmp_path):
    need("g++", "g++")
    as_cpp = ["g++", "-xc++", "-std=c++11", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    subprocess.run(
        [*as_cpp, f"-I{include_dir()}", "-fsyntax-only", EXAMPLE / "engine.c"], check=True
    )
    engine = compile_c(tmp_path / "engine", EXAMPLE / "engine.c", *SANITIZERS)
    report = opgauge.check(
        recorded(["linear"], ["float", "int4wo_g32", "8da4w_g32"]),
        command=[engine, "{inputs}", "{outputs}"],
        methods=["small_*", "leading_batch_*", "unbatched_*"],
    )
    assert {(r.package, r.verdict, r.message) for r in report.results} == {
        ("linear_int4wo_g32", "pass", ""),
        ("linear_float", "unsupported", "only int4 weights"),
        ("linear_8da4w_g32", "unsupported", "only a lone linear"),
    }
