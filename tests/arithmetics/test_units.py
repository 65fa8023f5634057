"""`dot`, against real GPUs, against another simulator, and against exact fractions."""

import sys
from fractions import Fraction
from pathlib import Path
from types import ModuleType

import ml_dtypes
import numpy as np
import pytest
import torch

import opgauge
from opgauge.arithmetics.files import from_toml

MEASURED = Path(__file__).parents[2].parent / "shared/data/tensor-cores"
DTYPES = {
    "fp16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "tf32": np.float32,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
}


def test_every_result_of_the_real_gpus_is_reproduced():
    if not MEASURED.exists():
        pytest.skip(f"there are no measurements in {MEASURED}")
    matches = 0
    for path in MEASURED.glob("*.npz"):
        (gpu, form), data = path.stem.split("-"), np.load(path)
        a, b = (data[name].astype(DTYPES[form]) for name in "ab")
        ours = opgauge.arithmetic(gpu).dot(a, b, data["c"])
        matches += np.count_nonzero(ours.view(np.uint32) == data["d"].view(np.uint32))
    assert matches == 42_000


@pytest.fixture
def mmasim(monkeypatch):
    """Without its module for float64, which compiles C++ on import."""
    monkeypatch.setitem(sys.modules, "mmasim.arithmetic.fma", ModuleType("fma"))
    from mmasim import nv_ptx

    return nv_ptx


def as_torch(array):
    bits = torch.from_numpy(array.view(f"i{array.itemsize}"))
    return bits.view(getattr(torch, array.dtype.name))


@pytest.mark.parametrize(
    ("gpu", "form", "kind", "architecture", "instruction"),
    [
        ("v100", "fp16", "MMA", "Volta", "m8n8k4.f32.f16.f16.f32"),
        ("a100", "fp16", "MMA", "Ampere", "m16n8k16.f32.f16.f16.f32"),
        ("a100", "fp16", "MMA", "Ampere", "m16n8k16.f16.f16.f16.f16"),
        ("a100", "bf16", "MMA", "Ampere", "m16n8k16.f32.bf16.bf16.f32"),
        ("a100", "tf32", "MMA", "Ampere", "m16n8k8.f32.tf32.tf32.f32"),
        ("ada", "e4m3", "MMA", "Ada Lovelace", "m16n8k32.f32.e4m3.e4m3.f32"),
        ("h100", "fp16", "MMA", "Hopper", "m16n8k16.f32.f16.f16.f32"),
        ("h100", "tf32", "MMA", "Hopper", "m16n8k8.f32.tf32.tf32.f32"),
        ("h100", "e5m2", "WGMMA", "Hopper", "m64n8k32.f32.e5m2.e5m2"),
        ("b200", "bf16", "MMA", "Blackwell", "m16n8k16.f32.bf16.bf16.f32"),
    ],
)
def test_long_sums_of_wide_range_agree_with_mmasim(
    mmasim, gpu, form, kind, architecture, instruction
):
    """The measurements have one or two blocks, and no denormals, zeros or overflow."""
    unit, rng = getattr(mmasim, kind)(architecture, instruction), np.random.default_rng(0)
    info, shape = ml_dtypes.finfo(DTYPES[form]), (2, 400, 64)
    centers = rng.uniform(info.minexp - 3, info.maxexp - 4, (2, 400, 1))
    values = rng.standard_normal(shape) * 2 ** (centers + rng.uniform(-6, 1, shape))
    a, b = (values * (rng.random(shape) < 0.9)).astype(DTYPES[form])
    with np.errstate(over="ignore"):
        c = a[:, 0].astype(float) * b[:, 1].astype(float)
        c = c.astype(np.float16 if instruction.endswith(".f16.f16.f16") else np.float32)
    theirs = as_torch(c)
    for first in range(0, 64, unit.k):
        x, w = (as_torch(side[:, first : first + unit.k].copy()) for side in (a, b))
        if form == "tf32":
            x, w = ((side.view(torch.int32) >> 13 << 13).view(torch.float32) for side in (x, w))
        theirs = unit.dpa(x, w, theirs)
    ours = opgauge.arithmetic(gpu).dot(a, b, c)
    assert ours.dtype == c.dtype
    np.testing.assert_array_equal(ours, theirs.numpy())


def rounded_to_24_bits(exact, whole):
    if not exact:
        return exact
    place = Fraction(2) ** (abs(exact).numerator.bit_length() - exact.denominator.bit_length() - 23)
    return whole(exact / place) * place


def to_odd(x):
    return x if x.denominator == 1 else x // 1 | 1


@pytest.mark.parametrize(
    ("block", "rounding", "whole"),
    [(4, "to nearest", round), (1, "toward zero", int), (2, "to odd", to_odd)],
)
def test_blocks_are_added_exactly_and_rounded_once(block, rounding, whole):
    rng = np.random.default_rng(1)
    a, b = (rng.standard_normal((2, 100, 8)) * 2.0 ** rng.integers(-25, 25, (2, 100, 8))).astype(
        "f4"
    )
    unit = from_toml(f'[[rule]]\naccumulator = {{ block = {block}, rounding = "{rounding}" }}')
    for x, w, ours in zip(a.tolist(), b.tolist(), unit.dot(a, b, 1.0).tolist(), strict=True):
        total, products = (
            Fraction(1),
            [Fraction(p) * Fraction(q) for p, q in zip(x, w, strict=True)],
        )
        for first in range(0, 8, block):
            total = rounded_to_24_bits(total + sum(products[first : first + block]), whole)
        assert ours == total


def test_the_other_axes_broadcast_and_misuse_is_named():
    h100, x = opgauge.arithmetic("h100"), np.arange(6, dtype=np.float16).reshape(2, 3)
    assert h100.dot(x[:, None], x, [0, 100]).tolist() == [[5, 114], [14, 150]]
    assert h100.dot(x[1], x[1], 1) == 51
    for arithmetic, a, message in [
        ("h100", x.astype(float), "the dtype of a picks the unit"),
        ("h100", x[:, :2], "the same last axis"),
        ("v100", x.astype(ml_dtypes.bfloat16), "does not fix how bf16 products are added"),
        ("wgsl", x, "does not fix how f16 products are added"),
    ]:
        with pytest.raises(opgauge.UsageError, match=message):
            opgauge.arithmetic(arithmetic).dot(a, x, 0)
