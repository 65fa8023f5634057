"""Quantizing and lowering whole models, and turning down what can't be."""

import io
import math

import pytest
import torch
from torch import nn
from torch.utils._pytree import tree_leaves

from opgauge.errors import UsageError
from opgauge.lowering import LoweringError, lower_int8, lower_quantized_int8, quantize_int8
from tests.support.int8_models import MODELS, Lambda, case, decomposed, exact

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")


@pytest.mark.parametrize("name", MODELS)
def test_every_code_is_the_correctly_rounded_result(name):
    quantized, lowered, inputs = case(name)
    for ours, theirs in zip(tree_leaves(lowered(*inputs)), exact(quantized, inputs), strict=True):
        assert torch.equal(ours, theirs)


def test_fake_kernels_agree_with_the_real_ones():
    checked = set()

    class Checker(torch.fx.Interpreter):
        def call_function(self, target, args, kwargs):
            if target.namespace == "opgauge" and target not in checked:
                checked.add(target)
                torch.library.opcheck(target, args, test_utils=["test_schema", "test_faketensor"])
            return target(*args, **kwargs)

    for name in ("cnn", "broadcast", "moves"):
        _, lowered, inputs = case(name)
        Checker(lowered).run(*inputs)
    assert len(checked) == 12


def test_a_lowered_model_saves_loads_and_stays_close_to_the_float_one():
    torch.manual_seed(0)
    model, x = MODELS["cnn"][0](), torch.randn(4, 3, 12, 12)
    before = {key: value.clone() for key, value in model.state_dict().items()}
    stream = io.BytesIO()
    torch.export.save(lower_int8(model, ((x,) for _ in range(2))), stream)
    assert model.training
    assert all(torch.equal(value, before[key]) for key, value in model.state_dict().items())
    stream.seek(0)
    loaded = torch.export.load(stream)
    assert torch.float32 not in {tensor.dtype for tensor in loaded.state_dict.values()}
    expected = model.eval()(x)
    assert (loaded.module()(x) - expected).abs().max() < 0.02 * (expected.max() - expected.min())


def test_a_channel_with_next_to_no_weights_keeps_its_bias():
    _, lowered, inputs = case("linear_pruned")
    assert (lowered(*inputs)[:, :2] - torch.tensor([0.7, -0.7])).abs().max() < 0.02


def test_the_calibration_range_gives_the_parameters():
    quantized = quantize_int8(nn.ReLU(), [(torch.tensor([-54.0, 200]) / 2**20,)], quant_min=-127)
    nodes = quantized.graph.find_nodes(
        op="call_function", target=decomposed.quantize_per_tensor.default
    )
    assert {node.args[1:5] for node in nodes} == {(2**-20, -73, -127, 127)}


def between(function, *parameters):
    """A graph written by hand, with a (scale, zero point) for each input and for the result."""

    def through(x, scale, zero):
        codes = decomposed.quantize_per_tensor(x, scale, zero, -128, 127, torch.int8)
        return decomposed.dequantize_per_tensor(codes, scale, zero, -128, 127, torch.int8)

    def forward(*inputs):
        operands = (through(x, *p) for x, p in zip(inputs, parameters, strict=False))
        return through(function(*operands), *parameters[-1])

    def run(*values):
        inputs = tuple(torch.tensor(v, dtype=torch.float32) for v in values)
        lowered = lower_quantized_int8(torch.export.export(Lambda(forward), inputs), inputs)
        return lowered(*inputs).tolist()

    return run


def test_outside_a_domain_infinities_saturate_and_nan_gives_zero():
    assert between(torch.log, (1.0, 0), (1.0, 5))([0, -3, 1]) == [-133, 0, 0]
    assert between(torch.rsqrt, (1.0, 0), (0.5, 5))([0, -3, 4]) == [61, 0, 0.5]
    divide = between(torch.div, (1.0, 3), (1.0, -7), (1.0, 5))
    assert divide([1, -1, 0, 5, 7, -5], [0, 0, 0, 2, 2, 2]) == [122, -133, 0, 2, 4, -2]
    edge = between(torch.relu, (1.0, 5), (1.0, 5))
    assert edge([math.nan, math.inf, 0.5, 1.5]) == [0, 122, 0, 2]


