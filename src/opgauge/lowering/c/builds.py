"""Compiling emitted programs into one image, and running them in it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from opgauge.errors import UsageError
from opgauge.lowering.c.emitter import CProgram, Parameter, library_of
from opgauge.lowering.c.process import RunnerProcess
from opgauge.lowering.c.runner_table import runner_table
from opgauge.lowering.c.toolchains import (
    RUNNER,
    Toolchain,
    compiled,
    cortex_m_toolchain,
    execute,
    host_toolchain,
)
from opgauge.package.dtypes import Array, describe
from opgauge.scratch import scratch_folder
from opgauge.torch_bridge import numpy_dtype, to_numpy


class Footprint(NamedTuple):
    """A program linked by itself, with the kernels and library functions that it calls."""

    flash: int  # bytes of code and constants
    ram: int  # bytes of static data: all but the stack, and the caller's inputs and outputs

    def __str__(self) -> str:
        return f"flash {self.flash:,} B, RAM {self.ram:,} B"


class Build:
    """One process serves every call. It starts at the first, and again after a crash."""

    def __init__(self, toolchain: Toolchain, programs: Sequence[CProgram]) -> None:
        if not programs or not all(isinstance(program, CProgram) for program in programs):
            raise UsageError("a build takes one or more programs from emit_c")
        if len({program.name.upper() for program in programs}) != len(programs):
            raise UsageError("the programs of a build need different names")
        self._toolchain, self._programs = toolchain, list(programs)
        self._process: RunnerProcess | None = None
        sources = [*library_of(programs), RUNNER / "runner.c", *toolchain.startup]
        objects = {f"{s.stem}.o": compiled(toolchain, s) for s in sources if s.suffix == ".c"}
        with scratch_folder() as folder:
            (folder / "programs").mkdir()
            for program in programs:
                (folder / "programs" / f"{program.name}.h").write_text(program.header)
                (folder / "programs" / f"{program.name}.c").write_text(program.source)
            for file, content in objects.items():
                (folder / file).write_bytes(content)
            (folder / "table.c").write_text(runner_table(programs))
            execute([*toolchain.compiler, "-c", "table.c"], folder)
            toolchain.link(folder, "-o", "image", "table.o", *objects)
            self._image = (folder / "image").read_bytes()
            self._inspect(folder, ["table.o", *(o for o in objects if o.startswith("opgauge_"))])

    def _inspect(self, folder: Path, objects: Sequence[str]) -> None:
        """Called while the objects of the programs and their kernels still exist."""

    def _number(self, program: CProgram) -> int:
        if program not in self._programs:
            raise UsageError("the first argument must be one of this build's programs")
        return self._programs.index(program)

    def run(self, program: CProgram, *inputs: Array | torch.Tensor) -> list[Array]:
        """The outputs of one call, as NumPy arrays."""
        request = np.uint32(self._number(program)).tobytes()
        if len(inputs) != len(program.inputs):
            raise UsageError(
                f"{program.name} takes {len(program.inputs)} inputs, not {len(inputs)}"
            )
        request += b"".join(map(_bytes_of, program.inputs, inputs))
        if self._process is None or not self._process.stop.alive:
            self._process = RunnerProcess(self._toolchain.launcher, self._image)
        sizes = [output.elements * output.dtype.itemsize for output in program.outputs]
        reply = np.frombuffer(self._process.exchange(request, sum(sizes)), np.uint8)
        parts = np.split(reply, np.cumsum(sizes[:-1], dtype=int))
        return [
            part.copy().view(numpy_dtype(output.dtype)).reshape(output.shape)
            for output, part in zip(program.outputs, parts, strict=True)
        ]

    def close(self) -> None:
        if self._process is not None:
            self._process.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _bytes_of(parameter: Parameter, given: Any) -> bytes:
    array = to_numpy(given) if isinstance(given, torch.Tensor) else np.asarray(given)
    wanted = numpy_dtype(parameter.dtype), parameter.shape
    if (array.dtype, array.shape) != wanted:
        found = describe(array.dtype, array.shape)
        raise UsageError(f"{parameter.name} must be {describe(*wanted)}, not {found}")
    return array.tobytes()


class HostBuild(Build):
    """Programs compiled with $CC or `cc`, if `sanitize` under ASan and UBSan."""

    def __init__(self, *programs: CProgram, sanitize: bool = False) -> None:
        super().__init__(host_toolchain(sanitize), programs)


class CortexMBuild(Build):
    """Programs compiled with arm-none-eabi-gcc for a Cortex-M4F, and run under QEMU.

    The board is `mps2-an386`, with 4 MiB of flash and 16 MiB of RAM. An image that doesn't fit
    raises `LoweringError`. A missing tool raises `MissingDependencyError`, which names its package.
    A compiler's failure or a processor's fault raises `TargetError`.
    """

    def __init__(self, *programs: CProgram) -> None:
        super().__init__(cortex_m_toolchain(), programs)

    def _inspect(self, folder: Path, objects: Sequence[str]) -> None:
        images = [f"{program.name}.elf" for program in self._programs]
        for program, image in zip(self._programs, images, strict=True):
            self._toolchain.link(folder, f"-Wl,--entry={program.name}_run", "-o", image, *objects)
        size_tool = self._toolchain.compiler[0].removesuffix("gcc") + "size"
        self._footprints = []
        for line in execute([size_tool, *images], folder).splitlines()[1:]:
            text, data, zeroed = map(int, line.split()[:3])
            self._footprints.append(Footprint(text + data, data + zeroed))

    def footprint(self, program: CProgram) -> Footprint:
        return self._footprints[self._number(program)]
