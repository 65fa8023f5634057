"""Kinds of data, ordinary and extreme. Each takes a generator and a shape, and fills rows."""

import numpy as np


def pick(rng, *options):
    return options[rng.integers(len(options))]


def normal(rng, shape):
    return rng.standard_normal(shape)


def _levels(rng, shape):
    """One value for each row."""
    return rng.standard_normal((*shape[:-1], 1))


def offset(rng, shape):
    return normal(rng, shape) + pick(rng, 10, 1e3, 1e5, -1e9)


def flat(rng, shape):
    return np.zeros(shape) + pick(rng, 0.7, 0.1, -1 / 3, _levels(rng, shape))


def nearly_flat(rng, shape):
    return 0.7 + pick(rng, 1e-6, 1e-6, 1e-4, 1e-2) * normal(rng, shape)


def periodic(rng, shape):
    period = pick(
        rng, [0.7, 0.3], [0.7, -0.7], [1.1, -0.3, 0.1], normal(rng, pick(rng, 4, 7, 8, 16))
    )
    return np.zeros(shape) + np.take(period, np.arange(shape[-1]) % len(period))


def one_signed(rng, shape):
    return abs(normal(rng, shape)) * pick(rng, 1, 1, -1)


def ascending(rng, shape):
    return np.sort(normal(rng, shape))


def outliers(rng, shape):
    return normal(rng, shape) * np.where(rng.random(shape) < 0.03, pick(rng, 1e2, 1e4), 1)


def one_huge(rng, shape):
    """Among terms so small that a sum which holds it may drop them all."""
    x = pick(rng, normal, one_signed, flat)(rng, shape) * pick(rng, 1e-3, 1e-5, 1e-8)
    x[..., pick(rng, 0, -1, rng.integers(shape[-1]))] = pick(rng, 1, -3.3, 1000)
    return x


def sparse(rng, shape):
    return normal(rng, shape) * (rng.random(shape) < pick(rng, 0.02, 0.2))


def tiny(rng, shape):
    return normal(rng, shape) * pick(rng, 1e-4, 1e-6, 1e-12, 1e-20, 1e-38)


def huge(rng, shape):
    return normal(rng, shape) * pick(rng, 1e2, 1e4, 1e12, 1e25)


def row_sizes(rng, shape):
    return normal(rng, shape) * 10 ** (2 * _levels(rng, shape))


def padded(rng, shape):
    """Each row ends early, and one value fills the rest."""
    lengths = rng.integers(0, shape[-1] + 1, (*shape[:-1], 1))
    return np.where(np.arange(shape[-1]) < lengths, normal(rng, shape), pick(rng, 0, 0, 0.1, -1))


ACTIVATIONS = (
    *(normal, normal, normal, offset, offset, flat, nearly_flat, periodic, one_signed),
    *(ascending, outliers, one_huge, sparse, tiny, huge, row_sizes, padded),
)
WEIGHTS = (normal, normal, normal, normal, flat, flat, periodic, one_signed, outliers, sparse)
