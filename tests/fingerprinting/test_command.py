"""`opgauge fingerprint` as users run it."""

import re
import shutil

import pytest

import opgauge
from opgauge import UsageError
from opgauge.arithmetics.model import RECORDED
from opgauge.catalog import ops
from opgauge.fingerprinting.families import families
from opgauge.package import Package
from tests.support.devices import EXAMPLE, compile_c
from tests.support.manual import DOCS, text_of
from tests.support.simulated import HalfInputs
from tests.support.simulated.oracle import fingerprint_of, outputs_of, outside

SELECTION = ("--ops", "linear", "--schemes", "float", "--dtypes", "f32")


def test_the_manuals_engine_gets_the_manuals_table_and_then_passes(tmp_path, cli, recorded):
    page = text_of("arithmetics.md#finding-an-engines-arithmetic")
    shutil.copy(DOCS.parent / "examples/arithmetics/npu.py", tmp_path)
    words, shown = re.search(
        r"^opgauge (fingerprint .*?)\n```\s+```text\n(.*?)```", page, re.M | re.S
    ).groups()
    done = cli(*words.split())
    assert (done.returncode, done.stdout) == (0, shown)

    check = ("check", *recorded(["linear"], ["float"]), "--engine", "npu.py:Npu")
    check += ("--methods", "odd*_f32")
    assert cli(*check, "--arithmetic", "npu.toml").returncode == 0
    undeclared = cli(*check)
    assert (undeclared.returncode, undeclared.stdout[:4]) == (1, "FAIL")


def test_a_c_program_that_takes_one_op_is_probed_through_its_command(tmp_path):
    source = (EXAMPLE / "engine.c").read_text()
    scale = "(float)og_get(packing->scales, group)"
    cut = "static float cut(float x) {\n  uint32_t b;\n  memcpy(&b, &x, 4);\n  b &= 0xFFFF0000u;\n"
    cut += "  memcpy(&x, &b, 4);\n  return x;\n}\n\n/* A byte"
    (tmp_path / "engine.c").write_text(
        source.replace(scale, f"cut({scale})").replace("/* A byte", cut)
    )
    program = compile_c(tmp_path / "engine", tmp_path / "engine.c", "-lm")
    found = opgauge.fingerprint(
        command=[program, "{inputs:raw}", "{outputs}"],
        ops=["linear", "relu"],
        schemes=["float", "int4wo_g32"],
        dtypes="f32",
    )
    (rule,) = found.arithmetic.rules
    assert str(rule) == "f32 int4wo_g32 linear: stored scales rounded to bf16 toward zero"
    assert found.declined["relu", "float", "f32"] == "only a lone linear"
    assert found.doubts == ()


def test_an_engine_that_runs_nothing_fails_and_leaves_the_file_alone(tmp_path, cli):
    (tmp_path / "mine.toml").write_text("kept")
    done = cli("fingerprint", "--command", "true", *SELECTION, "--out", "mine.toml")
    assert (done.returncode, (tmp_path / "mine.toml").read_text()) == (1, "kept")
    assert "the program wrote no outputs" in done.stdout


def test_a_file_that_cannot_be_written_is_refused_at_once(cli):
    done = cli("fingerprint", "--engine", "reference", "--out", "nowhere/mine.toml")
    assert (done.returncode, done.stdout) == (2, "")
    assert "can't write nowhere/mine.toml" in done.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either one engine or a command"),
        ({"engine": ["torch", "reference"]}, "either one engine or a command"),
        ({"engine": "reference", "ops": ["liner"]}, "did you mean 'linear'"),
        ({"engine": "reference", "ops": "relu", "schemes": "w8a32"}, "no op has these"),
    ],
)
def test_a_slip_gets_a_message(options, message):
    with pytest.raises(UsageError, match=message):
        opgauge.fingerprint(**options)


def test_every_op_of_the_catalog_has_probes():
    made_of_others = ["moe", "sdpa_grouped"]  # whose nodes follow the rules of those
    assert sorted([*families(), *made_of_others]) == sorted(ops())


def test_storage_in_16_bits_is_found_in_the_later_ops(recorded):
    later = ["elu", "softplus", "ne", "mul", "pad", "split", "gdn"]
    found = fingerprint_of("HalfInputs", (later, "float", "f32"))
    assert {op for row in found.rows if "rounded to f16" in row.words for op in row.ops} == {*later}
    for package in map(Package, recorded(later, ["float"])):
        outputs = outputs_of(HalfInputs(), package, "f32")
        assert outside(package, outputs, RECORDED), package.name
        assert outside(package, outputs, found.arithmetic) == [], package.name


def test_an_exact_engine_gets_no_rule_in_any_op():
    found = opgauge.fingerprint(engine="reference", schemes=["float", "int8"], dtypes="f32")
    assert (found.arithmetic.rules, found.doubts, found.declined) == ((), (), {})
    assert {op for row in found.rows for op in row.ops} == set(families())
