"""Cases and a scheme in, a package out. Knows neither torchao nor any op."""

import gc
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from opgauge.catalog.foreign import checksum, seeded, unfused
from opgauge.catalog.sources import explain
from opgauge.catalog.types import Case, Example, ForeignCase, Scheme
from opgauge.errors import OpgaugeError, Unsupported, one_line
from opgauge.package import Call, Method, PackageWriter, SampleSet
from opgauge.package.dtypes import METHOD_DTYPES, Array
from opgauge.package.samples import INT8_ACTIVATIONS, Sample
from opgauge.record.dynamic_shapes import merged
from opgauge.record.int8_activations import int8_activations
from opgauge.record.planner import JobPlan
from opgauge.record.selection import JobResult
from opgauge.record.trace import outputs_of, trace
from opgauge.torch_bridge import to_numpy, to_torch

_LARGE_BYTES = 1 << 20
_DESCRIPTIONS = {
    "golden": "PyTorch eager, with the model cast to the method's dtype and then quantized",
    "precise": "the same inputs in float64, with exact weights and unquantized activations",
    INT8_ACTIVATIONS: "as golden, with each linear's input taken through int8, token by token",
    "unquantized": "the same inputs in float64, with the weights that a captured layer had",
}


class _Recorded(NamedTuple):
    method: Method
    sets: dict[str, list[Sample]]


def record_package(
    path: Path,
    op: str,
    work: JobPlan,
    provenance: Mapping[str, Any],
    seed: int = 0,
    on_method: Callable[[], None] = lambda: None,
) -> JobResult:
    """Write a package with one method for each selected case and dtype, one at a time.

    A method of the catalog's own that can't be recorded raises, and leaves `path` as it was.
    Any other is skipped.
    """
    scheme, skipped, count = work.scheme, dict(work.skipped), 0
    has_linear = any("linear" in case.layers for case, _ in work.selected)
    source = f"torch {torch.__version__}"
    with PackageWriter(path) as writer, unfused():
        for case, dtype in work.selected:
            entropy = [seed, zlib.crc32(f"{op}/{case.name}".encode())]
            foreign = work.foreign_scheme or isinstance(case, ForeignCase)
            try:
                recorded = _record_method(case, dtype, scheme, entropy, foreign, has_linear)
            except Exception as error:
                if not foreign or isinstance(error, MemoryError):
                    raise OpgaugeError(f"{case.name}_{dtype}: {one_line(error)}") from error
                under = f"under {scheme.name}, " if _quantizes(scheme) else ""
                skipped[f"{case.name}_{dtype}"] = under + explain(error)
            else:
                writer.add_method(recorded.method)
                for name, samples in recorded.sets.items():
                    writer.add_samples(name, SampleSet(samples, _DESCRIPTIONS[name], source))
                del recorded  # before the next is built
                count += 1
            if isinstance(case, ForeignCase) and case.size > _LARGE_BYTES:
                gc.collect()  # exported graphs are cycles, and hold copies of the weights
            on_method()
        writer.provenance = {**provenance, "skipped": skipped}
        if not count:
            writer.discard()
    return JobResult("recorded" if count else "empty", count, skipped=skipped)


def rehearse(work: JobPlan) -> None:
    """Record the first method and keep nothing, so that whatever torch loads on use is loaded."""
    case, dtype = work.selected[0]
    _record_method(case, dtype, work.scheme, [0], foreign=False, has_linear=True)


def _quantizes(scheme: Scheme) -> bool:
    return type(scheme).quantize is not Scheme.quantize


def _fingerprint(method: Method) -> object:
    return method.graph.nodes, checksum(list(method.data.values()))


