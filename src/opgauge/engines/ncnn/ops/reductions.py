"""Sums and extremes along axes, softmax and norms."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from opgauge.engines.helpers.operations import Operation
from opgauge.engines.helpers.plain_forms import plain_norm
from opgauge.engines.ncnn.net import MAX_RANK, Nets, plain
from opgauge.package.dtypes import Array

_REDUCTIONS = {"sum": 0, "mean": 3, "amax": 4, "amin": 5}


def _reduction(
    number: int, nets: Nets, input: Array, dim: list[int] | None = None, keepdim: bool = False
) -> Array:
    rank = max(input.ndim, 1)
    axes = sorted({axis % rank for axis in dim or range(rank)})
    # 1: not all axes. 5: the axes count from the first, as they do in all but old models.
    return nets.run("Reduction", {0: number, 1: False, 3: axes, 4: keepdim, 5: True}, input)


def _softmax(nets: Nets, input: Array, dim: int) -> Array:
    x, axis = input, dim % max(input.ndim, 1)
    if x.ndim > MAX_RANK:
        x, axis = x.reshape(math.prod(x.shape[:axis]), x.shape[axis], -1), 1
    # 1: the axis counts from the first, as it does in all but old models.
    return nets.run("Softmax", {0: axis, 1: True}, x).reshape(input.shape)


def _norm(
    kind: str,
    nets: Nets,
    op: Operation,
    input: Array,
    normalized_shape: list[int],
    eps: float | None,
    weight: Array | None = None,
    bias: Array | None = None,
) -> Array:
    norm, affine, stored = plain_norm(op), weight is not None or bias is not None, b""
    if affine:
        stored = plain(np.ones(norm.width) if weight is None else weight)
    if affine and kind == "LayerNorm":
        stored += plain(np.zeros(norm.width) if bias is None else bias)
    rows = input.reshape(norm.rows, norm.width)
    y = nets.run(kind, {0: norm.width, 1: norm.eps, 2: affine}, rows, weights=stored)
    return y.reshape(input.shape)


TRANSLATIONS: list[tuple[str, Callable[..., Array]]] = [
    *((name, partial(_reduction, number)) for name, number in _REDUCTIONS.items()),
    ("layer_norm", partial(_norm, "LayerNorm")),
    ("rms_norm", partial(_norm, "RMSNorm")),
    ("softmax", _softmax),
]
