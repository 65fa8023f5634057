"""Which rules hold for a method, and which has the last word."""

import numpy as np
import pytest

from opgauge.arithmetics.declared import Declared
from opgauge.arithmetics.files import from_toml
from opgauge.arithmetics.model import Arithmetic, Rule
from opgauge.judge.observation import calls_of
from opgauge.package import Package
from opgauge.package.dtypes import F16
from opgauge.reference.interpreter import Reference
from tests.support.accelerators import chopped
from tests.support.helpers import judge, linear_package


def holds(package, method, **conditions):
    rule = Rule.of(**conditions, winograd=False)
    declared = Declared(Arithmetic("", (rule,)), package.method(method))
    Reference(package.method(method), declared)(*calls_of(package, "golden", method)[0].inputs)
    return bool(declared.used)


def test_ops_and_schemes_go_by_the_names_of_the_catalog(recorded):
    for package in map(Package, recorded()):
        scheme, method = package.provenance["scheme"], package.methods[-1]
        op = package.name.removesuffix(f"_{scheme}")
        op = {"moe": "matmul", "sdpa_grouped": "sdpa"}.get(op, op)  # these are no ops of a graph
        assert holds(package, method, ops=op, schemes=scheme), package.name
        other = "int8wo" if scheme == "w8a32" else "w8a32"
        assert not holds(package, method, ops=op, schemes=other), package.name


@pytest.mark.parametrize(
    ("op", "method", "sizes"),
    [
        ("linear", "odd_groups_m1_f16", {"M": 1, "N": 43, "rank": 2, "dtypes": "f16"}),
        ("conv2d", "depthwise_f32", {"kernel": 3, "stride": 1, "K": 9, "groups": "2.."}),
        ("softmax", "middle_axis_f32", {"axis": "..-2"}),
        ("softmax", "decode_f32", {"axis": -1}),
        ("sdpa", "decode_f32", {"M": 1, "N": "2.."}),
    ],
)
def test_sizes_are_those_of_the_node(recorded, op, method, sizes):
    package = Package(*recorded([op], ["float"]))
    assert holds(package, method, **sizes)
    for key in sizes:
        assert not holds(package, method, **sizes | {key: "bf16" if key == "dtypes" else 77777})


@pytest.mark.parametrize(("rows", "columns"), [(1, 8), (1, 7), (3, 8)])
def test_the_last_rule_that_holds_decides_and_no_other_rounding_passes(tmp_path, rows, columns):
    arithmetic = from_toml("""
        [[rule]]
        round.operands = "f16"
        [[rule]]
        M = 1
        round.activations = "none"
        [[rule]]
        M = 1
        N = "multiple of 4"
        round.weights = "f16 toward zero"
    """)
    x, weight = np.split(np.random.default_rng(0).standard_normal((11, 64), np.float32), [3])
    x, weight = x[:rows], weight[:columns]
    path = linear_package(tmp_path / "p.ptn", x, weight)
    near_x, near_weight = (a.astype(F16).astype(np.float32) for a in (x, weight))
    kernels = {
        (3, 8): near_x @ near_weight.T,
        (1, 7): x @ near_weight.T,
        (1, 8): x @ chopped(weight, F16).T,
    }
    for shape, y in kernels.items():
        [result] = judge(path, lambda *_, y=y: [[y]], arithmetic=arithmetic).values()
        assert (result.verdict == "pass") == (shape == (rows, columns))
