from collections import Counter

import pytest

import opgauge
from opgauge import vulkan
from opgauge.package import Package
from tests.support.helpers import tiny_package
from tests.support.prerequisites import missing


def unexpected(report, expect):
    """The results whose verdict is not one of `expect(result)`."""
    return [
        (r.package, r.method, r.verdict, r.message)
        for r in report.results
        if r.verdict not in expect(r)
    ]


@pytest.mark.parametrize("engine", ["torch", "reference"])
def test_every_method_passes(packages, engine):
    paths = sorted(packages.glob("*.ptn"))
    paths = [p for p in paths if "g128" not in p.name]  # `benchmarks.engines` takes every package
    report = opgauge.check(paths, engine=engine)
    assert len(report.results) == sum(len(Package(p).methods) for p in paths)
    assert unexpected(report, lambda r: ["pass"]) == []
    assert {r.rule for r in report.results} == {"bound"}


def test_vulkan_passes_every_f32_and_f16_method(packages):
    if not vulkan.devices():
        missing("libvulkan1 and mesa-vulkan-drivers")
    report = opgauge.check(packages, engine="vulkan")
    assert unexpected(report, lambda r: ["unsupported" if "bf16" in r.method else "pass"]) == []
    assert report.engines["vulkan"]["backend"] == "vulkan"
    assert report.engines["vulkan"]["driver"] == vulkan.devices()[0].driver


def test_onnxruntime_passes_but_for_its_two_conventions(packages):
    def expect(result):
        quantize = result.package.startswith("quantize")
        if "bf16" in result.method or (quantize and "int32" in result.method):
            return ["unsupported"]
        return ["pass", "differs"] if quantize else ["pass"]

    report = opgauge.check(packages, engine="onnxruntime")
    assert unexpected(report, expect) == []
    assert {(r.package, cause.id) for r in report.results for cause in r.causes} == {
        ("quantize_per_tensor_float", "divides"),
        ("quantize_per_token_float", "divides"),
        ("quantize_per_token_float", "zero-point-order"),
    }
    allow = ["divides", "zero-point-order"]
    allowed = opgauge.check(packages.glob("quantize*.ptn"), engine="onnxruntime", allow=allow)
    assert {r.verdict for r in allowed.results} == {"pass", "unsupported"}


def test_onnxruntime_gets_int4_weights_as_matmulnbits(packages):
    from opgauge.engines.onnxruntime import OnnxRuntimeEngine

    method = Package(packages / "linear_int4wo_g128.ptn").method("decode_f32")
    nodes = OnnxRuntimeEngine().translator(method).model().graph.node
    assert [node.op_type for node in nodes] == ["MatMulNBits", "Identity"]


def test_accuracy_level_4_is_quantized_activations_and_passes_once_allowed(packages):
    paths = [packages / f"linear_{scheme}.ptn" for scheme in ("int4wo_g32", "8da4w_g128")]
    options = {
        "engine": "onnxruntime",
        "engine_options": {"accuracy_level": "4"},
        "methods": ["small_f??", "odd_groups*_f??", "skewed_f??", "zero_row_f??", "decode_f32"],
    }
    report = opgauge.check(paths, **options)
    failed = Counter(tuple(c.id for c in r.causes) for r in report.results if r.verdict != "pass")
    assert list(failed) == [("activations-quantized",)]
    assert failed.total() > len(report.results) / 2
    assert opgauge.check(paths, allow="activations-quantized", **options).passed(strict=True)


def test_an_engine_may_reuse_its_buffers(packages):
    path, engine = packages / "linear_float.ptn", "tests.support.user_engines:ReusesItsBuffer"
    assert opgauge.check(path, engine=engine, methods="small_*").passed(strict=True)


def test_the_torch_engine_calls_only_pure_tensor_ops(tmp_path):
    ops = [
        "aten.from_file.default",
        "aten._print.default",
        "os.system",
        "operator.call",
        "aten.__class__.x",
    ]
    for number, op in enumerate(ops):
        tiny_package(tmp_path / f"{number}.ptn", op=op)
    report = opgauge.check(tmp_path, engine="torch")
    assert [r.verdict for r in report.results] == ["unsupported"] * len(ops)
