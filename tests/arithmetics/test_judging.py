"""Simulated accelerators, under their own arithmetics. benchmarks/arithmetics.py runs them all."""

import numpy as np
import pytest
import torch

import opgauge
from opgauge.arithmetics.files import built_in_names, from_toml
from opgauge.package import Package
from opgauge.package.dtypes import BF16, F16, F32
from tests.support.accelerators import ACCELERATORS, chopped, winograd, without_low_bits
from tests.support.helpers import edited, judge, linear_package, named, through, verdicts
from tests.support.strangers import Fault, Stranger

# Each package of an accelerator has one of these cases.
SMALL = (
    *("odd", "odd_groups_m1", "odd_small_groups", "odd_pairs"),
    *("cross", "depthwise", "off_grid", "same_shape", "last_axis"),
)
WIDEST = from_toml("""
    [[rule]]
    round.operands = "e4m2 either way"
    accumulator = { format = "e5m2", rounding = "toward zero" }
    accuracy.outputs = { ulps = 8192, absolute = 0.0078 }
""")


@pytest.fixture
def path(recorded):
    paths = {path.stem: path for path in recorded()}
    return paths.__getitem__


def few(cases, dtypes):
    return lambda name: name in {f"{case}_{dtype}" for case in cases for dtype in dtypes}


@pytest.mark.parametrize("name", ACCELERATORS)
def test_an_engine_passes_under_its_own_arithmetic(path, name):
    unit = ACCELERATORS[name]
    keep, results = few(SMALL, unit.dtypes[:2]), {}
    for package in unit.packages:
        found = judge(path(package), through(unit.engine()), keep, arithmetic=unit.arithmetic)
        assert found, package
        results |= {(package, method): result for method, result in found.items()}
    assert verdicts(results) == {"pass"}
    assert all(result.arithmetic.followed for result in results.values())


@pytest.mark.parametrize(
    ("name", "package", "fault", "cause"),
    [
        ("bf16 operands", "linear_float", "sums-one-short", "tail"),
        ("A100, tf32", "linear_float", "gain-1.01", "gain"),
        ("H100, split K", "linear_float", "bias-dropped", "bias"),
        ("truncating shader", "linear_float", "sums-one-short", "tail"),
        ("f16 sums in turn", "linear_float", "bias-dropped", "bias"),
        ("scales through f16 and bf16", "linear_int4wo_g32", "high-nibble-first", "nibble-order"),
        ("int8 blocks", "linear_int4wo_g32", "gain-1.01", "gain"),
    ],
)
def test_a_fault_on_top_is_named_and_the_arithmetic_is_not(path, name, package, fault, cause):
    unit = ACCELERATORS[name]
    keep = few(["odd_groups_m1"], unit.dtypes[:1])
    results = judge(path(package), through(unit.engine(fault)), keep, arithmetic=unit.arithmetic)
    assert (verdicts(results), named(results)) == ({"fail"}, {cause})


def test_an_exact_engine_passes_and_its_own_faults_are_named(path):
    unit, keep = ACCELERATORS["bf16 operands"], few(["small"], ["f32"])
    options = {"keep": keep, "arithmetic": unit.arithmetic}
    [exact] = judge(path("linear_float"), through(Stranger()), **options).values()
    [declared] = judge(path("linear_float"), through(unit.engine()), **options).values()
    assert (exact.verdict, exact.arithmetic.followed) == ("pass", False)
    assert declared.resolution == pytest.approx(exact.resolution, rel=0.01)
    assert exact.arithmetic.cost_db < 10 < 70 < declared.arithmetic.cost_db
    assert named(judge(path("linear_float"), edited(lambda y: y * 1.5), **options)) == {"gain"}


@pytest.mark.parametrize("name", [*built_in_names(), "widest"])
def test_no_arithmetic_lets_a_plainly_wrong_result_pass(path, name, monkeypatch):
    monkeypatch.setattr("opgauge.verdicts.explaining.Explainer.take", lambda *_: None)
    arithmetic = WIDEST if name == "widest" else opgauge.arithmetic(name)
    keep, rng = few(["odd"], ["f32", "bf16"]), np.random.default_rng(0)
    changes = [
        np.zeros_like,
        lambda y: y / 2,
        lambda y: y * 1.1,
        lambda y: rng.permuted(y, axis=-1),
    ]
    for package in ("linear_float", "softmax_float"):
        for change in changes:
            results = judge(path(package), edited(change), keep, arithmetic=arithmetic)
            assert len(results) == 2
            assert "pass" not in verdicts(results)


