import numpy as np
import pytest
import torch

from opgauge import vulkan
from tests.support import decomposed
from tests.vulkan.oracles import (
    CODES,
    FLOATS,
    any_floats,
    any_scales,
    assert_same_bits,
    full_range,
    near_ties,
    torch_op,
)

pytestmark = pytest.mark.usefixtures("driver")


def assert_all_agree(op, *args):
    reference = getattr(decomposed, op)(*args)
    assert_same_bits(reference, torch_op(op, *args))
    assert_same_bits(getattr(vulkan, op)(*args), reference)


def assert_agree_where_torch_is_defined(op, x, scale, zero_point, low, high, codes):
    """Elsewhere NaN gives the zero point, as the sum's dtype holds it, and the rest saturate."""
    floats = torch.from_numpy(x)
    if op == "quantize_per_tensor":
        uncast = (floats.float() * (1.0 / scale)).round() + zero_point
    else:
        uncast = (floats * (1.0 / torch.from_numpy(scale)) + torch.from_numpy(zero_point)).round()
    ours = torch.where(uncast.isnan(), torch.tensor(zero_point).to(uncast.dtype), uncast)
    ours = ours.clamp(low, high).double().numpy().clip(*full_range(codes)).astype(codes)
    uncast = uncast.clamp(low, high).double().numpy()
    args = x, scale, zero_point, low, high, codes
    expected = np.where(uncast == ours, torch_op(op, *args), ours)
    assert_same_bits(getattr(vulkan, op)(*args), expected)
    assert_same_bits(getattr(decomposed, op)(*args), expected)


@pytest.mark.parametrize("scale_dtype", ["float32", "float64"])
@pytest.mark.parametrize("codes", CODES)
@pytest.mark.parametrize("floats", FLOATS)
def test_a_million_near_ties_per_token_match(rng, floats, codes, scale_dtype):
    x, scales, zero_points = near_ties(rng, floats, codes, scale_dtype, 4096, 251)
    assert_all_agree("quantize_per_token", x, scales, zero_points, *full_range(codes), codes)


@pytest.mark.parametrize("codes", CODES)
@pytest.mark.parametrize("floats", FLOATS)
def test_a_million_near_ties_per_tensor_match(rng, floats, codes):
    x, scales, zero_points = near_ties(rng, floats, codes, "float64", 64, 16001)
    scales[::4] = scales[::4].astype(np.float32)
    for row, scale, zero_point in zip(x, scales.flat, zero_points.flat, strict=True):
        args = row, float(scale), int(zero_point), *full_range(codes), codes
        assert_all_agree("quantize_per_tensor", *args)


@pytest.mark.parametrize("codes", CODES)
@pytest.mark.parametrize("floats", FLOATS)
def test_the_near_ties_are_near_enough_to_catch_true_division(rng, floats, codes):
    x, scales, zero_points = near_ties(rng, floats, codes, "float32", 4096, 251)
    steps = x / scales.astype(np.float64)
    assert (np.abs(steps % 1 - 0.5) <= 5 * np.finfo(floats).eps * np.abs(steps)).all()
    divided = np.rint(x / scales + zero_points.astype(np.float32)).clip(*full_range(codes))
    eager = torch_op("quantize_per_token", x, scales, zero_points, *full_range(codes), codes)
    assert (divided != eager).sum() > 100


def test_float64_products_within_one_float64_place_of_a_tie_match(rng):
    """A few of these are decided by the last 13 bits of a 77-bit product."""
    x = rng.uniform(1, 2, (100_000, 1)).astype(np.float32)
    scales = x / (rng.integers(0, 127, x.shape) + 0.5)
    assert_all_agree("quantize_per_token", x, scales, np.zeros(x.shape, int), -128, 127, "int8")


