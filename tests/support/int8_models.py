"""Models for the int8 and C tests, and an oracle that shares no code with the lowering."""

import functools
import shutil

import torch
from torch import nn
from torch.nn import functional as F

from opgauge.lowering import lower_quantized_int8, quantize_int8
from tests.support.prerequisites import missing

decomposed = torch.ops.quantized_decomposed


class Lambda(nn.Module):
    """`function(*layers, *inputs)`."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, *inputs):
        return self.function(*self.layers, *inputs)


def need_cortex_m():
    if not (shutil.which("arm-none-eabi-gcc") and shutil.which("qemu-system-arm")):
        missing("gcc-arm-none-eabi, libnewlib-arm-none-eabi and qemu-system-arm")


def need_compiler():
    if not shutil.which("cc"):
        missing("gcc")


def kernels_of(module):
    calls = [n.target._opname for n in module.graph.nodes if n.op == "call_function"]
    return [name.removeprefix("int8_") for name in calls if name != "reshape"]


class Exact(torch.fx.Interpreter):
    """A quantized graph, with everything behind a dequantize node in float64."""

    nudge = 0  # in steps, added before each rounding

    def get_attr(self, target, args, kwargs):
        value = super().get_attr(target, args, kwargs)
        return value.double() if value.is_floating_point() else value

    def call_function(self, target, args, kwargs):
        if target is decomposed.quantize_per_tensor.default and args[0].dtype == torch.float64:
            x, scale, zero, low, high, dtype = args
            return (
                ((x / scale + self.nudge).nan_to_num(0).round() + zero).clamp(low, high).to(dtype)
            )
        if target is decomposed.dequantize_per_tensor.default:
            return (args[0].double() - args[2]) * args[1]
        if target is decomposed.dequantize_per_channel.default:
            return args[0].double() * args[1].double().view(-1, *[1] * (args[0].ndim - 1))
        return target(*args, **kwargs)


def exact(quantized, inputs, nudge=0):
    oracle = Exact(quantized)
    oracle.nudge = nudge
    results = oracle.run(*inputs)
    return [r.float() for r in (results if isinstance(results, tuple) else [results])]


def _cnn():
    norm = nn.BatchNorm2d(8)
    norm.running_mean.normal_(0, 0.2), norm.running_var.uniform_(0.5, 2)
    return nn.Sequential(
        *(nn.Conv2d(3, 8, 3, padding=1), norm, nn.ReLU(inplace=True), nn.MaxPool2d(2)),
        *(nn.Conv2d(8, 8, 3, groups=8), nn.ReLU6(), nn.Conv2d(8, 12, 1), nn.Tanh()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(), nn.Linear(12, 10)),
    )


def _pruned():
    layer = nn.Linear(9, 6)
    layer.weight.data[:2] *= torch.tensor([[0], [1e-12]])  # their biases reach the ends of int32
    layer.bias.data[:2] = torch.tensor([0.7, -0.7])
    return layer


def trained_norm(kind, channels, **options):
    """With statistics and weights unlike the defaults, of both signs."""
    norm = kind(channels, **options)
    norm.running_mean.normal_(0, 0.5), norm.running_var.uniform_(0.5, 2)
    for parameter in norm.parameters():
        parameter.data.normal_()
    return norm


def _prelu(channels):
    layer = nn.PReLU(channels)
    layer.weight.data.normal_()
    return layer


def _pre_activation(conv, norm, x):
    """The convolution has another reader, so the batch norm can't be folded into it."""
    y = conv(x)
    return norm(y).relu_() + y


def _pads(x):
    inside = [F.pad(x, (2, 3, 0, 1), mode) for mode in ("reflect", "replicate", "circular")]
    return *inside, F.pad(x, (1, -2, 0, 1, 2, 0), value=5.0)


def _pieces(conv, x):
    y = conv(x)
    (a, b), (c, *_) = y.chunk(2, 1), y.unbind(-1)
    joined = torch.cat([b, x[:, 1::2], a.tanh(), b], -3)
    return joined[..., -5:-1], torch.stack([c, y[..., -1]], 1), y.split([2, 7], 2)[1].flip(1, 3)


def _upsampled(x):
    return (
        F.interpolate(x, scale_factor=(2, 1.7)),
        F.interpolate(x[0], 16, mode="nearest-exact"),
        F.pixel_shuffle(F.dropout2d(x, training=False), 2),
        x.max(1, keepdim=True)[0].tensor_split(4, 2)[1].expand(2, -1, 3, -1, -1),
    )


def _interpolated(x):
    return (
        F.interpolate(x, scale_factor=2, mode="bilinear"),
        F.interpolate(x, (5, 16), mode="bicubic", align_corners=True),
        F.interpolate(x[0], scale_factor=2.3, mode="linear"),
        F.adaptive_avg_pool2d(x, (4, 3)),
    )


def _sequence_pools(x):
    maxima = F.max_pool1d(x, 3, 2, 1, 2, ceil_mode=True), F.adaptive_max_pool1d(x, 3)
    return *maxima, F.avg_pool1d(x, 4, 3, 1), F.adaptive_avg_pool1d(x[0], 2)