@pytest.mark.parametrize(
    ("statement", "size", "sums"),
    [
        ('flush = "inputs"', 1e-40, 0),
        ('accumulator = { format = "bf16", order = "in turn" }', 1, 256),
    ],
)
def test_zeros_or_half_are_no_pass_even_where_they_are_predicted(tmp_path, statement, size, sums):
    x, weight = np.full((2, 512), size, F32), np.ones((3, 512), F32)
    package, y = linear_package(tmp_path / "p.ptn", x, weight), np.full((2, 3), sums, F32)
    arithmetic = from_toml(f"[[rule]]\n{statement}")
    assert verdicts(judge(package, lambda *_: [[y]], arithmetic=arithmetic)) == {"inconclusive"}


def passes(actual, function, *inputs, arithmetic):
    is_text = arithmetic is not None and "=" in arithmetic
    declared = from_toml(f"[[rule]]\n{arithmetic}") if is_text else arithmetic
    try:
        opgauge.assert_correct(actual, function, *inputs, arithmetic=declared)
    except AssertionError:
        return False
    return True


@pytest.mark.parametrize("function", [torch.div, torch.mul])
def test_a_denormal_that_may_be_flushed_may_meet_a_pole_or_an_infinity(function):
    a, b = np.array([1, np.inf, 3, 4], F32), np.array([-6e-39, 6e-39, 2, 8], F32)
    kept, flushed = (function(*map(torch.tensor, (a, x))) for x in (b, b * (b > 1e-38)))
    stated = 'may_flush = ["inputs", "outputs"]'
    assert passes(kept, function, a, b, arithmetic=stated)
    assert passes(flushed, function, a, b, arithmetic=stated)
    assert not passes(flushed, function, a, b, arithmetic=None)
    assert not passes(flushed * 1.01, function, a, b, arithmetic=stated)


def ulps_above(y, count):
    return (y.view(f"i{y.itemsize}") + count).view(y.dtype)


@pytest.mark.parametrize(("dtype", "ulps"), [(F32, 40), (F16, 3)])
def test_a_function_is_held_to_its_stated_ulps(dtype, ulps):
    x = np.linspace(-2, 2, 300).astype(dtype)
    right, stated = np.exp(x.astype(float)).astype(dtype), f"accuracy.exp = {ulps + 0.5}"
    assert passes(ulps_above(right, ulps), torch.exp, x, arithmetic=stated)
    assert not passes(ulps_above(right, ulps + 2), torch.exp, x, arithmetic=stated)
    assert not passes(ulps_above(right, ulps), torch.exp, x, arithmetic=None)


@pytest.mark.parametrize("dtype", [F32, F16])
def test_a_shader_may_round_to_either_neighbour_and_no_further(dtype):
    a, b = np.random.default_rng(0).uniform(1, 2, (2, 300)).astype(dtype)
    below = chopped(a.astype(float) * b, dtype).astype(dtype)
    assert passes(below, torch.mul, a, b, arithmetic="wgsl")
    assert not passes(below, torch.mul, a, b, arithmetic="h100")
    assert not passes(ulps_above(below, -1), torch.mul, a, b, arithmetic="wgsl")


def test_each_node_may_use_tf32_or_not():
    x, first, second = np.random.default_rng(0).standard_normal((3, 16, 16), F32)
    y = x @ first
    y = without_low_bits(y, 13) @ without_low_bits(second, 13)
    assert passes(y, lambda x, a, b: x @ a @ b, x, first, second, arithmetic="h100")
    assert not passes(y, lambda x, a, b: x @ a @ b, x, first, second, arithmetic="v100")


@pytest.mark.parametrize("tile", [4, 6])
def test_winograd_is_inside_its_bound_and_a_gain_is_not(tile):
    rng, convolve = np.random.default_rng(0), torch.nn.functional.conv2d
    x, weight = (rng.standard_normal(shape, F32) for shape in [(1, 8, 14, 14), (4, 8, 3, 3)])
    x[..., 3:7, :] = 0  # where a direct convolution gives exactly zero
    y = winograd(x[0], weight, tile)[None]
    assert passes(y, convolve, x, weight, arithmetic="winograd = true")
    assert not passes(y, convolve, x, weight, arithmetic=None)
    assert not passes(y * F32.type(1.001), convolve, x, weight, arithmetic="winograd = true")


def r(x):
    return np.asarray(x).astype(BF16).astype(F32)


