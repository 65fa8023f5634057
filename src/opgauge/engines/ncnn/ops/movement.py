"""Layers that move elements."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opgauge.engines.helpers.operations import Operation
from opgauge.engines.ncnn.net import Nets, require_rank
from opgauge.errors import Unsupported
from opgauge.package.dtypes import Array

# For each rank, the axes' letters and the keys of their sizes, from the last axis to the first.
_LETTERS = {1: "W", 2: "WH", 3: "WHC", 4: "WHDC"}
_SIZE_KEYS = {"W": 0, "H": 1, "D": 11, "C": 2}
# Permute's orders by number: where each axis of the result comes from, the last first.
_ORDERS = {
    1: "W",
    2: "WH HW",
    3: "WHC HWC WCH CWH HCW CHW",
    4: """WHDC HWDC WDHC DWHC HDWC DHWC WHCD HWCD WCHD CWHD HCWD CHWD
        WDCH DWCH WCDH CWDH DCWH CDWH HDCW DHCW HCDW CHDW DCHW CDHW""",
}


def _letters(rank: int) -> str:
    require_rank(rank)
    return _LETTERS[max(rank, 1)]


def _view(nets: Nets, op: Operation, input: Array, **_: object) -> Array:
    shape = op.output.shape or (1,)
    sizes = zip(_letters(len(shape)), reversed(shape), strict=True)
    return nets.run("Reshape", {_SIZE_KEYS[letter]: size for letter, size in sizes}, input)


def _permute(nets: Nets, input: Array, dims: list[int]) -> Array:
    first_to_last = _letters(input.ndim)[::-1]
    order = "".join(first_to_last[axis] for axis in reversed(dims or [0]))
    return nets.run("Permute", {0: _ORDERS[len(order)].split().index(order)}, input)


def _slice(
    nets: Nets, input: Array, dim: int, start: int | None, end: int | None, step: int = 1
) -> Array:
    if step != 1:
        raise Unsupported("ncnn's Crop has no step")
    kept = range(input.shape[dim])[start:end]
    return nets.run("Crop", {9: [kept.start], 10: [kept.stop], 11: [dim % input.ndim]}, input)


def _select(nets: Nets, input: Array, dim: int, index: int) -> Array:
    index %= input.shape[dim]
    return _slice(nets, input, dim, index, index + 1)


def _split(nets: Nets, input: Array, split_sizes: list[int], dim: int) -> list[Array]:
    parameters: dict[int, Any] = {0: split_sizes, 1: dim % input.ndim}
    return nets.load("Slice", parameters, b"", outputs=len(split_sizes))(input)


def _cat(nets: Nets, tensors: list[Array], dim: int) -> Array:
    return nets.run("Concat", {0: dim % tensors[0].ndim}, *tensors)


def _stack(nets: Nets, tensors: list[Array], dim: int) -> Array:
    return _cat(nets, [np.expand_dims(x, dim) for x in tensors], dim)


TRANSLATIONS: list[tuple[str, Callable[..., Any]]] = [
    *((name, _view) for name in ("alias", "clone", "reshape", "squeeze", "unsqueeze", "view")),
    ("cat", _cat),
    ("permute", _permute),
    ("select", _select),
    ("slice", _slice),
    ("split_with_sizes", _split),
    ("stack", _stack),
]
