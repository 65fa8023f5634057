"""Fingerprints of simulated accelerators. benchmarks/fingerprints.py is the long form."""

import math

import pytest

import opgauge
from opgauge.arithmetics.model import RECORDED
from opgauge.package import Package
from tests.support.simulated import Bf16Cpu, HalfSoftmax, draw, faulty
from tests.support.simulated.oracle import fingerprint_of, outputs_of, outside, phrases

LINEAR = ("linear", "float", "f32")


def failing(recorded, engine, subject, *arithmetics):
    """For each arithmetic, among the catalog's small methods."""
    op, scheme, dtype = subject
    package = Package(*recorded([op], [scheme]))
    outputs = outputs_of(engine, package, dtype, most=150_000)
    return [outside(package, outputs, arithmetic) for arithmetic in arithmetics]


def test_a_softmax_that_flushes_its_exponentials_passes_over_a_vocabulary(recorded):
    subject = ("softmax", "float", "f16")
    found = fingerprint_of("HalfSoftmax", subject)
    assert "denormals flushed in exponentials" in found.rows[0].words
    package = Package(*recorded(["softmax"], ["float"]))
    outputs = outputs_of(HalfSoftmax(), package, "f16", most=math.inf)
    assert "vocabulary_f16" in outside(package, outputs, RECORDED)
    assert outside(package, outputs, found.arithmetic) == []


@pytest.mark.parametrize("seed", [4, 18])
def test_the_table_has_an_accelerators_parameters(recorded, seed):
    engine, found = draw(seed), fingerprint_of("draw", LINEAR, seed=seed)
    units = [engine.unit, *([engine.switch.unit] if engine.switch else [])]
    for words in (words for unit in units for words in phrases(unit)):
        assert any(words in row.words for row in found.rows), words
    before, after = failing(recorded, engine, LINEAR, RECORDED, found.arithmetic)
    assert before
    assert after == []


@pytest.mark.parametrize(
    ("seed", "subject"),
    [
        (11, ("conv2d", "int8", "f32")),
        (13, ("linear", "float", "f16")),
        (16, ("exp", "float", "f32")),
    ],
)
def test_an_accelerator_passes_under_its_fingerprint(recorded, seed, subject):
    found = fingerprint_of("draw", subject, seed=seed)
    before, after = failing(recorded, draw(seed), subject, RECORDED, found.arithmetic)
    assert before
    assert (after, found.doubts) == ([], ())


@pytest.mark.parametrize("subject", [("sdpa", "float", "f32"), ("linear", "int8wo", "f32")])
def test_a_processor_with_bf16_units_passes_under_openvinos_arithmetic_too(recorded, subject):
    found = fingerprint_of("Bf16Cpu", subject)
    arithmetics = RECORDED, found.arithmetic, opgauge.arithmetic("openvino")
    before, *after = failing(recorded, Bf16Cpu(), subject, *arithmetics)
    assert before
    assert after == [[], []]


@pytest.mark.parametrize(
    ("fault", "subject", "reason"),
    [
        ("gain-1.01", ("exp", "float", "bf16"), "times the right ones"),
        ("plus-0.01", ("tanh", "float", "f32"), "+0.01 off"),
        ("sums-one-short", ("sum", "float", "f16"), "no choice of precision"),
        ("next-group-scale", ("embedding", "int4wo_g32", "f32"), "no choice of precision"),
    ],
)
def test_a_fault_gets_no_rule(recorded, fault, subject, reason):
    found = fingerprint_of("faulty", subject, fault=fault)
    assert found.arithmetic.rules == ()
    assert reason in found.doubts[0].reason
    assert failing(recorded, faulty(fault), subject, found.arithmetic) != [[]]


def test_a_dropped_tail_still_fails_beside_a_precision_that_is_found(recorded):
    options = {"seed": 4, "fault": "sums-whole-8s"}
    found = fingerprint_of("draw", LINEAR, **options)
    assert [doubt.sizes["K"] for doubt in found.doubts] == [67]
    assert failing(recorded, draw(**options), LINEAR, found.arithmetic) == [["odd_f32"]]