@pytest.mark.parametrize("scale_dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("floats", FLOATS)
def test_values_at_every_distance_from_a_tie_match(rng, floats, scale_dtype):
    """Somewhere among them, the shader switches from its estimate to the full arithmetic."""
    shape = 2048, 128
    scales = np.exp2(rng.uniform(-6, 0, (shape[0], 1))).astype(scale_dtype)
    zero_points = (rng.uniform(-1, 1, scales.shape) ** 7 * 16000).astype(np.int64)
    ties = np.floor(np.exp2(rng.uniform(-1, 13, shape))) + 0.5
    distances = np.exp2(rng.uniform(-20, -1, shape)) * rng.choice([-1, 1], shape)
    x = ((ties + distances) * scales * rng.choice([-1, 1], shape)).astype(floats)
    assert_all_agree("quantize_per_token", x, scales, zero_points, -32768, 32767, "int16")


@pytest.mark.parametrize("scale_dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("codes", ["int8", "int16", "int32"])
@pytest.mark.parametrize("floats", FLOATS)
def test_any_bit_pattern_with_any_scale_per_token_matches(rng, floats, codes, scale_dtype):
    x, scales = any_floats(rng, floats, (512, 128)), any_scales(rng, scale_dtype, 512)
    low, high = full_range(codes)
    if floats == scale_dtype == "float16":
        low, high = max(low, -65504), min(high, 65504)  # torch refuses wider bounds
    zero_points = (rng.uniform(-1, 1, scales.shape) ** 9 * high).astype(np.int64)
    assert_agree_where_torch_is_defined(
        "quantize_per_token", x, scales, zero_points, low, high, codes
    )


@pytest.mark.parametrize("scale", [5e-324, 1e-39, 3e-39, 1e-30, 1e-7, 0.1, 1, 2e38, 1e44, 1e300])
@pytest.mark.parametrize("floats", FLOATS)
def test_any_bit_pattern_with_extreme_scales_per_tensor_matches(rng, floats, scale):
    x = any_floats(rng, floats, (1 << 15,))
    for codes, zero_point in ("uint8", 7), ("int32", -3), ("int32", 2**24 + 1):
        assert_agree_where_torch_is_defined(
            "quantize_per_tensor", x, scale, zero_point, *full_range(codes), codes
        )


@pytest.mark.parametrize(
    ("low", "high", "codes"),
    [(0, 15, "uint8"), (-127, 127, "int8"), (5, 5, "int8"), (-(2**24) - 1, 2**24 + 3, "int32")],
)
def test_reduced_ranges_clamp_as_in_torch(rng, low, high, codes):
    x = (rng.normal(size=(8, 100)) * high).astype(np.float32)
    assert_all_agree("quantize_per_tensor", x, 0.7, 3, low, high, codes)
    for scale_dtype in np.float32, np.float64:
        scales = np.full((8, 1), 0.7, scale_dtype)
        assert_all_agree("quantize_per_token", x, scales, np.full((8, 1), 3), low, high, codes)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "float16", "float32", "float64"])
@pytest.mark.parametrize(("floats", "scale_dtype"), [(f, f) for f in FLOATS])
def test_the_dtype_of_the_zero_points_takes_part_in_promotion(rng, floats, scale_dtype, dtype):
    x, scales, _ = near_ties(rng, floats, "int8", scale_dtype, 128, 64)
    args = x, scales, rng.integers(0, 100, scales.shape).astype(dtype), -128, 127, "int8"
    assert_same_bits(vulkan.quantize_per_token(*args), torch_op("quantize_per_token", *args))


@pytest.mark.parametrize("exact", [True, False])
def test_per_token_adds_the_zero_point_before_rounding_and_per_tensor_after(exact):
    x, range_ = np.array([0.5, 1.5, 2.5, -0.5], np.float32), (-128, 127, np.int8)
    assert vulkan.quantize_per_token(x, [1.0], [1], *range_, exact=exact).tolist() == [2, 2, 4, 0]
    assert vulkan.quantize_per_tensor(x, 1.0, 1, *range_, exact=exact).tolist() == [1, 3, 3, 1]


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("floats", FLOATS)
def test_nan_gives_the_zero_point_and_values_past_int32_saturate(floats, exact):
    x = np.array([np.nan, np.inf, -np.inf, 6e4, -6e4], floats)
    low, high = full_range("int32")
    codes = vulkan.quantize_per_tensor(x, 1e-6, 5, low, high, np.int32, exact=exact)
    assert codes.tolist() == [5, high, low, high, low]


def test_float16_arithmetic_saturates_at_bounds_that_float16_cannot_hold():
    x, scale = np.array([6e4, -6e4, 3], np.float16), np.array([0.5], np.float16)
    codes = vulkan.quantize_per_token(x, scale, [0], -32768, 32767, np.int16)
    assert codes.tolist() == [32767, -32768, 6]
    codes = vulkan.quantize_per_token(x, scale, [0], -100_000, 100_000, np.int32)
    assert codes.tolist() == [100_000, -100_000, 6]


@pytest.mark.parametrize("codes", CODES)
@pytest.mark.parametrize("floats", FLOATS)
def test_the_gpus_own_floats_are_rarely_off_and_then_by_one_step(rng, floats, codes):
    x = rng.normal(size=(64, 333)).astype(floats)
    scales, zero_points = rng.uniform(0.01, 0.05, (64, 1)), rng.integers(0, 99, (64, 1))
    for op, parameters in ("per_token", (scales, zero_points)), ("per_tensor", (0.03, 3)):
        args = x, *parameters, *full_range(codes), codes
        actual = getattr(vulkan, f"quantize_{op}")(*args, exact=False)
        errors = np.abs(actual.astype(np.int64) - torch_op(f"quantize_{op}", *args))
        assert actual.dtype == codes
        assert errors.max() <= 1
        assert errors.mean() < 0.001
