"""What a finding does to the model's outputs.

The reference runs the rest of the model twice: from the engine's faulty tensor, and from the right
one. Where a finding is in several nodes, each later one adds the error that it had.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from opgauge.auditing.groups import guarded, operand, translated
from opgauge.auditing.judging import Case
from opgauge.errors import Unsupported
from opgauge.models.model import Model, ModelNode, Translation
from opgauge.models.tensor import Tensor
from opgauge.package.dtypes import Array, is_float


def change(model: Model, name: str, array: Array, right: Array) -> float:
    """The RMS of the difference, as a share of that of `right`. Of integers: how many differ."""
    if array.shape != right.shape:
        return math.inf
    array, right = model.real(name, array), model.real(name, right)
    if not is_float(right.dtype):
        return float(np.mean(array != right)) if right.size else 0.0
    with np.errstate(all="ignore"):
        ours, theirs = array.astype(np.float64), right.astype(np.float64)
        same = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
        error = float(np.linalg.norm(np.where(same, 0, ours - theirs).ravel()))
        size = float(np.linalg.norm(theirs[np.isfinite(theirs)]))
    return 0.0 if not error else error / size if size and math.isfinite(error) else math.inf


def effect(model: Model, cases: Sequence[Case]) -> float:
    """The largest `change` of an output. Raises Unsupported if a node on the way is unknown."""
    faults = {case.group.nodes[-1]: case for case in cases}
    tensors = cases[0].tensors
    nodes = _rest_of(model, faults, tensors)
    reads = Counter([*model.outputs, *(name for node in nodes for name in node.inputs)])
    faulty: dict[str, Any] = {}
    right: dict[str, Any] = {}
    for node in nodes:
        is_apart = any(faulty.get(name) is not right.get(name) for name in node.inputs)
        results = _results(model, node, right, tensors)
        others = _results(model, node, faulty, tensors) if is_apart else dict(results)
        if node in faults:
            others |= _with_error(model, faults[node], others if is_apart else None)
        for name in filter(reads.__getitem__, results):
            right[name], faulty[name] = results[name], others.get(name)
        for name in node.inputs:  # so that memory follows the largest node
            reads[name] -= 1
            if not reads[name]:
                right.pop(name, None)
                faulty.pop(name, None)
    ends = [name for name in model.outputs if isinstance(right.get(name), Tensor)]
    return max((change(model, n, faulty[n].array, right[n].array) for n in ends), default=0.0)


def _rest_of(
    model: Model, faults: Mapping[ModelNode, Case], known: Mapping[str, Array]
) -> list[ModelNode]:
    """The nodes from the faults to the outputs, and those that make what else they need."""
    reached: set[str] = set()
    for node in model.nodes:
        if node in faults or not reached.isdisjoint(node.inputs):
            reached.update(filter(None, node.outputs))
    needed, nodes = reached.intersection(model.outputs), []
    for node in reversed(model.nodes):
        if not needed.isdisjoint(node.outputs):
            nodes.append(node)
            unknown = (n for n in node.inputs if n and n not in known and n not in model.constants)
            needed.update(unknown, reached.intersection(node.inputs))
    return nodes[::-1]


def _results(
    model: Model, node: ModelNode, values: Mapping[str, Any], tensors: Mapping[str, Array]
) -> dict[str, Any]:
    operands = [values[n] if n in values else operand(model, n, tensors) for n in node.inputs]
    try:
        with guarded(operands):
            results = model.translate(node, operands, Translation())
    except Unsupported as reason:
        raise Unsupported(f"{node.op} stands in the way: {reason}") from None
    return {
        n: _detached(y) for n, y in zip(node.outputs, results, strict=False) if n and y is not None
    }


def _detached(y: Any) -> Any:
    """Without the ops behind it, which would keep all earlier tensors alive."""
    return (
        Tensor(y.array, is_input=not y.is_constant)
        if isinstance(y, Tensor)
        else [*map(_detached, y)]
    )


def _with_error(model: Model, case: Case, current: Mapping[str, Any] | None) -> dict[str, Tensor]:
    """The engine's outputs, moved by as much as earlier errors have moved the right ones."""
    observed = {name: case.outputs[name] for name in case.group.outputs if name in case.outputs}
    if current is None:
        return {name: Tensor(array, is_input=True) for name, array in observed.items()}
    moved = {}
    for name, y in translated(model, case.group, case.tensors, Translation()).items():
        if name in observed and y.shape == observed[name].shape == current[name].shape:
            ours, before, now = (
                a.astype(np.float64) for a in (observed[name], y.array, current[name].array)
            )
            with np.errstate(all="ignore"):
                total = np.where(ours == before, now, now + (ours - before))
                if y.dtype.kind in "iu":
                    total = total.clip(np.iinfo(y.dtype).min, np.iinfo(y.dtype).max)
                moved[name] = Tensor(np.asarray(total).astype(y.dtype), is_input=True)
    return moved
