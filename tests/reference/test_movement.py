"""Ops that only move or select data are judged exactly. Eager PyTorch is the oracle."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import opgauge
from opgauge.catalog import Case, suite
from tests.support.helpers import judge

MODULES = [
    *("abs", "amax", "amin", "argmax", "argmin", "cat", "ceil", "expand", "floor", "index_put"),
    *("index_select", "masked_fill", "median", "neg", "permute", "reshape", "select", "slice"),
    *("split", "squeeze", "stack", "threshold", "transpose", "trunc", "unsqueeze", "view"),
    *(f"{kind}maxpool{rank}d" for kind in ("", "adaptive_") for rank in (1, 2, 3)),
    "upsample_nearest2d",
]


def cases():
    generator = torch.Generator().manual_seed(0)
    x, y = torch.randn(2, 2, 3, 7, 9, generator=generator)
    tied = torch.randint(3, (4, 9), generator=generator).float()
    weight = torch.randn(9, 9, generator=generator)
    functions = {
        "pad_constant": lambda x: functional.pad(x, (1, 2, 0, 3), value=0.1),
        "pad_reflect": lambda x: functional.pad(x, (1, 2, 0, 3), "reflect"),
        "pad_replicate": lambda x: functional.pad(x, (1, 2, 0, 3), "replicate"),
        "pad_circular": lambda x: functional.pad(x, (1, 2, 0, 3), "circular"),
        "flip": lambda x: x.flip(1, -1),
        "round": lambda x: x.round(),
        "max": lambda x: (x.max(), *x.min(2, keepdim=True)),
        "pool": lambda x: functional.max_pool2d(x, 3, 2, 1, 2, True, return_indices=True),
        "adaptive_pool": lambda x: functional.adaptive_max_pool2d(x, (3, 4), return_indices=True),
        "with_a_constant": lambda x: torch.cat([x[0, 0], weight.to(x.dtype)])[2:-1:3],
    }
    yield from (Case.of(name, f, x, y, dtypes=("f32",)) for name, f in functions.items())
    yield Case.of("where", torch.where, (x > 0, x, y[0]))
    yield Case.of("ties", lambda x: (x.argmax(1), x.argmin(), x.median(1).values), tied)
    yield Case.of("booleans", lambda x: x.t()[1:], x[0, 0] > 0, dtypes=("f32",))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    # Each third model of the suite, in the dtype where ties are most common.
    found = [
        Case(f"{op}.{case.name}", case.build, ("bf16",))
        for op in MODULES
        for case in suite.collect(op).cases[::3]
        if not case.dtypes
    ]
    folder = tmp_path_factory.mktemp("movement")
    [made] = opgauge.generate(folder, sources=[*found, *cases()], schemes="float")
    assert made.skipped == {}
    return made.path


def test_eager_passes_by_the_bound_and_no_other_value_does(path):
    results = judge(path, lambda method, calls: [call.outputs for call in calls])
    assert len(results) > 150
    assert {r.verdict for r in results.values()} == {"pass"}
    assert {r.rule for r in results.values()} == {"bound"}

    def one_step_off(method, calls):
        outputs = [[array.copy() for array in call.outputs] for call in calls]
        target = outputs[-1][0].reshape(-1)
        bits = target.view(f"u{target.itemsize}")
        bits[-1] ^= 1
        return outputs

    results = judge(path, one_step_off, lambda name: "accumulate" not in name)
    assert {r.verdict for r in results.values()} == {"fail"}


def test_wide_integers_are_not_rounded_to_floats(tmp_path):
    case = Case.of("wide", lambda x: x.flip(0), torch.tensor([2**60, 5]), dtypes=("f32",))
    [made] = opgauge.generate(tmp_path, sources=case, schemes="float")
    for last, verdict in ((2**60, "pass"), (2**60 + 1, "fail")):
        [result] = judge(made.path, lambda *_, last=last: [[np.array([5, last])]]).values()
        assert result.verdict == verdict


def test_any_of_the_tied_medians_may_be_named(tmp_path):
    x = torch.tensor([[2.0, 2, 9, 1, 7]])
    case = Case.of("median", lambda x: x.median(1), x, dtypes=("f32",))
    [made] = opgauge.generate(tmp_path, sources=case, schemes="float")

    def verdict(index):
        outputs = [[np.float32([2]), np.array([index])]]
        return judge(made.path, lambda *_: outputs)["median_f32"].verdict

    assert [verdict(index) for index in range(5)] == ["pass", "pass", "fail", "fail", "fail"]
