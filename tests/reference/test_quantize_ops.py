"""The quantize ops: the reference against torch, and their causes against plain kernels."""

from dataclasses import dataclass

import numpy as np
import pytest

from opgauge.judge.observation import calls_of
from opgauge.package import Package
from opgauge.reference.interpreter import Reference
from tests.support import decomposed
from tests.support.helpers import edited, judge, named, verdicts

f32 = np.float32


def test_the_reference_equals_torch_bit_for_bit_on_every_method(packages):
    paths = [path for path in packages.glob("*.ptn") if not path.name.startswith("linear")]
    assert len(paths) == 5
    for package in map(Package, paths):
        for name in package.methods:
            [call] = calls_of(package, "golden", name)
            ours = Reference(package.method(name))(*call.inputs)
            assert [(a.dtype, a.tobytes()) for a in ours] == [
                (a.dtype, a.tobytes()) for a in call.outputs
            ], name


def test_nan_gives_the_zero_point_and_int32_saturates():
    x = np.array([np.nan, np.inf, 3e9, -3e9], f32)
    codes = decomposed.quantize_per_tensor(x, 1.0, 5, -(2**31), 2**31 - 1, np.int32)
    assert codes.tolist() == [5, 2**31 - 1, 2**31 - 1, -(2**31)]


@dataclass
class Quantizer:
    """torch's arithmetic in plain NumPy, with places for faults."""

    steps: object = lambda x, scale: x * (1 / scale).astype(x.dtype)
    round: object = np.rint
    flip_order: bool = False
    clamp: object = lambda codes, zp, low, high: codes.clip(low, high)

    @np.errstate(all="ignore")
    def __call__(self, method, calls):
        args, (x, *tensors) = method.graph.nodes[0].args, calls[0].inputs
        scale, zp = tensors or (np.float64(args["scale"]), args["zero_point"])
        x = x.astype(scale.dtype if tensors else f32)
        t = self.steps(x, scale)
        zp = np.asarray(zp, t.dtype)
        codes = self.round(t + zp) if bool(tensors) != self.flip_order else self.round(t) + zp
        codes = self.clamp(codes, zp, args["quant_min"], args["quant_max"])
        return [[codes.astype(np.int64).astype(args["dtype"])]]


QUANTIZERS = [
    ("", Quantizer()),
    (
        "ties-away",
        Quantizer(
            round=lambda t: np.sign(t) * np.floor(np.abs(t.astype(float)) + 0.5).astype(t.dtype)
        ),
    ),
    ("ties-up", Quantizer(round=lambda t: np.floor(t + f32(0.5)))),
    ("truncates", Quantizer(round=np.trunc)),
    ("floors", Quantizer(round=np.floor)),
    ("divides", Quantizer(steps=lambda x, s: x.astype(f32) / s.astype(f32))),
    ("reciprocal", Quantizer(steps=lambda x, s: x.astype(f32) * (1 / s.astype(f32)))),
    ("zero-point-order", Quantizer(flip_order=True)),
    (
        "range-127",
        Quantizer(clamp=lambda q, zp, low, high: q.clip(-127 if low == -128 else low, high)),
    ),
    (
        "clamp-ignores-zero-point",
        Quantizer(clamp=lambda q, zp, low, high: (q - zp.astype(float)).clip(low, high) + zp),
    ),
    ("wraps", Quantizer(clamp=lambda q, zp, low, high: q)),
    ("scale-floor", Quantizer(steps=lambda x, s: x * (1 / np.maximum(s, 1e-5)).astype(x.dtype))),
    ("f16-overflow", Quantizer(steps=lambda x, s: x * np.minimum(1 / s, 65504).astype(x.dtype))),
]


@pytest.mark.parametrize("op", ["tensor", "token"])
@pytest.mark.parametrize(("cause", "kernel"), QUANTIZERS, ids=[cause for cause, _ in QUANTIZERS])
def test_a_fault_in_quantize_is_named(packages, op, cause, kernel):
    results = judge(
        packages / f"quantize_per_{op}_float.ptn", kernel, lambda name: "_int8_" in name
    )
    assert named(results) == set(cause.split())
    assert [name for name, r in results.items() if r.verdict != "pass" and not r.causes] == []


