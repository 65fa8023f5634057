"""`aten.gru`, with the hidden state as an input and an output."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from opgauge.catalog.case_data import Rng, normal, spread
from opgauge.catalog.types import Case, Example, Op
from opgauge.package.dtypes import Array, DType

if TYPE_CHECKING:
    import torch

# exp passes the largest f16 at 11.1 and the largest float32 at 88.7; tanh may take exp(2x).
_LARGE = (11, 14, 21, 45, 90)


class _Layer(NamedTuple):
    """As nn.GRU names them. Each has the reset, update and new gates along its first axis."""

    weight_ih: Array
    weight_hh: Array
    bias_ih: Array
    bias_hh: Array


def _trained(rng: Rng, width: int, size: int) -> _Layer:
    def weight(columns: int) -> Array:
        rows: Array = normal(rng, 3 * size, columns) * spread(rng, 3 * size, 1)
        return rows / np.float32(columns**0.5)

    return _Layer(weight(width), weight(size), normal(rng, 3 * size) / 2, normal(rng, 3 * size) / 3)


def _model(layers: Sequence[_Layer], bias: bool, batch_first: bool) -> torch.nn.Module:
    import torch

    width, size = layers[0].weight_ih.shape[1], layers[0].weight_hh.shape[1]
    model = torch.nn.GRU(width, size, len(layers), bias, batch_first).requires_grad_(False)
    for name, parameter in model.named_parameters():
        kind, _, number = name.rpartition("_l")
        parameter.copy_(torch.from_numpy(getattr(layers[int(number)], kind)))
    return model


# Changes the first layer, the input [batch, seq, input] and the state of one call, in place.
Edit = Callable[[Rng, _Layer, Array, Array], None]


def _case(
    name: str,
    shape: tuple[int, int, int],
    size: int,
    *,
    samples: int = 2,
    calls: int = 1,
    depth: int = 1,
    bias: bool = True,
    batch_first: bool = True,
    edit: Edit = lambda rng, layer, x, state: None,
) -> Case:
    """Inputs [batch, seq, input]. A sample's later calls take the state that the last one gave."""

    def build(rng: Rng, dtype: DType) -> Example:
        layers = [_trained(rng, size if below else shape[2], size) for below in range(depth)]
        inputs = []
        for _ in range(samples * calls):
            x, state = normal(rng, *shape), rng.random((depth, shape[0], size), np.float32) * 2 - 1
            edit(rng, layers[0], x, state)
            inputs.append([x if batch_first else x.swapaxes(0, 1).copy(), state])
        model = _model(layers, bias, batch_first)
        # Tracing takes time for every step, and gives the same graph for any number of them.
        x, state = inputs[0]
        short = [x[:, :2] if batch_first else x[:2], state]
        return Example(model, inputs, calibration=[short], calls_per_sample=calls, carry={1: 1})

    return Case(name, build, layers=("gru",))


def _six_biases(rng: Rng, layer: _Layer, x: Array, state: Array) -> None:
    """A different level for each gate of each bias, so that no two can be exchanged unseen."""
    for bias, levels in ((layer.bias_ih, (0.3, -0.9, 0.5)), (layer.bias_hh, (-0.7, 0.2, 1.1))):
        bias[:] = np.repeat(levels, len(bias) // 3) + normal(rng, len(bias)) / 16


def _biases_alone(factor: float) -> Edit:
    """With a zero input and state, the first step shows the biases and nothing else."""

    def edit(rng: Rng, layer: _Layer, x: Array, state: Array) -> None:
        x[:], state[:] = 0, 0
        layer.bias_hh[:] = normal(rng, len(layer.bias_hh)) * np.float32(factor / 2)

    return edit


def _saturated(rng: Rng, layer: _Layer, x: Array, state: Array) -> None:
    """Gate g takes input g as it is, or its negative or half, and little else."""
    size = state.shape[-1]
    gains = np.resize([1, -1, 0.5, -0.5], 3 * size)[:, None]
    layer.weight_ih[:] = np.eye(3).repeat(size, axis=0) * gains
    for small in layer[1:]:
        small[:] = normal(rng, *small.shape) / 32
    large = rng.choice(_LARGE, x.shape) * rng.choice([-1, 1], x.shape)
    x[:] = np.where(rng.random(x.shape) < 0.5, large, x)


def _silence(rng: Rng, layer: _Layer, x: Array, state: Array) -> None:
    """A state that creeps toward rest, so that each step makes much the same rounding errors."""
    size = state.shape[-1]
    x[:] = 0
    layer.bias_ih[size : 2 * size] = np.linspace(1, 4, size)


def cases() -> Iterator[Case]:
    yield _case("streaming", (1, 1, 16), 32, samples=3, calls=8)
    yield _case("streaming_blocks", (2, 4, 12), 20, calls=4)
    yield _case("sequence", (2, 16, 40), 64, samples=1)
    yield _case("long", (1, 100, 8), 16, samples=1)
    yield _case("wide", (1, 3, 257), 128)
    yield _case("odd", (3, 5, 7), 11)
    yield _case("one_unit", (16, 4, 1), 1)
    yield _case("no_bias", (2, 3, 8), 12, bias=False)
    yield _case("time_major", (3, 4, 8), 12, batch_first=False)
    yield _case("stacked", (2, 5, 9), 12, calls=2, depth=2)

    yield _case("gates", (2, 3, 3), 5, samples=4, edit=_six_biases)
    yield _case("small_hidden_bias", (1, 2, 4), 24, samples=1, edit=_biases_alone(1 / 8))
    yield _case("large_hidden_bias", (1, 2, 4), 24, samples=1, edit=_biases_alone(3))
    yield _case("saturated", (96, 1, 3), 4, samples=1, edit=_saturated)
    yield _case("silence", (1, 48, 4), 8, samples=1, edit=_silence)


OPS = [Op("gru", cases, ("f32",), "a gated recurrent unit, whose state goes in and comes out")]
