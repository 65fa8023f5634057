"""The weights and inputs that cases and probes are built from."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from opgauge.catalog.types import Example
from opgauge.package.dtypes import Array, DType

SMALLEST_GROUP, LARGEST_GROUP = 32, 128

Rng: TypeAlias = np.random.Generator
Rows: TypeAlias = Callable[..., Array]  # takes a generator and a shape


class Layer(NamedTuple):
    weight: Array  # [N, K]
    bias: Array | None = None


def linear_example(layer: Layer, inputs: Sequence[Array], dtype: DType) -> Example:
    import torch

    from opgauge.torch_bridge import to_torch

    def parameter(array: Array) -> torch.nn.Parameter:
        return torch.nn.Parameter(to_torch(array.astype(dtype)), requires_grad=False)

    # Made at 1 x 1 and then resized, which skips a random initialisation nobody reads.
    model = torch.nn.Linear(1, 1, bias=layer.bias is not None)
    model.out_features, model.in_features = layer.weight.shape
    model.weight = parameter(layer.weight)
    if layer.bias is not None:
        model.bias = parameter(layer.bias)
    return Example(model, [[x.astype(dtype)] for x in inputs])


def normal(rng: Rng, *shape: int) -> Array:
    return rng.standard_normal(shape, np.float32)


def spread(rng: Rng, *shape: int) -> Array:
    """Factors between 1/4 and 2. Made without exp, whose last bit depends on the CPU."""
    factors: Array = np.ldexp(1 + rng.random(shape, np.float32), rng.integers(-2, 1, shape))
    return factors


def by_row(rows: int, *values: float) -> Array:
    """`values` over and over, as a column."""
    return np.resize(np.array(values, np.float64), (rows, 1))


def every_int4_code(rng: Rng, n: int, k: int) -> Array:
    """Codes [n, k] with all 16, twice and in a random order, in each smallest group."""
    groups = np.resize(np.arange(-8, 8), (n, k // SMALLEST_GROUP, SMALLEST_GROUP))
    return rng.permuted(groups, axis=-1).reshape(n, k)


def trained_layer(rng: Rng, n: int, k: int, bias: bool = True) -> Layer:
    """Weights whose size varies by channel and by group, as a trained layer's does.

    Freshly initialised weights have nearly equal scales, so an engine could take the wrong
    one unnoticed.
    """
    sizes = spread(rng, n, 1) * spread(rng, n, -(-k // SMALLEST_GROUP)) / np.float32(k**0.5)
    weight = normal(rng, n, k) * sizes.repeat(SMALLEST_GROUP, axis=1)[:, :k]
    return Layer(weight, normal(rng, n) if bias else None)


def trained_kernel(rng: Rng, *shape: int, bias: bool = True) -> Layer:
    """The same for a convolution, whose weight has `shape`."""
    weight, biases = trained_layer(rng, shape[0], math.prod(shape[1:]), bias)
    return Layer(weight.reshape(shape), biases)


def planted_weight(codes: Array, exponents: Array | int) -> Array:
    """Weights that an int4 scheme turns into exactly `codes`, with scales `2 ** exponents`.

    `exponents` has one entry for each channel and largest group. A symmetric scale is a
    group's largest magnitude over 7.5, so the codes -8 and 7 are planted as -7.5 and 7.5, and
    each smallest group must hold one of them or be all zeros.
    """
    n, k = codes.shape
    exponents = np.broadcast_to(exponents, (n, k // LARGEST_GROUP)).repeat(LARGEST_GROUP, axis=1)
    weight: Array = np.ldexp(np.select([codes == -8, codes == 7], [-7.5, 7.5], codes), exponents)
    return weight
