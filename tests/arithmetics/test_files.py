"""Reading and writing an arithmetic."""

import pickle
import re

import pytest

import opgauge
from opgauge import UsageError
from opgauge.arithmetics import files, places
from opgauge.arithmetics.model import RULE_KEYS, Rule
from tests.support.manual import DOCS, snippets, text_of

EVERYTHING = """
name = "it's \\"mine\\""
base = "h100"
allow = "gelu-form"

[[rule]]
ops = ["linear", "conv2d"]
schemes = "int4wo"
dtypes = "float16"
M = 1
K = ["> 16 and not multiple of 2", "..4"]
optional = true
round = { scales = "F16,  then bf16 toward zero", weights = ["none", "e8m12"] }
flush = "none"
activation_quantizer = { symmetric = true, block = 32, divisor = 127.5 }
accuracy.exp = 3
lookup.silu = { below = 8 }
accuracy.tanh = { absolute = 1e-5 }

[rule.accumulator]
format = "dtype"
order = "in turn"
"""


def saved(tmp_path, text, encoding="utf-8"):
    (path := tmp_path / "mine.toml").write_bytes(text.encode(encoding))
    return path


@pytest.mark.parametrize("name", [*files.built_in_names(), None])
def test_what_is_written_reads_back_the_same(name, tmp_path):
    original = opgauge.arithmetic(name or saved(tmp_path, EVERYTHING))
    files.write(original, tmp_path / "copy.toml")
    assert opgauge.arithmetic(tmp_path / "copy.toml") == original
    assert pickle.loads(pickle.dumps(original)) == original


def test_a_file_from_windows_means_the_same(tmp_path):
    plain = opgauge.arithmetic(saved(tmp_path, EVERYTHING))
    windows = saved(tmp_path, EVERYTHING.replace("\n", "\r\n"), "utf-8-sig")
    assert opgauge.arithmetic(str(windows)) == plain


def test_lines_may_end_in_a_carriage_return(tmp_path):
    (tmp_path / "a.toml").write_bytes(b'[[rule]]\rround.operands = "bf16"\r')
    assert len(opgauge.arithmetic(tmp_path / "a.toml").rules) == 1


def test_a_rule_says_what_it_means():
    rule = Rule.of(ops="linear", dtypes="f32", M=1, round={"weights": "f16 toward zero"})
    assert str(rule) == "f32 linear, M = 1: weights rounded to f16 toward zero"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('round.wieghts = "f16"', "unknown place 'wieghts'; did you mean 'weights'?"),
        ('weights = "f16"', "unknown key 'weights'; did you mean 'round.weights'?"),
        ('round.bias = "bf61"', "unknown format 'bf61'; did you mean 'bf16'?"),
        ('round.bias = "f16 truncated"', "did you mean 'toward zero'?"),
        ("round.bias = bf16", 'text needs "straight quotes"'),
        ("round.bias = 16", 'round.bias must be text such as "bf16"'),
        ('ops = ["linear", "liner"]', "unknown op 'liner'; did you mean 'linear'?"),
        ('schemes = "int4"', "unknown scheme 'int4'; did you mean 'int4wo'?"),
        ("m = 1", "did you mean 'M'?"),
        ('K = "64..2"', "K must be a range from the lower end to the higher"),
        ("K = 1.5", "K must be a number, or text such as"),
        ("accumulator = { blocks = 4 }", "unknown key 'blocks'; did you mean 'block'?"),
        ("accumulator = { block = 0 }", "accumulator.block must be a whole number from 1 to"),
        ("accumulator = { lanes = 4 }", 'need order = "in turn"'),
        ('accumulator = "f16"', 'accumulator must be a table such as { format = "f16" }'),
        ("accuracy.exp = nan", "accuracy.exp.ulps must be a number from 0.5 to 8192, not nan"),
        ('optional = "yes"', "optional must be true or false"),
        ('base = "h100"', "'base' must come before the first [[rule]]"),
        ('flush = "inputs"', "this key is given twice"),
        # None of these is a matter of precision.
        ("gain = 1.1", "unknown key 'gain'"),
        ("accuracy.outputs = { absolute = 1 }", "must be a number from 0 to"),
        ('quantize = { rounding = "down" }', "unknown rounding 'down'"),
        ("activation_quantizer = { symmetric = true, divisor = 140 }", "is 127 to 128"),
    ],
)
def test_a_slip_gets_its_line_and_a_suggestion(line, message, tmp_path):
    first = '[[rule]]\nops = "linear"\nK = 2\nround.bias = "f16"\naccumulator = { block = 2 }\n'
    path = saved(tmp_path, f'{first}\n[[rule]]\nflush = "outputs"\n{line}\n')
    with pytest.raises(UsageError, match=f"^{re.escape(f'{path}:9: ')}.*{re.escape(message)}"):
        opgauge.arithmetic(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('allow = ["tail"]', ":1: a file can't allow a fault"),
        ('\nbase = "../mine"', ":2: unknown built-in arithmetic"),
        ("version = 2", ":1: this opgauge reads only version = 1"),
        ('round.bias = "f16"', r":1: 'round' must come after a line \[\[rule\]\]"),
        ('[rule]\nflush = "inputs"', ":1: start each rule with"),
        ('\n[[rule]]\nops = "linear"', ":2: this rule states nothing"),
        ("a = " + "[" * 9000, "too deep"),
        ("#" * 70_000, "at most 64 KiB"),
        ("[[rule]]\nwinograd = true\n" * 257, "at most 256 rules"),
        ("\na" + ".a" * 30_000 + " = 1", ":2: a line may have at most 256 dots"),
        ("[[rule]]\nM = 0x" + "f" * 9000, "too long a number"),
        ("name = " + ("{" + "a." * 200 + "a = [\n") * 20 + "]}" * 20, "too deep"),
    ],
    ids=range(12),
)
def test_a_file_that_is_wrong_as_a_whole_is_refused(text, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        opgauge.arithmetic(saved(tmp_path, text))


def test_what_is_no_arithmetic_is_named(tmp_path):
    for given, message in {
        "h10": "did you mean 'h100'",
        str(tmp_path / "lost.toml"): "lost.toml: no such file",
        saved(tmp_path, EVERYTHING, "utf-16"): ":1: this is not UTF-8",
    }.items():
        with pytest.raises(UsageError, match=message):
            opgauge.arithmetic(given)


def test_a_file_can_allow_every_convention():
    conventions = {id for id, cause in opgauge.causes().items() if cause.kind == "convention"}
    assert conventions <= set(files.ALLOWABLE) <= set(opgauge.causes())


def test_the_manual_has_every_key_and_its_examples_work():
    words = set(re.findall(r"`(\w+)[`. ]", text_of("arithmetics.md")))
    assert {*RULE_KEYS, *places.NAMES} - words == set()
    examples = snippets("arithmetics.md", "toml")
    assert examples
    examples.append((DOCS.parent / "examples/arithmetics/other_hardware.toml").read_text())
    assert all(files.from_toml(example).rules for example in examples)
    exec(*snippets("arithmetics.md#built-in-arithmetics", "python"), {})
