"""Writing FlatBuffer tables. Methods repeat most of each other's, so equal ones are written once.

The `flatbuffers` builder writes a table field by field, which is slow, so here it is handed each
table whole. Offsets count from the end of the buffer, as its own do.
"""

import struct
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import flatbuffers
import numpy as np

_OFFSET = "I"


class Number(NamedTuple):
    form: str  # as in `struct`
    value: float


class _Layout(NamedTuple):
    """Of the tables that have the same kinds of field in the same slots."""

    packer: struct.Struct
    places: dict[int, int]  # the byte at which each slot that is in use lies, in that order
    vtable: int


class FlatWriter:
    def __init__(self) -> None:
        self.builder = flatbuffers.Builder(1 << 16)
        self._written: dict[object, int] = {}
        self._layouts: dict[tuple[str, ...], _Layout] = {}

    def table(self, *fields: int | str | Number | None) -> int:
        """A table with `fields` in slot order: offsets, strings, numbers, or None for absent."""
        # 0.0 == -0.0, so a float goes by its text.
        key = "table", *[repr(f) if type(f) is Number and f.form == "d" else f for f in fields]
        if key not in self._written:
            self._written[key] = self._new_table(
                [self.string(f) if isinstance(f, str) else f for f in fields]
            )
        return self._written[key]

    def _new_table(self, fields: Sequence[int | Number | None]) -> int:
        forms = ["" if f is None else f.form if isinstance(f, Number) else _OFFSET for f in fields]
        packer, places, vtable = self._layouts.get(tuple(forms)) or self._new_layout(tuple(forms))
        self.builder.Prep(8, packer.size)
        start = self.builder.Offset() + packer.size
        values = [
            start - place - field if isinstance(field, int) else field.value
            for slot, place in places.items()
            if (field := fields[slot]) is not None
        ]
        return self._raw(packer.pack(vtable - start, *values))

    def _new_layout(self, forms: tuple[str, ...]) -> _Layout:
        slots = sorted(filter(forms.__getitem__, range(len(forms))), key=lambda s: -_size(forms[s]))
        # After the distance to the vtable come the widest fields, so that all are aligned.
        spelled, places = "<i4x" if any(_size(form) == 8 for form in forms) else "<i", {}
        for slot in slots:
            places[slot], spelled = struct.calcsize(spelled), spelled + forms[slot]
        packer = struct.Struct(spelled + "x" * (-struct.calcsize(spelled) % 4))
        entries = [4 + 2 * len(forms), packer.size, *(places.get(s, 0) for s in range(len(forms)))]
        vtable = self._raw(struct.pack(f"<{len(entries)}H{len(entries) % 2 * 2}x", *entries))
        self._layouts[forms] = _Layout(packer, places, vtable)
        return self._layouts[forms]

    def _raw(self, data: bytes) -> int:
        """The builder takes bytes only as a vector, whose length then lies unused before them."""
        return int(self.builder.CreateByteVector(data)) - 4

    def string(self, text: str) -> int:
        return int(self.builder.CreateSharedString(text))

    def vector(self, items: Iterable[int | str]) -> int:
        offsets = tuple([self.string(item) if isinstance(item, str) else item for item in items])
        if offsets not in self._written:
            self.builder.Prep(4, 0)
            first = self.builder.Offset() + 4 * len(offsets)
            distances = [first - 4 * place - offset for place, offset in enumerate(offsets)]
            counted = struct.pack(f"<{1 + len(offsets)}I", len(offsets), *distances)
            self._written[offsets] = self._raw(counted)
        return self._written[offsets]

    def numbers(self, form: str, values: Sequence[float]) -> int:
        array = np.array(values, "<" + form)
        key = (form, array.tobytes())
        if key not in self._written:
            self._written[key] = self.builder.CreateNumpyVector(array)
        return self._written[key]


def _size(form: str) -> int:
    return struct.calcsize("<" + form)
