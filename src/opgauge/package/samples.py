"""Sample sets: the calls a package bundles, and their `index.json`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from opgauge.errors import PackageError
from opgauge.package.dtypes import Array

SET_NAME = re.compile(r"[A-Za-z0-9_-]+")
INT8_ACTIVATIONS = "golden-int8_act"  # golden, had the inputs of its linears been quantized


@dataclass(frozen=True, eq=False)
class Call:
    """One call of a method. Nested lists are flattened, and numbers become 0-d arrays."""

    method: str
    inputs: Sequence[Array]
    outputs: Sequence[Array] | None = None  # None if they were not recorded
    intermediates: Mapping[str, Array] = field(default_factory=dict)
    # Set by the reader: where each output stands, such as "samples[3].calls[0].out[0]".
    output_keys: Sequence[str] = ()


# A sample starts from fresh program state, which its calls carry forward in order.
Sample: TypeAlias = Sequence[Call]


@dataclass(frozen=True, eq=False)
class SampleSet:
    samples: Sequence[Sample]
    description: str = ""
    source: str = ""


def index_entry(sample: Sample, number: int) -> tuple[dict[str, Any], dict[str, Array]]:
    """What `index.json` holds for a set's sample `number`, and the tensors that it names."""
    tensors: dict[str, Array] = {}

    def store(key: str, array: Array) -> str:
        tensors[key] = array
        return key

    def entry(call: Call, at: str) -> dict[str, Any]:
        fields: dict[str, Any] = {"method": call.method}
        for side, arrays in (("in", call.inputs), ("out", call.outputs)):
            if arrays is not None:
                fields[side] = [store(f"{at}.{side}[{k}]", a) for k, a in enumerate(arrays)]
        if call.intermediates:
            fields["intermediates"] = {
                name: store(f"{at}.intermediates.{name}", array)
                for name, array in call.intermediates.items()
            }
        return fields

    calls = [entry(call, f"samples[{number}].calls[{j}]") for j, call in enumerate(sample)]
    return {"calls": calls}, tensors


class StoredSet:
    """A set in a package. The tensors of a sample are looked up when it is asked for."""

    def __init__(self, name: str, index: dict[str, Any], tensors: Mapping[str, Array]) -> None:
        self.name, self._tensors = name, tensors
        self.description = str(index.get("description", ""))
        self.source = str(index.get("source", ""))
        version = index.get("version")
        if not isinstance(version, str) or not re.fullmatch(r"1\.(0|[1-9][0-9]*)", version):
            raise self._error(f"has version {version!r}, and only 1.x is supported")
        self._calls = [self._list(sample, "calls") for sample in self._list(index, "samples")]
        self._places: dict[str, list[tuple[int, int]]] = {}
        for number, calls in enumerate(self._calls):
            for j, call in enumerate(calls):
                method = call.get("method") if isinstance(call, dict) else None
                if not (isinstance(method, str) and method):
                    raise self._error(f"has a call without a method in samples[{number}]")
                self._places.setdefault(method, []).append((number, j))
        # For each method, the samples that call it.
        self.samples_of: dict[str, list[int]] = {
            method: list(dict.fromkeys(number for number, _ in places))
            for method, places in self._places.items()
        }

    def __len__(self) -> int:
        return len(self._calls)

    def __getitem__(self, number: int) -> Sample:
        return [self._call(number, j) for j in range(len(self._calls[number]))]

    def calls_of(self, method: str) -> list[Call]:
        """The calls of one method in all samples."""
        return [self._call(number, j) for number, j in self._places.get(method, [])]

    def _error(self, problem: str) -> PackageError:
        return PackageError(f"sample set {self.name!r} {problem}")

    def _list(self, parent: object, name: str) -> list[Any]:
        value = parent.get(name) if isinstance(parent, dict) else None
        if not isinstance(value, list):
            raise self._error(f"lacks a list of {name!r}")
        return value

    def _leaves(self, value: object, key: str) -> Iterator[tuple[str, Array]]:
        if isinstance(value, list):
            for position, item in enumerate(value):
                yield from self._leaves(item, f"{key}[{position}]")
        elif isinstance(value, float) or (isinstance(value, int) and abs(value) < 2**63):
            yield key, np.asarray(value)
        elif value == key and key in self._tensors:
            yield key, self._tensors[key]
        else:
            raise self._error(f"has no tensor for {key}")

    def _call(self, number: int, j: int) -> Call:
        call, at = self._calls[number][j], f"samples[{number}].calls[{j}]"
        inputs = dict(self._leaves(self._list(call, "in"), f"{at}.in"))
        outputs = dict(self._leaves(self._list(call, "out"), f"{at}.out")) if "out" in call else {}
        inner = call.get("intermediates", {})
        if not isinstance(inner, dict):
            raise self._error(f"has malformed intermediates in {at}")
        intermediates = {
            name: array
            for name, value in inner.items()
            for _, array in self._leaves(value, f"{at}.intermediates.{name}")
        }
        recorded = list(outputs.values()) if "out" in call else None
        return Call(call["method"], list(inputs.values()), recorded, intermediates, list(outputs))
