"""The nodes between the tensors that are known. Where all are known, each node is a group."""

from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from opgauge.errors import PackageError, Unsupported, one_line
from opgauge.models import aten
from opgauge.models.assembly import calls_behind
from opgauge.models.model import Model, ModelNode, Translation
from opgauge.models.tensor import Tensor, constant
from opgauge.numerics.formats import FORMATS
from opgauge.package.dtypes import BF16, F16, F32, Array
from opgauge.reference.guard import BYTES, BYTES_PER_ELEMENT
from opgauge.resources import memory_cap

MOST_NODES = 512  # in a group. No bound outlasts so many, and groups may overlap.
_MOST_NAMES = 12


class Group(NamedTuple):
    nodes: tuple[ModelNode, ...]  # in the model's order
    inputs: tuple[str, ...]  # the known tensors that they read, but for the model's constants
    outputs: tuple[str, ...]  # the known ones of its last node

    @property
    def members(self) -> list[ModelNode]:
        """Those that a kernel runs for."""
        return [node for node in self.nodes if node.role != "size"]

    @property
    def main(self) -> list[ModelNode]:
        """A quantized op is one node to its user, whatever Q and DQ nodes spell it out."""
        others = [node for node in self.members if not node.role]
        is_quantized = any(node.role in ("quantize", "dequantize") for node in self.nodes)
        return others if is_quantized and len(others) == 1 else self.members

    @property
    def name(self) -> str:
        return _joined([node.name for node in self.main])

    @property
    def op(self) -> str:
        return _joined([node.op for node in self.main])


def _joined(names: list[str]) -> str:
    return " + ".join(names if len(names) <= _MOST_NAMES else [names[0], "...", names[-1]])


def groups_of(
    model: Model, known: Container[str], nodes: Iterable[ModelNode] | None = None
) -> list[Group]:
    """One for each node with a known output, with all that lies between it and known tensors."""
    groups = []
    for node in model.nodes if nodes is None else nodes:
        if outputs := tuple(name for name in node.outputs if name and name in known):
            groups.append(group_of(model, known, node, outputs))
    return groups


def group_of(
    model: Model, known: Container[str], last: ModelNode, outputs: tuple[str, ...]
) -> Group:
    found, inputs, waiting = {last}, dict[str, None](), [last]
    while waiting and len(found) <= MOST_NODES:
        for name in filter(None, waiting.pop().inputs):
            if name in model.inputs or (name in known and name in model.producers):
                inputs[name] = None
            elif name not in model.constants and model.producers[name] not in found:
                found.add(model.producers[name])
                waiting.append(model.producers[name])
    return Group(tuple(sorted(found, key=model.places.__getitem__)), tuple(inputs), outputs)


@contextmanager
def guarded(operands: Iterable[Any]) -> Iterator[None]:
    """A node's attributes and tensors may be anything, so whatever goes wrong is a reason."""
    elements = sum(x.size for x in operands if isinstance(x, Tensor))
    try:
        with memory_cap(2 * BYTES + BYTES_PER_ELEMENT * elements), np.errstate(all="ignore"):
            yield
    except Unsupported:
        raise
    except MemoryError as error:
        raise Unsupported("the reference ran out of memory on it") from error
    except Exception as error:
        raise Unsupported(
            f"its inputs or attributes don't fit it ({one_line(error, 120)})"
        ) from error


def operand(model: Model, name: str, tensors: Mapping[str, Array]) -> Tensor | None:
    if not name:
        return None
    if name in tensors:
        return Tensor(tensors[name], is_input=name not in model.fixed)
    if name not in model.constants:
        what = (
            f"the input {name!r} is not given" if name in model.inputs else "its inputs are unknown"
        )
        raise Unsupported(what)
    try:
        return Tensor(model.constants[name])
    except PackageError as error:
        raise PackageError(f"{model.path}: {error}", model.path) from error


def _before_rounding(x: Tensor) -> Tensor:
    """A 16-bit copy of a wider tensor, with room for the half ulp that it may have lost."""
    if x.dtype not in (F16, BF16):
        return x
    sizes = np.abs(np.nan_to_num(x.array.astype(np.float64), posinf=0, neginf=0))
    room = constant(0.51 * FORMATS[x.dtype].ulp(sizes), F32)
    return aten.cast(aten.give_or_take(aten.cast(x, F32), room), x.dtype)


def translated(
    model: Model, group: Group, tensors: Mapping[str, Array], translation: Translation
) -> dict[str, Tensor]:
    """Those of the group's outputs that the reference can give. Raises Unsupported."""
    if len(group.nodes) > MOST_NODES:
        raise Unsupported(f"more than {MOST_NODES} nodes lie between known tensors")
    values: dict[str, Any] = {}
    for node in group.nodes:
        for name in node.inputs:
            if name not in values:
                values[name] = operand(model, name, tensors if name in group.inputs else {})
                if (
                    translation.unrounded_inputs
                    and name in group.inputs
                    and name not in model.fixed
                ):
                    values[name] = _before_rounding(values[name])
        operands = [values[name] for name in node.inputs]
        try:
            with guarded(operands):
                results = model.translate(node, operands, translation)
        except Unsupported as reason:
            raise Unsupported(
                f"{node.op}: {reason}" if group.members[1:] else str(reason)
            ) from None
        made = [y for y in results if isinstance(y, Tensor)]
        for source in calls_behind(made, lambda source: source.owner is None):
            source.owner = node.name
        for name, y in zip(node.outputs, results, strict=False):
            if name and y is not None and (name not in group.inputs):
                values[name] = y
    if not (known := {n: values[n] for n in group.outputs if isinstance(values.get(n), Tensor)}):
        raise Unsupported("opgauge has no translation of this output")
    return known
