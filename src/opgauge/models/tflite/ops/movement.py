"""Ops that only move elements, and those that make a tensor from sizes."""

import numpy as np

from opgauge.models import aten, indexing
from opgauge.models.tensor import INT64, Tensor, constant
from opgauge.models.tflite.file import numbers
from opgauge.models.tflite.operator import Op, translates
from opgauge.package.dtypes import is_float

_SEGMENTS = {"SUM": ("sum", 0), "PROD": ("prod", 1), "MAX": ("amax", "min"), "MIN": ("amin", "max")}


@translates("RESHAPE", moves=True)
def reshape(op: Op, x: Tensor, shape: Tensor | None = None) -> Tensor:
    return aten.reshape(x, shape.ints() if shape and shape.ndim == 1 else numbers(op["newShape"]))


@translates("SQUEEZE", moves=True)
def squeeze(op: Op, x: Tensor) -> Tensor:
    return aten.squeeze(x, numbers(op["squeezeDims"]) or None)


@translates("EXPAND_DIMS", moves=True)
def unsqueeze(op: Op, x: Tensor, axis: Tensor) -> Tensor:
    return aten.unsqueeze(x, axis.item())


@translates("TRANSPOSE", moves=True)
def transpose(op: Op, x: Tensor, order: Tensor) -> Tensor:
    return aten.permute(x, order.ints())


@translates("BROADCAST_TO", moves=True)
def expand(op: Op, x: Tensor, shape: Tensor) -> Tensor:
    return aten.expand(x, shape.ints())


@translates("FILL", moves=True)
def fill(op: Op, shape: Tensor, value: Tensor) -> Tensor:
    return aten.expand(value, shape.ints())


@translates("TILE", moves=True)
def tile(op: Op, x: Tensor, repeats: Tensor) -> Tensor:
    return aten.tile(x, repeats.ints())


@translates("REVERSE_V2", moves=True)
def flip(op: Op, x: Tensor, axes: Tensor) -> Tensor:
    return aten.flip(x, *axes.ints())


@translates("REVERSE_SEQUENCE", moves=True)
def reverse_sequences(op: Op, x: Tensor, lengths: Tensor) -> Tensor:
    return indexing.reverse_sequences(x, lengths, op["seqDim"], op["batchDim"])


@translates("CONCATENATION", "PACK", moves=True)
def concatenate(op: Op, *tensors: Tensor) -> Tensor:
    return (aten.stack if op.kind == "PACK" else aten.cat)(tensors, op["axis"])


@translates("UNPACK", moves=True)
def unpack(op: Op, x: Tensor) -> list[Tensor]:
    return [aten.select(x, op["axis"], number) for number in range(op.count)]


@translates("SPLIT", moves=True)
def split(op: Op, axis: Tensor, x: Tensor) -> list[Tensor]:
    return aten.split(x, axis.item(), op.count)


@translates("SPLIT_V", moves=True)
def split_unevenly(op: Op, x: Tensor, sizes: Tensor, axis: Tensor) -> list[Tensor]:
    rest = x.shape[axis.item()] - sum(sizes.ints()) - 1
    return aten.split(x, axis.item(), [rest if size < 0 else size for size in sizes.ints()])


@translates("SLICE", moves=True)
def sliced(op: Op, x: Tensor, starts: Tensor, sizes: Tensor) -> Tensor:
    for axis, (start, size) in enumerate(zip(starts.ints(), sizes.ints(), strict=True)):
        x = aten.sliced(x, axis, start, None if size < 0 else start + size)
    return x


@translates("STRIDED_SLICE", moves=True)
def strided_slice(op: Op, x: Tensor, starts: Tensor, ends: Tensor, steps: Tensor) -> Tensor:
    entries = list(zip(starts.ints(), ends.ints(), steps.ints(), strict=True))
    axis = 0
    for number, (start, end, step) in enumerate(entries):
        masks = ("ellipsis", "newAxis", "shrinkAxis", "begin", "end")
        ellipsis, is_new, shrinks, from_first, to_last = (
            op[f"{m}Mask"] >> number & 1 for m in masks
        )
        if ellipsis:
            later = sum(not op["newAxisMask"] >> n & 1 for n in range(number + 1, len(entries)))
            axis = x.ndim - later
        elif shrinks and not is_new:
            x = aten.select(x, axis, 0 if from_first else start)
        else:
            end += start if op["offset"] else 0
            x = (
                aten.unsqueeze(x, axis)
                if is_new
                else aten.sliced(
                    x, axis, None if from_first else start, None if to_last else end, step
                )
            )
            axis += 1
    return x


@translates("PAD", "PADV2")
def pad(op: Op, x: Tensor, widths: Tensor, value: Tensor | None = None) -> Tensor:
    return aten.pad(x, widths.array.tolist(), 0 if value is None else value.item())


@translates("MIRROR_PAD", moves=True)
def mirror(op: Op, x: Tensor, widths: Tensor) -> Tensor:
    return aten.pad_from_itself(x, widths.array.tolist(), "symmetric" if op["mode"] else "reflect")


@translates("GATHER", moves=True)
def gather(op: Op, x: Tensor, indices: Tensor) -> Tensor:
    axis, batch = op["axis"] % x.ndim, op["batchDims"] % (indices.ndim + 1) - (op["batchDims"] < 0)
    if not batch:
        return aten.take(x, axis, indices)
    y = indexing.gather_nd(aten.moveaxis(x, axis, batch), aten.unsqueeze(indices, -1), batch)
    own, between = range(batch, indices.ndim), range(indices.ndim, indices.ndim + axis - batch)
    return aten.permute(y, [*range(batch), *between, *own, *range(between.stop, y.ndim)])


