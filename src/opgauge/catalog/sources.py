"""A user's own ops, schemes and cases: from a file, an installed package or the objects.

A source is FILE.py:NAME or MODULE:NAME. An installed package gives the same values as entry points
in the groups `opgauge.ops` and `opgauge.schemes`, such as `swiglu = "my_package.checks:SWIGLU"`.
There a list of cases is named after its entry point.
"""

import re
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, partial
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any, TypeAlias

from opgauge.catalog.types import Case, Op, Scheme
from opgauge.discovery import named
from opgauge.errors import UsageError, one_line, unknown_name
from opgauge.package.dtypes import METHOD_DTYPES

ENTRY_POINT_GROUPS = ("opgauge.ops", "opgauge.schemes")

# A string is FILE.py:NAME or MODULE:NAME.
Source: TypeAlias = str | Op | Scheme | Case | Sequence[Op | Scheme | Case]

_OWN_FOLDER = Path(__file__).resolve().parents[1]
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib")).resolve()


@dataclass
class Additions:
    ops: list[Op] = field(default_factory=list)
    schemes: list[Scheme] = field(default_factory=list)
    packages: set[str] = field(default_factory=set)  # the top-level modules they were named by


def _is_users(file: str) -> bool:
    path = Path(file).resolve()
    installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    shipped = path.is_relative_to(_STANDARD_LIBRARY) or path.is_relative_to(_OWN_FOLDER)
    return not (installed or shipped) and path.is_file()


def user_files(packages: set[str]) -> list[Path]:
    """The files of `packages` that are imported, and of every imported module not installed."""
    files = set()
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and (name.partition(".")[0] in packages or _is_users(file)):
            files.add(Path(file))
    return list(files)


def explain(error: Exception) -> str:
    """An error in one line, with the last place in the user's code that it passed through."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if _is_users(frame.filename)]
    place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    return one_line(error) + place


@contextmanager
def _blaming(source: str) -> Iterator[None]:
    try:
        yield
    except SystemExit as stop:
        raise UsageError(f"can't load {source}: it exits when imported") from stop
    except Exception as error:
        raise UsageError(f"can't load {source}: {explain(error)}") from error


def _check_name(kind: str, name: object) -> None:
    """It becomes part of a file's name."""
    if not (isinstance(name, str) and re.fullmatch(r"\w[\w.+-]*", name)):
        raise UsageError(f"the {kind} name {name!r} may hold only letters, digits and _ . + -")


def _checked(op: Op) -> Op:
    """With its cases listed once, since listing them may run a whole model."""
    _check_name("op", op.name)
    cases = list(op.cases() if callable(op.cases) else op.cases)
    if not cases or not all(isinstance(case, Case) for case in cases):
        raise UsageError(f"the op {op.name} needs one Case or more, and nothing else")
    cases = [replace(case, dtypes=case.dtypes or op.dtypes) for case in cases]
    for case in cases:
        if not (isinstance(case.name, str) and case.name and case.name.isprintable()):
            raise UsageError(f"{case.name!r} can't be the name of a case")
        for dtype in case.dtypes or ():
            if dtype not in METHOD_DTYPES:
                raise unknown_name("dtype", dtype, METHOD_DTYPES)
    return replace(op, cases=partial(list, cases))


def _add(additions: Additions, value: Any, op_name: str) -> None:
    """`value` is an Op, a Scheme, a Case, a list of those, or a function that returns one."""
    if callable(value) and not hasattr(value, "forward"):
        value = value()
    items = list(value) if isinstance(value, list | tuple | Iterator) else [value]
    strangers = [type(item).__name__ for item in items if not isinstance(item, Op | Scheme | Case)]
    if strangers or not items:
        found = f"a {strangers[0]}" if strangers else "an empty list"
        raise UsageError(f"expected an Op, a Scheme or a list of Cases, but found {found}")
    if cases := [item for item in items if isinstance(item, Case)]:
        items.append(Op(op_name, partial(list, cases)))
    additions.ops += [_checked(item) for item in items if isinstance(item, Op)]
    for scheme in (item for item in items if isinstance(item, Scheme)):
        _check_name("scheme", scheme.name)
        additions.schemes.append(scheme)


def _add_named(additions: Additions, fetch: Callable[[], Any], op_name: str) -> None:
    from opgauge.catalog.foreign import seeded

    with seeded(0):
        _add(additions, fetch(), op_name)


def load(sources: Iterable[Source]) -> Additions:
    """Runs the user's code. Loose cases make an op that is named after NAME, or after the file."""
    additions = Additions()
    for source in sources:
        if not isinstance(source, str):
            _add(additions, source, "cases")
            continue
        where, _, name = source.rpartition(":")
        stem = Path(where).stem if where.endswith(".py") else where.rpartition(".")[2]
        op_name = re.sub(r"\W", "_", stem if name.lower() == "cases" else name.lower())
        with _blaming(source):
            _add_named(additions, partial(named, source), op_name)
        if not where.endswith(".py"):
            additions.packages.add(where.partition(".")[0])
    return additions


@cache
def plugins() -> list[EntryPoint]:
    found = entry_points()
    return [point for group in ENTRY_POINT_GROUPS for point in found.select(group=group)]


@cache
def installed() -> Additions:
    """What installed packages declare. Runs their code."""
    additions = Additions()
    for point in plugins():
        with _blaming(f"the entry point {point.name} = {point.value}"):
            _add_named(additions, point.load, point.name)
        additions.packages.add(point.module.partition(".")[0])
    return additions
