import sys

import pytest

import opgauge
from tests.support.helpers import rewrite, tiny_package


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("check nowhere.ptn --engine torch", "nowhere.ptn: no such file"),
        ("check cut.ptn --engine torch", "cut.ptn: truncated"),
        ("inspect notes.ptn", "not a .ptn package"),
        ("inspect nothing.ptn", "the file is empty"),
        ("check empty --engine torch", "no .ptn package in this folder"),
        ("check bare.ptn --engine torch", "no 'golden' samples"),
        ("check a.ptn --engine onxruntime", "did you mean 'onnxruntime'"),
        ("check a.ptn --engine no_such_module:x", "No module named 'no_such_module'"),
        ("check a.ptn --engine tests.support.user_engines:Mody", "did you mean 'Moody'"),
        ("check a.ptn --engine tests.support.user_engines:not_an_engine", "no method load"),
        (
            "check a.ptn --engine tests.support.user_engines:Moody --engine-option mod=x",
            "did you mean 'mood'",
        ),
        ("check a.ptn --engine onnxruntime --engine-option accuracy_level=9", "must be 0 to 4"),
        ("check a.ptn --engine torch --engine-option oops", "is not KEY=VALUE"),
        ("check a.ptn --engine torch --methods forwards", "did you mean 'forward'"),
        ("check a.ptn --engine torch --allow scale-bf16", "did you mean 'scales-bf16'"),
        ("check a.ptn --engine torch --timeout 0", "positive"),
        ("check a.ptn --engine torch --json nowhere/r.json", "can't write"),
        ("check a.ptn --engine torch --html empty", "can't write"),
        ("check a.ptn --engine torch --junit a.ptn", "another argument names that file"),
        ("check a.ptn --engine torch --json r --html r", "another argument names that file"),
        ("check a.ptn --engine torch --expect nowhere.toml", "nowhere.toml: no such file"),
        ("check a.ptn --engine torch --write-expect notes.ptn", "notes.ptn:1:6: "),
        ("check a.ptn --engine torch --shard 2", "is not K/N"),
        ("check a.ptn --engine torch --shard 0/2", "K from 1 to N"),
        ("report a.ptn", "a.ptn: it is not JSON"),
        ("report nowhere.json", "nowhere.json: no such file"),
        ("check a.ptn --outputs nowhere", "no such folder"),
        ("check a.ptn", "--engine --outputs --command is required"),
        ("record --out o --ops liner", "did you mean 'linear'"),
        ("record --out o --schemes int4wo_g33", "did you mean 'int4wo_g32'"),
        ("record --out o --dtypes fp16", "did you mean 'f16'"),
        ("record --out o --cases decod", "did you mean 'decode'"),
        ("record --out o --cases k1 --schemes 8da4w_g32", "nothing to record"),
        ("record --out . --ops linear", "linear_float.ptn was not recorded by opgauge"),
        ("record --out a.ptn", "it is a file"),
        ("record --out o --jobs 0", "positive"),
        ("run --engine tourch", "did you mean 'torch'"),
        ("chek", "did you mean 'check'"),
        ("list cause", "did you mean 'causes'"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(cli, tmp_path, arguments, complaint):
    good = tiny_package(tmp_path / "a.ptn")
    (tmp_path / "cut.ptn").write_bytes(good.read_bytes()[:-100])
    (tmp_path / "notes.ptn").write_text("some notes")
    (tmp_path / "linear_float.ptn").write_text("more notes")
    (tmp_path / "nothing.ptn").touch()
    (tmp_path / "empty").mkdir()
    gone = dict.fromkeys(
        ["samples/golden/index.json", "samples/golden/data.safetensors"], lambda _: None
    )
    rewrite(good, tmp_path / "bare.ptn", **gone)
    done = cli(*arguments.split())
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert complaint in done.stderr
    assert not (tmp_path / "o").exists()


def test_a_missing_extra_gives_its_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    monkeypatch.setitem(sys.modules, "executorch", None)
    with pytest.raises(opgauge.MissingDependencyError, match=r"pip install '\.\[onnxruntime\]'"):
        opgauge.run(engine="onnxruntime")
    with pytest.raises(opgauge.MissingDependencyError, match=r"pip install '\.\[executorch\]'"):
        opgauge.generate(tmp_path, suite=True)
