"""Reading the value of one key, and saying what is wrong with it."""

import contextlib
import dataclasses
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, TypeAlias, TypeVar

from opgauge.errors import UsageError, unknown_name

T = TypeVar("T")
Reader: TypeAlias = Callable[[Any], Any]
_MOST_SHOWN, _MOST_ITEMS = 60, 64


class Slip(UsageError):
    """`keys` lead to the value that is wrong, so that a file's reader can find its line."""

    def __init__(self, problem: object, *keys: str | int) -> None:
        super().__init__(str(problem))
        self.keys = keys


@contextlib.contextmanager
def under(key: str | int) -> Iterator[None]:
    try:
        yield
    except Slip as slip:
        slip.keys = (key, *slip.keys)
        raise


def not_a(wanted: str, value: Any) -> Slip:
    shown = str(value).lower() if isinstance(value, bool) else repr(value)
    shown = shown if len(shown) <= _MOST_SHOWN else f"{shown[:_MOST_SHOWN]}..."
    return Slip(f"this must be {wanted}, not {shown}")


def unknown(kind: str, name: str, known: Collection[str], *keys: str) -> Slip:
    return Slip(unknown_name(kind, name[:_MOST_SHOWN], known), *keys)


def text(value: Any) -> str:
    if not isinstance(value, str):
        raise not_a("text in quotes", value)
    return " ".join(value.split())


def flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise not_a("true or false, without quotes", value)
    return value


def word(kind: str, known: Collection[str]) -> Callable[[Any], str]:
    def read(value: Any) -> str:
        if not isinstance(value, str):
            raise not_a(f"one of {', '.join(map(repr, known))}", value)
        if (plain := " ".join(value.lower().split())) not in known:
            raise unknown(kind, value, known)
        return plain

    return read


def whole(low: int, high: int) -> Callable[[Any], int]:
    def read(value: Any) -> int:
        if type(value) is not int or not low <= value <= high:
            raise not_a(f"a whole number from {low} to {high}", value)
        return value

    return read


def number(low: float, high: float) -> Callable[[Any], float]:
    def read(value: Any) -> float:
        if type(value) not in (int, float) or not low <= value <= high:
            raise not_a(f"a number from {low:g} to {high:g}", value)
        return value  # type: ignore[no-any-return]

    return read


def one_or_more(read: Callable[[Any], T], value: Any) -> tuple[T, ...]:
    items = value if isinstance(value, list | tuple) else [value]
    if not 0 < len(items) <= _MOST_ITEMS:
        raise Slip(f"a list takes from 1 to {_MOST_ITEMS} items")
    return tuple(dict.fromkeys(map(read, items)))


def as_written(items: Collection[Any]) -> Any:
    """The reverse of `one_or_more`."""
    return next(iter(items)) if len(items) == 1 else list(items)


def entry(default: T, read: Reader) -> T:
    """A field of a dataclass that stands for a TOML table."""
    return dataclasses.field(default=default, metadata={"read": read})


def from_table(kind: type[T], table: Any, example: str) -> T:
    if not isinstance(table, Mapping):
        raise not_a(f"a table such as {example}", table)
    readers = {f.name: f.metadata["read"] for f in dataclasses.fields(kind)}  # type: ignore[arg-type]
    given = {}
    for key, value in table.items():
        if key not in readers:
            raise unknown("key", key, readers, key)
        with under(key):
            given[key] = readers[key](value)
    return kind(**given)


def to_table(record: Any) -> dict[str, Any]:
    """The fields that are not at their defaults."""
    given = ((f, getattr(record, f.name)) for f in dataclasses.fields(record))
    return {f.name: value for f, value in given if value != f.default}
