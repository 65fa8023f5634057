"""The examples and tables that the manual has for W8A32 and the GRU."""

import ctypes
import shlex
import shutil
import subprocess

import numpy as np

from opgauge.catalog import ops
from opgauge.cli import main
from tests.support.helpers import judge, verdicts
from tests.support.manual import DOCS, snippets, text_of
from tests.support.prerequisites import missing

PLACE = "lowering.md#w8a32"


def test_the_model_lowers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(snippets(PLACE, "python")[0], names := {})
    assert (names["states"].shape, names["last"].shape) == ((1, 20, 32), (1, 1, 32))


def test_the_cpp_quantizer_is_exact(recorded, tmp_path):
    if not shutil.which("c++"):
        missing("g++")
    (tmp_path / "w8.cpp").write_text(*snippets(PLACE, "cpp"))
    build = "c++ -std=c++17 -O2 -shared -fPIC w8.cpp -o w8.so"
    subprocess.run(build.split(), cwd=tmp_path, check=True)
    quantize = ctypes.CDLL(tmp_path / "w8.so").quantize_w8
    quantize.restype = ctypes.c_float

    def run(*tensors):
        values = np.stack(tensors)
        codes = np.empty(values.shape, np.int8)
        return [*codes, np.float32([quantize(values.ctypes, values.size, codes.ctypes)])]

    results = judge(*recorded(["quantize_w8"]), lambda _, calls: [run(*c.inputs) for c in calls])
    assert verdicts(results) == {"pass"}


def test_the_example_quantizer_passes_its_command(recorded, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(DOCS.parent / "examples/w8a32/my_quantizer.py", tmp_path)
    words = shlex.split(snippets(PLACE, "sh")[0])
    assert words[:4] == ["opgauge", "run", "--ops", "quantize_w8"]
    assert main(["check", str(*recorded(["quantize_w8"])), *words[4:]]) == 0


def test_every_gru_case_is_listed():
    page = text_of("catalog.md#the-gru")
    assert [case.name for case in ops()["gru"].cases() if f"`{case.name}`" not in page] == []
