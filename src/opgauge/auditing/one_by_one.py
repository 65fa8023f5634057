"""Giving an engine a model's nodes one at a time, as methods like those of the catalog.

The activations are the reference's, so a fault in one node does not reach the next.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from opgauge.auditing.groups import Group
from opgauge.auditing.store import Store
from opgauge.drafts import Draft, Runner
from opgauge.judge.observation import NoOutputs, Observation
from opgauge.models import quantization
from opgauge.models.assembly import assemble, calls_behind, recomputed
from opgauge.models.tensor import Tensor
from opgauge.package import Call
from opgauge.package.dtypes import Array, is_float, short_name

_MOVES = ("aten.permute_copy.default", "aten.view_copy.default", "aten.clone.default")
_BATCH, _BATCH_BYTES = 32, 64 << 20  # for an engine that launches or builds something each time


class Job(NamedTuple):
    group: Group
    draft: Draft
    results: dict[str, Tensor]
    codes: list[Tensor | None]  # for each result, the quantize op's that the method dequantizes
    right: list[Array]

    @classmethod
    def of(cls, group: Group, results: dict[str, Tensor], name: str) -> "Job":
        """The catalog's quantized ops take floats and give floats, so these are made to as well."""
        codes = [_behind_moves(y) for y in results.values()]
        sources = calls_behind(list(results.values()))
        # Whether an op stands between the DQs and the Q. A lone Q or DQ is itself the op.
        is_inner = any(
            source.op not in (*_MOVES, quantization.QUANTIZE, quantization.DEQUANTIZE)
            for source in sources
        )
        for source in sources if is_inner else ():
            if (
                source.op == quantization.DEQUANTIZE
                and _behind_moves(source.args["input"]).is_input
            ):
                own, grid = source.args["input"], (source.args["scale"], source.args["zero_point"])
                real = Tensor(quantization.dequantize(own, *grid).array, is_input=True)
                source.args["input"] = quantization.quantize(real, *grid, own.dtype)
        edges = [
            y if is_inner and y.source and y.source.op == quantization.QUANTIZE else None
            for y in codes
        ]
        returned = [
            y if edge is None else quantization.dequantize(edge, *_grid(edge))
            for y, edge in zip(results.values(), edges, strict=True)
        ]
        dtype = next((short_name(y.dtype) for y in returned if is_float(y.dtype)), "f32")
        method, inputs, right, _ = assemble(f"{name}_{dtype}", returned)
        return cls(group, Draft("node", "model", method, inputs), results, edges, right)

    @property
    def size(self) -> int:
        return sum(
            a.nbytes for a in (*self.draft.inputs, *self.draft.method.data.values(), *self.right)
        )

    def outputs(self, arrays: Sequence[Array]) -> dict[str, Array] | NoOutputs:
        """What the engine returned, as the model's tensors."""
        call = Call("", self.draft.inputs, self.right)
        observation = Observation(self.draft.method, [call], [arrays], [self.right], None)
        if mismatch := observation.mismatch():
            return NoOutputs("fail", mismatch)
        found = {}
        for (name, y), edge, array in zip(self.results.items(), self.codes, arrays, strict=True):
            if edge is not None:
                (scale, point), ends = _grid(edge), quantization.limits_of(edge.dtype)
                steps = np.rint(np.nan_to_num(array.astype(np.float64)) / scale) + point
                array = recomputed(y, {edge: np.asarray(steps.clip(*ends)).astype(edge.dtype)})
            found[name] = array
        return found


def _behind_moves(x: Tensor) -> Tensor:
    while x.source is not None and x.source.op in _MOVES:
        x = x.source.args["self"]
    return x


def _grid(codes: Tensor) -> tuple[float, int]:
    assert codes.source is not None
    return codes.source.args["scale"], codes.source.args["zero_point"]


def run(
    jobs: Iterator[Job], runner: Runner, outputs: Store
) -> Iterator[tuple[Group, NoOutputs | str | None]]:
    """Each group once its outputs are in `outputs`, with the engine's note or why it has none."""
    while batch := _batch(jobs, _BATCH if runner.likes_batches else 1):
        for job, outcome in zip(
            batch, list(runner.outcomes([job.draft for job in batch])), strict=True
        ):
            found = outcome if isinstance(outcome, NoOutputs) else job.outputs(outcome[0])
            if isinstance(found, NoOutputs):
                yield job.group, found
            else:
                outputs.update(found)
                yield job.group, getattr(outcome, "note", None)


def _batch(jobs: Iterator[Job], most: int) -> list[Job]:
    batch, size = [], 0
    for job in jobs:
        batch.append(job)
        if len(batch) == most or (size := size + job.size) > _BATCH_BYTES:
            break
    return batch
