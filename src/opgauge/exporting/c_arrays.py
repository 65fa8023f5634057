"""An export as one C file, which defines the `og_package` of opgauge.h."""

import itertools
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TextIO

import numpy as np

from opgauge.exporting.manifest import VERSION, Entry
from opgauge.package.dtypes import F32, F64, SAFETENSORS_DTYPES, Array, short_name
from opgauge.package.tensors import raw_bytes

_ITEM_SIZES = {short_name(dtype): dtype.itemsize for dtype in SAFETENSORS_DTYPES.values()}
_ALIGNMENT = 16
_PER_LINE, _PER_WRITE = 8, 1 << 16

_HEAD = f"""\
/* Written by opgauge export. To link several, compile each with -Dopgauge_package=ITS_NAME. */
#include "opgauge.h"

#if OG_VERSION != {VERSION}
#error "this file needs the opgauge.h that was exported with it"
#endif

#if defined(__GNUC__)
#define ALIGNED __attribute__((aligned({_ALIGNMENT})))
#else
#define ALIGNED
#endif
"""

_HARNESS = """
#include "opgauge_hostile.h"

static const og_method methods[{methods}];
static og__method_state states[{methods}];
static uint8_t room[OG__ROOM({tensors}, {size})];
static og__harness harness = {{
    .hook = {{og__hostile_call}}, .methods = methods, .states = states, .room = room}};
"""
_HOOK = object()  # stands for the harness's address, in a graph


def _text(text: str | None) -> str:
    """A literal of `text` as the manifest spells it. Nothing in it can end the literal."""
    if text is None:
        return "NULL"
    spelled = json.dumps(text)[1:-1]
    return '"' + re.sub(r"[^\w .:-]", lambda found: f"\\{ord(found[0]):03o}", spelled) + '"'


def _real(value: float, digits: int = 16, suffix: str = "") -> str:
    if math.isfinite(value):
        return f"{value:.{digits}e}{suffix}"
    return "NAN" if math.isnan(value) else "-INFINITY" if value < 0 else "INFINITY"


def _integer(value: int) -> str:
    return "INT64_MIN" if value == -(2**63) else f"{value}u" if value >= 2**63 else str(value)


def _elements(array: Array) -> tuple[str, Array, Callable[[Any], str]]:
    """The C type of its elements, a flat view of them, and how one is written."""
    raw = np.frombuffer(raw_bytes(array), np.uint8)
    if array.dtype in (F32, np.complex64):
        return "float", raw.view(F32), lambda value: _real(value, 8, "f")
    if array.dtype == F64:
        return "double", raw.view(F64), _real
    if array.dtype.kind in "iu":
        return f"{array.dtype.name}_t", raw.view(array.dtype), _integer
    # C has no type for it, so these are its bits.
    return f"uint{8 * array.itemsize}_t", raw.view(f"u{array.itemsize}"), hex


def _list(c_type: str, items: Iterable[str], separator: str = ", ") -> str:
    """A count and a pointer, which is how opgauge.h holds every list."""
    listed = list(items)
    return f"{len(listed)}, " + (
        f"(const {c_type}[]){{{separator.join(listed)}}}" if listed else "NULL"
    )


def _value(value: Any, key: str | None = None) -> str:
    if value is _HOOK:
        return f'{{"{key}", OG_NONE, (const char *)&harness, 0, 0, 0, NULL}}'
    kind, text, number, integer, items = "NONE", None, 0.0, 0, list[str]()
    match value:
        case int():
            kind, number, integer = "NUMBER", float(value), int(value)
        case float():
            kind, number, integer = "NUMBER", value, int(value) if abs(value) < 2**63 else 0
        case str():
            kind, text = "TEXT", value
        case list():
            kind, items = "LIST", [_value(item) for item in value]
        case dict():
            kind, items = "MAP", [_value(item, name) for name, item in value.items()]
    scalars = f"{_text(key)}, OG_{kind}, {_text(text)}, {number!r}, {_integer(integer)}"
    return f"{{{scalars}, " + _list("og_value", items, ",\n") + "}"


def _shape(sizes: Sequence[int | None]) -> str:
    return _list("size_t", (str(size or 0) for size in sizes))


def _size(tensor: Entry) -> int:
    return int(math.prod(tensor["shape"]) * _ITEM_SIZES[tensor["dtype"]])


