"""Every op and scheme, by name."""

from collections.abc import Iterable
from functools import cache

from opgauge.catalog.sources import installed
from opgauge.catalog.types import Op, Scheme
from opgauge.discovery import declared
from opgauge.errors import UsageError
from opgauge.package.codecs import formats_by_scheme


@cache
def own_ops() -> tuple[Op, ...]:
    return tuple(declared("opgauge.catalog.operators", "OPS"))


@cache
def own_schemes() -> tuple[Scheme, ...]:
    """The many that store a weight format come last."""
    found = declared("opgauge.catalog.quantizers", "SCHEMES")
    return tuple(sorted(found, key=lambda scheme: scheme.name in formats_by_scheme()))


def with_schemes(added: Iterable[Scheme]) -> dict[str, Scheme]:
    found = {scheme.name: scheme for scheme in own_schemes()}
    for scheme in added:
        if found.setdefault(scheme.name, scheme) is not scheme:
            raise UsageError(f"there is already a scheme called {scheme.name}")
    return found


def ops() -> dict[str, Op]:
    """The built-in ops, and those of installed packages."""
    found = {op.name: op for op in own_ops()}
    return found | {op.name: op for op in installed().ops if op.name not in found}


def schemes() -> dict[str, Scheme]:
    """The built-in schemes, and those of installed packages."""
    return with_schemes(installed().schemes)
