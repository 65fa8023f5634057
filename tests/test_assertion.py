import numpy as np
import pytest
import torch
import torch.nn.functional as F

import opgauge
from opgauge import assert_correct


def randn(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed + sum(shape)))


X, W = randn(9, 67), randn(43, 67)


def complaint(*arguments):
    with pytest.raises(AssertionError) as raised:
        assert_correct(*arguments)
    return str(raised.value)


def test_another_order_of_summation_passes_as_a_tensor_or_an_array():
    backwards = X.numpy()[:, ::-1] @ W.numpy()[:, ::-1].T
    assert_correct(backwards, F.linear, X, W)
    assert_correct(torch.from_numpy(backwards), F.linear, X.numpy(), W.numpy())


def test_a_failure_has_its_cause_the_shapes_and_the_worst_element():
    said = complaint(X[:, :64] @ W[:, :64].T, F.linear, X, W)
    assert all(words in said for words in ("tail", "f32[9, 67]", "K = 67", "Worst at")), said


def test_an_elementwise_failure_has_the_inputs_at_its_worst_element():
    x = torch.linspace(-3, 3, 97)
    y = torch.exp(x)
    y[32] *= 1.001
    assert "where the input is -1: " in complaint(y, torch.exp, x).partition("Worst at [32]")[2]


def test_a_function_written_by_hand_gets_a_bound_and_a_cause():
    def norm(x, w, eps=1e-6):
        return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + eps) * w

    assert_correct(F.rms_norm(X, [67], W[0], 1e-6), norm, X, W[0])
    assert "narrow-output" in complaint(norm(X, W[0]).bfloat16().float(), norm, X, W[0])


def test_a_linear_before_an_in_place_op_keeps_its_bound():
    def layer(x, w):
        return F.linear(x, w).relu_()

    assert_correct(layer(X, W), layer, X, W)
    assert "gain" in complaint(layer(X, W) * 1.0001, layer, X, W)


def test_the_inputs_are_left_as_they_were_and_no_file_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPGAUGE_CACHE", str(tmp_path))
    x = X.clone()
    assert_correct(X.sigmoid(), torch.sigmoid_, x)
    assert (torch.equal(x, X), list(tmp_path.iterdir())) == (True, [])


def test_a_module_that_changes_between_calls_is_judged_as_it_is_now():
    layer = torch.nn.Linear(67, 5)
    before = layer(X)  # which requires a gradient
    assert_correct(before, layer, X)
    with torch.no_grad():
        layer.bias += 1
    assert "offset" in complaint(before, layer, X)


def test_other_arguments_and_several_results_are_passed_through():
    assert_correct(X.topk(3, 1), torch.topk, X, 3, 1)
    assert_correct(X.t().softmax(0), torch.softmax, X.t(), 0)
    assert "returned 1 outputs, not 2" in complaint(X.topk(3).values, torch.topk, X, 3)


@pytest.mark.parametrize(
    ("actual", "said"),
    [((X @ W.T).double(), "wrong dtype"), (W @ X.T, "wrong shape"), (0 * X @ W.T, "unwritten")],
)
def test_a_result_of_another_kind_is_an_assertion_error(actual, said):
    assert said in complaint(actual, F.linear, X, W)


def test_an_op_without_a_bound_is_named_and_is_no_assertion_error():
    with pytest.raises(opgauge.Unsupported, match=r"no bound for the op aten\.lgamma"):
        assert_correct(X.lgamma(), torch.lgamma, X)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [((X, X, X), "must be a function"), (("y", torch.exp, X), "expected a torch tensor")],
)
def test_arguments_in_the_wrong_order_are_a_usage_error(arguments, said):
    with pytest.raises(opgauge.UsageError, match=said):
        assert_correct(*arguments)


def test_data_that_can_not_tell_is_no_pass():
    x = randn(4, 768) + 3e6
    assert "can't tell" in complaint(np.zeros((4, 768), np.float32), F.layer_norm, x, [768])


Y, Z = randn(9, 67, seed=1), randn(9, 67, seed=2)
CODES = (X * 40).round()


@pytest.mark.parametrize(
    ("actual", "function"),
    [
        ((X.double() + 0.1).float(), lambda x, y, z: x + 0.1),
        (X + (Y + Z), lambda x, y, z: x + y + z),
        (X * 0.7 + Y * 0.3, lambda x, y, z: torch.lerp(x, y, 0.3)),
        (X * (1 / 1.7) - 3.3 / 1.7, lambda x, y, z: (x - 3.3) / 1.7),
        (CODES * 0.037 - np.float32(11) * np.float32(0.037), lambda *_: (CODES - 11) * 0.037),
        ({"b": X * 2, "a": X + 1}, lambda x, y, z: {"a": x + 1, "b": x * 2}),
    ],
)
def test_another_grouping_of_the_same_sum_passes(actual, function):
    assert_correct(actual, function, X, Y, Z)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_fused_attention_passes_against_attention_written_out(dtype):
    def written_out(q, k, v):
        return (q @ k.mT * 32**-0.5).softmax(-1) @ v

    q, k, v = randn(3, 1, 2, 32, 32).to(dtype)
    assert_correct(F.scaled_dot_product_attention(q, k, v), written_out, q, k, v)
    rescaled = F.scaled_dot_product_attention(q, k, v, scale=0.19)
    assert complaint(rescaled, written_out, q, k, v).startswith("fail: ")


def test_pytorch_passes_where_its_kernel_rounds_more_than_its_definition():
    def loss(x, y):
        return F.huber_loss(x, y, reduction="none")

    assert_correct(loss(X.bfloat16(), Y.bfloat16()), loss, X.bfloat16(), Y.bfloat16())


def test_integers_wrap_and_those_too_large_to_follow_are_refused():
    codes = torch.tensor([3, 200], dtype=torch.uint8)
    assert_correct(codes - 8, lambda x: x - 8, codes)
    with pytest.raises(opgauge.Unsupported, match=r"2\^53"):
        assert_correct(codes.long() + 2**60, lambda x: x + 2**60, codes.long())
    with pytest.raises(opgauge.Unsupported, match="Float8"):
        assert_correct(X.to(torch.float8_e4m3fn), torch.clone, X)


def test_one_ruined_row_among_many_is_no_pass():
    x = randn(1024, 64)
    x[0] += 1e6
    y = F.layer_norm(x, [64])
    assert_correct(y, F.layer_norm, x, [64])
    y[0] = 0
    assert "a row is" in complaint(y, F.layer_norm, x, [64])


@pytest.mark.parametrize("size", [40, 100])
def test_nan_from_an_overflow_is_not_called_unwritten(size):
    e = (X * size).exp()
    said = complaint(e / e.sum(1, keepdim=True), torch.softmax, X * size, 1)
    assert said.startswith("fail: softmax-max (fault)\n")


def test_wrong_indices_and_a_kernel_that_does_nothing_get_no_invented_cause():
    values, places = X.max(1)
    assert "error in opgauge" not in complaint((values, places + 1), torch.max, X, 1)
    assert "tail" not in complaint(X, torch.add, X, Y)
    flat = X - 1e9
    assert "unwritten" in complaint(torch.zeros_like(X), torch.softmax, flat, 1)


@pytest.mark.parametrize("cell", [torch.nn.GRUCell, torch.nn.LSTMCell])
def test_a_recurrent_cell_has_a_bound(cell):
    module = cell(67, 16)
    assert_correct(module(X), module, X)
