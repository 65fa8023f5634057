"""Lines for a terminal. Names come from packages, so nothing in them may act as markup."""

import sys
from collections.abc import Iterable, Sequence
from typing import NamedTuple

INDENT = "  "


class Line(NamedTuple):
    text: str
    style: str = ""  # as rich spells it


def printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def printable_lines(text: str) -> str:
    return text if text.isprintable() else "\n".join(map(printable, text.split("\n")))


def show(lines: Iterable[Line | str]) -> None:
    styled = [line if isinstance(line, Line) else Line(line) for line in lines]
    if not sys.stdout.isatty():
        sys.stdout.write("".join(printable(line.text) + "\n" for line in styled))
        sys.stdout.flush()
        return
    from rich.console import Console
    from rich.text import Text

    console = Console(soft_wrap=True)
    for line in styled:
        console.print(Text(printable(line.text), line.style))


def table(rows: Sequence[Sequence[object]], left: int = 1) -> list[str]:
    """Aligned columns: the first `left` of them to the left, and the others to the right."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            cell.ljust(width) if place < left else cell.rjust(width)
            for place, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    ]


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def some_of(names: Sequence[str], most: int = 3) -> str:
    rest = f" and {len(names) - most} more" if names[most:] else ""
    return ", ".join(names[:most]) + rest
