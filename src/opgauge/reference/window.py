"""A part of a result, which is much cheaper to compute than the whole."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from opgauge.numerics.value import Value
from opgauge.package.dtypes import Array


@dataclass(frozen=True, eq=False)
class Window:
    """Some indices along some axes, counted from the end. Other axes are whole."""

    indices: Mapping[int, Array] = field(default_factory=dict)
    sizes: Mapping[int, int] = field(default_factory=dict)  # of the whole, along those axes

    def along(self, axis: int, size: int) -> Array:
        return self.indices[axis] if axis in self.indices else np.arange(size)

    def narrowed(self, axis: int, size: int, indices: Array) -> "Window":
        return Window({**self.indices, axis: indices}, {**self.sizes, axis: size})

    def whole_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(self.sizes.get(axis, n) for axis, n in enumerate(shape, -len(shape)))

    def crop(self, x: Value, but: Iterable[int] = ()) -> Value:
        """The part of a tensor whose last axes are those of the result, `but` for some.

        An axis that is broadcast, or has been cropped already, stays as it is.
        """
        axes = [
            axis
            for axis, size in self.sizes.items()
            if -axis <= x.ndim and x.shape[axis] == size and axis not in but
        ]
        return x.map(lambda array: self.crop_array(array, axes)) if axes else x

    def crop_array(self, array: Array, axes: Iterable[int] | None = None) -> Array:
        for axis in sorted(self.indices if axes is None else axes):
            index: Any = (..., self.indices[axis], *[slice(None)] * (-1 - axis))
            array = array[index]
        return array


WHOLE = Window()
