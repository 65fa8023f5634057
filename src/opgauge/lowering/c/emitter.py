"""A lowered program as C99 source: one function, its constants, and one arena."""

import math
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule

from opgauge.errors import UsageError, one_line
from opgauge.files import atomic_write
from opgauge.lowering.c.arena import Lifetime, plan_arena
from opgauge.lowering.c.listing import Buffer, KernelCall, View
from opgauge.lowering.c.literals import C_TYPES, literal
from opgauge.lowering.c.translation import translate
from opgauge.lowering.errors import LoweringError

LIBRARY = Path(__file__).parent / "library"
_INCLUDE_INT16 = '#include "opgauge_int16.h"'


class Parameter(NamedTuple):
    """An input or an output: a dense array, in the order of PyTorch's contiguous tensors."""

    name: str
    dtype: torch.dtype
    shape: tuple[int, ...]

    @property
    def elements(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class CProgram:
    """What `emit_c` makes. The function is `<name>_run`, and takes the inputs, then the outputs."""

    name: str
    inputs: tuple[Parameter, ...]
    outputs: tuple[Parameter, ...]
    arena_bytes: int  # all the RAM that it keeps
    constant_bytes: int  # weights, biases, multipliers and tables
    header: str = field(repr=False)
    source: str = field(repr=False)

    def write(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write `<name>.h`, `<name>.c` and the kernel library into `folder`."""
        files = {f"{self.name}.h": self.header, f"{self.name}.c": self.source}
        files |= {path.name: path.read_text() for path in library_of([self])}
        try:
            Path(folder).mkdir(parents=True, exist_ok=True)
            for name, text in files.items():
                with atomic_write(Path(folder, name)) as stream:
                    stream.write(text.encode())
        except OSError as error:
            raise UsageError(f"can't write to {folder}: {one_line(error)}") from error
        return [Path(folder, name) for name in files]


def library_of(programs: Sequence[CProgram]) -> list[Path]:
    """The files of the kernel library. Those for int16 are left out unless a program needs them."""
    has_int16 = any(_INCLUDE_INT16 in program.source for program in programs)
    return [
        path for path in sorted(LIBRARY.glob("*.[ch]")) if has_int16 or "int16" not in path.stem
    ]


def emit_c(lowered: GraphModule | ExportedProgram, name: str = "model") -> CProgram:
    """C99 for a lowered int8 or W8A32 program of fixed shapes.

    Raises `LoweringError`, which names the node, for an op that has no C kernel.

    Between its layers, a W8A32 program may have these float ops:

    - `relu`, `relu6`, `hardtanh`, `clamp`, `leaky_relu`, `prelu`, `tanh`, `sigmoid`, `silu`,
      `gelu`, `hardsigmoid`, `hardswish`, `softmax` and `log_softmax`;
    - `add`, `sub`, `mul`, `div`, `mean`, `abs`, `exp`, `sqrt`, `rsqrt` and the logarithms;
    - `layer_norm` and `batch_norm`, whose parameters stay float32;
    - max and average pooling in one or two dimensions, and adaptive averages to a size that divides
      the input's;
    - views, permutes, slices, splits, `cat`, `stack` and `pad`.

    In the arena, tensors that are never alive together share memory. Tables, clamps and softmax
    work in place, and most views cost nothing. Programs in one folder share the kernel library, in
    which no function takes more than 256 bytes of stack.
    """
    if not re.fullmatch(r"(?!og_|opgauge_)[a-z]\w*", str(name), re.ASCII | re.IGNORECASE):
        raise UsageError(f"name must be a C identifier without og_ or opgauge_ first, not {name!r}")
    if isinstance(lowered, ExportedProgram):
        lowered = lowered.module(check_guards=False)
    if not isinstance(lowered, GraphModule):
        raise UsageError(f"expected a lowered program, not a {type(lowered).__name__}")
    listing, input_views, output_views = translate(lowered, name)
    inputs, outputs = _parameters(input_views), _parameters(output_views)
    offsets, arena_bytes = _place(listing.calls)

    declarations = [f"const {C_TYPES[p.dtype]} *{p.name}" for p in inputs]
    declarations += [f"{C_TYPES[p.dtype]} *{p.name}" for p in outputs]
    signature = f"void {name}_run({', '.join(declarations)})"
    used = {view.buffer.address for call in listing.calls for view in _views(call)}
    body = [f"(void){p.name};" for p in inputs if p.name not in used]
    cell = _arena_dtype(offsets)
    body += [_statement(call, name, offsets, cell) for call in listing.calls]
    arena = f"static {C_TYPES[cell]} {name}_arena[{name.upper()}_ARENA_BYTES / {cell.itemsize}];"
    has_int16 = any(call.kernel.startswith("og_int16_") for call in listing.calls)
    parts = [
        f'/* Emitted by opgauge. */\n#include "{name}.h"',
        "#include <math.h>",
        _INCLUDE_INT16 if has_int16 else '#include "opgauge_kernels.h"',
        "\n".join(listing.definitions),
        *([arena] if arena_bytes else []),
        "\n".join([signature, "{", *(f"    {line}" for line in body), "}\n"]),
    ]
    header = _header(name, signature, inputs + outputs, arena_bytes)
    source = "\n\n".join(parts)
    return CProgram(name, inputs, outputs, arena_bytes, listing.constant_bytes, header, source)


def _parameters(views: list[View]) -> tuple[Parameter, ...]:
    return tuple(
        Parameter(str(view.buffer.address), view.buffer.dtype, tuple(view.layout.shape))
        for view in views
    )


def _header(name: str, signature: str, parameters: tuple[Parameter, ...], arena_bytes: int) -> str:
    prefix = name.upper()
    counts = "".join(
        f"#define {prefix}_{p.name.upper()}_COUNT {p.elements} /* {list(p.shape)} */\n"
        for p in parameters
    )
    return f"""\
/* Emitted by opgauge. */
#ifndef {prefix}_H
#define {prefix}_H

#include <stdint.h>

{counts}#define {prefix}_ARENA_BYTES {arena_bytes}

#ifdef __cplusplus
extern "C"
#endif
/* The arrays must not overlap. Calls share one static arena, so make one at a time. */
{signature};

#endif
"""


def _views(call: KernelCall) -> list[View]:
    return [argument for argument in call.arguments if isinstance(argument, View)]


def _place(calls: list[KernelCall]) -> tuple[dict[Buffer, int], int]:
    """The offset in the arena of each buffer that has no address of its own."""
    lives: dict[Buffer, Lifetime] = {}
    for step, call in enumerate(calls):
        for buffer in (view.buffer for view in _views(call) if view.buffer.address is None):
            first = lives[buffer].first if buffer in lives else step
            lives[buffer] = Lifetime(buffer.count * buffer.dtype.itemsize, first, step)

    homes = {buffer: buffer for buffer in lives}
    for step, call in enumerate(calls):
        x, y = _views(call)[-2:]
        if call.in_place and x.is_whole and x.buffer in homes and y.buffer in homes:
            home = homes[x.buffer]
            if lives[home].last == step:
                homes[y.buffer] = home
                lives[home] = lives[home]._replace(last=lives.pop(y.buffer).last)
    offsets, size = plan_arena(lives)
    return {buffer: offsets[home] for buffer, home in homes.items()}, size


def _arena_dtype(buffers: Iterable[Buffer]) -> torch.dtype:
    """C lets any array be read as bytes, but as no other type than its own."""
    wide = {buffer.dtype for buffer in buffers} - {torch.int8}
    if len(wide) > 1:
        raise LoweringError("a C program can't compute both on floats and on int16 codes")
    return wide.pop() if wide else torch.float32


def _statement(call: KernelCall, name: str, offsets: dict[Buffer, int], cell: torch.dtype) -> str:
    def pointer(view: View) -> str:
        buffer, offset = view.buffer, int(view.layout.storage_offset())
        base = buffer.address
        if base is None:
            base = ("" if buffer.dtype == cell else "(int8_t *)") + f"{name}_arena"
            offset += offsets[buffer] // buffer.dtype.itemsize
        return f"{base} + {offset}" if offset else base

    arguments = (pointer(a) if isinstance(a, View) else literal(a) for a in call.arguments)
    return f"{call.kernel}({', '.join(arguments)});"
