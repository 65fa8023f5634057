"""The manifest of an export: the methods, and every call to make. See docs/devices.md.

A hostile export has `"hostile": true` at the root, which is how the flag reaches a device. In C, a
tensor has its `array` in place of a `file`, and an f16 array holds bits, as a bf16 one does. Names
from a package are escaped in file names, so a program must take those from the manifest.
"""

import contextlib
import json
import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from opgauge.errors import Unsupported
from opgauge.exporting.naming import Request, escaped
from opgauge.package import (
    AffineGroup,
    Codec,
    Dim,
    EncodedWeight,
    Graph,
    Method,
    Package,
    PackedWeight,
    Ref,
)
from opgauge.package.dtypes import Array, DType, short_name
from opgauge.package.validation import validate_call

VERSION = 1
# Every manifest starts so, which tells an earlier export from somebody else's files.
OPENING = '{"generator": "opgauge"'

Entry: TypeAlias = dict[str, Any]
# Puts an array away under a safe name, and returns the manifest's field that says where.
Store: TypeAlias = Callable[[str, Array], Entry]


def build(
    package: Package, methods: Sequence[str], format: str, store: Store, salt: int, hostile: bool
) -> Entry:
    """The manifest for `methods`, and for any others that their samples call."""
    builder = _Builder(package, store, salt, ".npy" if format == "npy" else ".bin")
    for number in _samples(package, methods):
        builder.add_sample(number)
        package.release()
    return {
        "generator": "opgauge",
        "version": VERSION,
        "format": format,
        **({"hostile": True} if hostile else {}),
        "package": package.name,
        "methods": builder.methods,
        "calls": builder.calls,
    }


def _samples(package: Package, methods: Sequence[str]) -> list[int]:
    """Whole samples, and then all the samples of any method in them, so none is left half done."""
    samples, waiting = package.sample_set("golden"), list(methods)
    seen, numbers = set(methods), set[int]()
    while waiting:
        for number in set(samples.samples_of[waiting.pop()]) - numbers:
            numbers.add(number)
            others = {call.method for call in samples[number]} - seen
            seen |= others
            waiting += others
    return sorted(numbers)


def as_text(manifest: Entry) -> str:
    """JSON in ASCII, with a line for each method and each call."""

    def field(value: Any) -> str:
        if not isinstance(value, list):
            return json.dumps(value)
        return "[\n" + ",\n".join(json.dumps(item, allow_nan=False) for item in value) + "\n]"

    return "{" + ", ".join(f'"{key}": {field(value)}' for key, value in manifest.items()) + "}\n"


def _described(dtype: DType, shape: Sequence[int | Dim]) -> Entry:
    sizes = [None if isinstance(size, Dim) else size for size in shape]
    return {"dtype": short_name(dtype), "shape": sizes}


def _argument(value: Any) -> Any:
    match value:
        case Ref(name):
            return {"ref": name}
        case Graph():
            return {"graph": _graph(value)}
        case np.dtype():
            return {"dtype": short_name(value)}
        case float() if not math.isfinite(value):
            return {"float": str(value)}
        case list():
            return list(map(_argument, value))
    return value


def _graph(graph: Graph) -> Entry:
    nodes = [
        {
            "op": node.op,
            "args": {name: _argument(value) for name, value in node.args.items()},
            "outputs": [list(output.elements) or output.name for output in node.outputs],
        }
        for node in graph.nodes
    ]
    return {
        "inputs": list(graph.inputs),
        "outputs": list(graph.outputs),
        "nodes": nodes,
        "values": {name: _described(spec.dtype, spec.shape) for name, spec in graph.specs.items()},
    }


def _planes(weight: EncodedWeight) -> list[Entry]:
    return [
        {
            "fields": [str(field.role) for field in weight.format.fields if field.plane is plane],
            "offset": extent.start,
            "shape": list(weight.blocks(plane).shape),
        }
        for plane, extent in weight.format.extents(weight.shape).items()
    ]


