"""The examples that the manual has for int8 and C."""

import re
import runpy
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.support.int8_models import need_compiler, need_cortex_m
from tests.support.manual import snippets

ROOT = Path(__file__).parents[2]
INT8, C = "lowering.md#static-int8", "lowering.md#c-and-the-cortex-m4"


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_int8_snippets_run(capsys):
    exec("".join(snippets(INT8, "python")), {})
    assert "tanh torch.int8" in capsys.readouterr().out


def test_the_c_snippet_runs_and_states_the_real_signature():
    need_compiler()
    need_cortex_m()
    (source,) = snippets(C, "python")
    exec(source, {})
    assert re.search(r"void gru_run.*", source)[0] in Path("firmware/gru.h").read_text()


def test_the_cnn_goes_from_pytorch_to_the_cortex_m(capsys, monkeypatch):
    need_compiler()
    need_cortex_m()
    Path("examples").symlink_to(ROOT / "examples")
    script, *commands = snippets(C, "sh")[0].splitlines()
    monkeypatch.setattr("sys.argv", script.split()[1:])
    runpy.run_path(script.split()[1], run_name="__main__")
    printed = capsys.readouterr().out
    assert int(re.search(r"Cortex-M4: (\d+) of 200", printed)[1]) > 170
    printed += subprocess.check_output(" && ".join(commands), shell=True, text=True)
    # The sizes follow the compiler's version, and the training the host's arithmetic.
    assert re.sub(r"\d", "0", printed) == re.sub(r"\d", "0", *snippets(C, "text"))


def test_the_command_runs_both_engines(cli):
    need_compiler()
    need_cortex_m()
    done = cli(*shlex.split(snippets(C, "sh")[-1])[1:])
    assert done.returncode == 0, done.stderr
    assert re.search(r"flash [\d,]+ B, RAM [\d,]+ B", done.stdout)
    assert re.search(r"constants [\d,]+ B, arena [\d,]+ B", done.stdout)
