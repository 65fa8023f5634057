"""Taking some axes of a tensor together as its rows, since primitives work along the last axis."""

import math
from collections.abc import Sequence

from opgauge.numerics.value import Value

Dims = int | list[int] | None  # torch's `dim` of a reduction


def axes_of(x: Value, dim: int | Sequence[int] | None) -> tuple[int, ...]:
    """torch's `dim`, counted from the end. None, or an empty list, stands for all."""
    dims = [dim] if isinstance(dim, int) else dim or range(x.ndim)
    return tuple(sorted({x.axis(d) for d in dims})) if x.ndim else ()


class Rows:
    def __init__(self, x: Value, axes: Sequence[int]) -> None:
        self._axes, self._last = tuple(axes), tuple(range(-len(axes), 0))
        moved = x if self._axes == self._last else x.moveaxis(self._axes, self._last)
        split = x.ndim - len(axes)
        self._inner = moved.shape[split:]
        self.value = moved.reshape((*moved.shape[:split], math.prod(self._inner)))

    def restored(self, y: Value, inner: Sequence[int] | None = None) -> Value:
        """Rows, laid out as the tensor was. `inner` are other sizes for the axes."""
        y = y.reshape((*y.shape[:-1], *(self._inner if inner is None else inner)))
        return y if self._axes == self._last else y.moveaxis(self._last, self._axes)

    def reduced(self, y: Value, keepdim: bool) -> Value:
        """For one value in each row."""
        return self.restored(y, [1] * len(self._axes)) if keepdim else y[..., 0]

    def resized(self, y: Value) -> Value:
        """For rows of another length, along one axis or none."""
        return self.restored(y, y.shape[-1:] * len(self._axes))
