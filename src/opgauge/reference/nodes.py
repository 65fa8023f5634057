"""Evaluating one node: its arguments in, its formula, and its results out."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from opgauge.errors import PackageError, Unsupported
from opgauge.numerics.formats import F32, F64, FORMATS
from opgauge.numerics.value import Value
from opgauge.package import Ref, TensorSpec, dtypes
from opgauge.package.dtypes import DType
from opgauge.reference.formula import Formula
from opgauge.reference.maths import Evaluation, Maths
from opgauge.reference.planning import ComputedWeight, Number, Step
from opgauge.reference.sites import Kind, Scope
from opgauge.reference.weights import Weight
from opgauge.reference.window import Window

_INDEX = np.dtype(np.int64)
# The arguments that an edit may change. They leave shapes alone, and no formula remembers by them.
_LIMITS = {"min", "max", "min_val", "max_val", "threshold"}
_SETTINGS = _LIMITS | {"alpha", "beta", "negative_slope", "lambd", "align_corners"}


def maths_for(
    step: Step, values: Mapping[str, Any], evaluation: Evaluation, window: Window
) -> Maths:
    spec = step.specs[0] if step.specs else None
    dtype = _INDEX if spec is None else spec.dtype
    given = (getattr(values[name], "dtype", None) for name in step.inputs)
    form = FORMATS.get(dtype) or next((FORMATS[d] for d in given if d in FORMATS), F32)
    axis = step.formula.channel_axis
    axis = axis - len(spec.shape) if axis >= 0 and spec is not None else axis
    operands = {
        name: values[argument.name]
        for name, argument in step.arguments.items()
        if isinstance(argument, Ref)
    }
    return Maths(evaluation, Scope(step.name, form, window, axis, operands), dtype)


def results_of(m: Maths, step: Step, values: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are needed, by name, before they are rounded to their dtypes."""
    given = tuple([values[name] for name in step.inputs])
    results = m.remember("results", given, lambda: _computed(m, step, values))
    has_site = not step.is_quantization or step.arguments.get("returned")
    return {
        step.outputs[n]: m.site(f"result {n}", y, Kind.RESULT) if has_site and _is_value(y) else y
        for n, y in zip(step.read, results, strict=True)
    }


def passed_on(m: Maths, y: Value) -> Value:
    """A result as later nodes read it."""
    if not y.pending:
        return y
    if FORMATS[y.dtype].bits < F32.bits:
        return m.may_round(f"result of {m.scope.node}", y, by_default=True).held()
    if y.dtype == dtypes.F32 and (overflows := np.abs(y.center) > F32.largest).any():
        return y.where(overflows, F32.round(y.center))
    return y


def returned(y: Value) -> Value:
    """A result as the judge takes it, which allows for the last rounding, to the dtype."""
    if not y.pending or y.rough:
        return y
    narrow = FORMATS[y.dtype].bits < F32.bits
    return y.held() if narrow else replace(y, slack=y.slack + y.tiny, pending=False)


def _computed(m: Maths, step: Step, values: Mapping[str, Any]) -> list[Any]:
    arguments = {name: _resolved(m, step, a, values) for name, a in step.arguments.items()}
    tensors = [
        n for n, a in step.arguments.items() if isinstance(a, Ref) and _is_value(values[a.name])
    ]
    if not step.is_quantization:
        for number, name in enumerate(n for n in tensors if arguments[n].is_float):
            site = "other inputs" if number else "first input"
            source = step.arguments[name].name
            arguments[name] = m.site(site, arguments[name], Kind.INPUT, source=source)
        for name in _SETTINGS.intersection(arguments):
            arguments[name] = m.setting(f"argument {name}", arguments[name])
    if step.formula.elementwise:
        operands = [arguments[name] for name in tensors]
        operands = operands if step.is_quantization else m.setting("operands", operands)
        arguments.update(zip(tensors, map(m.crop, operands), strict=True))
    try:
        result = step.formula.function(m, **arguments)
    except (ArithmeticError, AttributeError, IndexError, TypeError, ValueError) as error:
        if isinstance(error, PackageError):
            raise
        # Python's own words for a wrong type name our classes, which mean nothing to a user.
        why = "" if isinstance(error, AttributeError | TypeError) else f" ({error})"
        raise Unsupported(f"{step.op} with arguments such as these{why}") from error
    results = result if isinstance(result, list | tuple) else [result]
    if max(step.read) >= len(results):
        raise Unsupported(f"the further outputs of {step.op}")
    return [_as_declared(m, step, results[n], step.specs[n]) for n in step.read]


def _is_value(item: Any) -> bool:
    """As opposed to a size."""
    return isinstance(item, Value)


def _resolved(m: Maths, step: Step, argument: Any, values: Mapping[str, Any]) -> Any:
    match argument:
        case Ref(name):
            return values[name]
        case ComputedWeight(name):
            return Weight(values[name].shape, values[name])
        case Number(number):
            return _number(m, number, step.formula)
        case list():
            return [_resolved(m, step, item, values) for item in argument]
    return argument


def _number(m: Maths, number: float, formula: Formula) -> Value:
    """An engine holds it in float32, or in the dtype of the op."""
    form, wide = m.scope.format, formula.wide_numbers
    if isinstance(number, int) and form.round(np.array(float(number))) == number:
        return m.tensor(number, _INDEX)
    if isinstance(number, int) and m.dtype not in FORMATS and not m.is_narrow:
        return m.tensor(number, _INDEX)
    value = m.tensor(number, dtypes.F64 if form is F64 else dtypes.F32)
    if m.is_narrow and form.round(value.center) != value.center:
        return m.may_round(f"numbers of {m.scope.node}", value, by_default=not wide)
    return value if wide or formula.loose_numbers or form is F64 else value.rounded(F32)


def _wrapped(y: Value, dtype: DType) -> Value:
    """Integer arithmetic wraps around."""
    finite, info = y.center[np.isfinite(y.center)], np.iinfo(dtype)
    if np.abs(finite).max(initial=0) >= 2**53:
        raise Unsupported("integers beyond 2^53")
    if info.min <= finite.min(initial=0) and finite.max(initial=0) <= info.max:
        return y
    return replace(y, center=y.center.astype(np.int64).astype(dtype).astype(np.float64))


def _as_declared(m: Maths, step: Step, y: Any, spec: TensorSpec | None) -> Any:
    if not isinstance(y, Value) or spec is None:
        return y
    y, shape = m.crop(y), m.scope.window.whole_shape(y.shape)
    if len(shape) != len(spec.shape) or any(
        isinstance(size, int) and size != ours for size, ours in zip(spec.shape, shape, strict=True)
    ):
        raise PackageError(f"the node {step.name!r} does not give the shape that it declares")
    if spec.dtype.kind in "iu" and step.op.startswith("aten."):
        y = _wrapped(y, spec.dtype)
    if y.dtype == spec.dtype:
        return y
    return replace(y, dtype=spec.dtype, pending=spec.dtype in FORMATS)
