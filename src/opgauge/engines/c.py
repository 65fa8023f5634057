"""int8 and W8A32 methods as C: emitted, compiled once a package, and run on the host."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

from opgauge.engines import int8, w8a32
from opgauge.engines.helpers.options import flag
from opgauge.engines.protocol import Kernel
from opgauge.errors import Unsupported
from opgauge.lowering.c.builds import Build, HostBuild
from opgauge.lowering.c.emitter import CProgram, emit_c
from opgauge.lowering.c.toolchains import host_toolchain, version
from opgauge.package import Method
from opgauge.package.dtypes import Array


@dataclass(frozen=True)
class _Compiled:
    method: Method
    build: Build
    program: CProgram
    note: str

    def __call__(self, *inputs: Array) -> list[Array]:
        return self.build.run(self.program, *inputs)


def _emit(method: Method, number: int) -> CProgram:
    """A method's own name is untrusted, and stays out of the source."""
    module = int8.lowered(method) if int8.is_static_int8(method) else w8a32.fused(method)
    return emit_c(module, f"method{number}")


class CompiledEngine:
    """What the host and the Cortex-M have in common."""

    def __init__(self) -> None:
        self._prepared: dict[str, _Compiled] = {}

    def _build(self, programs: Sequence[CProgram]) -> tuple[Build, list[str]]:
        """The build, and a note on each program's size."""
        raise NotImplementedError

    def prepare(self, methods: Sequence[Method]) -> None:
        """What fails here is left to `load`, which tries a method alone and says why."""
        self._prepared.clear()
        emitted = []
        for number, method in enumerate(methods):
            with contextlib.suppress(Exception):
                emitted.append((method, _emit(method, number)))
        if emitted:
            with contextlib.suppress(Unsupported):  # together they don't fit the board
                build, notes = self._build([program for _, program in emitted])
                for (method, program), note in zip(emitted, notes, strict=True):
                    self._prepared[method.name] = _Compiled(method, build, program, note)

    def load(self, method: Method) -> Kernel:
        prepared = self._prepared.get(method.name)
        # Packages share the names of their methods, and those of one package share their data.
        if prepared and prepared.method.data is method.data and prepared.method == method:
            return prepared
        program = _emit(method, 0)
        build, (note,) = self._build([program])
        return _Compiled(method, build, program, note)


class CEngine(CompiledEngine):
    """`sanitize=true` builds with the address and undefined-behaviour sanitizers."""

    def __init__(self, sanitize: str = "false") -> None:
        super().__init__()
        self._sanitize = flag("sanitize", sanitize)
        self._compiler = host_toolchain().compiler[0]

    def describe(self) -> dict[str, str]:
        sanitizers = "address, undefined" if self._sanitize else "none"
        return {"compiler": version(self._compiler), "sanitizers": sanitizers}

    def _build(self, programs: Sequence[CProgram]) -> tuple[Build, list[str]]:
        notes = [f"constants {p.constant_bytes:,} B, arena {p.arena_bytes:,} B" for p in programs]
        return HostBuild(*programs, sanitize=self._sanitize), notes
