"""What an ATen example is, and the seeded tensors it is made from."""

import zlib
from collections.abc import Callable
from typing import NamedTuple

import torch

FLOATS = (torch.float32, torch.float16, torch.bfloat16)
F32_ONLY = (torch.float32,)


class Example(NamedTuple):
    name: str
    function: Callable
    inputs: tuple
    dtypes: tuple = FLOATS  # those in which PyTorch runs it on a CPU

    def inputs_in(self, dtype):
        """Fresh copies of the inputs, with the float ones cast."""
        return tuple(
            x.to(dtype, copy=True) if x.is_floating_point() else x.clone() for x in self.inputs
        )


def example(name, function, *draws, dtypes=FLOATS):
    """The name is the seed, so that a new line changes no other's data."""
    generator = torch.Generator().manual_seed(zlib.crc32(name.encode()))
    return Example(name, function, tuple(draw(generator) for draw in draws), dtypes)


def by_rows(function):
    """For an op that gives one number, which a narrow store may leave nearly as it is."""
    return lambda *inputs: torch.stack([function(*rows) for rows in zip(*inputs, strict=True)])


def normal(*shape, scale=1.0, mean=0.0):
    return lambda generator: torch.randn(shape, generator=generator) * scale + mean


def uniform(low, high, *shape):
    return lambda generator: torch.rand(shape, generator=generator) * (high - low) + low


def weight(*shape):
    """Scaled so that a layer keeps the size of its input."""
    return normal(*shape, scale=torch.Size(shape[1:]).numel() ** -0.5)


def integers(low, high, *shape):
    return lambda generator: torch.randint(low, high, shape, generator=generator)


def flags(*shape):
    return lambda generator: torch.rand(shape, generator=generator) < 0.5


def permutations(rows, size):
    return lambda generator: torch.rand(rows, size, generator=generator).argsort()


def distinct(*shape):
    """At most 768 values that stay apart in bfloat16, so that their order has no ties."""

    def draw(generator):
        steps = torch.randperm(768, generator=generator)[: torch.Size(shape).numel()]
        jitter = torch.rand(steps.shape, generator=generator) * 0.4
        size = (1 + (steps % 128 + jitter) / 128) * 2.0 ** (steps // 128 % 3 - 1)
        return torch.where(steps < 384, size, -size).reshape(shape)

    return draw


def fixed(values):
    return lambda generator: torch.tensor(values)


MATRIX = normal(7, 43)
WIDE = normal(7, 43, scale=3.0)
POSITIVE = uniform(0.2, 4.0, 7, 43)
ROW = normal(43)
CUBE = normal(3, 7, 19)
SIGNAL = normal(2, 6, 29)
IMAGE = normal(2, 4, 9, 11)
VOLUME = normal(1, 2, 5, 7, 9)
