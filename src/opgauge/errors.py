"""The errors opgauge raises on purpose. The command line shows each as one line."""

import difflib
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

_NOT_IN_LIGHT = ("torch", "torchao", "wgpu")


class OpgaugeError(Exception):
    """The base of every error that opgauge raises."""


class UsageError(OpgaugeError, ValueError):
    """An argument, option or name that can't be used."""


class PackageError(OpgaugeError, ValueError):
    """A file that is missing, damaged or not what it should be."""

    def __init__(self, message: str, path: Path | None = None) -> None:
        super().__init__(message)
        self.path = path


class MissingDependencyError(OpgaugeError, RuntimeError):
    """A Python extra or a system driver that isn't installed."""


class Unsupported(OpgaugeError):
    """Raised by an engine to decline a method. The message is the reason."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with what had been found until then: a report, for one."""

    def __init__(self, so_far: Any) -> None:
        super().__init__()
        self.so_far = so_far


def unknown_name(kind: str, name: str, known: Iterable[str]) -> UsageError:
    """The error for a name that isn't one of `known`, with the nearest that is."""
    choices = list(known)
    nearest = difflib.get_close_matches(name.lower(), choices, n=1, cutoff=0.5)
    if nearest:
        return UsageError(f"unknown {kind} {name!r}; did you mean {nearest[0]!r}?")
    return UsageError(f"unknown {kind} {name!r}; choose from {', '.join(choices) or 'nothing'}")


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Raise with the install command unless `modules` can be found. Imports none of them."""
    for module in modules:
        try:
            found = find_spec(module) is not None
        except (ImportError, ValueError):
            found = False
        if not found:
            raise MissingDependencyError(
                f"{purpose} needs {module}; in opgauge's checkout, run: pip install '.[{extra}]'"
            )


def left_out(error: BaseException) -> MissingDependencyError | None:
    """What to raise instead, if `error` comes of importing what the light install leaves out."""
    module = (error.name or "").partition(".")[0] if isinstance(error, ModuleNotFoundError) else ""
    is_absent = module in _NOT_IN_LIGHT and find_spec(module) is None
    return _needs_full_install("this", module) if is_absent else None


def require_full_install(purpose: str, *modules: str) -> None:
    """Raise unless `modules` can be found. Imports none of them."""
    for module in modules:
        if find_spec(module) is None:
            raise _needs_full_install(purpose, module)


def _needs_full_install(purpose: str, module: str) -> MissingDependencyError:
    return MissingDependencyError(
        f"{purpose} needs {module}, which the light install leaves out; "
        "in opgauge's checkout, run: pip install ."
    )


def one_line(error: BaseException, limit: int = 300) -> str:
    """An exception as a single line, with its type unless it is one of ours."""
    error = left_out(error) or error
    text = " ".join(str(error).split())
    if not isinstance(error, OpgaugeError):
        text = f"{type(error).__name__}: {text}".rstrip(": ")
    return text if len(text) <= limit else text[: limit - 3] + "..."
