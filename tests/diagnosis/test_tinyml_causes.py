"""Static softmax, pooling and ReLU6, and int16 activations, against kernels of their own."""

import pytest

from opgauge.package import Package
from tests.support.helpers import judge, through, verdicts
from tests.support.kernels.tinyml import TinyKernel

# The quirk, its cause with any that give the same codes, and the op, scheme and cases.
FAULTS = [
    ("does not saturate", "wraps", "softmax int8 equal_maxima pairs every_step"),
    ("shifts without rounding", "floors truncates", "softmax int8 every_step"),
    ("shifts without rounding", "floors truncates offset", "softmax int16x8 odd"),
    ("shifts without rounding", "floors offset", "avg_pool2d int8 plain"),
    ("pads with code 0", "padding-value", "avg_pool2d int8 padded"),
    ("pads with code 0", "padding-value max-start", "max_pool2d int8 all_negative"),
    ("starts at code 0", "max-start", "max_pool2d int8 plain"),
    ("divides by the kernel", "pool-divisor", "avg_pool2d int16x8 padding_not_counted"),
    ("clamps without the zero point", "clamp-ignores-zero-point", "relu6 int8 off_grid"),
    ("sums in int32", "wraps", "linear int16x8 wide_sums"),
    ("has a multiplier of 15 bits", "short-multiplier", "linear int16x8 odd"),
]


@pytest.mark.parametrize(("quirk", "causes", "where"), FAULTS)
def test_the_honest_kernel_passes_and_its_fault_is_named(recorded, quirk, causes, where):
    op, scheme, *cases = where.split()
    (path,), keep = recorded([op], [scheme]), {f"{case}_f32" for case in cases}.__contains__
    assert verdicts(judge(path, through(TinyKernel()), keep)) == {"pass"}
    results = judge(path, through(TinyKernel(quirk)), keep).values()
    assert {cause for result in results for cause in result.cause_ids} == set(causes.split())


@pytest.mark.parametrize(("scheme", "fixed"), [("int8", (1 / 256, -128)), ("int16x8", (2**-15, 0))])
def test_the_recorded_scales_are_those_that_tflite_asks_for(recorded, scheme, fixed):
    for path in recorded(["softmax", "max_pool2d", "avg_pool2d"], [scheme]):
        package = Package(path)
        for name in set(package.methods) - {"rescaled_f32"}:
            first, *_, last = package.method(name).graph.nodes
            given, result = ((n.args["scale"], n.args["zero_point"]) for n in (first, last))
            assert result == (fixed if "softmax" in path.stem else given), (path.stem, name)
