"""A method as a TFLite graph, and as a kernel on either runtime."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from opgauge.discovery import declared
from opgauge.engines.helpers.evaluating import Table, evaluator, require_one_dtype
from opgauge.engines.helpers.operations import Operation, Program, program
from opgauge.engines.helpers.tensors import Quantization, Tensor
from opgauge.engines.protocol import Kernel
from opgauge.engines.tflite import schemes
from opgauge.engines.tflite.graph import (
    INT8,
    INT32,
    INT64,
    Scaling,
    Value,
    constant,
    narrowed,
    per_tensor,
    values_of,
)
from opgauge.engines.tflite.ops.quantize import held_to
from opgauge.engines.tflite.runtimes import Runtime
from opgauge.errors import Unsupported
from opgauge.package import Method
from opgauge.package.dtypes import Array

# A graph's inputs and outputs in, and out come a function that runs it and a note on its kernels.
Start = Callable[[Sequence[Value], Sequence[Value]], tuple[Callable[..., list[Array]], str]]
# The operand that an int8 operator checks, the steps from zero that it refuses, and why.
_REFUSALS: Mapping[str, tuple[int, Callable[[Array], Array], str]] = {
    "DIV": (1, lambda steps: steps == 0, "an int8 DIV refuses a divisor of zero"),
    "RSQRT": (0, lambda steps: steps < 0, "an int8 RSQRT refuses negative numbers"),
    "SQRT": (0, lambda steps: steps < 0, "an int8 SQRT refuses negative numbers"),
}


@cache
def _table() -> Table:
    return dict(declared("opgauge.engines.tflite.ops", "TRANSLATIONS"))


def load(method: Method, runtime: Runtime, start: Start, dequantize_int8: bool = False) -> Kernel:
    in_float: list[str] = []

    def stays_integer(op: Operation) -> bool:
        if not (stays := schemes.has_integer_form(runtime, op)):
            in_float.append(f"Q/DQ around a float {op.name}")
        return stays

    whole = program(method, fold=stays_integer, schemes=["w16a32"])
    stored = partial(schemes.with_stored_constants, runtime, dequantize_int8)
    translate = evaluator(
        replace(whole, operations=tuple(map(stored, whole.operations))),
        _table(),
        constant=lambda array: constant(narrowed(array)),
        result=lambda value, tensor: held_to(value, tensor.quantization),
    )
    for op in whole.operations:
        require_one_dtype(op)
    quantizations, in_model = _quantizations(whole), _scales_among_inputs(whole)

    def build(given: Mapping[str, Array]) -> Callable[..., list[Array]]:
        values = [
            constant(given[x.name]) if x.name in in_model else _input(x, quantizations.get(x.name))
            for x in whole.inputs
        ]
        inputs, outputs = [value for value in values if value.data is None], translate(*values)
        runtime.require(values_of([*inputs, *outputs]))
        if any(output.operator is None for output in outputs):
            raise Unsupported("results that no operator computes")
        run, note = start(inputs, outputs)
        kernel.note = "; ".join(dict.fromkeys([note, *in_float]))  # type: ignore[attr-defined]
        return _guarded(run, list(_guards(start, inputs, outputs)))

    def kernel(*inputs: Array) -> list[Array]:
        given = {tensor.name: x for tensor, x in zip(whole.inputs, inputs, strict=True)}
        fed = [narrowed(x) for name, x in given.items() if name not in in_model]
        results = (ready or build(given))(*fed)
        pairs = zip(results, whole.results, strict=True)
        return [y.astype(INT64) if tensor.dtype == INT64 else y for y, tensor in pairs]

    ready = None if in_model else build({})
    return kernel


def _input(tensor: Tensor, quantization: Quantization | None) -> Value:
    dtype = INT32 if tensor.dtype == INT64 else tensor.dtype
    return Value(tensor.shape, dtype, per_tensor(quantization))


def _quantizations(whole: Program) -> dict[str, Quantization]:
    """In TFLite a scale belongs to the tensor of codes, and not to the ops that use it."""
    found: dict[str, Quantization] = {}
    for tensor in (x for op in whole.operations for x in (*op.tensors(), *op.outputs)):
        if mine := tensor.quantization:
            first = found.setdefault(tensor.name, mine)
            if (first.scale, first.zero_point) != (mine.scale, mine.zero_point):
                raise Unsupported("codes that are read with two different scales")
    return found


def _scales_among_inputs(whole: Program) -> set[str]:
    """A scale is part of a TFLite model, so a method that is given its scales gets one a call."""
    given = (op.args.get(key) for op in whole.operations for key in ("scales", "zero_points"))
    return {x.name for x in given if isinstance(x, Tensor)} & {x.name for x in whole.inputs}


def _guards(start: Start, inputs: list[Value], outputs: list[Value]) -> Iterator[Any]:
    """For each operator that refuses some data, a model that computes that operand."""
    for value in values_of(outputs):
        if value.dtype == INT8 and value.operator and value.operator.kind in _REFUSALS:
            position, refuses, reason = _REFUSALS[value.operator.kind]
            operand = value.operator.inputs[position]
            assert operand is not None
            assert isinstance(operand.scaling, Scaling)
            yield start(inputs, [operand])[0], operand.scaling.zero_points, refuses, reason


def _guarded(run: Callable[..., list[Array]], guards: list[Any]) -> Callable[..., list[Array]]:
    def guarded(*inputs: Array) -> list[Array]:
        for operand, zero_point, refuses, reason in guards:
            if np.any(refuses(operand(*inputs)[0] - zero_point)):
                raise Unsupported(reason)
        return run(*inputs)

    return guarded