@translates("EMBEDDING_LOOKUP", moves=True)
def embedding(op: Op, indices: Tensor, table: Tensor) -> Tensor:
    return aten.take(table, 0, indices)


@translates("GATHER_ND", moves=True)
def gather_nd(op: Op, x: Tensor, indices: Tensor) -> Tensor:
    return indexing.gather_nd(x, indices)


@translates("SCATTER_ND")
def scatter_nd(op: Op, indices: Tensor, updates: Tensor, shape: Tensor) -> Tensor:
    return indexing.scatter_nd(aten.full(shape.ints(), 0, updates.dtype), indices, updates, "sum")


@translates("SEGMENT_SUM", *(f"UNSORTED_SEGMENT_{kind}" for kind in _SEGMENTS))
def segments(op: Op, x: Tensor, ids: Tensor, count: Tensor | None = None) -> Tensor:
    how, first = _SEGMENTS[op.kind.rpartition("_")[2]]
    if isinstance(first, str):
        first = getattr(np.finfo(x.dtype) if is_float(x.dtype) else np.iinfo(x.dtype), first)
    rows = count.item() if count else max(ids.ints()) + 1
    # A negative id sends its row to a further segment, which is dropped.
    places = constant(np.where(ids.array < 0, rows, ids.array)[..., None])
    start = aten.full([rows + 1, *x.shape[ids.ndim :]], first, x.dtype)
    return aten.sliced(indexing.scatter_nd(start, places, x, how), 0, 0, rows)


@translates("DYNAMIC_UPDATE_SLICE", moves=True)
def update(op: Op, x: Tensor, new: Tensor, starts: Tensor) -> Tensor:
    room = np.subtract(x.shape, new.shape)
    before = np.clip(starts.ints(), 0, room)
    widths = np.stack([before, room - before], 1).tolist()
    return aten.where(constant(np.pad(np.ones(new.shape, bool), widths)), aten.pad(new, widths), x)


@translates("ONE_HOT")
def one_hot(op: Op, indices: Tensor, depth: Tensor, on: Tensor, off: Tensor) -> Tensor:
    return indexing.one_hot(indices, depth.item(), on, off, op["axis"])


@translates("DEPTH_TO_SPACE", moves=True)
def depth_to_space(op: Op, x: Tensor) -> Tensor:
    (n, h, w, _), b = x.shape, op["blockSize"]
    return indexing.rearranged(x, [n, h, w, b, b, -1], [0, 1, 3, 2, 4, 5], [n, h * b, w * b, -1])


@translates("SPACE_TO_DEPTH", moves=True)
def space_to_depth(op: Op, x: Tensor) -> Tensor:
    (n, h, w, c), b = x.shape, op["blockSize"]
    return indexing.rearranged(
        x, [n, h // b, b, w // b, b, c], [0, 1, 3, 2, 4, 5], [n, h // b, w // b, -1]
    )


@translates("SPACE_TO_BATCH_ND")
def space_to_batch(op: Op, x: Tensor, blocks: Tensor, widths: Tensor) -> Tensor:
    x, rank = aten.pad(x, [*widths.array.tolist(), (0, 0)]), blocks.size
    pairs = [
        (size // block, block) for size, block in zip(x.shape[1:], blocks.ints(), strict=False)
    ]
    split = [x.shape[0], *(size for pair in pairs for size in pair), x.shape[-1]]
    order = [*range(2, 2 * rank + 1, 2), 0, *range(1, 2 * rank + 2, 2)]
    return indexing.rearranged(x, split, order, [-1, *(count for count, _ in pairs), x.shape[-1]])


@translates("BATCH_TO_SPACE_ND", moves=True)
def batch_to_space(op: Op, x: Tensor, blocks: Tensor, crops: Tensor) -> Tensor:
    rank, sizes = blocks.size, np.multiply(x.shape[1:-1], blocks.ints()).tolist()
    order = [rank, *(axis for n in range(rank) for axis in (rank + 1 + n, n)), 2 * rank + 1]
    y = indexing.rearranged(x, [*blocks.ints(), -1, *x.shape[1:]], order, [-1, *sizes, x.shape[-1]])
    return aten.pad(y, [*(-crops.array).tolist(), (0, 0)])


@translates("SHAPE", "RANK")
def shape_of(op: Op, x: Tensor) -> Tensor:
    return constant(x.shape if op.kind == "SHAPE" else x.ndim, op.dtype)


@translates("BROADCAST_ARGS")
def broadcast_shape(op: Op, a: Tensor, b: Tensor) -> Tensor:
    return constant(np.broadcast_shapes(tuple(a.ints()), tuple(b.ints())), op.dtype)


@translates("ZEROS_LIKE")
def zeros(op: Op, x: Tensor) -> Tensor:
    return aten.full(x.shape, 0, x.dtype)


@translates("RANGE")
def counting(op: Op, start: Tensor, limit: Tensor, step: Tensor) -> Tensor:
    return indexing.counting(start, limit, step)


@translates("WHERE")
def nonzero(op: Op, x: Tensor) -> Tensor:
    return constant(np.argwhere(x.array), INT64)
