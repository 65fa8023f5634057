"""Reductions, products and norms."""

from collections.abc import Sequence

from opgauge.models.aten.elementwise import cast
from opgauge.models.aten.movement import flip, pad, sliced, transposed
from opgauge.models.tensor import INT64, Tensor, call, call_for_several


def reduce(name: str, x: Tensor, axes: Sequence[int] | None, keep: bool) -> Tensor:
    """`name` is sum, mean, prod, amax, amin, any or all. None stands for all axes."""
    dims = sorted({axis % max(x.ndim, 1) for axis in (range(x.ndim) if axes is None else axes)})
    if not dims or not x.ndim:
        return x
    if name == "prod":
        for axis in reversed(dims):
            x = call("aten.prod.dim_int", self=x, dim=axis, keepdim=keep, dtype=None)
        return x
    if name in ("sum", "mean"):
        overload = "dim_IntList" if name == "sum" else "dim"
        return call(f"aten.{name}.{overload}", self=x, dim=dims, keepdim=keep, dtype=x.dtype)
    overload = "dims" if name in ("any", "all") else "default"
    return call(f"aten.{name}.{overload}", self=x, dim=dims, keepdim=keep)


def scan(name: str, x: Tensor, axis: int, exclusive: bool, reverse: bool) -> Tensor:
    """`name` is cumsum or cumprod."""
    axis, x = axis % x.ndim, flip(x, axis) if reverse else x
    if exclusive:
        widths = [(1, 0), *[(0, 0)] * (x.ndim - axis - 1)]
        x = sliced(pad(x, widths, int(name == "cumprod")), axis, 0, -1)
    y = call(f"aten.{name}.default", self=x, dim=axis, dtype=x.dtype)
    return flip(y, axis) if reverse else y


def place_of(end: str, x: Tensor, axis: int, keep: bool) -> Tensor:
    return call(f"aten.arg{end}.default", INT64, self=x, dim=axis, keepdim=keep)


def top(x: Tensor, k: int, axis: int, largest: bool = True) -> list[Tensor]:
    how = {"k": k, "dim": axis, "largest": largest, "sorted": True}
    return call_for_several("aten.topk.default", [x.dtype, INT64], self=x, **how)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`weight` is [N, K]."""
    weight = weight if weight.stored is None else weight.stored.as_weight()
    return call("aten.linear.default", input=x, weight=weight, bias=bias)


def matmul(x: Tensor, other: Tensor) -> Tensor:
    """With a constant matrix it is a linear layer, which engines and causes know as such."""
    if other.ndim == 2 and (other.is_constant or other.stored is not None):
        return linear(x, transposed(other))
    return call("aten.matmul.default", self=x, other=other)


def layer_norm(
    x: Tensor, axis: int, weight: Tensor | None, bias: Tensor | None, eps: float
) -> list[Tensor]:
    """The result, the mean and 1 / sqrt(variance + eps), over the axes from `axis` on."""
    row = x.shape[axis:]
    if any(p is not None and p.shape != row for p in (weight, bias)):
        y, mean, factor = layer_norm(x, axis, None, None, eps)
        y = y if weight is None else y * weight
        return [y if bias is None else y + bias, mean, factor]
    args = {"normalized_shape": list(row), "weight": weight, "bias": bias, "eps": eps}
    return call_for_several("aten.native_layer_norm.default", [x.dtype] * 3, input=x, **args)


def rms_norm(x: Tensor, axis: int, weight: Tensor, eps: float) -> Tensor:
    row = x.shape[axis:]
    inner = weight if (weight.shape, weight.dtype) == (row, x.dtype) else None
    y = call("aten.rms_norm.default", input=x, normalized_shape=list(row), weight=inner, eps=eps)
    return y if inner else cast(y, weight.dtype) * weight
