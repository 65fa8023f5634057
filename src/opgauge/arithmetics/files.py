"""An arithmetic as TOML: finding, reading and writing it. A file is untrusted input."""

import io
import os
import re
import tomllib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

from opgauge.arithmetics import entries
from opgauge.arithmetics.entries import Slip, under
from opgauge.arithmetics.model import RULE_KEYS, Arithmetic, Rule
from opgauge.errors import UsageError, unknown_name
from opgauge.files import atomic_write

Named: TypeAlias = str | os.PathLike[str] | Arithmetic

VERSION = 1
MOST_BYTES, MOST_RULES = 1 << 16, 256
# tomllib takes quadratic time and memory for a key such as a.a.a.a, and a key has one line.
MOST_DOTS_IN_A_LINE = 256
# The causes that a file may allow: conventions, and those that are a matter of precision.
ALLOWABLE = (
    *("activations-per-block", "activations-per-tensor", "activations-quantized"),
    *("activations-symmetric", "activations-unquantized", "divides", "double-rounding"),
    "short-multiplier",
    *("flushes-denormals", "gelu-form", "masked-row", "narrow-accumulator", "narrow-operands"),
    *("narrow-output", "reciprocal", "scale-floor", "scales-bf16", "scales-f16", "ties-away"),
    *("ties-up", "zero-point-order", "inexact-function", "near-ties"),
)
_KEYS = ("version", "name", "about", "base", "allow", "rule")
_FOLDER = Path(__file__).with_name("builtin")
_HEADER = re.compile(r"\s*\[\[\s*[\"']?rule[\"']?\s*\]\]")


def arithmetic(name_or_path: Named) -> Arithmetic:
    """A built-in arithmetic, or the one in a TOML file. Raises UsageError for any slip in it."""
    if isinstance(name_or_path, Arithmetic):
        return name_or_path
    if not isinstance(name_or_path, str | os.PathLike):
        raise UsageError(f"an arithmetic is a name or a path, not {type(name_or_path).__name__}")
    if not is_name(name_or_path):
        return read(Path(name_or_path))
    if (name := str(name_or_path).lower()) in built_in_names():
        return _built_in(name)
    if os.path.isfile(f"{name_or_path}.toml"):
        raise UsageError(f"unknown arithmetic {name!r}; for the file, give {name_or_path}.toml")
    raise unknown_name("arithmetic", str(name_or_path), built_in_names())


def is_name(given: str | os.PathLike[str]) -> bool:
    """As opposed to a path, which has a dot or a slash in it."""
    return isinstance(given, str) and bool(re.fullmatch(r"[\w-]*", given))


def built_in_names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.toml"))


@cache
def _built_in(name: str) -> Arithmetic:
    return read(_FOLDER / f"{name}.toml")


def read(path: Path) -> Arithmetic:
    try:
        with path.open("rb") as stream:
            data = stream.read(MOST_BYTES + 1)
        if len(data) > MOST_BYTES:
            raise UsageError(f"{path}: an arithmetic may have at most {MOST_BYTES >> 10} KiB")
        return from_toml(io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read(), path)
    except OSError as error:
        raise UsageError(f"{path}: {str(error.strerror).lower()}") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}:{line}: this is not UTF-8; save the file as UTF-8") from error


def from_toml(text: str, path: Path = Path("arithmetic.toml")) -> Arithmetic:
    """`path` gives it a name if it states none, and starts each message."""
    lines = text.split("\n")
    for number, line in enumerate(lines, 1):
        if line.count(".") > MOST_DOTS_IN_A_LINE and not line.lstrip().startswith("#"):
            raise UsageError(f"{path}:{number}: a line may have at most {MOST_DOTS_IN_A_LINE} dots")
    try:
        content = tomllib.loads(text)
        repr(content)  # what can't be shown in a message, such as 0x and 9,000 digits, ends here
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path}:{_syntax_problem(str(error), lines)}") from error
    except (RecursionError, ValueError) as error:
        raise UsageError(f"{path}: it has too deep brackets or too long a number") from error
    try:
        return _from_content(content, path.stem)
    except Slip as slip:
        named = ".".join(key for key in slip.keys if isinstance(key, str)).removeprefix("rule.")
        problem = re.sub("^this must", lambda _: f"{named} must", str(slip))
        raise UsageError(f"{path}:{_line_of(slip.keys, lines)}: {problem}") from None


