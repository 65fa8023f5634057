"""Ops that only move elements, and those that make a tensor from sizes."""

from typing import Any

import numpy as np

from opgauge.models import aten, indexing
from opgauge.models.onnx.operator import BOTH_DOMAINS, Op, translates
from opgauge.models.onnx.tensors import dtype_of
from opgauge.models.tensor import BOOL, INT64, Tensor, call, constant
from opgauge.package.dtypes import F32

_REDUCTIONS = {"none": None, "add": "sum", "mul": "prod", "max": "amax", "min": "amin"}


@translates("Identity")
def identity(op: Op, x: Any) -> list[Any]:
    return [x]


@translates("Dropout")
def dropout(op: Op, x: Tensor, ratio: Any = None, training: Tensor | None = None) -> list[Tensor]:
    op.refuse(training=training is not None and training.item() and (not ratio or ratio.item()))
    # Before opset 12 the mask of a model that is not training means nothing.
    return [x, aten.full(x.shape, True, BOOL)] if op.version >= 12 else [x]


@translates("Constant")
def stored(op: Op) -> Tensor:
    for kind, dtype in (("float", F32), ("int", INT64)):
        if (numbers := op.get(f"value_{kind}", op[f"value_{kind}s"])) is not None:
            return constant(numbers, dtype)
    op.refuse(sparse_values_or_strings=op["value"] is None)
    value: Tensor = op["value"]
    return value


@translates("ConstantOfShape")
def filled(op: Op, shape: Tensor) -> Tensor:
    value = op["value"] or constant(0, F32)
    return aten.full(shape.ints(), value.item(), value.dtype)


@translates("EyeLike")
def eye(op: Op, x: Tensor) -> Tensor:
    return constant(
        np.eye(x.shape[0], x.shape[1], op["k"]), dtype_of(op["dtype"]) if op["dtype"] else x.dtype
    )


@translates("Range", domains=BOTH_DOMAINS)
def counting(op: Op, start: Tensor, limit: Tensor, step: Tensor | None = None) -> Tensor:
    return indexing.counting(start, limit, step or start.like(1))


@translates("Shape")
def shape_of(op: Op, x: Tensor) -> Tensor:
    return constant(x.shape[op["start"] : op["end"]], INT64)


@translates("Size")
def size_of(op: Op, x: Tensor) -> Tensor:
    return constant(x.size, INT64)


@translates("Reshape")
def reshape(op: Op, x: Tensor, shape: Tensor | None = None) -> Tensor:
    sizes = enumerate(op.ints("shape", shape) or ())
    return aten.reshape(x, [n if n or op["allowzero"] else x.shape[axis] for axis, n in sizes])


@translates("Flatten")
def flatten(op: Op, x: Tensor) -> Tensor:
    return aten.flattened(x, op["axis"])


@translates("Squeeze")
def squeeze(op: Op, x: Tensor, axes: Tensor | None = None) -> Tensor:
    return aten.squeeze(x, op.ints("axes", axes) or None)


@translates("Unsqueeze")
def unsqueeze(op: Op, x: Tensor, axes: Tensor | None = None) -> Tensor:
    return aten.unsqueeze(x, *op.ints("axes", axes) or ())


@translates("Transpose")
def transpose(op: Op, x: Tensor) -> Tensor:
    return aten.permute(x, op["perm"] or range(x.ndim)[::-1])


@translates("Expand")
def expand(op: Op, x: Tensor, shape: Tensor) -> Tensor:
    return aten.expand(x, shape.ints())


@translates("Tile")
def tile(op: Op, x: Tensor, repeats: Tensor) -> Tensor:
    return aten.tile(x, repeats.ints())


@translates("Concat")
def concat(op: Op, *tensors: Tensor) -> Tensor:
    return aten.cat(tensors, op["axis"])


@translates("Split")
def split(op: Op, x: Tensor, sizes: Tensor | None = None) -> list[Tensor]:
    return aten.split(x, op["axis"] or 0, op.ints("split", sizes) or len(op.outputs))


@translates("Slice")
def sliced(op: Op, x: Tensor, *given: Tensor | None) -> Tensor:
    names, padded = ("starts", "ends", "axes", "steps"), (*given, None, None, None, None)
    starts, ends, axes, steps = (op.ints(*pair) or [] for pair in zip(names, padded, strict=False))
    axes, steps = axes or list(range(len(starts))), steps or [1] * len(starts)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        x = aten.sliced(x, axis, max(start, -x.shape[axis]), end, step)
    return x


