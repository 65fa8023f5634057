"""Shrinking, triggers, and reporting each fault once. `benchmarks/hunt.py` has the long forms."""

import itertools
import zlib

import numpy as np
import pytest

from opgauge.hunting.learning import Table
from opgauge.hunting.trying import without_figures
from tests.support.field_faults import Imitation
from tests.support.hunts import findings
from tests.support.planted import Planted


def learned(fails, points):
    rows = sorted(
        (dict(zip("MN", point, strict=True)) for point in points), key=fails, reverse=True
    )
    table = Table(rows, list(map(fails, rows)), "MN")
    return " and ".join(map(str, table.explain(0, table.marked, 5)))


@pytest.mark.parametrize(
    "trigger",
    [
        "M == 1 and N > 16 and N % 16 != 0",
        "M > 1 and N % 32 == 16",
        "M < 4 and N % 12 == 5",
        "M > 1 and M == N",
        "N >= 64",
    ],
)
def test_the_simplest_conditions_are_learned(trigger):
    points = itertools.product(range(1, 9), range(1, 130))
    assert learned(lambda row: eval(trigger, {}, row), points) == trigger


def test_a_fault_is_shrunk_and_reported_once_with_its_trigger():
    trigger = "M == 1 and N > 16 and N % 16 != 0"
    (found,) = findings(Planted(trigger=trigger), "linear", 120, dtypes=["f32", "f16"])
    assert (found.method, found.trigger, found.cause_ids) == ("m1_n17_k1_f32", trigger, ("tail",))
    assert (found.sizes, found.attributes) == ({"M": 1, "N": 17, "K": 1}, {})
    assert found.details[0].endswith("Smallest: M=1, N=17, K=1; with N=16 it passes.")
    assert (found.worst.engine, found.worst.reference) == (0, 1)  # its values are ones


def test_outputs_that_only_unusual_values_spoil_are_not_called_unwritten():
    (found,) = findings(Planted(trigger="1e6 < abs(x).max() < np.inf", effect="NaN"), "linear", 200)
    assert "x_exponent" in found.details[0]
    assert (found.verdict, found.causes) == ("fail", ())


def test_the_hunt_goes_on_to_other_faults():
    engine = Planted(trigger="N % 4 == 2;M > 8 and bias", effect="NaN;raises")
    found = findings(engine, "linear", 60, M=(1, 12), N=(1, 12), K=(1, 4))
    assert {(r.verdict, r.trigger, r.method) for r in found} == {
        ("fail", "N % 4 == 2", "m1_n2_k1_f32"),
        ("error", "M > 8 and bias", "m9_n1_k1_bias_f32"),
    }


def test_a_slight_error_everywhere_does_not_hide_a_gross_one():
    engine = Planted(trigger="True;N > 8", effect="slight gain;unwritten")
    found = findings(engine, "linear", 40, M=(1, 4), N=(1, 12), K=(1, 4))
    assert {(r.trigger, r.sizes["N"]) for r in found} == {(None, 1), ("N > 8", 9)}


def test_two_ways_into_one_branch_are_one_finding():
    engine = Planted(trigger="M == 1 and (N > 8 or K > 4)", effect="gain")
    (found,) = findings(engine, "linear", 60, M=(1, 3), N=(1, 12), K=(1, 8))
    assert found.trigger in ("M == 1 and (N > 8 or K > 4)", "M == 1 and (K > 4 or N > 8)")


def test_a_trigger_can_be_in_the_values():
    (found,) = findings(Imitation("nan-becomes-one"), "sigmoid", 60, M=(1, 4), N=(1, 8))
    assert (found.trigger, found.sizes) == ("isnan(x).any()", {"M": 1, "N": 1})


def test_where_no_simple_condition_holds_none_is_stated():
    class ByChecksum(Planted):
        def load(self, method):
            def kernel(x):
                (y,) = honest(x)
                return [y * np.float32(1 + (zlib.crc32(repr(y.shape).encode()) % 3 == 0))]

            honest = super().load(method)
            return kernel

    (found,) = findings(ByChecksum(), "linear", 30, M=(1, 9), N=(1, 9), K=1)
    assert found.trigger is None
    assert found.details[0].startswith("Smallest")


def test_one_error_is_one_kind_at_every_size():
    def kind(shape, line=7):
        message = f"ValueError: trial{line}_f32 has the shape {shape}, " + "and so on " * 40
        return without_figures(f"{message[:297]}... (kernel.py:{line})")

    assert kind([1, 9]) == kind([2, 1000, 3]) != kind([1, 9], line=8)


def test_a_failure_that_does_not_repeat_is_still_reported():
    class Once(Planted):
        calls = itertools.count()

        def load(self, method):
            honest = super().load(method)
            return (lambda x: [honest(x)[0] + 9]) if next(self.calls) == 3 else honest

    (found,) = findings(Once(), "linear", 8, M=(2, 3), N=(2, 3), K=(2, 3))
    assert (found.verdict, found.trigger) == ("fail", None)
    assert any("passed when it was run again" in line for line in found.details)
