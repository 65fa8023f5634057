"""Layers with weights, poolings and resizing. Images arrive with their channels first."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from opgauge.errors import Unsupported
from opgauge.models import aten, quantization, recurrence, resizing, windows
from opgauge.models.resizing import Sources
from opgauge.models.tensor import Tensor, call
from opgauge.models.tflite.operator import TANH, Op, activated, translates
from opgauge.models.windows import Axis

_SAME = 0  # a Padding


def _allow_hybrid(op: Op, weight: Tensor) -> None:
    """Beside quantized weights, the format has a kernel quantize float activations."""
    if weight.stored is not None and not op.is_quantized:
        op.translation.allowed.add("activations-quantized")


def _as_hybrid(op: Op, x: Tensor, weight: Tensor) -> Tensor:
    """A convolution takes one scale for each image, which no cause tries."""
    if weight.stored is None or op.is_quantized:
        return x
    ways = (
        f"quantizes each image to int8, {how}, as the format has it"
        for how in ("asymmetrically", "symmetrically")
    )
    if not (way := op.translation.choose(*ways)) or not x.array.any():
        return x
    low = aten.clamp(aten.reduce("amin", x, range(1, x.ndim), True), None, 0)
    high = aten.clamp(aten.reduce("amax", x, range(1, x.ndim), True), 0, None)
    if way == 2:
        scale = aten.binary("maximum", high, -low) / 127
        return aten.unary("round", x / scale) * scale
    scale = (high - low) / 255
    first = aten.unary("round", low / scale)
    return (
        call("aten.clamp.Tensor", self=aten.unary("round", x / scale), min=first, max=first + 255)
        * scale
    )


def _axes(op: Op, x: Tensor, kernel: Sequence[int]) -> list[Axis]:
    given = zip("DHW"[-len(kernel) :], x.shape[2:], kernel, strict=True)
    axes = [
        Axis(size, taps, op[f"stride{a}"], op[f"dilation{a}Factor"] or 1) for a, size, taps in given
    ]
    return [axis.same() for axis in axes] if op["padding"] == _SAME else axes


@translates("FULLY_CONNECTED")
def fully_connected(op: Op, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if op["weightsFormat"]:
        raise Unsupported("shuffled weights")
    _allow_hybrid(op, weight)
    return aten.linear(
        x if op["keepNumDims"] else quantization.reshaped(x, [-1, weight.shape[1]]), weight, bias
    )


@translates("BATCH_MATMUL")
def matmul(op: Op, a: Tensor, b: Tensor) -> Tensor:
    _allow_hybrid(op, b)
    return aten.matmul(
        aten.transposed(a) if op["adjX"] else a, aten.transposed(b) if op["adjY"] else b
    )


# For each, where its weights have the output channels, the input channels and the taps.
_FILTERS = {"CONV_2D": (0, 3, 1, 2), "DEPTHWISE_CONV_2D": (3, 0, 1, 2), "CONV_3D": (4, 3, 0, 1, 2)}


@translates(*_FILTERS, image=0)
def convolution(op: Op, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    x = _as_hybrid(op, x, weight)
    weight = aten.permute(weight, _FILTERS[op.kind])
    axes, groups = _axes(op, x, weight.shape[2:]), x.shape[1] // weight.shape[1]
    return windows.convolution(x, weight, bias, axes, groups, op.translation)


@translates("TRANSPOSE_CONV", "CONV_3D_TRANSPOSE", image=2)
def transposed_convolution(
    op: Op, shape: Tensor, weight: Tensor, x: Tensor, bias: Any = None
) -> Tensor:
    x = _as_hybrid(op, x, weight)
    weight, axes = aten.permute(weight, (3, 0, 1, 2) if x.ndim == 4 else (4, 3, 0, 1, 2)), []
    for axis, size in zip(_axes(op, x, weight.shape[2:]), shape.ints()[1:-1], strict=True):
        # It is the gradient of the convolution that would take an image of the result's size.
        before = axis._replace(size=size).same().before if op["padding"] == _SAME else 0
        after = (axis.size - 1) * axis.stride + axis.span - size - before
        axes.append(axis._replace(before=before, after=after))
    return windows.transposed_convolution(x, weight, bias, axes, 1)


@translates("MAX_POOL_2D", "AVERAGE_POOL_2D", "L2_POOL_2D", image=0)
def pool(op: Op, x: Tensor) -> Tensor:
    axes = _axes(op, x, [op["filterHeight"], op["filterWidth"]])
    if op.kind == "MAX_POOL_2D":
        return windows.max_pool(x, axes)
    if op.kind == "AVERAGE_POOL_2D":
        return windows.average_pool(x, axes, False, False)
    return aten.unary("sqrt", windows.average_pool(aten.power(x, 2), axes, False, False))


@translates("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
def resize(op: Op, x: Tensor, sizes: Tensor) -> Tensor:
    corners, half = op["alignCorners"], 0.5 * op["halfPixelCenters"]
    for axis, count in enumerate(sizes.ints(), 1):
        size = x.shape[axis]
        step = (size - 1) / (count - 1) if corners and count > 1 else size / count
        if op.kind == "RESIZE_BILINEAR":
            x = resizing.interpolated(x, axis, Sources(count, step, half, -half))
        else:
            x = resizing.nearest(
                x, axis, Sources(count, step, half), "round_prefer_ceil" if corners else "floor"
            )
    return x


def _recurrent(
    op: Op, x: Tensor, states: list[Tensor], w: recurrence.Weights, cell: recurrence.Cell | None
) -> Tensor:
    """Without a cell it is a plain LSTM."""
    op.activation_is_inside, time = True, 0 if op["timeMajor"] else 1
    sequence = aten.unsqueeze(x, 0) if x.ndim == 2 else aten.moveaxis(x, time, 0)
    if cell is None:
        y, _ = recurrence.plain(sequence, states, w)
    else:
        y, _ = recurrence.unrolled(sequence, states, w, cell)
    return aten.squeeze(y, [0]) if x.ndim == 2 else aten.moveaxis(y, 0, time)


def _note_quantized(op: Op, weight: Tensor) -> None:
    if weight.stored is not None:
        op.translation.only_roughly = recurrence.QUANTIZES_ITS_STATE


@translates("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN")
def rnn(op: Op, x: Tensor, weight: Tensor, hidden: Tensor, bias: Tensor, state: Tensor) -> Tensor:
    _note_quantized(op, weight)
    w = recurrence.Weights(weight, hidden, bias, bias.like(np.zeros(bias.shape)))
    cell = recurrence.rnn_cell(w, lambda y: activated(y, op["fusedActivationFunction"]))
    return _recurrent(op, x, [state], w, cell)


@translates("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM")
def lstm(op: Op, x: Tensor, *given: Any) -> Tensor:
    """`given` has the weights of the input (0-3) and of the state (4-7), the peepholes (8-10),
    the biases (11-14), a projection (15-16), the two states (17-18), and layer norms."""
    if len(given) < 19 or given[0] is None or any(given[15:17]) or any(given[19:]):
        raise Unsupported("an LSTM with coupled gates, a projection or layer norms")
    _note_quantized(op, given[0])
    weight, hidden, bias = (
        Tensor(np.concatenate([g.array for g in given[n : n + 4]])) for n in (0, 4, 11)
    )
    w = recurrence.Weights(weight, hidden, bias, bias.like(np.zeros(bias.shape)))
    peepholes = given[8:11]
    function, limit = op["fusedActivationFunction"], op["cellClip"]
    steps = 1 if x.ndim == 2 else x.shape[0 if op["timeMajor"] else 1]

    def squash(y: Tensor) -> Tensor:
        return activated(y, function)

    functions = [lambda y: aten.unary("sigmoid", y), squash, squash]
    cell = recurrence.lstm_cell(
        w, functions, peepholes if any(peepholes) else None, cell_limit=limit
    )
    # A cell grows by at most 1 in a step.
    is_plain = function == TANH and not any(peepholes) and not 0 < limit < steps
    states = [aten.reshape(state, [-1, hidden.shape[1]]) for state in given[17:19]]
    return _recurrent(op, x, states, w, None if is_plain else cell)