def dequantizer(
    center=lambda q, zp: q.astype(np.int64) - zp, cast=lambda y, dtype: y.astype(dtype)
):
    @np.errstate(all="ignore")
    def outputs_of(method, calls):
        args, (q, *tensors) = method.graph.nodes[0].args, calls[0].inputs
        scale, zp = tensors or (args["scale"], args["zero_point"])
        return [[cast(center(q, zp).astype(f32) * f32(scale), calls[0].outputs[0].dtype)]]

    return outputs_of


@pytest.mark.parametrize("op", ["tensor", "token"])
@pytest.mark.parametrize(
    ("cause", "kernel"),
    [
        ("", dequantizer()),
        ("wraps", dequantizer(center=lambda q, zp: q - np.asarray(zp).astype(q.dtype))),
        ("zero-point-correction", dequantizer(center=lambda q, zp: q)),
    ],
)
def test_a_fault_in_dequantize_is_named(packages, op, cause, kernel):
    results = judge(packages / f"dequantize_per_{op}_float.ptn", kernel)
    assert named(results) == set(cause.split())
    assert verdicts(results) - {"pass"} == ({"fail"} if cause else set())


def chooser(rounding=np.rint, floor=2.0**-23, first=-128):
    def outputs_of(method, calls):
        x = calls[0].inputs[0].astype(f32)
        low, high = x.min(-1, keepdims=True).clip(max=0), x.max(-1, keepdims=True).clip(0)
        scale = np.maximum((high - low) / f32(127 - first), f32(floor))
        point = np.where(
            (first + low / scale) + (127 + high / scale) > 0,
            first - low / scale,
            127 - high / scale,
        )
        return [[scale.astype(float), rounding(point.clip(first, 127)).astype(np.int64)]]

    return outputs_of


@pytest.mark.parametrize(
    ("cause", "kernel"),
    [
        ("", chooser()),
        ("ties-up", chooser(rounding=lambda t: np.floor(t + 0.5))),
        ("truncates", chooser(rounding=np.trunc)),
        ("scale-floor", chooser(floor=1e-5)),
        ("range-127", chooser(first=-127)),
    ],
)
def test_a_fault_in_choose_qparams_is_named(packages, cause, kernel):
    results = judge(packages / "choose_qparams_per_token_asymmetric_float.ptn", kernel)
    assert named(results) == set(cause.split())
    assert [name for name, r in results.items() if r.verdict != "pass" and not r.causes] == []


def test_one_wrong_code_fails_with_no_cause(packages):
    rng = np.random.default_rng(0)

    def flip(codes):
        codes.flat[rng.integers(codes.size)] ^= 1
        return codes

    for rule in ("bound", "ratio"):
        path = packages / "quantize_per_token_float.ptn"
        results = judge(path, edited(flip), lambda name: "uint8" in name, rule=rule)
        assert (verdicts(results), named(results)) == ({"fail"}, set())


def test_a_result_at_the_edge_of_overflow_may_fall_on_either_side(packages):
    package = Package(packages / "dequantize_per_tensor_float.ptn")

    def in_float64(method, calls):
        return [calls_of(package, "precise", method.name)[0].outputs]

    results = judge(package.path, in_float64, lambda name: name.endswith("f32"))
    assert verdicts(results) == {"pass"}


def test_choose_qparams_may_multiply_by_a_reciprocal_in_f16(packages):
    @np.errstate(all="ignore")
    def outputs_of(method, calls):
        x = calls[0].inputs[0]
        low, high = x.min(-1, keepdims=True).clip(max=0), x.max(-1, keepdims=True).clip(0)
        scale = np.maximum((high - low) / 255, 2.0**-23)
        low, high = low * (1 / scale), high * (1 / scale)
        point = np.where((low - 128) + (high + 127) > 0, -128 - low, 127 - high)
        return [[scale.astype(float), np.rint(point.clip(-128, 127)).astype(np.int64)]]

    path = packages / "choose_qparams_per_token_asymmetric_float.ptn"
    results = judge(path, outputs_of, lambda name: name.startswith("rank") and "f16" in name)
    assert verdicts(results) == {"pass"}
