"""Branches, loops and sequences. The values at hand decide, so each is written out."""

import itertools
from typing import Any

from opgauge.models import aten
from opgauge.models.onnx.operator import Op, translates
from opgauge.models.tensor import INT64, Tensor, constant


@translates("If")
def branch(op: Op, condition: Tensor) -> list[Any]:
    return op.run(op["then_branch" if condition.item() else "else_branch"], [])


@translates("Loop")
def loop(op: Op, count: Tensor | None, going: Tensor | None, *states: Any) -> list[Any]:
    body, carried, steps = op["body"], list(states), []
    heeds_condition, going = going is not None, going or constant(True)
    for turn in itertools.count() if count is None else range(count.item()):
        if heeds_condition and not going.item():
            break
        going, *results = op.run(body, [constant(turn, INT64), going, *carried])
        carried = results[: len(states)]
        steps.append(results[len(states) :])
    op.refuse(no_turn=not steps and len(op.outputs) > len(states))
    return [*carried, *(aten.stack(each, 0) for each in zip(*steps, strict=True))]


@translates("Scan")
def scan(op: Op, *inputs: Tensor) -> list[Tensor]:
    op.refuse(an_opset_before_9=op.version < 9)
    count, steps = len(inputs) - op["num_scan_inputs"], []
    carried, scanned = list(inputs[:count]), inputs[count:]

    def layouts(side: str, many: int) -> list[tuple[int, int]]:
        axes, ways = (op[f"scan_{side}_{what}"] or [0] * many for what in ("axes", "directions"))
        return list(zip(axes, ways, strict=True))

    sources = list(zip(scanned, layouts("input", len(scanned)), strict=True))
    for turn in range(scanned[0].shape[sources[0][1][0]]):
        slices = [aten.select(x, axis, ~turn if back else turn) for x, (axis, back) in sources]
        results = op.run(op["body"], [*carried, *slices])
        carried = results[:count]
        steps.append(results[count:])
    outputs = zip(zip(*steps, strict=True), layouts("output", len(steps[0])), strict=True)
    return [*carried, *(aten.stack(y[::-1] if back else y, axis) for y, (axis, back) in outputs)]


@translates("SequenceConstruct", "SequenceEmpty")
def sequence(op: Op, *tensors: Tensor) -> list[list[Tensor]]:
    return [list(tensors)]


@translates("SplitToSequence")
def split(op: Op, x: Tensor, sizes: Tensor | None = None) -> list[list[Tensor]]:
    axis, size = op["axis"], x.shape[op["axis"]]
    if sizes is not None and sizes.ndim:
        return [aten.split(x, axis, sizes.ints())]
    step = 1 if sizes is None else sizes.item()
    parts = [aten.sliced(x, axis, start, start + step) for start in range(0, size, step)]
    return [parts if sizes or op["keepdims"] else [aten.squeeze(part, [axis]) for part in parts]]


@translates("SequenceAt")
def item(op: Op, tensors: list[Tensor], place: Tensor) -> Tensor:
    return tensors[int(place.item())]


@translates("SequenceLength")
def length(op: Op, tensors: list[Tensor]) -> Tensor:
    return constant(len(tensors), INT64)


@translates("SequenceInsert")
def inserted(op: Op, tensors: list[Tensor], x: Tensor, place: Any = None) -> list[list[Tensor]]:
    at = len(tensors) if place is None else place.item()
    return [[*tensors[:at], x, *tensors[at:]]]


@translates("SequenceErase")
def erased(op: Op, tensors: list[Tensor], place: Any = None) -> list[list[Tensor]]:
    at = (-1 if place is None else place.item()) % len(tensors)
    return [tensors[:at] + tensors[at + 1 :]]


@translates("ConcatFromSequence")
def joined(op: Op, tensors: list[Tensor]) -> Tensor:
    return (aten.stack if op["new_axis"] else aten.cat)(tensors, op["axis"])
