"""Faults in functions that are not in the catalog, as `assert_correct` names them."""

import pytest
import torch
import torch.nn.functional as F

import opgauge

F16, BF16 = torch.float16, torch.bfloat16


def randn(*shapes, scale=1.0, mean=0.0, dtype=torch.float32):
    generator = torch.Generator().manual_seed(0)
    return [(torch.randn(s, generator=generator) * scale + mean).to(dtype) for s in shapes]


def summed_in(dtype, terms):
    """Each term goes unrounded into a narrow total."""
    total = torch.zeros(terms.shape[:-1])
    for term in terms.unbind(-1):
        total = (total + term).to(dtype).float()
    return total


def norm_in_one_pass(x, weight, bias):
    mean = x.mean(-1, keepdim=True)
    return (x - mean) * ((x * x).mean(-1, keepdim=True) - mean**2 + 1e-5).rsqrt() * weight + bias


def rotated(x, cosines, sines):
    return x * cosines + torch.cat([-x[..., 8:], x[..., :8]], -1) * sines


def complaint(function, kernel, inputs):
    actual = kernel(*(x.float() for x in inputs)).to(inputs[0].dtype)
    with pytest.raises(AssertionError) as raised:
        opgauge.assert_correct(actual, function, *inputs)
    return str(raised.value)


FAULTS = {
    "argument (fault)\nIt ignores alpha": (
        lambda c, a, b: torch.addmm(c, a, b, beta=0.5, alpha=2),
        lambda c, a, b: 0.5 * c + a @ b,
        randn((29,), (23, 67), (67, 29)),
    ),
    "argument (fault)\nIt takes 0.01 for negative_slope": (
        lambda x: F.leaky_relu(x, 0.2),
        F.leaky_relu,
        randn((23, 67)),
    ),
    "argument (fault)\nIt ignores max": (F.relu6, F.relu, randn((23, 67), scale=5)),
    "argument (fault)\nIt takes the other align_corners": (
        lambda x: F.interpolate(x, (13, 17), mode="bilinear"),
        lambda x: F.interpolate(x, (13, 17), mode="bilinear", align_corners=True),
        randn((1, 3, 7, 9)),
    ),
    "variance": (
        lambda x, weight, bias: F.layer_norm(x, (197,), weight, bias),
        norm_in_one_pass,
        [*randn((15, 197), mean=200), *randn((197,), (197,))],
    ),
    "narrow-accumulator": (
        F.linear,
        lambda x, w: summed_in(F16, x[:, None] * w),
        randn((9, 1031), (17, 1031), dtype=F16),
    ),
    "padding-value (fault)\nIt pads the logits": (
        F.scaled_dot_product_attention,
        lambda q, *kv: F.scaled_dot_product_attention(q, *(F.pad(x, (0, 0, 0, 11)) for x in kv)),
        randn(*[(1, 2, 37, 16)] * 3),
    ),
    "activation-overflow": (F.softplus, lambda x: x.exp().log1p(), randn((23, 67), scale=40)),
    "narrow-operands (fault)\nIt rounds all of the function's inputs but the first": (
        rotated,
        lambda x, *tables: rotated(x, *(table.to(BF16).float() for table in tables)),
        randn((3, 29, 16), (29, 16), (29, 16)),
    ),
    "f16-overflow or narrow-accumulator": (
        lambda x: x.mean(-1),
        lambda x: x.sum(-1).to(F16).float() / 701,
        randn((51, 701), scale=20, mean=100, dtype=F16),
    ),
    "unexplained": (F.silu, F.hardswish, randn((23, 67), scale=3, dtype=BF16)),
}


@pytest.mark.parametrize("said", FAULTS)
def test_the_fault_is_named(said):
    assert complaint(*FAULTS[said]).startswith(f"fail: {said}")


def test_errors_at_the_border_are_said_to_lie_there():
    said = complaint(
        lambda x, w: F.conv2d(x, w, padding=1),
        lambda x, w: F.conv2d(F.pad(x, (1,) * 4, "replicate"), w),
        randn((1, 3, 9, 11), (4, 3, 3, 3)),
    )
    assert "only within 1 of the borders of the last two axes" in said


def test_a_factor_that_varies_is_only_roughly_a_gain():
    said = complaint(F.normalize, lambda x: F.normalize(x, p=1), randn((13, 197)))
    assert "It is roughly a gain" in said
