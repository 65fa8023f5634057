"""A C program in the making: its constants, its kernel calls and the tensors between them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import torch

from opgauge.lowering.c.literals import Code, array_definition, definition


@dataclass(eq=False)
class Buffer:
    dtype: torch.dtype
    count: int
    address: str | None = None  # of a parameter or a constant; the others are in the arena


@dataclass(frozen=True)
class View:
    buffer: Buffer
    layout: torch.Tensor  # on the meta device: a shape, strides and an offset, with no data

    @staticmethod
    def new(dtype: torch.dtype, shape: Sequence[int], address: str | None = None) -> "View":
        layout = torch.empty(tuple(shape), dtype=dtype, device="meta")
        return View(Buffer(dtype, layout.numel(), address), layout)

    @property
    def is_whole(self) -> bool:
        return self.layout.is_contiguous() and self.layout.numel() == self.buffer.count

    def seen_as(self, layout: torch.Tensor) -> "View":
        return replace(self, layout=layout)


Operand: TypeAlias = View | torch.Tensor


@dataclass(frozen=True)
class KernelCall:
    """One statement of the generated C: a call of a kernel of the library."""

    kernel: str
    arguments: tuple[Any, ...]  # views, or what `literal` takes; the last is the result
    in_place: bool  # whether the result may overwrite the argument before it


class Listing:
    def __init__(self, name: str) -> None:
        self.name = name
        self.definitions: list[str] = []
        self.calls: list[KernelCall] = []
        self.constant_bytes = 0
        self._arrays: dict[tuple[torch.dtype, bytes], Code] = {}

    def _new_name(self, role: str) -> str:
        return f"{self.name}_{role}{len(self.definitions)}"

    def array(self, tensor: torch.Tensor | None, role: str = "constant") -> Code | None:
        """A pointer to a constant. Equal ones are stored once."""
        if tensor is None:
            return None
        key = tensor.dtype, tensor.contiguous().numpy().tobytes()
        if key not in self._arrays:
            text, self._arrays[key] = array_definition(self._new_name(role), tensor.contiguous())
            self.definitions.append(text)
            self.constant_bytes += tensor.nbytes
        return self._arrays[key]

    def struct(self, kind: str, *fields: Any) -> Code:
        """A pointer to a constant `og_<kind>`."""
        name = self._new_name(kind.rpartition("_")[2])
        self.definitions.append(definition(f"og_{kind} {name}", fields))
        return Code(f"&{name}")

    def walk(self, a: torch.Tensor, b: torch.Tensor) -> tuple[Code, int]:
        """The axes that step through two layouts of one shape together, and their number."""
        axes: list[list[int]] = []
        for size, a_step, b_step in zip(a.shape, a.stride(), b.stride(), strict=True):
            if axes and axes[-1][1:] == [a_step * size, b_step * size]:
                axes[-1] = [axes[-1][0] * size, a_step, b_step]
            elif size > 1:
                axes.append([size, a_step, b_step])
        axes, name = axes or [[1, 0, 0]], self._new_name("axes")
        self.definitions.append(definition(f"og_axis {name}[]", axes))
        return Code(name), len(axes)

    def view(self, operand: Operand) -> View:
        if isinstance(operand, View):
            return operand
        return View.new(operand.dtype, operand.shape, self.array(operand))

    def dense(self, operand: Operand) -> View:
        view = self.view(operand)
        if view.layout.is_contiguous():
            return view
        return self.copy(view, View.new(view.buffer.dtype, view.layout.shape))

    def copy(self, source: Operand, target: View) -> View:
        view = self.view(source)
        kernel = "float_copy" if target.buffer.dtype == torch.float32 else "int8_copy"
        axes = self.walk(view.layout.expand(target.layout.shape), target.layout)
        return self.call(kernel, *axes, view, target)

    def broadcast(self, a: Operand, b: Operand, result: View) -> tuple[Any, ...]:
        """The last five arguments of a binary kernel."""
        views = self.view(a), self.view(b)
        first, second = (view.layout.expand(result.layout.shape) for view in views)
        return *self.walk(first, second), *views, result

    def call(self, kernel: str, *arguments: Any, in_place: bool = False) -> View:
        """An int8 kernel gives way to its twin if the codes are int16."""
        if any(isinstance(a, View) and a.buffer.dtype == torch.int16 for a in arguments):
            kernel = kernel.replace("int8_", "int16_")
        self.calls.append(KernelCall(f"og_{kernel}", arguments, in_place))
        result: View = arguments[-1]
        return result

    def map(self, kernel: str, x: Operand, result: View, *parameters: Any) -> View:
        """Call a kernel that works value by value."""
        count, dense = result.layout.numel(), self.dense(x)
        same_type = dense.buffer.dtype == result.buffer.dtype
        return self.call(kernel, count, *parameters, dense, result, in_place=same_type)
