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
    assert "-1" in complaint(y, torch.exp, x).partition("Worst at [32]")[2]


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


@pytest.mark.parametrize("arguments", [(X, X, X), ("y", torch.exp, X)])
def test_arguments_in_the_wrong_order_are_a_usage_error(arguments):
    with pytest.raises(opgauge.UsageError, match=r"must be a function|expected a torch tensor"):
        assert_correct(*arguments)


def test_data_that_can_not_tell_is_no_pass():
    x = randn(4, 768) + 3e6
    assert "can't tell" in complaint(np.zeros((4, 768), np.float32), F.layer_norm, x, [768])
