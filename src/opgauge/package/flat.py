"""Reading FlatBuffer tables from bytes that nobody has verified.

The `flatbuffers` runtime trusts its input: a negative offset reads from the end of the buffer,
and tables that share children decode to far more than the file holds. This reader checks both.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Hashable
from typing import Any, TypeAlias, TypeVar

from opgauge.package import limits

T = TypeVar("T")
Memo: TypeAlias = dict[Hashable, tuple[Any, int]]  # what was decoded, and its size

_U32 = struct.Struct("<I").unpack_from
_I32 = struct.Struct("<i").unpack_from
_U16 = struct.Struct("<H").unpack_from


class FlatBuffer:
    """The bytes, and how much has been decoded from them for `what`."""

    def __init__(self, data: memoryview, what: str, memo: Memo | None = None) -> None:
        self.data, self.spent, self._what = data, 0, what
        self._vtables: dict[int, tuple[int, ...]] = {}
        self._decoded = {} if memo is None else memo

    def root(self) -> Table:
        return Table(self, _U32(self.data, 0)[0])

    def spend(self, size: int) -> None:
        self.spent += size
        if self.spent > limits.METHOD_BYTES:
            limits.enforce(f"what {self._what} decodes to", self.spent, limits.METHOD_BYTES)

    def once(self, key: Hashable, decode: Callable[[], T]) -> T:
        """What is shared is decoded once and counted each time, so excess is refused quickly."""
        if entry := self._decoded.get(key):
            self.spend(entry[1])
        else:
            before = self.spent
            entry = self._decoded[key] = decode(), self.spent - before
        result: T = entry[0]
        return result

    def vtable(self, at: int) -> tuple[int, ...]:
        if at not in self._vtables:
            if at < 0:
                raise ValueError("an offset points before its start")
            count = min(max(_U16(self.data, at)[0] // 2 - 2, 0), 32)
            self._vtables[at] = struct.unpack_from(f"<{count}H", self.data, at + 4)
        return self._vtables[at]

    def string(self, at: int) -> str:
        size = _U32(self.data, at)[0]
        if at + 4 + size > len(self.data):
            raise ValueError("a string runs past its end")
        self.spend(size + limits.TABLE_BYTES // 2)
        return str(self.data[at + 4 : at + 4 + size], "utf-8")


class Table:
    """Fields by slot number. Malformed data raises ValueError or struct.error."""

    __slots__ = ("_buffer", "_fields", "position")

    def __init__(self, buffer: FlatBuffer, position: int) -> None:
        buffer.spend(limits.TABLE_BYTES)
        self._buffer = buffer
        self._fields = buffer.vtable(position - _I32(buffer.data, position)[0])
        self.position = position

    def _field(self, slot: int) -> int:
        offset = self._fields[slot] if slot < len(self._fields) else 0
        return offset and self.position + offset

    def _target(self, slot: int) -> int:
        at = self._field(slot)
        return at and at + int(_U32(self._buffer.data, at)[0])

    def _targets(self, slot: int) -> list[int]:
        start = self._target(slot) + 4
        return [start + 4 * i + offset for i, offset in enumerate(self.numbers(slot, "I"))]

    def number(self, slot: int, form: str, default: Any = 0) -> Any:
        at = self._field(slot)
        return struct.unpack_from("<" + form, self._buffer.data, at)[0] if at else default

    def length(self, slot: int) -> int:
        """Of a vector."""
        at = self._target(slot)
        return at and int(_U32(self._buffer.data, at)[0])

    def numbers(self, slot: int, form: str) -> tuple[Any, ...]:
        at = self._target(slot)
        if not at:
            return ()
        count = _U32(self._buffer.data, at)[0]
        if at + 4 + count > len(self._buffer.data):
            raise ValueError("a vector runs past its end")
        self._buffer.spend(limits.TABLE_BYTES // 2 * count)
        return struct.unpack_from(f"<{count}{form}", self._buffer.data, at + 4)

    def string(self, slot: int) -> str:
        at = self._target(slot)
        return self._buffer.string(at) if at else ""

    def strings(self, slot: int) -> tuple[str, ...]:
        return tuple(map(self._buffer.string, self._targets(slot)))

    def optional_table(self, slot: int) -> Table | None:
        at = self._target(slot)
        return Table(self._buffer, at) if at else None

    def table(self, slot: int) -> Table:
        table = self.optional_table(slot)
        if table is None:
            raise ValueError("a required table is missing")
        return table

    def each(self, slot: int, decode: Callable[..., T], *more: Hashable) -> tuple[T, ...]:
        """`decode(table, *more)` for each table of a vector."""
        buffer = self._buffer

        def one(at: int) -> T:
            return buffer.once((at, decode, more), lambda: decode(Table(buffer, at), *more))

        key = ("vector", self._target(slot), decode, more)
        return buffer.once(key, lambda: tuple(map(one, self._targets(slot))))
