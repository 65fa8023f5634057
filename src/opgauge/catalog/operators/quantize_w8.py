"""`opgauge.quantize_w8`: W8A32's quantizer as an op, so that another can be checked against it."""

import importlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from opgauge.catalog.case_data import Rng, normal, spread
from opgauge.catalog.types import Case, Example, Op
from opgauge.package.dtypes import Array, DType

# The tensors of each sample: one weight, or a GRU's input bias and hidden bias.
Samples = list[list[Array]]

_HALVES = np.arange(-127, 127, dtype=np.float32) + np.float32(0.5)


def _trained(shape: tuple[int, ...], rng: Rng) -> Samples:
    return [[normal(rng, *shape) * spread(rng, 1) / 8] for _ in range(4)]


def _gru_biases(rng: Rng) -> Samples:
    """Either bias may be the larger, by much or by little."""
    sizes = [(1, 0.2), (0.1, 0.7), (0.5, 0.5), (0.02, 2), (1.5, 0.9), (0.3, 0.4)]
    return [[normal(rng, 96) * size for size in pair] for pair in sizes]


def _zero_hidden_bias(rng: Rng) -> Samples:
    """As a GRU that came from a framework with one bias has it."""
    return [[normal(rng, 48) * spread(rng, 1), np.zeros(48)] for _ in range(3)]


def _ties(rng: Rng) -> Samples:
    """Scales that are powers of two, so that every half is met exactly."""
    return [[np.ldexp(np.append(_HALVES, end), n)] for end, n in ((127, 0), (-127, -9))]


def _near_ties(rng: Rng) -> Samples:
    """Every half and its neighbours, where the last bits of 1 / scale decide."""

    def around(largest: Array) -> Array:
        halves = _HALVES * (largest / np.float32(127))
        return np.concatenate([largest, halves, *(np.nextafter(halves, end) for end in (-9, 9))])

    return [[around(spread(rng, 1))] for _ in range(6)]


def _range_ends(rng: Rng) -> Samples:
    """The largest magnitude on either side or both, and tensors of one sign."""
    ends = [(-1, 0.4), (-0.4, 1), (-1, 1), (0.2, 1), (-1, -0.2), (1, 1), (-1, -1)]
    return [[np.linspace(*pair, 65) * spread(rng, 1)] for pair in ends * 2]


def _scale_rounding(rng: Rng) -> Samples:
    """Maxima for which max / 127 and max * (1 / 127) differ in float32, as 1 in 20 do."""
    largest, steps = spread(rng, 4096), np.float32(127)
    telling = largest[largest / steps != largest * (1 / steps)][:24]
    return [[np.append(rng.uniform(-end, end, 15), end)] for end in telling]


def _zeros(count: int, rng: Rng) -> Samples:
    return [[np.full(24, zero)] * count for zero in (0.0, -0.0)]


def _extremes(sizes: tuple[float, ...], rng: Rng) -> Samples:
    return [[rng.uniform(-size, size, 64)] for size in sizes]


def _precise(*tensors: Any) -> list[Any]:
    scale = (max(t.abs().max() for t in tensors) / 127).clamp(min=2.0**-23)
    return [*((t / scale).round().char() for t in tensors), scale.reshape(1)]


def _case(name: str, make: Callable[[Rng], Samples]) -> Case:
    def build(rng: Rng, dtype: DType) -> Example:
        import torch

        ops = importlib.import_module("opgauge.lowering.w8a32.ops")

        class Model(torch.nn.Module):
            def forward(self, *tensors: torch.Tensor) -> Any:
                return ops.QUANTIZE(list(tensors))

        samples = [[tensor.astype(dtype) for tensor in sample] for sample in make(rng)]
        return Example(Model(), samples, _precise)

    return Case(name, build)


def cases() -> Iterator[Case]:
    shapes = {"linear_weight": (43, 67), "conv_weight": (12, 7, 3), "bias": (37,)}
    for name, shape in shapes.items():
        yield _case(name, partial(_trained, shape))
    for make in (_gru_biases, _zero_hidden_bias, _ties, _near_ties, _range_ends, _scale_rounding):
        yield _case(make.__name__.lstrip("_"), make)
    yield _case("zero_weight", partial(_zeros, 1))
    yield _case("zero_biases", partial(_zeros, 2))
    # The scale's floor is reached at 1.5e-5.
    yield _case("tiny", partial(_extremes, (1e-2, 1e-3, 1e-4, 2e-5, 1e-5, 1e-6, 1e-7, 1e-9, 1e-20)))
    yield _case("huge", partial(_extremes, (1e3, 1e5, 1e10, 1e30)))


OPS = [
    Op("quantize_w8", cases, ("f32",), "W8A32's int8 codes and scale, of a weight or two biases")
]
