import numpy as np
import pytest

from opgauge import vulkan
from tests.support import decomposed
from tests.vulkan.oracles import CODES, FLOATS, any_scales, assert_same_bits, full_range, torch_op

pytestmark = pytest.mark.usefixtures("driver")


def any_codes(rng, dtype, shape):
    """Codes of every magnitude, beginning with both ends of the range."""
    low, high = full_range(dtype)
    q = rng.integers(low, high, shape, endpoint=True) >> rng.integers(0, high.bit_length(), shape)
    q.flat[:2] = low, high
    return q.astype(dtype)


@pytest.mark.parametrize("floats", FLOATS)
@pytest.mark.parametrize("codes", CODES)
def test_per_tensor_matches_bit_for_bit(rng, codes, floats):
    q = any_codes(rng, codes, (3, 1001))
    scales = [1e-300, 1e-44, 1e-39, 1e-8, 1e-6, 0.03, 0.1, 1, 1e4, 1e36, 1e300]
    zero_points = any_codes(rng, codes, len(scales)).tolist()
    for scale, zero_point in [*zip(scales, zero_points, strict=True), (0.1, 0), (0.01, 2049)]:
        args = q, scale, zero_point, *full_range(codes), codes
        expected = torch_op("dequantize_per_tensor", *args, out_dtype=floats)
        assert_same_bits(vulkan.dequantize_per_tensor(*args, floats), expected)
        assert_same_bits(decomposed.dequantize_per_tensor(*args[:3], floats), expected)


@pytest.mark.parametrize("scale_dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("floats", FLOATS)
@pytest.mark.parametrize("codes", CODES)
def test_per_token_matches_bit_for_bit(rng, codes, floats, scale_dtype):
    q, scales = any_codes(rng, codes, (1024, 99)), any_scales(rng, scale_dtype, 1024)
    zero_points = any_codes(rng, codes, scales.shape).astype(np.int64)[::-1]
    args = q, scales, zero_points, *full_range(codes), codes, floats
    expected = torch_op("dequantize_per_token", *args)
    assert_same_bits(vulkan.dequantize_per_token(*args), expected)
    assert_same_bits(decomposed.dequantize_per_token(*args[:3], floats), expected)


def test_float64_products_reach_float16_by_way_of_float32():
    scale = np.array([1 + 2**-11 + 2**-30])  # above a float16 tie, but on it as a float32
    args = np.array([1], np.int8), scale, np.array([0]), -128, 127, "int8", "float16"
    assert vulkan.dequantize_per_token(*args) == torch_op("dequantize_per_token", *args) == 1
    assert scale.astype(np.float16) > 1


@pytest.mark.parametrize("dtype", [*CODES, *FLOATS, "float64"])
@pytest.mark.parametrize("codes", CODES)
def test_the_zero_point_is_subtracted_in_the_dtype_that_torch_promotes_to(rng, codes, dtype):
    q, scales = any_codes(rng, codes, (64, 40)), rng.uniform(0.1, 1, (64, 1)).astype(np.float32)
    zero_points = any_codes(rng, dtype if dtype in CODES else "int16", (64, 1)).astype(dtype)
    args = q, scales, zero_points, *full_range(codes), codes, "float32"
    assert_same_bits(vulkan.dequantize_per_token(*args), torch_op("dequantize_per_token", *args))


@pytest.mark.parametrize("floats", FLOATS)
def test_the_gpus_own_floats_are_within_two_places(rng, floats):
    q, scales = any_codes(rng, "int8", (64, 99)), rng.uniform(0.01, 1, (64, 1))
    zero_points = rng.integers(-128, 128, scales.shape)
    for op, parameters in ("per_token", (scales, zero_points)), ("per_tensor", (0.03, 3)):
        dequantize = getattr(vulkan, f"dequantize_{op}")
        args = q, *parameters, -128, 127, "int8", floats
        np.testing.assert_array_max_ulp(dequantize(*args, exact=False), dequantize(*args), 2)
