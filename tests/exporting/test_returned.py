"""Outputs that come back as files and as text, whole and damaged."""

import binascii
import io
import json
import os
import random
import re
import shutil
import tracemalloc

import numpy as np
import pytest
import safetensors.numpy

import opgauge
from opgauge.judge.observation import NoOutputs, calls_of
from opgauge.package import Package
from opgauge.package.dtypes import BF16
from tests.support.devices import manifest_of, negations, read_back


def npy(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


def npz(*arrays):
    stream = io.BytesIO()
    np.savez_compressed(stream, *arrays)
    return stream.getvalue()


def with_header(text):
    return b"\x93NUMPY\1\0" + len(text).to_bytes(2, "little") + text.encode()


def as_text(name, content):
    lines = [content[i : i + 20].hex() for i in range(0, len(content), 20)]
    words = [f"begin {name}", *lines, f"end {binascii.crc32(name.encode() + content):08x}"]
    return "".join(f"@og1 {word}\n" for word in words)


class Device:
    """Has the right outputs of the methods a and b, by the name that the manifest gives each."""

    def __init__(self, folder, dtype=np.float32):
        self.path = negations(folder / "p.ptn", "ab", dtype)
        self.manifest = manifest_of(*opgauge.export(self.path, folder / "export"))
        self.out = folder / "out"
        self.out.mkdir()
        golden = [c.outputs[0] for m in "ab" for c in calls_of(Package(self.path), "golden", m)]
        stems = [call["outputs"][0]["file"][:-4] for call in self.manifest["calls"]]
        self.right = dict(zip(stems, golden, strict=True))
        self.first, self.status = stems[0], self.out / self.manifest["methods"][0]["status_file"]

    def write(self, suffix=".npy", encode=npy, folder="."):
        for stem, y in self.right.items():
            (self.out / folder / f"{stem}{suffix}").write_bytes(encode(y))

    def log(self):
        return "".join(as_text(f"{stem}.bin", y.tobytes()) for stem, y in self.right.items())

    def outcome(self):
        """Of a. Whatever happens to it, b must be whole."""
        outcomes, right = read_back(self.path, self.out), list(self.right.values())
        assert [y.tobytes() for (y,) in outcomes["b"]] == [y.tobytes() for y in right[2:]]
        if isinstance(outcomes["a"], NoOutputs):
            return ": ".join(outcomes["a"])
        found = [(y.dtype, y.shape, y.tobytes()) for (y,) in outcomes["a"]]
        assert found == [(y.dtype, y.shape, y.tobytes()) for y in right[:2]]
        return "whole"


@pytest.fixture
def device(tmp_path):
    return Device(tmp_path)


@pytest.mark.parametrize(
    ("dtype", "suffix", "encode"),
    [
        (np.float32, ".npy", npy),
        (np.float32, ".npy", lambda y: npy(np.asfortranarray(y))),
        (np.float32, ".npy", lambda y: npy(y, (3, 0))),
        (np.float32, ".NPY", npy),
        (np.float32, ".npz", npz),
        (BF16, ".npy.npz", npz),
        (np.float16, ".npy", lambda y: npy(y.astype(">f2"))),
        (np.int8, ".bin", np.ndarray.tobytes),
        (BF16, ".bin", np.ndarray.tobytes),
        (BF16, ".npy", npy),
        (BF16, ".npy", lambda y: npy(y.view("u2"))),
        (BF16, ".npy", lambda y: npy(y.view("i2").astype(">i2"))),
    ],
)
def test_outputs_come_back_in_any_layout(tmp_path, dtype, suffix, encode):
    device = Device(tmp_path, dtype)
    (device.out / "p").mkdir()
    device.write(suffix, encode, "p")
    assert device.outcome() == "whole"


HUGE = "{'descr': '<f4', 'fortran_order': False, 'shape': (1000000, 1000000)}"


@pytest.mark.parametrize(
    ("encode", "complaint"),
    [
        (lambda y: npy(y)[:-1], "error: short output: .* has 319 of the 320 bytes of f32"),
        (lambda y: npy(y) + b"\0", "error: long output"),
        (lambda y: b"", "error: damaged output"),
        (lambda y: y.tobytes(), "error: damaged output"),
        (lambda y: with_header("(" * 3000), "error: damaged output"),
        (lambda y: npy(y.T), r"fail: wrong shape: .* holds f32\[20, 4\], not f32\[4, 20\]"),
        (lambda y: npy(y.astype(float)), "fail: wrong dtype: .* holds f64"),
        (lambda y: npy(y.view("i4")), "fail: wrong dtype: .* holds int32"),
        (lambda y: npy(y.astype(object)), "fail: wrong dtype: .* holds object"),
        (lambda y: with_header(HUGE), "fail: wrong shape"),
    ],
)
def test_a_bad_file_costs_one_method(device, encode, complaint):
    device.write()
    (device.out / f"{device.first}.npy").write_bytes(encode(device.right[device.first]))
    assert re.match(complaint, device.outcome())


def test_f16_is_not_taken_for_the_bits_of_bf16(tmp_path):
    device = Device(tmp_path, BF16)
    device.write()
    np.save(device.out / f"{device.first}.npy", device.right[device.first].astype(np.float16))
    assert device.outcome().startswith("fail: wrong dtype")


def test_vast_files_and_pipes_are_not_read(device):
    device.write(".bin", np.ndarray.tobytes)
    os.truncate(device.out / f"{device.first}.bin", 1 << 36)
    (device.out / "noise.log").write_bytes(b"@og1 " + b"0" * (8 << 20))
    os.mkfifo(device.out / "waiting.log")
    tracemalloc.start()
    outcome, (_, peak) = device.outcome(), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert outcome.startswith("error: long output")
    assert peak < 1 << 20
    shutil.rmtree(device.out)  # though it takes no room


def test_a_vast_tensor_in_a_safetensors_file_is_not_copied(device):
    device.write()
    for stem in list(device.right)[:2]:
        (device.out / f"{stem}.npy").unlink()
    entry = {"dtype": "F32", "shape": [1 << 17, 1 << 17], "data_offsets": [0, 1 << 36]}
    key = device.manifest["calls"][0]["outputs"][0]["key"]
    header, path = json.dumps({key: entry}).encode(), device.out / "p.safetensors"
    path.write_bytes(len(header).to_bytes(8, "little") + header)
    os.truncate(path, 8 + len(header) + (1 << 36))
    assert device.outcome().startswith("fail: wrong shape")
    path.unlink()  # though it takes no room


@pytest.mark.parametrize(
    ("status", "outputs", "outcome"),
    [
        (None, 0, "unsupported: the folder has no outputs for it"),
        (None, 1, "error: missing output"),
        ("started", 0, "error: missing output"),
        ("started\r\n", 2, "whole"),
        ("unsupported no f32 here\n", 2, "unsupported: no f32 here"),
        ("error arena too small", 0, "error: arena too small"),
        ("pass", 0, "error: damaged output"),
    ],
)
def test_a_status_says_why_outputs_are_absent(device, status, outputs, outcome):
    device.write()
    for stem in list(device.right)[outputs:2]:
        (device.out / f"{stem}.npy").unlink()
    if status:
        device.status.write_text(status)
    assert device.outcome().startswith(outcome)


def test_outputs_of_another_recording_are_stale(device):
    device.write()
    negations(device.path, "ab", seed=1)
    assert {o.reason[:13] for o in read_back(device.path, device.out).values()} == {"stale output:"}


def test_two_copies_of_an_output_are_not_chosen_between(device):
    device.write()
    twin, y = device.out / f"{device.first}.bin", device.right[device.first]
    twin.write_bytes(y.tobytes())
    assert device.outcome().startswith("error: ambiguous output")
    twin.unlink()
    keys = [call["outputs"][0]["key"] for call in device.manifest["calls"][:2]]
    safetensors.numpy.save_file(dict.fromkeys(keys, y), device.out / "p.safetensors")
    assert device.outcome().startswith("error: ambiguous output")


def test_a_log_may_have_noise_time_stamps_and_a_reset(device):
    lines = [
        f"[12:00:01.{n}] \x1b[0m{line}\x1b[0m" for n, line in enumerate(device.log().split("\n"))
    ]
    lines.insert(3, "wifi: connected")
    text = "\r\n".join([*lines[:5], "@og1 00f" + lines[0], *lines[1:]])
    (device.out / "putty.txt").write_bytes(b"\xff\0boot\r\n" + text.encode())
    assert device.outcome() == "whole"


@pytest.mark.parametrize("name", ["BOARD.LOG", "minicom.cap", "screenlog.0"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_log_may_have_any_name_and_a_byte_order_mark(device, name, encoding):
    (device.out / name).write_bytes(f"\ufeff{device.log()}".encode(encoding))
    assert device.outcome() == "whole"


def test_a_backup_of_a_log_is_no_second_copy(device):
    for name in ("board.log", "board.log.bak", "._board.log"):
        (device.out / name).write_text(device.log())
    assert device.outcome() == "whole"


def test_a_status_may_come_from_powershell(device):
    device.write()
    device.status.write_text("unsupported no f32\r\n", "utf-16")
    assert device.outcome() == "unsupported: no f32"


@pytest.mark.parametrize("field", ["key", "file"])
def test_one_npz_file_may_hold_every_output(device, field):
    names = [call["outputs"][0][field] for call in device.manifest["calls"]]
    arrays = dict(zip(names, device.right.values(), strict=True))
    np.savez(device.out / "p.npz", **arrays)
    assert device.outcome() == "whole"
    np.savez_compressed(device.out / "p.npz", **arrays | {names[0]: np.zeros(1 << 22, "f4")})
    tracemalloc.start()
    outcome, (_, peak) = device.outcome(), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (outcome[:17], peak < 1 << 20) == ("fail: wrong shape", True)


@pytest.mark.parametrize(
    "encode", [lambda y: npz(y)[:-9], lambda y: npz(y, y), lambda y: npz(y)[:80] + npz(y)[83:]]
)
def test_a_bad_npz_file_costs_one_method(device, encode):
    device.write(".npz", npz)
    (device.out / f"{device.first}.npz").write_bytes(encode(device.right[device.first]))
    assert device.outcome().startswith("error: damaged output")


@pytest.mark.parametrize("line_end", ["\r", "\r\r\n", "\n\r"])
def test_a_log_may_end_its_lines_as_old_terminals_do(device, line_end):
    (device.out / "board.log").write_bytes(device.log().replace("\n", line_end).encode())
    assert device.outcome() == "whole"


def test_a_garbled_log_never_gives_wrong_numbers(device):
    log, rng = device.log().encode(), random.Random(0)
    seen, end = set(), log.index(b"@og1 begin p.b") - 1
    for _ in range(150):
        start = rng.randrange(end)
        cut = min(start + rng.choice([0, 1, 2, 46, 500]), end)
        noise = rng.choice([b"", b"7", b"\n", rng.randbytes(3)])
        (device.out / "board.log").write_bytes(log[:start] + noise + log[cut:])
        seen.add(device.outcome().split(" output")[0])
    assert {"error: damaged", "error: short", "error: missing"} <= seen
    assert all(outcome.startswith(("error", "whole")) for outcome in seen)
