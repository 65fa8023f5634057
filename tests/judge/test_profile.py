import math

import numpy as np
import pytest

from tests.support.helpers import edited, judge, linear_package

RNG = np.random.default_rng(0)
X, WEIGHT = RNG.standard_normal((100, 16), np.float32), RNG.standard_normal((301, 16), np.float32)
EXACT = X.astype(float) @ WEIGHT.astype(float).T


def profile_of(tmp_path, change, rule="bound"):
    path = linear_package(tmp_path / "a.ptn", X, WEIGHT)
    return judge(path, edited(change), rule=rule)["forward"].profile


def adding(where, amount):
    def change(y):
        y[where] += amount
        return y

    return change


@pytest.mark.parametrize("rule", ["bound", "ratio"])
@pytest.mark.parametrize("where", [np.s_[:, -1], np.s_[96:], np.s_[:, 64:96], np.s_[17, 130]])
def test_the_heat_map_marks_just_the_cells_that_hold_a_wrong_element(tmp_path, rule, where):
    profile = profile_of(tmp_path, adding(where, 0.5), rule)
    wrong = np.argwhere(adding(where, 1)(np.zeros(EXACT.shape)))
    levels = np.array([[int(digit, 36) for digit in row] for row in profile.heat_map])
    assert set(map(tuple, np.argwhere(levels > 6))) == set(map(tuple, wrong // profile.cell))
    assert levels.shape == tuple(-(-np.array(EXACT.shape) // profile.cell))
    assert levels.size <= 1024
    assert (sum(profile.histogram), sum(profile.histogram[7:])) == (EXACT.size, len(wrong))
    assert len(profile.histogram) - 1 == levels.max() == 6 + math.ceil(2 * math.log10(profile.peak))


def test_the_statistics_are_those_of_a_line_fitted_to_the_errors(tmp_path):
    profile = profile_of(tmp_path, lambda y: 1.01 * y + 0.25)
    errors = 0.01 * EXACT + 0.25
    expected = [np.sqrt(np.mean(errors**2)), np.abs(errors).max(), 0.25, 0.01, 0]
    assert list(vars(profile.engine).values()) == pytest.approx(expected, rel=1e-3)
    assert (profile.golden.rms, profile.dtype, profile.shape) == (0, "f32", (100, 301))


@pytest.mark.parametrize("rule", ["bound", "ratio"])
def test_nan_has_the_last_level_and_stays_out_of_the_statistics(tmp_path, rule):
    profile = profile_of(tmp_path, adding(np.s_[0], np.nan), rule)
    assert (profile.peak, profile.histogram[20], set(profile.heat_map[0])) == (math.inf, 301, {"k"})
    assert (profile.engine.not_finite, profile.engine.rms) == (301, 0)
