"""Finding code: what the files of a folder declare, and what a user names."""

import gc
import importlib
import importlib.util
import pkgutil
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from opgauge.errors import UsageError, unknown_name


def import_all(package: str) -> list[ModuleType]:
    """Every module in `package`, by file name. Importing one runs its decorators."""
    found = pkgutil.iter_modules(importlib.import_module(package).__path__)
    return [importlib.import_module(f"{package}.{name}") for _, name, _ in found]


def declared(package: str, attribute: str) -> list[Any]:
    """The items of the list `attribute` of every module in `package` that has it, by file name."""
    return [item for module in import_all(package) for item in getattr(module, attribute, ())]


def named(target: str) -> Any:
    """The object `FILE.py:NAME` or `MODULE:NAME`. This runs the user's code."""
    source, _, attribute = target.rpartition(":")
    module = _file(source) if source.endswith(".py") else importlib.import_module(source)
    if not hasattr(module, attribute):
        public = [key for key in vars(module) if not key.startswith("_")]
        raise unknown_name(f"name in {source},", attribute, public)
    return getattr(module, attribute)


def _file(source: str) -> ModuleType:
    path = Path(source).resolve()
    name = f"_opgauge_{zlib.crc32(bytes(path)):08x}"
    spec = importlib.util.spec_from_file_location(name, path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise UsageError(f"there is no file {source}")
    sys.path.append(str(path.parent))  # for the files beside it
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@contextmanager
def importing() -> Iterator[None]:
    """Importing makes many objects and no garbage, so the collector need never look at them."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
