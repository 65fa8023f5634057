"""A planted fault that changes nothing, or has a label that no cause has, measures nothing."""

import pickle
from functools import cache

import numpy as np
import pytest

import opgauge
from opgauge.package import Package
from tests.support.strangers import FAULTS, HELD_OUT, THIRD_SET, Stranger

EVERY_FAULT = [*FAULTS.values(), *HELD_OUT.values(), *THIRD_SET.values()]


@pytest.fixture(scope="module")
def catalog(recorded):
    return [Package(path) for path in sorted(recorded(), key=lambda path: path.stat().st_size)]


@cache
def smallest_first(package):
    golden = package.sample_set("golden")
    calls = [next(iter(golden.calls_of(name))) for name in package.methods]
    return sorted(calls, key=lambda call: sum(x.size for x in (*call.inputs, *call.outputs)))


@cache
def results(engine, package, call):
    return [y.astype(np.float64) for y in engine.load(package.method(call.method))(*call.inputs)]


def shows(fault, package, call):
    right, wrong = results(Stranger(), package, call), results(fault.engine(), package, call)
    assert [y.shape for y in wrong] == [y.shape for y in right]
    return not all(np.array_equal(*pair, equal_nan=True) for pair in zip(right, wrong, strict=True))


@pytest.mark.parametrize("name", HELD_OUT)
def test_a_held_out_fault_changes_some_result(name, catalog):
    fault = HELD_OUT[name]
    fitting = [package for package in catalog if fault.fits(package.name)]
    assert any(shows(fault, p, call) for p in fitting for call in smallest_first(p))


def test_the_faults_of_every_set_are_labelled_with_listed_causes():
    labels = {cause for fault in EVERY_FAULT for cause in fault.causes}
    assert labels <= set(opgauge.causes())


def test_another_process_can_find_a_fault_of_any_set():
    for fault in EVERY_FAULT:
        assert pickle.loads(pickle.dumps(fault)) is fault
