"""ExecuTorch's runtime, with the XNNPACK delegate or with the kernels of its wheel alone.

Only lowering needs torch, so a worker whose programs are in the cache starts in a moment.
"""

import contextlib
import ctypes
import gc
import os
import re
from collections.abc import Iterator, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

os.environ["EXECUTORCH_PYBINDINGS_TENSOR_OUTPUT"] = "executorch"  # read when the library loads

from functools import partial

import numpy as np
from executorch.runtime import Runtime

from opgauge.engines.executorch.cache import Lowered, ProgramCache, fetch, versions
from opgauge.engines.executorch.screen import screen
from opgauge.engines.helpers.options import flag
from opgauge.engines.protocol import Kernel
from opgauge.errors import Unsupported, UsageError, one_line
from opgauge.package import Method
from opgauge.package.dtypes import BF16, Array
from opgauge.pool import run_in_pool
from opgauge.resources import pool_size

_SHARED_BYTES, _BYTES_PER_FORK = 1 << 30, 500 << 20
_WORTH_A_FORK = 5  # methods. A fork starts with cold caches, which costs about one more.
# How a kernel says that it wasn't built for a dtype. Any other refusal is an error.
_NO_SUCH_DTYPE = re.compile(r"Unhandled (?:\w+ )?dtype \w+(?: for [\w.:]+)?")


class _Program:
    def __init__(self, method: Method, lowered: Lowered) -> None:
        self.note = lowered.note
        self._program = Runtime.get().load_program(lowered.program)
        self._method = self._program.load_method("forward")
        specs = [method.graph.specs[name] for name in method.graph.inputs]
        if any(s.dtype == BF16 and not all(isinstance(n, int) for n in s.shape) for s in specs):
            raise Unsupported("bf16 inputs of a dynamic shape")

    def __call__(self, *inputs: Array) -> list[Array]:
        try:
            # The buffer protocol has no bf16, so the bindings take that as bytes.
            results = self._method.execute([x.tobytes() if x.dtype == BF16 else x for x in inputs])
        except RuntimeError as error:
            if refusal := _NO_SUCH_DTYPE.search(str(error)):
                raise Unsupported(refusal[0]) from error
            raise
        return list(map(_array, results))


def _array(result: Any) -> Array:
    array = np.asarray(result)
    return array.view(BF16) if result.dtype == "bfloat16" else array


class _ExecuTorchEngine:
    def __init__(self, xnnpack: bool, bf16: bool, jobs: str) -> None:
        if not re.fullmatch(r"([1-9]\d{0,3})?", jobs):
            raise UsageError(f"jobs must be a positive number, not {jobs!r}")
        self._xnnpack, self._bf16 = xnnpack, bf16
        self._jobs = int(jobs or pool_size(_SHARED_BYTES, _BYTES_PER_FORK))
        self._cache = ProgramCache({"xnnpack": xnnpack, "bf16": bf16})
        self._troubles: dict[Path, str] = {}  # lowerings that crashed, which a later run retries
        for library in (resources.files("executorch") / "lib").iterdir():
            if re.search(r"kernels_quantized\.(so|dylib|dll)$", library.name):
                ctypes.CDLL(str(library))  # registers them with the runtime
        self._operators = Runtime.get().operator_registry.operator_names

    def describe(self) -> dict[str, str]:
        return versions()

    def prepare(self, methods: Sequence[Method]) -> Iterator[None]:
        missing: dict[Path, Method] = {}
        for method in methods:
            with contextlib.suppress(Unsupported):
                screen(method, self._xnnpack, self._bf16)
                if not (entry := self._cache.entry(method)).exists():
                    missing[entry] = method
        yield from self._lower(missing)

    def load(self, method: Method) -> Kernel:
        screen(method, self._xnnpack, self._bf16)
        entry = self._cache.entry(method)
        if (lowered := fetch(entry)) is None and entry not in self._troubles:
            list(self._lower({entry: method}))
            lowered = fetch(entry)
        if lowered is None:
            raise RuntimeError(f"lowering failed: {self._troubles.get(entry, 'its file is gone')}")
        if lowered.declined is not None:
            raise Unsupported(lowered.declined)
        if absent := sorted(set(lowered.operators) - self._operators):
            raise Unsupported(f"the runtime has no kernel for {', '.join(absent)}")
        return _Program(method, lowered)

    def _lower(self, methods: dict[Path, Method]) -> Iterator[None]:
        if not methods:
            return
        gc.disable()  # the imports make a million objects and no garbage
        try:
            from opgauge.engines.executorch.lowering import lower_into_cache, warm_up

            warm_up(self._xnnpack)
        finally:
            gc.enable()
        entries = list(methods)
        work = partial(lower_into_cache, methods, self._xnnpack, self._bf16)
        if len(entries) < _WORTH_A_FORK:
            for entry in entries:
                try:
                    work(entry, None)
                except Exception as error:
                    self._troubles[entry] = one_line(error)
                yield
            return
        for ended in run_in_pool(work, entries, self._jobs, fork=True):
            if ended.trouble is not None:
                self._troubles[entries[ended.number]] = ended.trouble
            yield


class PortableEngine(_ExecuTorchEngine):
    """`jobs` is the number of methods lowered at once."""

    def __init__(self, jobs: str = "") -> None:
        super().__init__(xnnpack=False, bf16=False, jobs=jobs)


class XnnpackEngine(_ExecuTorchEngine):
    """`bf16=true` sets the partitioner's `enable_bf16`. `jobs` is as for the portable engine."""

    def __init__(self, bf16: str = "false", jobs: str = "") -> None:
        super().__init__(xnnpack=True, bf16=flag("bf16", bf16), jobs=jobs)

    def describe(self) -> dict[str, str]:
        return super().describe() | {"bf16": str(self._bf16).lower()}
