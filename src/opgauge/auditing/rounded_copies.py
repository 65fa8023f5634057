"""Telling whether an engine handed float32 from node to node, and rounded only what it dumped.

Then nodes of several ops are off, each by no more than that explains. Among them are plain sums
and products, which no fault of an accumulator or of a function would touch.
ONNX Runtime does this with f16 nodes. Every 16-bit input then gets an ulp of room, and the summary
says so.
"""

from collections.abc import Mapping, Sequence

from opgauge.auditing.groups import Group
from opgauge.auditing.judging import Case, Judge
from opgauge.models.model import Model
from opgauge.package.dtypes import BF16, F16, Array

NOTE = "The dump has 16-bit copies of tensors that the engine kept wider, so the bounds are wider."
_SAMPLED = 64  # groups
_PLAIN = {"add", "sub", "mul"}


def are_in(dump: Mapping[str, Array], model: Model, groups: Sequence[Group], judge: Judge) -> bool:
    narrow = {name for name, dtype in model.dtypes.items() if dtype in (F16, BF16)}
    ops: set[str] = set()
    for group in [group for group in groups if narrow.intersection(group.inputs)][:_SAMPLED]:
        op = group.op.lower().removeprefix("aten.")
        is_off = op not in ops and judge.is_outside(Case(group, dump, dump))
        if is_off and not judge.is_outside(Case(group, dump, dump, unrounded_inputs=True)):
            ops.add(op)
    return len(ops) > 1 and not ops.isdisjoint(_PLAIN)
