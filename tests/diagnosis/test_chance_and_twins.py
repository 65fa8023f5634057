"""Outputs that another cause fits too, by chance or because two faults give the same."""

import numpy as np
import pytest

import opgauge
from opgauge.verdicts.explaining import UNSURE
from tests.support.helpers import judge, named, through
from tests.support.kernels.language_model_tables import FAULTS as MODEL_FAULTS
from tests.support.kernels.linear_tables import FAULTS as LINEAR_FAULTS
from tests.support.simulated.softmax import half_softmax
from tests.support.strangers import FAULTS, HELD_OUT, THIRD_SET
from tests.support.tensors import randn

STRANGERS = FAULTS | HELD_OUT | THIRD_SET
CHOOSER = "choose_qparams_per_token_asymmetric float"


def alone(recorded, fault, package, method):
    (path,) = recorded(*([name] for name in package.split()))
    outputs_of = through(STRANGERS[fault].engine())
    result = judge(path, outputs_of, method.__eq__)[method]
    assert result.verdict == "fail"
    return result


def ids(findings):
    return [finding.id for finding in findings]


@pytest.mark.parametrize(
    ("fault", "package", "method", "cause"),
    [
        ("negated", CHOOSER, "rank3_f16", "gain"),
        ("all-nan", "exp float", "near_overflow_bf16", "unwritten"),
        ("pack-crosses-lanes", "exp float", "near_overflow_f32", "misplaced"),
        ("inner-tile-zero", "dequantize_per_tensor float", "denormals_int32_f32", "unwritten"),
        ("dispatch-stops-at-256", "moe float", "with_its_router_f32", "unwritten"),
        ("stores-tf32", "softmax float", "shifted_rows_bf16", "narrow-output"),
        ("casts-toward-zero", "exp float", "overflow_f16", "truncates"),
        ("adds-a-half-and-casts", "log2 int8", "then_view_permute_clamp_f32", "truncates"),
        ("nibbles-even-then-odd", "embedding int4wo_g128", "int32_indices_bf16", "nibble-order"),
    ],
)
def test_a_fault_that_resembles_another_gets_its_own_cause(recorded, fault, package, method, cause):
    assert ids(alone(recorded, fault, package, method).causes) == [cause]


@pytest.mark.parametrize(
    ("fault", "package", "method"),
    [
        ("casts-downward", "linear int8wo", "f16_overflow_m1_bf16"),
        ("one-scale-for-all-tokens", CHOOSER, "rank2_f32"),
    ],
)
def test_outputs_that_repeat_one_error_prove_no_other_cause(recorded, fault, package, method):
    assert set(ids(alone(recorded, fault, package, method).causes)) <= set(STRANGERS[fault].causes)


@pytest.mark.parametrize(("spread", "seed"), [(2.25, 0), (2.25, 2), (2.5, 0), (2.5, 3)])
def test_one_row_whose_sum_is_a_little_off_proves_no_cause(tmp_path, spread, seed):
    """The engine flushes its exponentials, which the arithmetic does not say."""
    steps = ("exponents", "exponentials", "denominator", "inverse_denominator")
    lines = ["version = 1", "[[rule]]", 'may_flush = "outputs"']
    path = tmp_path / "loose.toml"
    path.write_text("\n".join([*lines, *(f'round.{step} = "f16 loosely"' for step in steps)]))
    x = (randn(1, 32000, seed=seed) * spread).half()
    with pytest.raises(AssertionError, match=r"^fail: unexplained"):
        opgauge.assert_correct(half_softmax(x.numpy()), lambda x: x.softmax(-1), x, arithmetic=path)


@pytest.mark.parametrize(
    ("fault", "package", "method", "cause"),
    [
        (LINEAR_FAULTS["bf16-reciprocal"], "linear 8da4w_g32", "decode_bf16", "reciprocal"),
        (MODEL_FAULTS["mask-of-10000"], "sdpa float", "empty_rows_f32", "masked-row"),
    ],
    ids=["like an honest choice", "where zeros are expected"],
)
def test_a_convention_is_found_on_one_method(recorded, fault, package, method, cause):
    (path,) = recorded(*([name] for name in package.split()))
    result = judge(path, through(fault.kernel), method.__eq__)[method]
    assert (result.verdict, ids(result.causes)) == ("differs", [cause])


def test_a_wrong_order_is_mentioned_beside_the_nibbles_that_give_it(recorded):
    result = alone(recorded, "neighbours-swapped", "embedding nf4", "odd_blocks_f16")
    assert ids(result.causes) == ["nibble-order"]
    assert "On this data misplaced would give the same outputs." in result.details


def test_one_row_can_not_tell_a_wrong_sum_from_a_gain(recorded):
    result = alone(recorded, "running-total-f16", "softmax float", "vocabulary_f32")
    assert not result.causes
    assert sorted(map(ids, result.candidates)) == [["gain"], ["narrow-accumulator"]]


@np.errstate(all="ignore")
def linears(recorded, fault, *cases):
    outputs_of = through(LINEAR_FAULTS[fault].kernel)
    (path,) = recorded(["linear"], ["8da4w_g32"])
    return judge(path, outputs_of, lambda name: name.startswith(cases))


def test_an_unknown_quantizer_is_not_taken_for_a_known_one_on_flat_rows(recorded):
    results = linears(recorded, "hundred-levels", "saturating_sums", "f16_overflow", "same_sign")
    sure = {name: r for name, r in results.items() if UNSURE not in r.details}
    assert sum(r.verdict == "fail" for r in sure.values()) > 10
    assert not named(sure)


def test_a_tie_that_went_the_other_way_is_no_second_cause(recorded):
    assert named(linears(recorded, "f16-sums", "odd_groups_m1_f16")) == {"narrow-accumulator"}