def attention_with_scaled_keys(q, k, v):
    scores = r(q) @ r(k * F32.type(q.shape[-1] ** -0.5)).mT
    e = np.exp(scores - scores.max(-1, keepdims=True))
    return r(e / e.sum(-1, keepdims=True)) @ r(v)


def norm_with_rounded_deviations(x):
    deviations = r(x - r(x.mean(-1, keepdims=True)))
    return deviations / np.sqrt((deviations**2).mean(-1, keepdims=True) + F32.type(1e-5))


def norm_with_a_truncated_root(x):
    root = np.sqrt(r(x * x).mean(-1, keepdims=True) + r(0.3))
    return x / chopped(root, BF16).astype(F32)


def softmax_by_reciprocal(x):
    e = r(np.exp(x - x.max(-1, keepdims=True)))
    return e * r(1 / np.add.accumulate(e.astype(BF16), -1)[..., -1:].astype(F32))


@pytest.mark.parametrize(
    ("kernel", "function", "statements"),
    [
        (
            attention_with_scaled_keys,
            torch.nn.functional.scaled_dot_product_attention,
            'round = { operands = "bf16", scaled_keys = "bf16" }',
        ),
        (
            norm_with_rounded_deviations,
            lambda x: torch.nn.functional.layer_norm(x, [24]),
            'round = { mean = "bf16", deviations = "bf16" }',
        ),
        (
            norm_with_a_truncated_root,
            lambda x: torch.nn.functional.rms_norm(x, [24], eps=0.3),
            'round = { squares = "bf16", eps = "bf16", root = "bf16 toward zero" }',
        ),
        (
            lambda x, w: r(np.tanh(r(x) @ r(w).mT)),
            lambda x, w: torch.bmm(x, w.mT).tanh(),
            'ops = "matmul"\nround = { operands = "bf16", outputs = "bf16" }',
        ),
        (
            softmax_by_reciprocal,
            lambda x: x.softmax(-1),
            'round = { exponentials = "bf16", inverse_denominator = "bf16" }\n'
            'row_accumulator = { format = "bf16", order = "in turn" }',
        ),
        (
            lambda x: r(x * r(1 / r(1 + r(np.exp(-x))))),
            torch.nn.functional.silu,
            'round.function_steps = "bf16"',
        ),
    ],
    ids=["attention", "norm", "root", "fused", "softmax", "silu"],
)
def test_the_steps_of_a_formula_are_predicted(kernel, function, statements):
    inputs = np.random.default_rng(0).standard_normal((kernel.__code__.co_argcount, 2, 9, 24), F32)
    y = kernel(*inputs)
    assert passes(y, function, *inputs, arithmetic=statements)
    assert not passes(y, function, *inputs, arithmetic=statements.replace("bf16", "f16"))


def test_a_fused_kernel_may_take_its_last_steps_in_float32_but_a_lone_one_may_not():
    rng = np.random.default_rng(0)
    x, w, b = (rng.standard_normal(shape, F32) for shape in ((9, 24), (17, 24), (17,)))
    stated = 'ops = "linear"\nround = { operands = "bf16", bias = "bf16", outputs = "bf16" }'
    y = r(x) @ r(w).T + b

    def fused(*operands):
        return torch.relu(torch.nn.functional.linear(*operands))

    assert passes(np.maximum(y, 0), fused, x, w, b, arithmetic=stated)
    assert not passes(np.maximum(y + 2 * (r(b) - b), 0), fused, x, w, b, arithmetic=stated)
    assert not passes(y, torch.nn.functional.linear, x, w, b, arithmetic=stated)


def test_a_short_multiplier_is_predicted(path):
    """The engine scales exact sums by a multiplier of 8 bits, so that many codes show it."""

    def shortened(sums, at):
        x_scale, weight_scales = (at.kernel.coded[n].scales.ravel() for n in (0, 1))
        fraction = np.frexp(x_scale.astype(float) * weight_scales / output_scale)[0]
        return sums * np.minimum(np.rint(fraction * 256), 255) / (fraction * 256)

    name, package = "leading_batch_no_bias_f32", path("linear_int8")
    output_scale = Package(package).method(name).graph.nodes[-1].args["scale"]
    outputs = through(Stranger(fault=Fault("", (), (), {"sums": shortened})))
    for bits, verdict in ((8, "pass"), (15, "fail")):
        arithmetic = from_toml(f"[[rule]]\nmultiplier_bits = {bits}")
        assert verdicts(judge(package, outputs, name.__eq__, arithmetic=arithmetic)) == {verdict}
