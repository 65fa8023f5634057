"""The four MLPerf Tiny architectures on an emulated Cortex-M4.

Their weights are random, and their batch norms have the statistics of random inputs. Each runs as
int8 in PyTorch, as C on the host and as C under QEMU, and all three must give the same bits.

Given the same input codes for each op, TFLite Micro, which rounds twice, is never more than one
code away (tests/engines/test_tinyml.py). It differs in 0.08% of DS-CNN's codes, 0.33% of
MobileNet's, 0.04% of ResNet-8's and 0.07% of the autoencoder's.
"""

import itertools
import sys

import torch
from torch import nn
from torch.nn import functional

from opgauge.lowering import CortexMBuild, HostBuild, emit_c, lower_int8


class Conv(nn.Conv2d):
    """Pads as TensorFlow's "same" does: at a stride of 2, often only below and to the right."""

    def forward(self, x):
        edges = []
        for size, kernel, stride in zip(x.shape[2:], self.kernel_size, self.stride, strict=True):
            missing = max(kernel - (size % stride or stride), 0)
            edges[:0] = missing // 2, missing - missing // 2
        padding = edges[2], edges[0]
        if edges[::2] != edges[1::2]:
            x, padding = functional.pad(x, edges), 0
        return functional.conv2d(x, self.weight, self.bias, self.stride, padding, 1, self.groups)


def conv_unit(inputs, outputs, kernel, stride=1, groups=1):
    convolution = Conv(inputs, outputs, kernel, stride, groups=groups)
    return [convolution, nn.BatchNorm2d(outputs), nn.ReLU()]


def separable(inputs, outputs, stride=1):
    return [*conv_unit(inputs, inputs, 3, stride, inputs), *conv_unit(inputs, outputs, 1)]


def classifier(window, channels, classes):
    return [nn.AvgPool2d(window), nn.Flatten(), nn.Linear(channels, classes), nn.Softmax(1)]


def ds_cnn():
    """Keyword spotting, on 49 frames of 10 cepstral coefficients."""
    blocks = [layer for _ in range(4) for layer in separable(64, 64)]
    return nn.Sequential(*conv_unit(1, 64, (10, 4), 2), *blocks, *classifier((25, 5), 64, 12))


def mobilenet():
    """Visual wake words: MobileNetV1 with a quarter of its channels."""
    widths = [8, 16, 32, 32, 64, 64, *[128] * 6, 256, 256]
    strides = [1, 2, 1, 2, 1, 2, 1, 1, 1, 1, 1, 2, 1]
    blocks = [layer for block in map(separable, widths, widths[1:], strides) for layer in block]
    return nn.Sequential(*conv_unit(3, 8, 3, 2), *blocks, *classifier(3, 256, 2))


class Residual(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        first, second = conv_unit(inputs, outputs, 3, stride), conv_unit(outputs, outputs, 3)
        self.branch = nn.Sequential(*first, *second[:2])
        self.skip = nn.Identity() if stride == 1 else Conv(inputs, outputs, 1, stride)

    def forward(self, x):
        return (self.branch(x) + self.skip(x)).relu()


def resnet8():
    """Image classification, of CIFAR-10."""
    stacks = Residual(16, 16, 1), Residual(16, 32, 2), Residual(32, 64, 2)
    return nn.Sequential(*conv_unit(3, 16, 3), *stacks, *classifier(8, 64, 10))


def autoencoder():
    """Anomaly detection, on five frames of 128 mel bands."""
    widths, layers = [640, *[128] * 4, 8, *[128] * 4], []
    for inputs, outputs in itertools.pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(128, 640))


NETWORKS = {
    "ds_cnn": (ds_cnn, (1, 49, 10)),
    "mobilenet": (mobilenet, (3, 96, 96)),
    "resnet8": (resnet8, (3, 32, 32)),
    "autoencoder": (autoencoder, (640,)),
}


def samples(shape, count):
    """Noise with a level and a gain of its own, so that the averages of two samples differ."""
    each = (count, shape[0], *[1] * (len(shape) - 1))
    return torch.randn(count, *shape) * (0.5 + torch.rand(each)) + torch.randn(each)


def network(name):
    """The model, and samples. Without statistics of its own, a deep one would forget its input."""
    make, shape = NETWORKS[name]
    torch.manual_seed(0)
    model, batch = make(), samples(shape, 8)
    for module in model.modules():
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
            module.momentum = 1
    with torch.no_grad():
        model(batch)
    return model.eval(), batch


def main():
    programs, expected = [], []
    for name in NETWORKS:
        model, batch = network(name)
        lowered = lower_int8(model, [(x,) for x in batch.split(1)], tflite_scales=True)
        programs.append(emit_c(lowered, name))
        module = lowered.module()
        expected.append([(x, module(x).numpy()) for x in batch[:3].split(1)])

    agree = []
    with HostBuild(*programs) as host, CortexMBuild(*programs) as device:
        for program, calls in zip(programs, expected, strict=True):
            runs = [(build.run(program, x)[0], y) for build in (host, device) for x, y in calls]
            agree.append(all(ours.tobytes() == theirs.tobytes() for ours, theirs in runs))
            print(f"{program.name}: {device.footprint(program)}, same bits: {agree[-1]}")
    return 0 if all(agree) else 1


if __name__ == "__main__":
    sys.exit(main())
