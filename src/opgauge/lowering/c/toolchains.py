"""The compilers and the emulator: finding them, and calling them."""

import functools
import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from opgauge.errors import MissingDependencyError
from opgauge.lowering.c.emitter import LIBRARY
from opgauge.lowering.errors import LoweringError, TargetError
from opgauge.processes import describe_exit
from opgauge.scratch import scratch_folder

RUNNER = Path(__file__).parent / "runner"

_FLAGS = ("-std=c99", "-O2", f"-I{LIBRARY}", f"-I{RUNNER}")
_SANITIZERS = (
    "-g",
    "-fsanitize=address,undefined,float-cast-overflow",
    "-fno-sanitize-recover=all",
)
_CORTEX_M4 = ("-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16")
_QEMU = (
    *("-M", "mps2-an386", "-nic", "none", "-semihosting"),
    *("-display", "none", "-serial", "null", "-monitor", "none", "-kernel"),
)


@dataclass(frozen=True)
class Toolchain:
    compiler: tuple[str, ...]  # with its flags
    link_flags: tuple[str, ...] = ()
    startup: tuple[Path, ...] = ()
    launcher: tuple[str, ...] = ()  # is given the path of the image

    def link(self, folder: Path, *arguments: str) -> None:
        execute([*self.compiler, *self.link_flags, *arguments, "-lm"], folder)


def execute(command: Sequence[str], folder: Path | None = None) -> str:
    """What a tool prints. Raises with its complaint if it fails."""
    done = subprocess.run(
        command,
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        env={**os.environ, "LC_ALL": "C"},
    )
    if done.returncode == 0:
        return done.stdout
    lines = done.stderr.splitlines()
    if overflow := next((line for line in lines if "overflowed by" in line), None):
        raise LoweringError(f"too large for the board: {overflow.rpartition(': ')[2]}")
    complaints = [line for line in lines if "error" in line or "cannot find" in line] or lines
    reason = f": {complaints[0]}" if complaints else ""
    raise TargetError(f"{Path(command[0]).name} {describe_exit(done.returncode)}{reason}")


def version(tool: str) -> str:
    return execute([tool, "--version"]).partition("\n")[0]


def _find(tool: str, package: str) -> str:
    path = shutil.which(tool)
    if path is None:
        raise MissingDependencyError(f"{tool} is not on the PATH; on Debian, install {package}")
    return os.path.abspath(path)


def host_toolchain(sanitize: bool = False) -> Toolchain:
    """The compiler that $CC names, or `cc`."""
    tool, *flags = shlex.split(os.environ.get("CC", "")) or ["cc"]
    compiler = (_find(tool, "gcc"), *flags, *_FLAGS)
    # Where addresses are randomized widely, a movable image can land in AddressSanitizer's own.
    return Toolchain((*compiler, *_SANITIZERS), ("-no-pie",)) if sanitize else Toolchain(compiler)


def cortex_m_toolchain() -> Toolchain:
    compiler = _find("arm-none-eabi-gcc", "gcc-arm-none-eabi")
    emulator = _find("qemu-system-arm", "qemu-system-arm")
    if not os.path.isabs(execute([compiler, *_CORTEX_M4, "-print-file-name=libc_nano.a"])):
        raise MissingDependencyError(
            "arm-none-eabi-gcc has no newlib; on Debian, install libnewlib-arm-none-eabi"
        )
    sections = ("-ffunction-sections", "-fdata-sections")
    return Toolchain(
        (compiler, *_CORTEX_M4, "--specs=nano.specs", *_FLAGS, *sections),
        ("-nostartfiles", "-Wl,--gc-sections", "-T", str(RUNNER / "mps2_an386.ld")),
        (RUNNER / "startup.c",),
        (emulator, *_QEMU),
    )


@functools.cache
def compiled(toolchain: Toolchain, source: Path) -> bytes:
    """A file of the library or the runner, once a process. In memory, so a kill leaves no file."""
    with scratch_folder() as folder:
        execute([*toolchain.compiler, "-c", str(source), "-o", "object"], Path(folder))
        return Path(folder, "object").read_bytes()
