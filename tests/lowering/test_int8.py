"""Quantizing and lowering whole models, and turning down what can't be."""

import io
import math

import pytest
import torch
from torch import nn
from torch.utils._pytree import tree_leaves

from opgauge.errors import UsageError
from opgauge.lowering import LoweringError, lower_int8, lower_quantized_int8, quantize_int8
from tests.support.int8_models import INT16, INTERPOLATED, MODELS, Lambda, case, decomposed, exact

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")


@pytest.mark.parametrize("name", MODELS)
def test_every_code_is_the_correctly_rounded_result(name):
    quantized, lowered, inputs = case(name)
    for ours, theirs in zip(tree_leaves(lowered(*inputs)), exact(quantized, inputs), strict=True):
        assert torch.equal(ours, theirs)


@pytest.mark.parametrize("name", [*INTERPOLATED, *INT16])
def test_a_code_differs_from_the_rounded_result_only_next_to_a_tie(name):
    quantized, lowered, inputs = case(name)
    nudge = 0.02 if name == "interpolated_int16" else 1e-4
    ends = (exact(quantized, inputs, side * nudge) for side in (-1, 1))
    for ours, *others in zip(tree_leaves(lowered(*inputs)), *ends, strict=True):
        assert ours.shape == others[0].shape
        assert ((ours == others[0]) | (ours == others[1])).all()


def grids_of(model, **options):
    """The scale and zero point of the input, and of the result."""
    graph = quantize_int8(model, [(torch.randn(2, 3, 4, 4),)], **options).graph
    nodes = graph.find_nodes(op="call_function", target=decomposed.quantize_per_tensor.default)
    return nodes[0].args[1:3], nodes[-1].args[1:3]


@pytest.mark.parametrize(
    ("model", "options", "fixed"),
    [
        (nn.Softmax(1), {}, (1 / 256, -128)),
        (nn.Sigmoid(), {"tflite_scales": True}, (1 / 256, -128)),
        (nn.Tanh(), {"tflite_scales": True}, (1 / 128, 0)),
        (nn.LogSoftmax(1), {"tflite_scales": True}, (1 / 16, 127)),
        (nn.Sequential(nn.Softmax(1), nn.Flatten()), {"activations": "int16"}, (2**-15, 0)),
        (nn.Tanh(), {"activations": "int16"}, (2**-15, 0)),
    ],
)
def test_a_result_has_the_scale_that_tflite_fixes(model, options, fixed):
    assert grids_of(model, **options)[1] == fixed


def test_other_scales_are_calibrated_or_shared():
    assert grids_of(nn.Sigmoid())[1][0] < 1 / 256
    assert len(set(grids_of(nn.AvgPool2d(2)))) == 2
    assert len(set(grids_of(nn.AvgPool2d(2), tflite_scales=True))) == 1
    # A fixed scale would cut off the other part.
    assert grids_of(Lambda(lambda x: torch.cat([x.softmax(1), x])))[1][0] > 1 / 128
    with pytest.raises(UsageError, match='"int8" or "int16", not 16'):
        grids_of(nn.Tanh(), activations=16)
    with pytest.raises(UsageError, match="omit quant_min"):
        grids_of(nn.Tanh(), activations="int16", quant_min=-127)


def test_a_batch_norm_is_not_folded_into_a_layer_that_has_another_reader():
    torch.manual_seed(0)
    model, x = MODELS["pre_activation"][0]().eval(), torch.randn(2, 4, 9, 7)
    assert (lower_int8(model, [(x,)]).module()(x) - model(x)).abs().max() < 0.1


def test_fake_kernels_agree_with_the_real_ones():
    checked = set()

    class Checker(torch.fx.Interpreter):
        def call_function(self, target, args, kwargs):
            if target.namespace == "opgauge" and target not in checked:
                checked.add(target)
                torch.library.opcheck(target, args, test_utils=["test_schema", "test_faketensor"])
            return target(*args, **kwargs)

    for name in ("cnn", "broadcast", "moves", "softmaxes", "pads", "prelu", "interpolated_int16"):
        _, lowered, inputs = case(name)
        Checker(lowered).run(*inputs)
    assert len(checked) == 17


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
    joined = between(lambda a, b: torch.cat([a, b]), (1.0, 0), (0.5, 9), (2.0, 100))
    assert joined([3, 99], [-1.5]) == [4, 54, -2]
    assert between(lambda x: x.chunk(2)[1], (1.0, 0), (2.0, 0))([1, 3, 5]) == [4]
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
        (nn.Sequential(nn.Softplus(), nn.Conv2d(2, 2, 1)), r"softplus \(.*has no int8 kernel"),
        (nn.ConvTranspose2d(2, 2, 2), "conv_transpose2d .*has no int8 kernel"),
        (nn.AdaptiveMaxPool2d(2), "adaptive_max_pool2d .*has no int8 kernel"),
        (nn.BatchNorm2d(2, track_running_stats=False), "has no running statistics"),
        (Lambda(lambda x: nn.functional.linear(x, x[0, 0])), "linear .*not all dequantized"),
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
