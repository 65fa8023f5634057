"""Lists all that users may rely on, one fact a line, so that two versions can be compared as sets.

    python -m tests.support.interface > tests/data/release-VERSION/interface.txt

Run at a release, this makes the list that `tests/test_stability.py` holds later versions to.
"""

import argparse
import dataclasses
import enum
import importlib
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

import opgauge
from opgauge import catalog, pytest_plugin
from opgauge.cli import arguments
from opgauge.engines import engines
from opgauge.exporting import cmake_dir, include_dir
from opgauge.package import Package
from opgauge.pytest_plugin.check import _KEYWORDS

MODULES = ("", ".package", ".catalog", ".engines", ".lowering", ".record", ".vulkan")
REQUIRES = " requires "
_SAMPLE = Path(__file__).parents[1] / "data/format1_8da4w.ptn"
_PROTOCOLS = {"__call__", "__enter__", "__getitem__", "__iter__", "__len__"}


def facts() -> list[str]:
    return sorted({*_python(), *_command_line(), *_pytest(), *_registries(), *_c_and_cmake()})


def _python() -> Iterator[str]:
    for module in (importlib.import_module(f"opgauge{suffix}") for suffix in MODULES):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            yield path
            if inspect.isclass(value) and _is_ours(value):
                yield from _members(path, value)
            elif inspect.isroutine(value):
                yield from _parameters(path, value)
    # A class doesn't show the attributes that its `__init__` sets.
    yield from (f"opgauge.package.Package.{n}" for n in vars(Package(_SAMPLE)) if n[0] != "_")


def _is_ours(value: Any) -> bool:
    return getattr(value, "__module__", "").startswith("opgauge")


def _is_method(member: Any) -> bool:
    return inspect.isfunction(member) or inspect.ismethod(member)


def _members(path: str, cls: type) -> Iterator[str]:
    if issubclass(cls, enum.Enum):
        yield from (f"{path}.{member.name} = {member.value!r}" for member in cls)
        return
    if issubclass(cls, Exception):
        yield from (f"{path} is caught as {base.__name__}" for base in cls.__mro__[1:-2])
    elif not getattr(cls, "_is_protocol", False):
        yield from _parameters(path, cls)
    if dataclasses.is_dataclass(cls):
        yield from (f"{path}.{f.name}" for f in dataclasses.fields(cls) if f.name[0] != "_")
    for name in {name for base in filter(_is_ours, cls.__mro__) for name in vars(base)}:
        if not name.startswith("_") or name in _PROTOCOLS:
            yield f"{path}.{name}"
            if not name.startswith("_") and _is_method(member := getattr(cls, name)):
                yield from _parameters(f"{path}.{name}", member)


def _parameters(path: str, function: Any) -> Iterator[str]:
    for position, (name, p) in enumerate(inspect.signature(function).parameters.items()):
        if name == "self" or name.startswith("_"):
            continue
        if p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD):
            yield f"{path} takes any {p.kind.description} arguments"
            continue
        if p.kind is not p.KEYWORD_ONLY:
            yield f"{path} takes {name} at position {position}"
        if p.kind is not p.POSITIONAL_ONLY:
            yield f"{path} takes {name} by name"
        yield f"{path}{REQUIRES}{name}" if p.default is p.empty else f"{path} may omit {name}"


def _command_line() -> Iterator[str]:
    with patch.object(argparse.ArgumentParser, "parse_args", lambda parser, words: parser):
        yield from _options("$ opgauge", arguments.parse([]))
    yield from (f"$ opgauge list {what}" for what in arguments.LISTABLE)


def _options(command: str, parser: Any) -> Iterator[str]:
    yield command
    for action in parser._actions:
        if isinstance(action.choices, dict):
            for name, subparser in action.choices.items():
                yield from _options(f"{command} {name}", subparser)
            continue
        for flag in action.option_strings:
            yield f"{command} {flag}"
            yield from [f"{command}{REQUIRES}{flag}"] * action.required
        spelled = " ".join([command, *action.option_strings[:1]])
        yield from (f"{spelled} {choice}" for choice in action.choices or ())


def _pytest() -> Iterator[str]:
    yield from (f"pytest.mark.opgauge takes {keyword}" for keyword in _KEYWORDS)
    yield from (f"fixture {name}" for name in vars(pytest_plugin) if name.startswith("opgauge_"))


def _registries() -> Iterator[str]:
    for name, cause in opgauge.causes().items():
        yield f"cause {name} is a {cause.kind}"
        yield from (f"a cause has {a}" for a in ("id", "meaning", "fix") if hasattr(cause, a))
    yield from (f"op {name}" for name in catalog.ops())
    yield from (f"scheme {name}" for name in catalog.schemes())
    yield from (f"engine {name}" for name in engines())


def _c_and_cmake() -> Iterator[str]:
    for header in include_dir().glob("*.h"):
        code = re.sub(r"/\*.*?\*/", "", header.read_text(), flags=re.DOTALL)
        # Names with two underscores are internal.
        yield from (f"C {name}" for name in re.findall(r"\b(?:og|OG)_(?!_)\w+", code))
    module = (cmake_dir() / "opgaugeConfig.cmake").read_text()
    functions = r"function\((opgauge_\w+).*?cmake_parse_arguments\(PARSE_ARGV(.*?)\)"
    for function, keywords in re.findall(functions, module, flags=re.DOTALL):
        yield from (f"CMake {function} takes {word}" for word in re.findall("[A-Z_]+", keywords))


if __name__ == "__main__":
    print(*facts(), sep="\n")
