import numpy as np
import pytest

from opgauge import vulkan
from tests.support import decomposed
from tests.vulkan.oracles import FLOATS, any_floats, assert_same_bits, torch_op

pytestmark = [pytest.mark.usefixtures("driver"), pytest.mark.parametrize("floats", FLOATS)]


def assert_all_agree(x):
    scales, zero_points = torch_op("choose_qparams_per_token_asymmetric", x, "int8")
    # torch casts a zero point of NaN to an integer, which is undefined.
    undefined = (np.isnan(x) | np.isposinf(x)).any(axis=-1, keepdims=True)
    for module in vulkan, decomposed:
        actual = module.choose_qparams_per_token_asymmetric(x)
        assert_same_bits(actual[0], scales)
        assert_same_bits(actual[1], np.where(undefined, 0, zero_points))


def test_tokens_of_every_size_and_offset_match(rng, floats):
    magnitudes = np.exp2(rng.uniform(-26, 12, (4, 5000, 1)))
    offsets = rng.normal(size=magnitudes.shape)
    assert_all_agree(((rng.normal(size=(4, 5000, 19)) + offsets) * magnitudes).astype(floats))


def test_any_pair_of_bit_patterns_matches(rng, floats):
    values = any_floats(rng, floats, (400,))
    assert_all_agree(np.stack(np.meshgrid(values, values), axis=-1))


def test_zero_points_that_lie_on_a_tie_match(floats):
    low = -np.arange(0.5, 255)
    pairs = np.stack([low, low + 255], axis=-1)
    assert_all_agree(np.stack([pairs * scale for scale in (1, 0.125, 0.1, 3)]).astype(floats))


@pytest.mark.parametrize("length", [1, 15, 128, 129, 1000])
def test_the_extremes_are_found_wherever_they_lie(floats, length):
    assert_all_agree((3 * np.eye(length) - np.eye(length, k=1)).astype(floats))


def test_tokens_without_elements_are_treated_as_zeros(floats):
    empty = vulkan.choose_qparams_per_token_asymmetric(np.zeros((3, 0), floats))
    zeros = torch_op("choose_qparams_per_token_asymmetric", np.zeros((3, 1), floats), "int8")
    np.testing.assert_equal(empty, zeros)


def test_the_gpus_own_floats_come_close(rng, floats):
    x = rng.normal(size=(500, 40)).astype(floats)
    scales, zero_points = vulkan.choose_qparams_per_token_asymmetric(x, exact=False)
    expected = torch_op("choose_qparams_per_token_asymmetric", x, "int8")
    np.testing.assert_allclose(scales, expected[0], rtol=4 * np.finfo(floats).eps, strict=True)
    np.testing.assert_allclose(zero_points, expected[1], rtol=0, atol=1, strict=True)
