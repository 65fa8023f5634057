"""What the hostile harness reports, in words. `include/opgauge_hostile.h` is its other side."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from opgauge.package import AffineGroup, Method
from opgauge.package.dtypes import Array

_FAULT = re.compile(r"fault (read|wrote) (-?[0-9]{1,20}) ([0-9]{1,20}) (\w+) ?(.*)")
_ATTEMPT = re.compile(r"started hostile (\w+) ?(\w*) ?(.*)")


class Attempt(NamedTuple):
    """One of the ways in which the harness makes each call."""

    kind: str  # dirty, zeroed, misaligned or at_end
    buffer: str | None = None  # the only one that was misaligned

    @property
    def condition(self) -> str:
        """What sets it apart from an ordinary call. Empty if nothing could cause a crash."""
        if self.kind == "misaligned":
            return f"{self.buffer or 'every buffer'} misaligned"
        return "every buffer ending at a guard page" if self.kind == "at_end" else ""


class OtherOutput(NamedTuple):
    """An output of a later attempt, which differs from that of the first."""

    call: int
    output: int
    attempt: Attempt
    values: Array


def buffer_called(role: str, name: str) -> str:
    is_part = role in ("scales", "zero_points")
    words = f"the {role.replace('_', ' ')}" + " of" * is_part
    return f"{words} '{name}'" if name else words


def buffers_of(method: Method) -> Iterator[str]:
    """In the order in which the harness misaligns them."""
    yield from (buffer_called("input", name) for name in method.graph.inputs)
    yield from (buffer_called("output", name) for name in method.results)
    for name, constant in method.constants.items():
        yield buffer_called("constant", name)
        if isinstance(quant := constant.spec.quant, AffineGroup):
            yield buffer_called("scales", name)
            yield from [buffer_called("zero_points", name)] if quant.zero_point_key else []


def memory_fault(verb: str, offset: int, size: int, buffer: str) -> str:
    """The figures have a line of their own, so that one fault has one title at every size."""
    where = "before the start of" if offset < 0 else "past the end of" if offset >= size else "into"
    return (
        f"the kernel {verb} {where} {buffer}\nIt has {size} bytes, and this was at byte {offset}."
    )


def fault_in(status: str) -> str | None:
    if not (found := _FAULT.fullmatch(status)):
        return None
    verb, offset, size, role, name = found.groups()
    return memory_fault(verb, int(offset), int(size), buffer_called(role, name))


def attempt_in(status: str) -> Attempt | None:
    if not (found := _ATTEMPT.fullmatch(status)):
        return None
    kind, role, name = found.groups()
    return Attempt(kind, buffer_called(role, name) if role else None)