@translates("Pad")
def pad(op: Op, x: Tensor, pads: Any = None, value: Any = None, axes: Any = None) -> Tensor:
    listed, widths = op.ints("pads", pads) or [], [(0, 0)] * x.ndim
    for number, axis in enumerate(range(x.ndim) if axes is None else axes.ints()):
        widths[axis] = listed[number], listed[len(listed) // 2 + number]
    if op["mode"] == "constant":
        return aten.pad(x, widths, value.item() if value and value.size else op.get("value", 0))
    return aten.pad_from_itself(x, widths, op["mode"])


@translates("Gather")
def gather(op: Op, x: Tensor, indices: Tensor) -> Tensor:
    return aten.take(x, op["axis"], indices)


@translates("GatherElements")
def gather_elements(op: Op, x: Tensor, indices: Tensor) -> Tensor:
    return indexing.gather_elements(x, op["axis"], indices)


@translates("GatherND", domains=BOTH_DOMAINS)
def gather_nd(op: Op, x: Tensor, indices: Tensor) -> Tensor:
    return indexing.gather_nd(x, indices, op.get("batch_dims", 0))


@translates("Scatter", "ScatterElements")
def scatter(op: Op, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    how = _REDUCTIONS[op.get("reduction", "none")]
    return indexing.scatter(x, op["axis"], indices, updates, how)


@translates("ScatterND")
def scatter_nd(op: Op, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    return indexing.scatter_nd(x, indices, updates, _REDUCTIONS[op.get("reduction", "none")])


@translates("TensorScatter")
def update_cache(op: Op, cache: Tensor, new: Tensor, starts: Tensor | None = None) -> Tensor:
    axis = op["axis"] % cache.ndim
    places = np.arange(new.shape[axis]).reshape(-1, *[1] * (cache.ndim - 1 - axis))
    places = places + (0 if starts is None else starts.array.reshape(-1, *[1] * (cache.ndim - 1)))
    places = np.broadcast_to(places % cache.shape[axis], new.shape)
    return indexing.scatter(cache, axis, constant(places), new, None)


@translates("OneHot")
def one_hot(op: Op, indices: Tensor, depth: Tensor, values: Tensor) -> Tensor:
    indices, count = aten.cast(indices, INT64), int(depth.item())
    indices = aten.where(aten.compare("lt", indices, 0), indices + count, indices)
    off, on = (aten.select(values, 0, number) for number in (0, 1))
    return indexing.one_hot(indices, count, on, off, op["axis"])


@translates("Trilu", domains=BOTH_DOMAINS)
def triangle(op: Op, x: Tensor, k: Tensor | None = None) -> Tensor:
    name = "triu" if op.get("upper", 1) else "tril"
    return call(f"aten.{name}.default", self=x, diagonal=0 if k is None else k.item())


@translates("ReverseSequence")
def reverse_sequences(op: Op, x: Tensor, lengths: Tensor) -> Tensor:
    return indexing.reverse_sequences(x, lengths, op["time_axis"], op["batch_axis"])


@translates("DepthToSpace")
def depth_to_space(op: Op, x: Tensor) -> Tensor:
    (n, c, h, w), b = x.shape, op["blocksize"]
    shape = [n, c // b**2, h * b, w * b]
    if op["mode"] == "CRD":
        return indexing.rearranged(x, [n, -1, b, b, h, w], [0, 1, 4, 2, 5, 3], shape)
    return indexing.rearranged(x, [n, b, b, -1, h, w], [0, 3, 4, 1, 5, 2], shape)


@translates("SpaceToDepth")
def space_to_depth(op: Op, x: Tensor) -> Tensor:
    (n, c, h, w), b = x.shape, op["blocksize"]
    order = [0, 1, 3, 5, 2, 4] if op["mode"] == "CRD" else [0, 3, 5, 1, 2, 4]
    return indexing.rearranged(x, [n, c, h // b, b, w // b, b], order, [n, -1, h // b, w // b])


@translates("NonZero")
def nonzero(op: Op, x: Tensor) -> Tensor:
    return constant(np.argwhere(x.array).T, INT64)


@translates("Compress")
def compress(op: Op, x: Tensor, condition: Tensor) -> Tensor:
    x, axis = (aten.reshape(x, [-1]), 0) if op["axis"] is None else (x, op["axis"])
    return aten.take(x, axis, constant(np.flatnonzero(condition.array)))
