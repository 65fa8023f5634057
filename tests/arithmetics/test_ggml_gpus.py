"""The arithmetics of ggml's GPU back ends, against simulations of their kernels."""

import pytest

import opgauge
from opgauge.arithmetics.files import from_toml
from tests.support.ggml_gpus import BACK_ENDS, Simulated
from tests.support.helpers import judge, named, through, verdicts

KINDS = ["q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "q2_k", "q3_k", "q4_k", "q5_k", "q6_k", "mxfp4"]
ONE_ROW, MANY_ROWS = "odd_blocks_m1_f32", "odd_blocks_f32"


@pytest.fixture(scope="module")
def judged(recorded):
    paths = {path.stem: path for path in recorded(["linear"], [f"gguf_{k}" for k in KINDS])}

    def judged(engine, kind, arithmetic, *methods):
        options = {"arithmetic": opgauge.arithmetic(arithmetic)} if arithmetic else {}
        keep = (methods or (ONE_ROW, MANY_ROWS)).__contains__
        return judge(paths[f"linear_gguf_{kind}"], through(engine), keep, **options)

    return judged


@pytest.mark.parametrize("name", BACK_ENDS)
def test_a_back_end_passes_under_its_arithmetic(judged, name):
    found = {kind: verdicts(judged(Simulated(name), kind, name)) for kind in KINDS}
    assert found == {kind: {"pass"} for kind in KINDS}


@pytest.mark.parametrize(
    ("name", "other", "kind", "method"),
    [
        ("ggml-cuda", "ggml", "q4_0", ONE_ROW),  # the sum is of the inputs
        ("ggml-cuda", "ggml", "q4_k", MANY_ROWS),
        ("ggml-vulkan", "ggml-cuda", "q4_1", ONE_ROW),
        ("ggml-vulkan", "ggml", "q5_0", ONE_ROW),  # its offset goes through a sum in f16
        ("ggml-metal", "ggml-cuda", "q8_0", MANY_ROWS),
    ],
)
def test_a_back_end_fails_under_the_arithmetic_of_another(judged, name, other, kind, method):
    assert verdicts(judged(Simulated(name), kind, other, method)) == {"fail"}


@pytest.mark.parametrize("kind", ["q4_1", "q4_k"])
def test_a_small_fault_on_top_is_caught(judged, kind):
    results = judged(Simulated("ggml-cuda", lambda y: y * 1.002), kind, "ggml-cuda")
    assert verdicts(results) == {"fail"}


def test_the_sums_of_cuda_are_named_when_undeclared(judged):
    results = judged(Simulated("ggml-cuda"), "q4_0", None, ONE_ROW)
    assert named(results) == {"activations-quantized"}
    assert "sums of the inputs" in results[ONE_ROW].causes[0].text


def test_products_of_scales_need_sums():
    with pytest.raises(opgauge.UsageError, match="scale_products needs sums"):
        from_toml('[[rule]]\nactivation_quantizer = { scale_products = "f16" }')