def _record_method(
    case: Case, dtype: str, scheme: Scheme, entropy: list[int], foreign: bool, has_linear: bool
) -> _Recorded:
    """`has_linear`: whether any method of its package has one."""
    name = f"{case.name}_{dtype}"
    example = case.build(np.random.default_rng(entropy), METHOD_DTYPES[dtype])
    calls, model, before = [list(call) for call in example.samples], example.model.eval(), None
    if not case.dynamic:
        _check_alike(calls, "inputs")
    elif example.calls_per_sample == 1:
        example = replace(example, calls_per_sample=len(calls))
    if foreign and _quantizes(scheme):
        before = _fingerprint(trace(name, model, _tensors(calls[0]), {}).method)
    others = {}
    if case.captured and _quantizes(scheme):
        others["unquantized"] = _in_float64(Scheme.decode(scheme, model), calls)
    calibration = calls if example.calibration is None else example.calibration
    with seeded(entropy[-1]) if foreign else nullcontext():
        model = scheme.quantize(model, list(map(_tensors, calibration)))
    if not isinstance(model, torch.nn.Module):
        raise OpgaugeError("the scheme's `quantize` must return the model")
    weights = scheme.weights(model)
    first = trace(name, model, _tensors(calls[0]), weights)
    if before is not None and before == _fingerprint(first.method):
        raise Unsupported("the scheme finds nothing to quantize")
    with_int8 = scheme.weight_only and has_linear
    quick = scheme.for_further_calls(model) if with_int8 or len(calls) > 1 else model
    with torch.inference_mode():
        eager = _run(quick, example, calls, first.outputs)
    if with_int8:
        with torch.inference_mode(), int8_activations(quick):
            others[INT8_ACTIVATIONS] = [outputs_of(quick(*_tensors(call))) for call in calls]
    exact = _in_float64(example.precise or scheme.decode(model), calls)
    if not case.non_finite and not all(y.isfinite().all() for outputs in eager for y in outputs):
        raise OpgaugeError("golden is not finite, and the case does not declare that")
    if [[y.shape for y in ys] for ys in exact] != [[y.shape for y in ys] for ys in eager]:
        raise OpgaugeError("golden and precise differ in shape")
    method = first.method
    if case.dynamic:
        by_shape = {tuple(x.shape for x in call): call for call in calls}
        traces = (trace(name, model, _tensors(call), weights) for call in [*by_shape.values()][1:])
        method = merged([method, *(other.method for other in traces)])
    else:
        _check_alike(eager, "outputs")

    def samples(results: Iterable[list[torch.Tensor]]) -> list[Sample]:
        pairs, size = zip(calls, results, strict=True), example.calls_per_sample
        made = [Call(name, inputs, list(map(to_numpy, outputs))) for inputs, outputs in pairs]
        return [made[start : start + size] for start in range(0, len(made), size)]

    sets = {"golden": eager, "precise": exact, **others}
    return _Recorded(method, {key: samples(results) for key, results in sets.items()})


def _in_float64(model: Callable[..., Any], calls: list[list[Array]]) -> list[list[torch.Tensor]]:
    """The outputs of each call, narrowed to the float32 that they are stored in."""
    with torch.inference_mode():
        results = (model(*_cast(_tensors(inputs), torch.float64)) for inputs in calls)
        return [_cast(outputs_of(result), torch.float32) for result in results]


def _run(
    model: torch.nn.Module, example: Example, calls: list[list[Array]], first: list[torch.Tensor]
) -> list[list[torch.Tensor]]:
    """The outputs of each call. Writes into `calls` what one carries to the next."""
    results = [first]
    for number, inputs in enumerate(calls[1:], 1):
        for output, target in example.carry.items() if number % example.calls_per_sample else ():
            inputs[target] = to_numpy(results[-1][output])
        results.append(outputs_of(model(*_tensors(inputs))))
    return results


def _check_alike(calls: Sequence[Sequence[Any]], side: str) -> None:
    if len({tuple((x.dtype, x.shape) for x in call) for call in calls}) > 1:
        raise OpgaugeError(
            f"the {side} of its samples differ in shape or dtype, and it is not dynamic"
        )


def _tensors(arrays: Sequence[Array]) -> list[torch.Tensor]:
    """Copies, since a model may change its inputs."""
    return [to_torch(array) for array in arrays]


def _cast(tensors: Iterable[torch.Tensor], dtype: torch.dtype) -> list[torch.Tensor]:
    return [tensor.to(dtype) if tensor.is_floating_point() else tensor for tensor in tensors]