def test_ops_that_only_move_codes_may_change_the_scale():
    assert between(torch.t, (1.0, 0), (2.0, 100))([[1, 3, 99]]) == [[0], [4], [54]]
    assert between(lambda x: x, (1.0, 0), (2.0, 100))([1, 3, 99]) == [0, 4, 54]


def test_a_small_term_stays_exact_beside_a_huge_scale():
    add = between(torch.add, (2.0**40, 0), (0.501, 0), (1.0, 0))
    assert add([0, 0, 2**40], [0.501, -0.501, 0]) == [1, -1, 127]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([], "calibration_inputs is empty"),
        ([(torch.ones(0, 2),)], r"\[0\]\[0\] is empty"),
        ([(torch.ones(2),), (torch.tensor([1, math.nan]),)], r"\[1\]\[0\] is not finite"),
        ([(torch.tensor([1, math.inf]),)], "is not finite"),
        (torch.ones(2), "is a tensor; pass a list"),
        (None, "must be a list of input tuples"),
        ([torch.ones(2)], "must be a tuple"),
        ([(torch.ones(2).double(),)], "must be a float32 tensor, not torch.float64"),
        ([(torch.ones(2),), (torch.ones(2),) * 2], "has 2 inputs"),
        ([(torch.ones(2),), (torch.ones(3),)], r"\[1\] has the shapes \[\[3\]\]"),
        ([(torch.ones(3),)], "can't trace the model"),
    ],
)
def test_bad_calibration_data_is_named(inputs, message):
    with pytest.raises(UsageError, match=message):
        lower_int8(nn.Linear(2, 2), inputs)


def test_a_tensor_that_is_never_finite_is_named():
    with pytest.raises(UsageError, match="log has no finite value"):
        lower_int8(Lambda(torch.log), [(-torch.ones(3),)])
    layer = nn.Linear(2, 2)
    layer.weight.data[0, 0] = math.nan
    with pytest.raises(UsageError, match="weight holds a NaN"):
        lower_int8(layer, [(torch.ones(2),)])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (nn.Sequential(nn.Softmax(1), nn.Conv2d(2, 2, 1)), r"softmax \(.*has no int8 kernel"),
        (nn.ConvTranspose2d(2, 2, 2), "conv_transpose2d .*has no int8 kernel"),
        (nn.AdaptiveAvgPool2d(2), "must divide the input's"),
        (Lambda(lambda x: x.mean(1)), "a mean must be over"),
        (Lambda(lambda x: nn.functional.linear(x, x[0, 0])), "select .*has no int8 kernel"),
    ],
)
def test_an_op_that_cannot_be_lowered_is_named(model, message):
    with pytest.raises(LoweringError, match=message):
        lower_int8(model, [(torch.randn(1, 2, 5, 5),)])


def test_a_sum_that_could_leave_int32_is_refused():
    layer = nn.Linear(70_000, 1, bias=False)
    nn.init.ones_(layer.weight)
    with pytest.raises(LoweringError, match="70000 products could overflow int32"):
        lower_int8(layer, [(torch.ones(70_000),)])


def test_a_bias_at_another_scale_is_refused():
    inputs = (torch.randn(4),)
    quantized = quantize_int8(nn.Linear(4, 2), [inputs])
    quantized._scale_1 *= 2
    with pytest.raises(LoweringError, match="bias must be at the input's scale times"):
        lower_quantized_int8(quantized, inputs)


@pytest.mark.parametrize("scale", [0.0, -1.0, math.inf])
def test_a_scale_that_is_no_positive_number_is_refused(scale):
    with pytest.raises(LoweringError, match="not a positive, normal float32"):
        between(torch.tanh, (1.0, 0), (scale, 0))([1])
