"""The real ggml. test_translations.py has its odd shapes, and test_findings.py its bugs."""

import platform
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import opgauge
from opgauge.drafts import draft
from opgauge.engines import Unsupported
from opgauge.engines.ggml.weights import SCHEMES
from opgauge.engines.registry import create, locate
from opgauge.engines.running.host import describe_cpu
from opgauge.errors import UsageError
from opgauge.package.codecs import formats_by_scheme
from tests.support.helpers import edited, judge, named, through, verdicts
from tests.support.prerequisites import missing

GGML = opgauge.arithmetic("ggml")
LINEARS = ("odd_blocks_m1_f32", "random_blocks_f32", "odd_blocks_f16")
RNG = np.random.default_rng(0)
X, WEIGHT = RNG.standard_normal((5, 256)), RNG.standard_normal((16, 256))


@cache
def ggml(**options):
    if find_spec("ggml") is None:
        missing("'.[ggml]'")
    return create("ggml", locate("ggml"), options)


@pytest.fixture(scope="module")
def path(recorded):
    paths = {path.stem: path for path in recorded(["linear", "embedding"], SCHEMES)}
    return paths.__getitem__


def has_avx2():
    return "avx2" in describe_cpu()["cpu_features"].split()


def test_the_library_has_its_vector_kernels():
    wanted = "AVX2" if has_avx2() else "NEON" if platform.machine() != "x86_64" else "SSE3"
    assert wanted in ggml().describe()["features"].split()


def test_it_takes_every_scheme_of_gguf():
    assert {name for name in formats_by_scheme() if name.startswith("gguf")} < set(SCHEMES)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_linear_passes_as_tightly_as_under_the_default(path, scheme):
    package = path(f"linear_{scheme}")
    results = judge(package, through(ggml()), LINEARS.__contains__, arithmetic=GGML)
    plain = judge(package, edited(lambda y: y), LINEARS[:1].__contains__)
    assert verdicts(results) == {"pass"}
    assert results[LINEARS[0]].arithmetic.followed
    assert results[LINEARS[0]].resolution < 1.5 * plain[LINEARS[0]].resolution


@pytest.mark.parametrize("scheme", SCHEMES)
def test_an_embedding_needs_no_arithmetic(path, scheme):
    results = judge(path(f"embedding_{scheme}"), through(ggml()), lambda m: "random_blocks" in m)
    assert verdicts(results) == {"pass"}


@pytest.mark.parametrize(
    ("scheme", "words"),
    [
        ("gguf_q4_0", "with f16 scales, in blocks of 32"),
        ("gguf_q4_1", "with f16 scales and sums of the codes, in blocks of 32"),
        ("gguf_q6_k", "to ±127, in blocks of 256"),
    ],
)
def test_its_quantizer_is_named_when_undeclared(path, scheme, words):
    results = judge(path(f"linear_{scheme}"), through(ggml()), LINEARS[0].__eq__)
    [cause] = results[LINEARS[0]].causes
    assert (cause.id, cause.text.endswith(words)) == ("activations-quantized", True), cause


def test_a_fault_of_unpacking_on_top_is_named(path):
    class Swapped:
        def load(self, method):
            key = method.constants["p_weight"].key
            blocks = method.data[key].reshape(-1, 20).copy()
            blocks[:, 4:] = blocks[:, 4:] << 4 | blocks[:, 4:] >> 4
            data = {**method.data, key: blocks.reshape(method.data[key].shape)}
            return ggml().load(replace(method, data=data))

    package = path("linear_gguf_q4_1")
    results = judge(package, through(Swapped()), LINEARS[0].__eq__, arithmetic=GGML)
    assert named(results) == {"nibble-order"}


@pytest.mark.parametrize(
    ("op", "method", "options"),
    [
        ("gelu", "tanh_magnitudes_f32", {}),
        ("gelu", "off_grid_f32", {}),
        ("rope", "large_positions_f32", {}),
        ("sdpa", "decode_f16", {}),
        ("sdpa", "prefill_f32", {"flash_attention": "true", "threads": "2"}),
    ],
)
def test_a_float_op_passes(recorded, op, method, options):
    engine = through(ggml(**options))
    results = judge(*recorded([op], ["float"]), engine, method.__eq__, arithmetic=GGML)
    assert verdicts(results) == {"pass"}


def test_the_note_says_whether_weights_were_repacked():
    made = draft("linear", "gguf_q4_0", "f32", X, WEIGHT)
    repacked, plain = (ggml(repack=repack).load(made.method) for repack in ("true", "false"))
    np.testing.assert_allclose(repacked(*made.inputs), plain(*made.inputs), atol=1e-4)
    assert plain.note == "MUL_MAT"
    assert repacked.note != plain.note or not has_avx2()


def test_other_quantized_weights_are_declined():
    with pytest.raises(Unsupported, match="only in the formats of GGUF"):
        ggml().load(draft("linear", "int8wo", "f32", X, WEIGHT).method)


def test_a_build_is_named_by_its_folder_or_its_library():
    version, folder = ggml().describe()["ggml"], Path(find_spec("ggml").origin).with_name("lib")
    for given in (folder, next(folder.glob("*ggml.*"))):
        assert ggml(library=str(given)).describe()["ggml"] == version


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("library", "has no shared library ggml-base"),
        ("device", r"has no device '-1', but .*CPU"),
        ("threads", "threads must be 1 to 512"),
        ("repack", "repack must be true or false"),
    ],
)
def test_a_wrong_option_is_named(option, message):
    with pytest.raises(UsageError, match=message):
        ggml(**{option: "-1"})


def test_its_fingerprint_has_the_built_in_quantizers():
    ggml()
    schemes = ["gguf_q4_1", "gguf_q4_k"]
    found = opgauge.fingerprint(
        engine="ggml", ops=["linear", "embedding"], schemes=schemes, dtypes=["f32"]
    )
    built_in = {rule.statements for rule in GGML.rules}
    assert [rule.statements in built_in for rule in found.arithmetic.rules] == [True, True]
    assert not found.doubts


def test_a_hunt_finds_nothing_in_a_quantized_product():
    ggml()
    schemes = ["gguf_q5_1", "gguf_q4_k"]
    report = opgauge.hunt(
        engine="ggml", ops=["linear"], schemes=schemes, trials=100, seed=0, arithmetic="ggml"
    )
    assert report.trials == 100
    assert {result.verdict for result in report.results} <= {"pass"}
