"""A layer's weight, which stays as it is stored until some of its channels are needed."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opgauge.errors import Unsupported
from opgauge.numerics.dot import Weights
from opgauge.numerics.value import Value
from opgauge.package import EncodedWeight, PackedWeight, Ref
from opgauge.package.dtypes import Array
from opgauge.reference import encoded_weights
from opgauge.reference.choices import ROUNDED, UNROUNDED
from opgauge.reference.graph_view import GraphView
from opgauge.reference.maths import Maths
from opgauge.reference.sites import Kind
from opgauge.reference.stored import match_stored


def as_matrix(weight: Array, skip: int = 0) -> Array:
    """[N, channels, taps...] as [N, K]. K runs over the taps, and within each over the channels,
    as in the channels-last kernels of integer engines. `skip` axes come before N."""
    if weight.ndim - skip > 2:
        weight = np.moveaxis(weight, skip + 1, -1)
    return weight.reshape(*weight.shape[: skip + 1], math.prod(weight.shape[skip + 1 :]))


@dataclass(frozen=True, eq=False)
class Weight:
    """A formula gets one for each parameter that it annotates so."""

    shape: tuple[int, ...]
    data: Array | PackedWeight | EncodedWeight | Value  # a Value if it is an input, or is computed

    @classmethod
    def constant(cls, argument: Any, view: GraphView) -> "Weight | None":
        """The weight that an argument names, if that is a constant or a dequantized one."""
        if isinstance(argument, Ref) and (encoded := view.method.encoded(argument.name)):
            return cls(encoded.shape, encoded)
        if isinstance(argument, Ref) and argument.name in view.method.constants:
            data = view.method.constant(argument.name)
            if isinstance(data, PackedWeight) and len(data.shape) != 2:
                raise Unsupported("a packed weight that is not a matrix")
            return cls(data.shape, data) if len(data.shape) > 1 else None
        stored = match_stored(argument, view)
        if stored is None or stored.codes.ndim < 2 or stored.codes.dtype != np.int8:
            return None
        return cls(stored.codes.shape, stored._replace(codes=as_matrix(stored.codes)).packed())

    @property
    def packed(self) -> PackedWeight | None:
        return self.data if isinstance(self.data, PackedWeight) else None

    @property
    def source(self) -> Value | None:
        """What it may differ by between two evaluations of one node."""
        return self.data if isinstance(self.data, Value) else None

    @property
    def group_size(self) -> int:
        if isinstance(self.data, PackedWeight | EncodedWeight):
            return self.data.group_size
        return math.prod(self.shape[1:])

    def channels(self, m: Maths, chosen: Array | None = None, may_round: bool = True) -> Weights:
        """Those rows of the matrix, decoded. None stands for all."""
        rows: Any = slice(None) if chosen is None else chosen
        if isinstance(self.data, Value):
            return Weights(self.data.held().map(lambda a: as_matrix(a[:, rows], skip=1)))
        if isinstance(self.data, EncodedWeight):
            return encoded_weights.decoded(m, self.data, rows, may_round)
        if not isinstance(self.data, PackedWeight):
            return Weights(
                replace(m.tensor(as_matrix(self.data[rows]), self.data.dtype), pending=False)
            )
        rounds = may_round and m.is_narrow
        rounds = rounds and m.choose("decoded weights", (ROUNDED, UNROUNDED)) == ROUNDED
        return _decoded(m, self.data, rows, rounds)


def _decoded(m: Maths, weight: PackedWeight, rows: Array | slice, rounds: bool) -> Weights:
    codes = m.site("weight codes", _codes(weight, rows), Kind.CODES, weight=weight)
    scales = m.site("weight scales", weight.scales, Kind.SCALES)[rows].astype(np.float64)
    codes = codes.reshape(*scales.shape, weight.group_size)
    offset, zero_points = float(-weight.quant_min), np.zeros(())
    if weight.zero_points is not None and weight.zero_points.any():
        offset = float(weight.quant_max - weight.quant_min)
        zero_points = m.setting("weight zero points", weight.zero_points, weight=weight)
        zero_points = zero_points[rows, :, None].astype(np.float32)
        codes = codes - zero_points
    if m.is_edited("unsigned products"):  # a kernel may scale the stored code, and then subtract
        lowest = (weight.quant_min - zero_points) * scales[..., None]
        products = replace(m.tensor(codes * scales[..., None] - lowest), rough=True)
        values = m.setting("unsigned products", products).center[0] + lowest
        values = m.scope.format.round(values) if rounds else values
    elif rounds:  # a 16-bit scale times a code is exact in float32
        values = (codes * scales[..., None].astype(np.float32)).astype(m.dtype)
    else:
        values = codes * scales[..., None]
    values = m.setting("decoding", values, codes=codes, scales=scales[..., None], offset=offset)
    shape = len(scales), weight.shape[1]
    value = replace(m.tensor(values.reshape(shape)), pending=False)
    least = weight.quant_min - (zero_points[None, ..., 0] if zero_points.ndim else 0.0)
    return Weights(value, codes.reshape(1, *shape), scales[None], offset, lowest=least)


def _codes(weight: PackedWeight, rows: Array | slice) -> Array:
    n, k = weight.shape
    if isinstance(rows, slice) or k * weight.bits % 8:
        return weight.codes()[rows]
    packed = weight.packed.reshape(n, -1)[rows]
    return replace(weight, packed=packed.reshape(-1), shape=(len(packed), k)).codes()
