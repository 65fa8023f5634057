"""Ways to build a hook, and groups of packages, that several families share."""

import numpy as np

from opgauge.package.dtypes import F32, is_float
from tests.support.strangers.faults.fault import floats

LINEAR, CONVOLUTION = "aten.linear.", "aten.convolution."
ARITHMETIC = ("aten.add.", "aten.sub.", "aten.mul.", "aten.div.")

BINARY = floats("add", "sub", "mul", "div")
UNARY = floats("exp", "log*", "sqrt", "rsqrt", "sigmoid", "silu", "tanh", "gelu", "relu")
IMAGES = ("conv2d_*", "conv_transpose2d_*", "*_pool2d_*")


def changed(change):
    """A hook that needs no context."""
    return lambda right, at: change(right)


def each_result(change):
    """For the step "results". `change` takes a copy of one, and its dtype."""

    def hook(results, at):
        pairs = zip(results, at.dtypes, strict=True)
        return [change(np.array(y, order="C", ndmin=1), d).reshape(y.shape) for y, d in pairs]

    return hook


def each_float(change):
    return each_result(lambda y, dtype: change(y) if is_float(dtype) else y)


def argument(ops, position, change):
    """For the step "arguments". `change` takes the one at `position`, and the list of all."""

    def hook(arguments, at):
        if not at.op.startswith(ops) or position >= len(arguments) or arguments[position] is None:
            return arguments
        wrong = change(arguments[position], arguments)
        return [*arguments[:position], wrong, *arguments[position + 1 :]]

    return hook


def computed_as(ops, formula):
    """For the step "computed". `formula` takes the right result, then the op's arguments."""
    return lambda y, at: formula(y, *at.x) if at.op.startswith(ops) else y


def chopped(x, bits):
    """A float32 without the lowest bits of its fraction: 16 for bf16, 13 for tf32."""
    return (np.array(x, F32).view(np.uint32) >> bits << bits).view(F32)


def past_whole(count, tile):
    """Which of `count` places come after the last whole tile."""
    return np.arange(count) >= count // tile * tile