def _from_content(content: dict[str, Any], name: str) -> Arithmetic:
    def given(key: str, read: entries.Reader, default: Any) -> Any:
        with under(key):
            return read(content[key]) if key in content else default

    if content.get("version", VERSION) != VERSION:
        raise Slip(f"this opgauge reads only version = {VERSION}", "version")
    for key in content:
        if key in RULE_KEYS:
            raise Slip(f"{key!r} must come after a line [[rule]]", key)
        if key not in _KEYS:
            raise entries.unknown("key", key, _KEYS, key)
    base = given("base", entries.word("built-in arithmetic", built_in_names()), None)
    return Arithmetic(
        given("name", entries.text, name),
        given("rule", _rules, ()),
        given("about", entries.text, ""),
        base and _built_in(base),
        given("allow", lambda ids: entries.one_or_more(_cause, ids) if ids != [] else (), ()),
    )


def _cause(value: Any) -> str:
    if entries.text(value) not in ALLOWABLE:
        hint = entries.unknown("convention or choice of precision", value, ALLOWABLE)
        raise Slip(f"a file can't allow a fault, and this is an {hint}")
    return str(value)


def _rules(tables: Any) -> tuple[Rule, ...]:
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise Slip("start each rule with [[rule]], in double brackets")
    if len(tables) > MOST_RULES:
        raise Slip(f"an arithmetic may have at most {MOST_RULES} rules", MOST_RULES)
    rules = []
    for number, table in enumerate(tables):
        with under(number):
            for key in table.keys() & set(_KEYS):
                raise Slip(f"{key!r} must come before the first [[rule]]", key)
            rules.append(Rule.of(**table))
    return tuple(rules)


def _line_of(keys: Sequence[str | int], lines: list[str]) -> int:
    """tomllib keeps no places, so each key is looked for from where the one before it stands."""
    headers, here = [n for n, line in enumerate(lines) if _HEADER.match(line)], 0
    for key in keys:
        if isinstance(key, int):
            here = headers[key] if key < len(headers) else here
            continue
        as_key = re.compile(rf"[^#]*?(?<![\w-]){re.escape(key)}[\"']?\s*(=|\.|\]+\s*(#|$))")
        found = (n for n in range(here, len(lines)) if as_key.match(lines[n][:500]))
        here = next(found, here)
    return here + 1


def _syntax_problem(message: str, lines: list[str]) -> str:
    problem, _, where = message.rpartition(" (at ")
    line = int(next(iter(re.findall(r"\d+", where)), "\n".join(lines).rstrip().count("\n") + 1))
    shown = lines[line - 1].strip(" \t\r")[:80]
    if not shown.replace("\t", "").isprintable():
        problem, shown = "this line holds an invisible character", ascii(shown)
    elif problem == "Cannot overwrite a value":
        problem = "this key is given twice; does a line [[rule]] belong above it?"
    elif problem == "Invalid value" or ".." in shown:
        problem = 'invalid value; text needs "straight quotes", and true is in lower case'
    return f"{line}: {problem}: {shown}"


def to_toml(declared: Arithmetic) -> str:
    top: dict[str, Any] = {"version": VERSION, "name": declared.name, "about": declared.about}
    top |= {"base": declared.base and declared.base.name, "allow": list(declared.allow)}
    lines = [f"{key} = {_inline(value)}" for key, value in top.items() if value]
    for rule in declared.rules:
        lines += ["", "[[rule]]"]
        for key, value in rule.table().items():
            own = value.items() if key in ("round", "accuracy") else [("", value)]
            lines += [f"{key}{'.' * bool(inner)}{inner} = {_inline(v)}" for inner, v in own]
    return "\n".join([*lines, ""])


def _inline(value: Any) -> str:
    import tomlkit  # slow to import, and only writing needs it

    if not isinstance(value, dict):
        return str(tomlkit.item(value).as_string())
    return f"{{ {', '.join(f'{key} = {_inline(v)}' for key, v in value.items())} }}"


def write(declared: Arithmetic, path: str | os.PathLike[str]) -> None:
    with atomic_write(Path(path)) as stream:
        stream.write(to_toml(declared).encode())
