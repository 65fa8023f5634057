"""Ops that move elements. A constant is rearranged here, so that a weight stays a constant."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np

from opgauge.engines.helpers.operations import Operation
from opgauge.engines.tflite.graph import (
    INT32,
    INT64,
    Scaling,
    Shape,
    Value,
    cast,
    constant,
    integers,
    operator,
)
from opgauge.errors import Unsupported

_MOST_JOINED = 10  # by one CONCATENATION of TFLite Micro


def _stored(x: Value) -> Value:
    """The codes of a dequantized constant. Any other value stands for itself."""
    codes = x.operator.inputs[0] if x.operator and x.operator.kind == "DEQUANTIZE" else None
    return codes if codes and codes.data is not None else x


def copied(x: Value, shape: Shape, like: Value) -> Value:
    """A RESHAPE, which gives a scalar if it is given no shape."""
    return operator("RESHAPE", [x, integers(shape)] if shape else [x], shape, like)


def reshaped(x: Value, shape: Sequence[int]) -> Value:
    if (shape := tuple(shape)) == x.shape:
        return x
    if math.prod(shape) != math.prod(x.shape):
        raise ValueError(f"{list(x.shape)} can't be viewed as {list(shape)}")
    codes = _stored(x)
    axis = codes.scales_along
    if codes.data is None or (axis is not None and shape[: axis + 1] != x.shape[: axis + 1]):
        return copied(x, shape, x)
    codes = constant(codes.data.reshape(shape), codes.scaling)
    return codes if x.data is not None else operator("DEQUANTIZE", [codes], shape, x)


def permuted(input: Value, dims: Sequence[int]) -> Value:
    order = [axis % input.ndim for axis in dims]
    if order == sorted(order):
        return input
    shape = [input.shape[axis] for axis in order]
    codes = _stored(input)
    if codes.data is None:
        return operator("TRANSPOSE", [input, integers(order)], shape, input)
    scaling = codes.scaling
    if isinstance(scaling, Scaling):
        scaling = replace(scaling, axis=order.index(scaling.axis))
    codes = constant(codes.data.transpose(order), scaling)
    return codes if input.data is not None else operator("DEQUANTIZE", [codes], shape, input)


def around(shape: Shape, axis: int) -> Shape:
    """Three sizes: of all that is before an axis, of the axis, and of all that is after it."""
    shape = shape or (1,)
    axis %= len(shape)
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def sliced(
    input: Value, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Value:
    dim %= input.ndim
    before, size, after = around(input.shape, dim)
    kept = range(size)[start:end:step]
    x, shape = reshaped(input, (before, size, after)), (before, len(kept), after)
    first = integers([0, kept.start, 0])
    if step == 1:
        y = operator("SLICE", [x, first, integers(shape)], shape, x)
    else:
        limits = integers([before, kept.stop, after]), integers([1, min(step, size), 1])
        y = operator("STRIDED_SLICE", [x, first, *limits], shape, x)
    return reshaped(y, (*input.shape[:dim], len(kept), *input.shape[dim + 1 :]))


def joined(tensors: Sequence[Value], dim: int = 0) -> Value:
    first = tensors[0]
    dim %= first.ndim
    shape = (*first.shape[:dim], sum(x.shape[dim] for x in tensors), *first.shape[dim + 1 :])
    if len(tensors) > _MOST_JOINED:
        starts = range(0, len(tensors), _MOST_JOINED)
        return joined([joined(tensors[at : at + _MOST_JOINED], dim) for at in starts], dim)
    return operator("CONCATENATION", tensors, shape, first, axis=dim)


def gathered(input: Value, dim: int, index: Value) -> Value:
    dim %= input.ndim
    shape = (*input.shape[:dim], *index.shape, *input.shape[dim + 1 :])
    flat = reshaped(index, [math.prod(index.shape)])
    rows = (*input.shape[:dim], *flat.shape, *input.shape[dim + 1 :])
    return reshaped(operator("GATHER", [input, flat], rows, input, axis=dim), shape)


def _view(op: Operation, input: Value, **_: object) -> Value:
    return _computed(reshaped(input, op.output.shape))


def _computed(x: Value) -> Value:
    """A result needs an operator, even where nothing moves."""
    return x if x.operator else copied(x, x.shape, x)


def _select(op: Operation, input: Value, dim: int, index: int) -> Value:
    index %= input.shape[dim]
    return reshaped(sliced(input, dim, index, index + 1), op.output.shape)


def _split(input: Value, split_sizes: list[int], dim: int) -> list[Value]:
    ends = accumulate(split_sizes)
    return [sliced(input, dim, end - n, end) for end, n in zip(ends, split_sizes, strict=True)]


def _stack(tensors: list[Value], dim: int) -> Value:
    dim %= tensors[0].ndim + 1
    return joined([reshaped(x, (*x.shape[:dim], 1, *x.shape[dim:])) for x in tensors], dim)


def _expand(op: Operation, input: Value, size: list[int]) -> Value:
    shape = np.broadcast_shapes(input.shape, op.output.shape)
    if not shape:
        return _computed(input)
    return operator("BROADCAST_TO", [input, integers(shape)], shape, input)


def _pad(op: Operation, input: Value, pad: list[int], value: float = 0) -> Value:
    """PAD fills with a real zero, also among codes."""
    if value != 0 or min(pad, default=-1) < 0:
        raise Unsupported("padding that is negative, or not with zeros")
    ends = np.reshape([*pad, *[0] * (2 * input.ndim - len(pad))], (-1, 2))[::-1]
    return operator("PAD", [input, integers(ends)], op.output.shape, input)


def _to(op: Operation, input: Value) -> Value:
    return _computed(cast(input, INT32 if op.output.dtype == INT64 else op.output.dtype))


def _embedding(op: Operation, weight: Value, indices: Value) -> Value:
    if weight.scaling is None:
        return gathered(weight, 0, indices)
    flat = reshaped(indices, [math.prod(indices.shape)])
    rows = Value((*flat.shape, weight.shape[1]), op.output.dtype)
    y = operator("EMBEDDING_LOOKUP", [flat, weight], rows.shape, rows)
    return reshaped(y, (*indices.shape, weight.shape[1]))


TRANSLATIONS = [
    *((name, _view) for name in ("alias", "clone", "reshape", "squeeze", "unsqueeze", "view")),
    ("cat", joined),
    ("constant_pad_nd", _pad),
    ("embedding", _embedding),
    ("expand", _expand),
    ("index_select", gathered),
    ("permute", lambda input, dims: _computed(permuted(input, dims))),
    ("select", _select),
    ("slice", sliced),
    ("split_with_sizes", _split),
    ("stack", _stack),
    ("to_copy", _to),
]
