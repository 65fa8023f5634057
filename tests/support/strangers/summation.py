"""Sums over the last axis, each in its own order, with every partial sum rounded to `held`.

Terms that are wider than `held` enter their addition unrounded, as in a fused multiply-add.
"""

import numpy as np


def in_order(terms, held):
    if terms.dtype == held:
        return np.add.accumulate(terms, -1)[..., -1]
    total = np.zeros(terms.shape[:-1], held)
    for term in np.ascontiguousarray(np.moveaxis(terms, -1, 0)):
        total = (term + total).astype(held)
    return total


def backward(terms, held):
    return in_order(terms[..., ::-1], held)


def pairwise(terms, held):
    while terms.shape[-1] > 1:
        pairs = blocks(terms, 2)
        terms = (pairs[..., 0].astype(held) + pairs[..., 1]).astype(held)
    return terms[..., 0].astype(held)


def in_lanes(terms, held):
    """As a vector unit of 8 lanes does it."""
    return pairwise(in_order(blocks(terms, 8).swapaxes(-1, -2), held), held)


def ascending(terms, held):
    """All the negative terms come first, so the partial sums get as large as they can."""
    return in_order(np.sort(terms), held)


def shuffled(terms, held):
    order = np.random.default_rng(0).permutation(terms.shape[-1])
    return in_order(terms.take(order, -1), held)


def blocks(terms, size):
    """[..., K] as [..., K / size, size], filled up with zeros."""
    if missing := -terms.shape[-1] % size:
        terms = np.concatenate([terms, np.zeros((*terms.shape[:-1], missing), terms.dtype)], -1)
    return terms.reshape(*terms.shape[:-1], -1, size)


ORDERS = {
    "in-order": in_order,
    "reversed": backward,
    "pairwise": pairwise,
    "lanes": in_lanes,
    "sorted": ascending,
    "shuffled": shuffled,
}
