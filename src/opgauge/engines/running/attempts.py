"""The hostile harness makes each call several times. This chooses what the judge gets to see."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from opgauge.errors import Unsupported
from opgauge.exporting.hostile import OtherOutput, buffer_called
from opgauge.judge.observation import NoOutputs, NotedOutputs, Outcome, Outputs, calls_of
from opgauge.package import Package
from opgauge.package.dtypes import Array, is_float
from opgauge.reference.interpreter import Reference

# What the harness leaves in an output, by dtype: a signalling NaN, or else this byte throughout.
_DIRT = {"float32": 0x7FA5A5A5, "float16": 0x7DA5, "bfloat16": 0x7FA5}
_DIRT |= {"float64": 0x7FF5A5A5A5A5A5A5}
_DIRTY_BYTE = b"\xa5"


def worst_attempt(
    package: Package, name: str, dirty: Outputs, others: Sequence[OtherOutput]
) -> Outcome:
    """`dirty` is from the first attempt. Where another differs, the farther from right counts."""
    names, calls = package.method(name).results, calls_of(package, "golden", name)
    chosen = NotedOutputs(map(list, dirty))

    @cache
    def right(call: int) -> Sequence[Array]:
        try:  # a hunt's packages have no golden values
            reference = Reference(package.method(name))
            results = reference.run(reference.bind([calls[call].inputs]), rough=True).results
        except Unsupported:
            return calls[call].outputs or ()
        return [y.center[0] for y in results] if len(results) == len(dirty[call]) else dirty[call]

    with np.errstate(all="ignore"):
        for call, output, attempt, values in others:
            buffer = buffer_called("output", names[output] if output < len(names) else "")
            if attempt.kind == "zeroed" and _was_read(dirty[call][output], values):
                advice = (
                    "Its result depends on what the buffer held, as with += and no first store."
                )
                return NoOutputs("fail", f"the kernel read {buffer} before writing it\n{advice}")
            if attempt.kind == "zeroed":
                if (_is_dirt(dirty[call][output]) & (values == 0)).any():
                    chosen.note = f"part of {buffer} was never written"
                continue
            wanted, outputs = right(call)[output], list(chosen[call])
            if _distance(values, wanted) > _distance(outputs[output], wanted):
                outputs[output] = values
                chosen[call] = outputs
                note = f"judged with {attempt.condition}, which changes {buffer}"
                chosen.note = chosen.note or note
        # NumPy would warn of each use of a signalling NaN.
        chosen[:] = [[_quiet(y) for y in outputs] for outputs in chosen]
    return chosen


def _is_dirt(y: Array) -> Array:
    bits = _DIRT.get(y.dtype.name, int.from_bytes(_DIRTY_BYTE * y.itemsize))
    same: Array = y.view(f"u{y.itemsize}") == bits
    return same


def _was_read(dirty: Array, zeroed: Array) -> bool:
    """A kernel whose threads add in any order differs from run to run, but only slightly."""
    if is_float(dirty.dtype):
        depends = np.isnan(dirty) & ~np.isnan(zeroed)
    else:
        depends = np.abs(dirty.astype(np.complex128) - zeroed) > 1
    return bool((depends & ~(_is_dirt(dirty) & (zeroed == 0))).any())


def _distance(y: Array, right: Array) -> float:
    y, right = y.astype(np.complex128), right.astype(np.complex128)
    same = (y == right) | (np.isnan(y) & np.isnan(right))
    return float(np.where(same, 0, np.nan_to_num(np.abs(y - right), nan=np.inf)).max(initial=0))


def _quiet(y: Array) -> Array:
    return np.where(np.isnan(y), y.dtype.type(np.nan), y) if is_float(y.dtype) else y
