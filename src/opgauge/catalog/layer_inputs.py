"""Keeping what reaches a layer of a model, or a part of it."""

import inspect
import math
from typing import Any

import torch
from torch import nn
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_map_only

from opgauge.catalog.capture_coverage import Coverage
from opgauge.catalog.foreign import Arguments

_MOST_CALLS, _MOST_SHAPES = 8, 4  # of a layer that is called again and again


def keep(
    seen: dict[str, list[list[Arguments]]],
    path: str,
    stand_in: nn.Module,
    max_tokens: int | None,
    coverage: Coverage,
    layer: nn.Module,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> None:
    """Keeps copies, so that the rest of an activation is freed and no later op can change it.

    `seen` gets a list of calls for each shape. `stand_in` is the layer as it will be recorded.
    """
    if kwargs:
        bound = inspect.signature(layer.forward).bind(*args, **kwargs)
        args, kwargs = bound.args, bound.kwargs
    # Nothing says which axes count tokens for a `forward` of someone's own.
    plain = type(stand_in).forward.__module__.startswith("torch.")
    with _disable_current_modes():  # these ops are not the model's
        if max_tokens is not None and plain and args and isinstance(args[0], torch.Tensor):
            args = (_capped(stand_in, args[0], max_tokens), *args[1:])
        if not (call := Arguments(args, kwargs)).tensors():
            return
        by_shape = seen.setdefault(path, [])
        calls = next((own for own in by_shape if _shapes(own[0]) == _shapes(call)), None)
        is_new = all(own[0].tensors()[0].shape != call.tensors()[0].shape for own in by_shape)
        if calls is None and is_new and len(by_shape) < _MOST_SHAPES:
            by_shape.append(calls := [])
        if calls is None or len(calls) == _MOST_CALLS:
            coverage.calls_left_out += 1
        else:
            calls.append(tree_map_only(torch.Tensor, lambda x: x.to("cpu", copy=True), call))


def _shapes(call: Arguments) -> Any:
    return tree_map_only(torch.Tensor, lambda x: x.shape, call)


def _capped(layer: nn.Module, x: torch.Tensor, most: int) -> torch.Tensor:
    match layer:
        case nn.Embedding():
            return _rows(x, 0, most)
        case nn.Linear():
            return _rows(x, 1, most)
        case nn.LayerNorm() | nn.RMSNorm():
            return _rows(x, len(layer.normalized_shape), most)
        case nn.RNNBase():  # the first steps, which the given state leads into
            time = int(layer.batch_first and x.ndim == 3)
            steps = most * x.shape[time] // max(math.prod(x.shape[:-1]), 1)
            return x.narrow(time, 0, min(max(steps, 1), x.shape[time]))
        case nn.modules.conv._ConvNd():
            return _patch(layer, x, most)
    return x


def _rows(x: torch.Tensor, token_rank: int, most: int) -> torch.Tensor:
    """Spread evenly, from the first token, where transformers keep their largest values."""
    leading, token = x.shape[: x.ndim - token_rank], x.shape[x.ndim - token_rank :]
    if (count := math.prod(leading)) <= most:
        return x
    rows = x.reshape(-1, *token)[torch.arange(most, device=x.device) * count // most]
    return rows.reshape(*[1] * (len(leading) - 1), most, *token)


def _patch(layer: nn.modules.conv._ConvNd, x: torch.Tensor, most: int) -> torch.Tensor:
    """The middle of the first images: enough for about `most` output pixels, and for the kernel."""
    rank = len(layer.kernel_size)
    # The shortest axis first, so that the others get what it can't use.
    for done, axis in enumerate(sorted(range(-rank, 0), key=lambda axis: x.shape[axis])):
        side, stride = max(int(most ** (1 / (rank - done)) + 1e-9), 1), layer.stride[axis]
        span = layer.dilation[axis] * (layer.kernel_size[axis] - 1) + 1
        if isinstance(layer.padding, str):
            pad = span - 1 if layer.padding == "same" else 0
        else:
            pad = 2 * layer.padding[axis]
        wanted = side // stride if layer.transposed else (side - 1) * stride + span - pad
        size = min(max(wanted, span), x.shape[axis])
        x = x.narrow(axis, (x.shape[axis] - size) // 2, size)
        most //= max(size * stride if layer.transposed else (size + pad - span) // stride + 1, 1)
    return x[: max(most, 1)] if x.ndim > rank + 1 else x
