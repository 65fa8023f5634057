"""What the schemes share that quantize through PT2E, into a graph with Q/DQ nodes.

`golden` is the converted graph. `precise` is that graph in float64, with weights and biases decoded
from their codes and no activation rounded.
"""

from __future__ import annotations

import importlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from opgauge.catalog.types import Case, Scheme

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class Pt2eScheme(Scheme):
    layers: ClassVar[frozenset[str]]  # the kinds of op that it quantizes
    module: ClassVar[str]  # of its quantizer

    def fits(self, case: Case, dtype: str) -> bool:
        known = bool(case.layers) and self.layers.issuperset(case.layers)
        return dtype == "f32" and known and not case.dynamic  # its graph is for one shape

    def preload(self) -> None:
        importlib.import_module(self.module)

    def decode(self, quantized: torch.nn.Module) -> torch.nn.Module:
        import torch

        class Exact(torch.fx.Interpreter):
            def get_attr(self, target: Any, args: Any, kwargs: Any) -> Any:
                value = super().get_attr(target, args, kwargs)
                return value.double() if value.is_floating_point() else value

            def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
                if kwargs.get("dtype") is torch.float32:  # such as a GRU's first state of zeros
                    kwargs = {**kwargs, "dtype": torch.float64}
                if getattr(target, "namespace", None) != "quantized_decomposed":
                    return super().call_function(target, args, kwargs)
                return args[0] if args[0].is_floating_point() else _decoded(*args)

        class Decoded(torch.nn.Module):
            def forward(self, *inputs: torch.Tensor) -> Any:
                return Exact(quantized).run(*inputs)

        return Decoded()


def _decoded(codes: torch.Tensor, scale: Any, zero_point: Any, axis: int, *rest: Any) -> Any:
    """A constant behind a dequantize op. `axis` is one only if it has a scale for each channel."""
    if isinstance(scale, float):
        return (codes.double() - zero_point) * scale
    steps = codes.double().movedim(axis, -1) - (0 if zero_point is None else zero_point)
    return (steps * scale).movedim(-1, axis)
