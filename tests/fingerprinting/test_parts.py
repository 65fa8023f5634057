"""The parts of a fingerprint that need no engine."""

import numpy as np
import pytest

from opgauge.arithmetics.model import Arithmetic, Rule
from opgauge.drafts.runner import blank_call
from opgauge.fingerprinting import adders, select
from opgauge.fingerprinting.chart import Chart, Reading
from opgauge.fingerprinting.data import ProbeData, Style
from opgauge.fingerprinting.families import families
from opgauge.fingerprinting.questions import questions
from opgauge.fingerprinting.rules import written
from opgauge.fingerprinting.ways import PLAIN
from opgauge.judge.observation import Observation
from opgauge.judge.trial import Hypothesis, Trial
from tests.support.simulated import Blocks
from tests.support.strangers import ORDERS

OTHER = PLAIN.taking({"round.weights": "f16"})


@pytest.mark.parametrize(("length", "bits"), [(4, 23), (8, 24), (16, 25), (32, 13), (6, 19)])
def test_a_tensor_core_is_read_from_its_sums(length, bits):
    sums = Blocks(length, bits)(adders.experiments(128), np.ones((1, 128)))[:, 0]
    assert adders.read(128, tuple(sums.astype(float))) == {
        "accumulator.block": length,
        "accumulator.alignment": bits,
        "accumulator.rounding": "toward zero",
    }


@pytest.mark.parametrize("order", ORDERS)
def test_float32_in_any_order_is_no_special_accumulator(order):
    sums = ORDERS[order](adders.experiments(128).astype(np.float32), np.float32)
    assert adders.read(128, tuple(sums.astype(float))) is None


@pytest.mark.parametrize(
    ("is_other", "conditions"),
    [
        (lambda s: s["M"] == 1, {"M": 1}),
        (lambda s: s["rank"] == 1, {"rank": 1}),
        (lambda s: s["K"] >= 700, {"K": "700.."}),
        (lambda s: s["N"] % 16, {"N": "not multiple of 16"}),
        (lambda s: s["M"] <= 8 and s["N"] % 4 == 0, {"M": "..8", "N": "multiple of 4"}),
    ],
)
def test_questions_pin_a_switch_down(is_other, conditions):
    (subject,), family = select("linear", "float", "f32"), families()["linear"]
    asked = family.survey(subject)
    for _ in range(32):
        chart = Chart([Reading(s, (OTHER if is_other(s) else PLAIN,)) for s in asked], family.axes)
        wanted = questions(chart, lambda *change: family.resized(subject, *change), ())
        asked += [sizes for sizes in wanted if sizes not in asked][:1]
    assert [written(r.spans) for r in chart.regions if r.ways == [OTHER]] == [conditions]


def test_a_rule_for_the_sizes_of_a_probe_holds_for_that_probe():
    """Or else what a probe shows would be stated of other methods."""
    for subject in select(None, None, "f32"):
        family = families()[subject.op]
        for sizes in family.survey(subject)[2:5] or family.survey(subject)[:1]:
            draft = family.build(subject, sizes, ProbeData(Style.MIXED, "f32"))
            call, named = (
                blank_call(draft),
                dict(zip(("ops", "schemes", "dtypes"), subject, strict=True)),
            )
            rule = Rule.of(**named, **{axis: sizes[axis] for axis in family.axes}, may_flush="bias")
            observation = Observation(draft.method, [call], [call.outputs], [call.outputs], None)
            trial = Trial(observation, Arithmetic("", (rule,)))
            with np.errstate(all="ignore"):
                trial.fit(Hypothesis(), rough=True)
            assert trial.declared.used, (subject, sizes)


def test_a_table_and_its_none_take_each_others_place():
    none, detail = {"activation_quantizer": "none"}, {"activation_quantizer.scale": "f16"}
    assert PLAIN.taking(none).taking(detail).table() == {"activation_quantizer": {"scale": "f16"}}
    assert PLAIN.taking(detail).taking(none).table() == none