IMAGE = (2, 4, 9, 7)
MODELS = {
    "cnn": (_cnn, (1, 3, 12, 12)),
    "linear": (lambda: nn.Linear(67, 70), (2, 3, 67)),
    "linear_unbatched": (lambda: nn.Linear(5, 3, bias=False), (5,)),
    "linear_pruned": (_pruned, (8, 9)),
    "conv_grouped": (lambda: nn.Conv2d(4, 6, (3, 2), (2, 1), (2, 1), (1, 3), groups=2), IMAGE),
    "conv_same": (lambda: nn.Conv2d(4, 3, (2, 4), padding="same", bias=False), IMAGE),
    "conv_unbatched": (lambda: nn.Conv2d(4, 3, 3, stride=3), IMAGE[1:]),
    "conv1d_stack": (
        lambda: nn.Sequential(nn.Conv1d(5, 7, 3, 2, 1), nn.SiLU(), nn.Conv1d(7, 2, 2, dilation=2)),
        (2, 5, 19),
    ),
    "conv_flatten": (lambda: nn.Sequential(nn.Conv2d(4, 3, 3), nn.Flatten()), IMAGE),
    "nhwc": (lambda: Lambda(lambda c, x: c(x.permute(0, 3, 1, 2)), nn.Conv2d(7, 2, 1)), IMAGE),
    "residual": (lambda: Lambda(lambda c, x: (c(x) + x).relu(), nn.Conv2d(4, 4, 1)), IMAGE),
    "gate": (
        lambda: Lambda(lambda c, x: x * c(x.mean((2, 3), True)).sigmoid(), nn.Conv2d(4, 4, 1)),
        IMAGE,
    ),
    "max_pool": (lambda: nn.MaxPool2d(3, 2, 1, (1, 2), ceil_mode=True), IMAGE),
    "average": (lambda: nn.AvgPool2d((3, 4), 2, 1, ceil_mode=True), IMAGE),
    "average_inside": (lambda: nn.AvgPool2d(3, 2, 1, count_include_pad=False), IMAGE[1:]),
    "sequence_mean": (lambda: Lambda(lambda x: x.mean(-1)), (2, 5, 11)),
    "broadcast": (lambda: Lambda(lambda a, b: (a + b, a * b, a / b)), (3, 1, 40), (30, 1)),
    "alpha": (lambda: Lambda(lambda a, b: torch.sub(a, b, alpha=0.3) * 1.7), (50,), ()),
    "moves": (
        lambda: Lambda(lambda x: F.gelu(x).view(8, 9, 7).transpose(0, 2).clamp(0.1, 0.9)),
        IMAGE,
    ),
    "two_outputs": (lambda: Lambda(lambda x: (x.tanh(), x.relu().t())), (5, 6)),
    "softmaxes": (
        lambda: Lambda(lambda x: ((x * 3).softmax(1), x.softmax(-1), x.log_softmax(2))),
        IMAGE,
    ),
    "pads": (lambda: Lambda(_pads), IMAGE),
    "pieces": (lambda: Lambda(_pieces, nn.Conv2d(4, 6, 1)), IMAGE),
    "upsampled": (lambda: Lambda(_upsampled), IMAGE),
    "sequence_pools": (lambda: Lambda(_sequence_pools), (2, 5, 18)),
    "reductions": (
        lambda: Lambda(lambda x: (x.mean((0, 2), True), x.amax((2, 3)), x.amax(1), x.mean())),
        IMAGE,
    ),
    "average_divisor": (lambda: nn.AvgPool2d((2, 3), divisor_override=5), IMAGE),
    "prelu": (lambda: nn.Sequential(_prelu(1), nn.Conv2d(4, 5, 1), _prelu(5)), IMAGE),
    "lone_norm": (lambda: trained_norm(nn.BatchNorm1d, 5, affine=False), (2, 5, 11)),
    "pre_activation": (
        lambda: Lambda(_pre_activation, nn.Conv2d(4, 3, 1), trained_norm(nn.BatchNorm2d, 3)),
        IMAGE,
    ),
}
# These keep their input's scale, so many of their results are ties.
INTERPOLATED = {"interpolated": (lambda: Lambda(_interpolated), IMAGE)}
# With int16 activations. Together they reach every kernel.
INT16 = [f"{m}_int16" for m in ("cnn", "broadcast", "softmaxes", "pads", "prelu", "interpolated")]


@functools.cache
def case(name):
    """The quantized graph, the lowered one, and inputs that go beyond the calibrated range."""
    plain = name.removesuffix("_int16")
    make, *shapes = (MODELS | INTERPOLATED)[plain]
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = make()
        samples = [tuple(torch.randn(shape) for shape in shapes) for _ in range(3)]
    quantized = quantize_int8(model, samples[:2], activations="int8" if plain == name else "int16")
    inputs = tuple(x * 1.3 for x in samples[2])
    return quantized, lower_quantized_int8(quantized, inputs), inputs