def _names(in_graph: Sequence[str], count: int) -> Sequence[str]:
    """A call may return numbers among its tensors, and the graph doesn't say where."""
    return in_graph if len(in_graph) == count else [""] * count


class _Builder:
    def __init__(self, package: Package, store: Store, salt: int, suffix: str) -> None:
        self._package, self._store, self._salt, self._suffix = package, store, salt, suffix
        self._added: dict[str, tuple[int, Method, Request]] = {}
        self._stored: dict[object, Entry] = {}
        self._count: Counter[str] = Counter()
        self.methods: list[Entry] = []
        self.calls: list[Entry] = []

    def add_sample(self, sample: int) -> None:
        for position, call in enumerate(self._package.sample_set("golden")[sample]):
            index, method, request = self._added.get(call.method) or self._add_method(call.method)
            number = self._count[call.method]
            self._count[call.method] += 1
            validate_call(method, call)
            inputs = [
                {"name": name} | self._tensor(f"{escaped(method.name)}.{number}.{k}", x)
                for k, (name, x) in enumerate(zip(method.graph.inputs, call.inputs, strict=True))
            ]
            slots = request.slots[number]
            outputs = [
                {"name": name}
                | _described(slot.dtype, slot.shape)
                | {"file": request.file(slot, self._suffix), "key": slot.key}
                for name, slot in zip(_names(method.results, len(slots)), slots, strict=True)
            ]
            place = {"method": index, "number": number, "starts_sample": position == 0}
            self.calls.append(place | {"inputs": inputs, "outputs": outputs})

    def _add_method(self, name: str) -> tuple[int, Method, Request]:
        method, request = self._package.method(name), Request(self._package, name, self._salt)
        self._added[name] = len(self.methods), method, request
        updated = {value: c.key for value, c in method.constants.items() if c.mutated}
        state = {"state": updated | dict(method.zeroed_buffers)}
        self.methods.append(
            {
                "name": name,
                "status_file": request.status_file,
                "graph": _graph(method.graph) | state | {"write_backs": dict(method.write_backs)},
                "constants": [{"name": c} | self._constant(method, c) for c in method.constants],
            }
        )
        return self._added[name]

    def _constant(self, method: Method, name: str) -> Entry:
        constant, label = method.constants[name], f"{escaped(method.name)}.c.{escaped(name)}"
        key, spec = constant.key, constant.spec
        if isinstance(spec.quant, Codec):
            packed = {
                "codec": spec.quant.name,
                "shape": _described(spec.dtype, spec.shape)["shape"],
            }
            with contextlib.suppress(Unsupported):  # the device may know a codec that we don't
                packed |= {"planes": _planes(encoded)} if (encoded := method.encoded(name)) else {}
            return self._shared(label, method.data[key], key) | {"packed": packed}
        weight = method.constant(name)
        if not isinstance(weight, PackedWeight):
            return self._shared(label, weight, key)
        assert isinstance(spec.quant, AffineGroup)
        zero_points = None
        if weight.zero_points is not None:
            zero_points = self._shared(f"{label}.zp", weight.zero_points, spec.quant.zero_point_key)
        packing = {
            "codec": "affine",
            "shape": list(weight.shape),
            **{f: getattr(weight, f) for f in ("bits", "group_size", "quant_min", "quant_max")},
            "scales": self._shared(f"{label}.scales", weight.scales, spec.quant.scale_key),
            "zero_points": zero_points,
        }
        row_bytes, spare_bits = divmod(weight.shape[-1] * weight.bits, 8)
        rows = weight.packed if spare_bits else weight.packed.reshape(*weight.shape[:-1], row_bytes)
        return self._shared(label, rows, key) | {"packed": packing}

    def _shared(self, label: str, array: Array, key: str | None) -> Entry:
        """Methods that share a constant share its file."""
        identity = key, array.shape, array.strides
        if identity not in self._stored:
            self._stored[identity] = self._tensor(label, array)
        return self._stored[identity]

    def _tensor(self, label: str, array: Array) -> Entry:
        return _described(array.dtype, array.shape) | self._store(label, array)
