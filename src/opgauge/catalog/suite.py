"""The models of ExecuTorch's backend test suite, as cases. Listing its modules needs no torch.

Each operator module becomes an op, with the cases `suite_<test>_<n>`. One that is named like an op
of the catalog adds to that op. `avgpool2d`, `maxpool2d` and `convtranspose2d` are spelled otherwise
than the catalog's, and so are ops of their own.

A model is recorded in every dtype that eager PyTorch runs it in. Some don't run at all, and some
tests skip themselves. Those are listed with their reasons in `Recording.skipped` and in the
package's `opgauge.json`.
"""

import importlib
import inspect
import sys
import warnings
import zlib
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from opgauge.catalog.types import SUITE_PREFIX, Case
from opgauge.errors import one_line

_PACKAGE = "executorch.backends.test.suite"


class Collected(NamedTuple):
    cases: list[Case]
    skipped: dict[str, str]  # by case name, the reason


@cache
def _folder() -> Path | None:
    spec = find_spec("executorch")
    roots = (spec.submodule_search_locations or ()) if spec else ()
    folders = (Path(root, *_PACKAGE.split(".")[1:]) for root in roots)
    return next((folder for folder in folders if folder.is_dir()), None)


def modules() -> list[str]:
    """The name of each operator module, without its `test_`. Empty without ExecuTorch."""
    files = folder.glob("operators/test_*.py") if (folder := _folder()) else ()
    return sorted(file.stem.removeprefix("test_") for file in files)


def _import(op: str) -> ModuleType:
    """The suite's package imports every backend, for seconds. Its tests only name `TestFlow`."""
    stand_ins = {name: ModuleType(name) for name in (_PACKAGE, f"{_PACKAGE}.flow")}
    stand_ins[_PACKAGE].__path__ = [str(_folder())]
    vars(stand_ins[f"{_PACKAGE}.flow"])["TestFlow"] = object
    added = [name for name, new in stand_ins.items() if sys.modules.setdefault(name, new) is new]
    try:
        return importlib.import_module(f"{_PACKAGE}.operators.test_{op}")
    finally:
        for name in added:
            del sys.modules[name]


def _models(name: str, test: Callable[..., None]) -> list[tuple[Any, tuple[Any, ...]]]:
    """The models and inputs that a test asks its runner to lower."""
    import torch

    from opgauge.catalog.foreign import seeded

    models = []
    runner = SimpleNamespace(
        _flow=SimpleNamespace(quantize=False),
        lower_and_run_model=lambda model, inputs, **options: models.append((model, tuple(inputs))),
    )
    with seeded(zlib.crc32(name.encode())), warnings.catch_warnings(action="ignore"):
        test(runner, *([torch.float32] if "dtype" in inspect.signature(test).parameters else []))
    return models


def _case(name: str, model: Any, inputs: tuple[Any, ...]) -> Case:
    from torch.utils._pytree import tree_leaves

    from opgauge.catalog.foreign import adopt

    tensors = [*model.parameters(), *tree_leaves(inputs)]
    floats = any(str(getattr(x, "dtype", "")).startswith("torch.float") for x in tensors)
    # A model of integers alone would be the same method in every dtype.
    return adopt(Case.of(name, model, inputs, dtypes=None if floats else ("f32",)))


@cache
def collect(op: str) -> Collected:
    from unittest import SkipTest

    found = Collected([], {})
    try:
        tests = inspect.getmembers(_import(op), inspect.isfunction)
    except Exception as error:
        return Collected([], {f"{SUITE_PREFIX}*": f"its module fails: {one_line(error)}"})
    for name, test in ((name, test) for name, test in tests if name.startswith("test_")):
        stem = SUITE_PREFIX + name.removeprefix("test_").removeprefix(f"{op}_")
        try:
            models = _models(name, test)
        except SkipTest as skip:
            found.skipped[stem] = f"the test skips itself: {skip}"
            continue
        except Exception as error:
            found.skipped[stem] = f"the test fails: {one_line(error)}"
            continue
        for number, (model, inputs) in enumerate(models):
            try:
                found.cases.append(_case(f"{stem}_{number}", model, inputs))
            except Exception as error:
                found.skipped[f"{stem}_{number}"] = f"fails in eager PyTorch: {one_line(error)}"
    return found
