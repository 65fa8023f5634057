"""The fused ops against torch's modules, Cadence's ops and `opcheck`."""

import importlib

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import opgauge.lowering.w8a32  # noqa: F401 (registers the ops)
from opgauge import UsageError

linear = torch.ops.opgauge.quantized_w8a32_linear
conv = torch.ops.opgauge.quantized_w8a32_conv
gru = torch.ops.opgauge.quantized_w8a32_gru


def codes(*shape):
    return torch.randint(-127, 128, shape, dtype=torch.int8)


def holding(module, **parameters):
    """With each parameter given as (codes, scale)."""
    module.load_state_dict({k: c * s for k, (c, s) in parameters.items() if c is not None})
    return module.requires_grad_(False)


@pytest.mark.parametrize("shape", [(7,), (1, 7), (5, 7), (2, 3, 7), (0, 7)])
@pytest.mark.parametrize("biased", [True, False])
def test_linear_equals_the_module(shape, biased):
    x, weight, bias = torch.randn(shape), codes(3, 7), codes(3) if biased else None
    module = holding(nn.Linear(7, 3, biased), weight=(weight, 0.01), bias=(bias, 0.03))
    assert_close(linear(x, weight, 0.01, *([bias, 0.03] if biased else [])), module(x))


@pytest.mark.parametrize(
    ("taps", "options"),
    [
        (1, {}),
        (4, {"stride": 3}),
        (5, {"padding": 2, "dilation": 2}),
        (2, {"groups": 3, "stride": 2, "padding": 3}),
        (17, {"groups": 1}),
    ],
)
@pytest.mark.parametrize("biased", [True, False])
def test_conv_equals_the_module(taps, options, biased):
    x, bias = torch.randn(2, 17, 6), codes(9) if biased else None
    weight = codes(taps, 9, 6 // options.get("groups", 1))
    module = nn.Conv1d(6, 9, taps, bias=biased, **options)
    holding(module, weight=(weight.permute(1, 2, 0), 0.01), bias=(bias, 0.03))
    assert_close(conv(x, weight, 0.01, bias, 0.03, **options), module(x.mT))


def gru_arguments(batch, steps, width, size, biased=True):
    b_i, b_h = (codes(3 * size) if biased else None for _ in range(2))
    x, state = torch.randn(batch, steps, width), torch.randn(1, batch, size)
    return x, state, codes(3 * size, width), 0.004, codes(3 * size, size), 0.003, b_i, 0.005, b_h


@pytest.mark.parametrize("sizes", [(1, 1, 1, 1), (3, 6, 7, 5), (4, 1, 2, 9)])
@pytest.mark.parametrize("biased", [True, False])
def test_gru_equals_the_module(sizes, biased):
    x, state, w_i, s_i, w_h, s_h, b_i, s_b, b_h = arguments = gru_arguments(*sizes, biased)
    module = holding(
        nn.GRU(*sizes[2:], bias=biased, batch_first=True),
        weight_ih_l0=(w_i, s_i),
        weight_hh_l0=(w_h, s_h),
        bias_ih_l0=(b_i, s_b),
        bias_hh_l0=(b_h, s_b),
    )
    (states, last), planes = module(x, state), gru(*arguments)
    assert_close(planes, torch.stack([states, states]))
    assert_close(planes[1, :, -1], last[0])
    for form in (state[0], state.transpose(0, 1)):
        assert torch.equal(gru(x, form, *arguments[2:]), planes)


def test_the_ops_agree_with_cadences():
    pytest.importorskip("executorch")
    for name in ("ops_registrations", "ref_implementations"):
        importlib.import_module(f"executorch.backends.cadence.aot.{name}")
    cadence = torch.ops.cadence

    x, weight, bias = torch.randn(1, 8), codes(12, 8), codes(12)
    theirs = cadence.quantized_w8a32_linear(x, weight.T, 0.01, bias, 0.03)
    assert_close(linear(x, weight, 0.01, bias, 0.03), theirs)
    arguments = torch.randn(2, 9, 8), codes(3, 12, 8), 0.01, bias, 0.03
    assert_close(conv(*arguments), cadence.quantized_w8a32_conv(*arguments))
    arguments = gru_arguments(1, 1, 8, 12)
    assert_close(gru(*arguments), cadence.quantized_w8a32_gru(*arguments))

    for ours in (linear, conv, gru):
        theirs = [a.name for a in getattr(cadence, ours.__name__).default._schema.arguments]
        assert [a.name for a in ours.default._schema.arguments][: len(theirs)] == theirs


CALLS = {
    "linear": lambda: (
        linear,
        torch.randn(2, 3, 7).transpose(0, 1),
        codes(5, 7),
        0.1,
        codes(5),
        0.2,
    ),
    "conv": lambda: (conv, torch.randn(2, 6, 9).mT, codes(3, 4, 3), 0.1, None, 1.0, 2, 1, 2, 2),
    "gru": lambda: (gru, *gru_arguments(2, 3, 4, 5)),
    "quantize": lambda: (torch.ops.opgauge.quantize_w8, [torch.randn(4, 3).T, torch.randn(5)]),
}


@pytest.mark.parametrize("name", CALLS)
def test_opcheck_passes(name):
    op, *arguments = CALLS[name]()
    assert set(torch.library.opcheck(op.default, tuple(arguments)).values()) == {"SUCCESS"}


BAD_CALLS = {
    "weight must be torch.int8": lambda: linear(torch.randn(4), torch.randn(3, 4), 1.0),
    r"input must be torch.float32 \[2, 3\]": lambda: linear(torch.randn(2, 4), codes(4, 3), 1.0),
    "bias must be": lambda: linear(torch.randn(4), codes(3, 4), 1.0, codes(1), 1.0),
    r"\[N, L, 4\], not": lambda: conv(torch.randn(1, 4, 9), codes(3, 2, 4), 1.0),
    "spans 5 steps": lambda: conv(torch.randn(1, 4, 4), codes(3, 2, 4), 1.0, dilation=2),
    "stride must be": lambda: conv(torch.randn(1, 4, 4), codes(3, 2, 4), 1.0, stride=0),
    "into 2 groups": lambda: conv(torch.randn(1, 4, 4), codes(3, 3, 2), 1.0, groups=2),
    r"hidden must be torch.float32 \[6, 5\]": lambda: gru(
        torch.randn(6, 1, 4), torch.randn(2, 3, 5), codes(15, 4), 1.0, codes(15, 5), 1.0
    ),
    "NaN has no int8 scale": lambda: torch.ops.opgauge.quantize_w8([torch.tensor([torch.nan])]),
}


@pytest.mark.parametrize("message", BAD_CALLS)
def test_a_bad_argument_is_named(message):
    with pytest.raises(UsageError, match=message):
        BAD_CALLS[message]()