def _tensor(tensor: Entry, data: str | None = None) -> str:
    dtype = "OTHER" if tensor["dtype"].startswith(("float8", "complex")) else tensor["dtype"]
    packing = "NULL"
    if packed := tensor.get("packed"):
        numbers = (packed.get(f, 0) for f in ("bits", "group_size", "quant_min", "quant_max"))
        parts = (
            f"&(const og_tensor){_tensor(packed[f])}" if packed.get(f) else "NULL"
            for f in ("scales", "zero_points")
        )
        fields = [_text(packed["codec"]), _shape(packed["shape"]), *map(str, numbers), *parts]
        packing = f"&(const og_packing){{{', '.join(fields)}}}"
    return (
        f"{{{_text(tensor.get('name', ''))}, OG_{dtype.upper()}, {_shape(tensor['shape'])}, "
        f"{math.prod(tensor['shape'])}, {_size(tensor)}, (void *)({data or tensor['array']}), "
        f"{packing}, {_text(tensor.get('file'))}}}"
    )


def _offsets(outputs: Sequence[Entry]) -> list[int]:
    """Where each of a call's outputs starts in the buffer that all calls share, then their end."""
    sizes = (_size(output) + -_size(output) % _ALIGNMENT for output in outputs)
    return list(itertools.accumulate(sizes, initial=0))


def _method(method: Entry) -> str:
    names = f"{_text(method['name'])}, {_text(method['status_file'])}"
    constants = _list("og_tensor", map(_tensor, method["constants"]), ",\n")
    return f"{{{names},\n{constants},\n&(const og_value){_value(method['graph'])}}}"


def _call(call: Entry) -> str:
    placed = zip(call["outputs"], _offsets(call["outputs"]), strict=False)
    inputs = _list("og_tensor", map(_tensor, call["inputs"]), ",\n")
    outputs = _list("og_tensor", (_tensor(y, f"results.bytes + {at}") for y, at in placed), ",\n")
    place = f"&methods[{call['method']}], {call['number']}, {int(call['starts_sample'])}"
    return f"{{{place},\n{inputs},\n{outputs}}}"


def _with_parts(tensors: Iterable[Entry]) -> Iterator[Entry]:
    for tensor in tensors:
        yield tensor
        yield from filter(None, map(tensor.get("packed", {}).get, ("scales", "zero_points")))


def _harness(methods: Sequence[Entry], calls: Sequence[Entry]) -> str:
    """With room to copy the tensors of any one call, and its method's constants."""
    each = [
        list(
            _with_parts([*methods[call["method"]]["constants"], *call["inputs"], *call["outputs"]])
        )
        for call in calls
    ]
    size = max(sum(map(_size, tensors)) for tensors in each)
    return _HARNESS.format(methods=len(methods), tensors=max(map(len, each)), size=size)


class CWriter:
    """Writes each array as it is stored, and last the tables that lead to them."""

    def __init__(self, stream: TextIO) -> None:
        self._stream, self._numbers = stream, itertools.count()
        stream.write(_HEAD)

    def store(self, label: str, array: Array) -> Entry:
        name = f"t{next(self._numbers)}_{re.sub(r'[^a-z0-9]+', '_', label)}"
        c_type, elements, spell = _elements(array)
        self._stream.write(f"\nstatic const {c_type} {name}[] ALIGNED = {{\n")
        for start in range(0, elements.size, _PER_WRITE):
            words = list(map(spell, elements[start : start + _PER_WRITE].tolist()))
            lines = (", ".join(words[i : i + _PER_LINE]) for i in range(0, len(words), _PER_LINE))
            self._stream.write(",\n".join(lines) + ",\n")
        self._stream.write("};\n" if elements.size else "0};\n")  # C has no empty array
        return {"array": name}

    def finish(self, manifest: Entry) -> None:
        methods, calls = manifest["methods"], manifest["calls"]
        if manifest.get("hostile"):
            self._stream.write(_harness(methods, calls))
            first, *others = methods
            methods = [first | {"graph": first["graph"] | {"og__hook": _HOOK}}, *others]
        room = max(1, *(_offsets(call["outputs"])[-1] for call in calls))
        method_rows, call_rows = ",\n".join(map(_method, methods)), ",\n".join(map(_call, calls))
        self._stream.write(
            f"\nstatic union {{ double aligned; char bytes[{room}]; }} results ALIGNED;\n"
            f"\nstatic const og_method methods[] = {{\n{method_rows}\n}};\n"
            f"\nstatic const og_call calls[] = {{\n{call_rows}\n}};\n"
            f"\nconst og_package opgauge_package = "
            f"{{{_text(manifest['package'])}, {len(methods)}, methods, {len(calls)}, calls}};\n"
        )
