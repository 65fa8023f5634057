"""What an engine returned for a method, beside what the package recorded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from opgauge.errors import PackageError
from opgauge.judge import ratio
from opgauge.numerics.formats import same
from opgauge.package import Call, Method, Package
from opgauge.package.dtypes import Array, describe, is_float
from opgauge.package.samples import INT8_ACTIVATIONS
from opgauge.package.validation import validate_call
from opgauge.results import Accuracy, Element, Result, Verdict

QUANTIZED_ACTIVATIONS = "activations-quantized"  # the id of a cause

Outputs: TypeAlias = Sequence[Sequence[Array]]  # for each call of a method, its results
NOT_RUN = "not run: "


class NoOutputs(NamedTuple):
    """Why an engine gave nothing to judge."""

    verdict: Verdict
    reason: str

    def as_result(self, blank: Callable[..., Result]) -> Result:
        """`blank` makes a result that says whose it is."""
        return blank(verdict=self.verdict, message=self.reason, left_out=isinstance(self, NotRun))


class NotRun(NoOutputs):
    """The engine was not asked, as the run was cut short."""

    @classmethod
    def because(cls, why: str) -> "NotRun":
        return cls("error", NOT_RUN + why)


INTERRUPTED = NotRun.because("the run was interrupted")


class NotedOutputs(list[Sequence[Array]]):
    """Outputs, and what the engine says of the kernel that gave them."""

    note: str | None = None


Outcome: TypeAlias = Outputs | NoOutputs


def calls_of(package: Package, set_name: str, method: str) -> list[Call]:
    return package.sample_set(set_name).calls_of(method)


def _recorded(call: Call) -> Sequence[Array]:
    if call.outputs is None:
        raise PackageError(f"a sample of {call.method!r} has no recorded outputs")
    return call.outputs


def place_of_largest(array: Array) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(array.argmax(), array.shape)))


def _bytes(arrays: Sequence[Array]) -> list[object]:
    return [(array.dtype, array.shape, array.tobytes()) for array in arrays]


@dataclass(frozen=True, eq=False)
class Observation:
    method: Method
    calls: Sequence[Call]  # golden's
    engine: Outputs
    golden: Outputs
    precise: Outputs | None
    # `golden-int8_act`, if it was asked for and the package has it.
    with_int8_activations: Outputs | None = None

    @classmethod
    def of(cls, package: Package, name: str, engine: Outputs, int8: bool = False) -> "Observation":
        """Raises PackageError if the package's samples don't fit the method or each other."""
        method, calls = package.method(name), calls_of(package, "golden", name)
        for call in calls:
            validate_call(method, call)
            if len(_recorded(call)) != len(_recorded(calls[0])):
                raise PackageError(f"the samples of {name!r} differ in their number of outputs")
        golden = list(map(_recorded, calls))

        def outputs_in(other: str) -> Outputs | None:
            if other not in package.sets:
                return None
            twins = calls_of(package, other, name)
            theirs = list(map(_recorded, twins))
            shapes = [[[a.shape for a in arrays] for arrays in side] for side in (golden, theirs)]
            if shapes[0] != shapes[1] or any(
                _bytes(a.inputs) != _bytes(b.inputs) for a, b in zip(calls, twins, strict=True)
            ):
                raise PackageError(f"golden and {other} disagree on the samples of {name!r}")
            return theirs

        quantized = outputs_in(INT8_ACTIVATIONS) if int8 else None
        return cls(method, calls, engine, golden, outputs_in("precise"), quantized)

    def for_the_ratio_rule(self) -> "Observation":
        """An engine that may quantize its activations is measured against a golden that does."""
        return replace(self, golden=self.with_int8_activations or self.golden)

    def mismatch(self) -> str | None:
        """What is wrong with the number, dtypes or shapes of the engine's outputs."""
        for ours, golden in zip(self.engine, self.golden, strict=True):
            if len(ours) != len(golden):
                return f"returned {len(ours)} outputs, not {len(golden)}"
            for got, want in zip(ours, golden, strict=True):
                if (got.dtype, got.shape) != (want.dtype, want.shape):
                    wrong = "dtype" if got.shape == want.shape else "shape"
                    found, wanted = (describe(a.dtype, a.shape) for a in (got, want))
                    return f"wrong {wrong}: returned {found}, not {wanted}"
        return None

    def pooled(self) -> list[tuple[Array, Array, Array]]:
        """For each output, the engine's, golden and precise values of all calls, flattened."""
        if self.precise is None:
            raise PackageError("the ratio rule needs the sample set 'precise', which it lacks")
        engine, golden, precise = (
            [np.concatenate([a.ravel() for a in output]) for output in zip(*side, strict=True)]
            for side in (self.engine, self.golden, self.precise)
        )
        return list(zip(engine, golden, precise, strict=True))

    def ratio_violation(self, dtype_floor: bool = False) -> str | None:
        outputs = self.pooled()
        for number, output in enumerate(outputs):
            if violation := ratio.violation(*output, dtype_floor):
                return violation if len(outputs) == 1 else f"in output {number}, {violation}"
        return None

    def accuracy(self) -> Accuracy | None:
        """Of the first float output."""
        outputs = [] if self.precise is None else self.pooled()
        for output in outputs:
            if is_float(output[1].dtype):
                engine, golden, precise = (array.astype(np.float64) for array in output)
                finite = np.isfinite(golden) & np.isfinite(precise)
                size = ratio.rms(precise[finite]) or 1.0
                ours, eager = (ratio.rms((a - precise)[finite]) / size for a in (engine, golden))
                return Accuracy(ours, eager, self.ratio_violation() is None)
        return None

    def element(self, call: int, output: int, index: tuple[int, ...]) -> Element:
        engine, golden = (float(side[call][output][index]) for side in (self.engine, self.golden))
        precise = None if self.precise is None else float(self.precise[call][output][index])
        key = self.calls[call].output_keys[output]
        return Element(key, index, engine, golden, precise, None, None)

    def farthest_from_golden(self) -> Element | None:
        worst, largest = None, 0.0
        for call, (ours, golden) in enumerate(zip(self.engine, self.golden, strict=True)):
            for output, pair in enumerate(zip(ours, golden, strict=True)):
                e, g = (array.astype(np.float64) for array in pair)
                error = np.where(same(e, g), 0, np.nan_to_num(np.abs(e - g), nan=np.inf))
                if error.max(initial=0) > largest:
                    worst = self.element(call, output, place_of_largest(error))
                    largest = error.max()
        return worst
