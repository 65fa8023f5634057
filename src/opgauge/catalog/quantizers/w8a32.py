"""Symmetric int8 weights and biases with one scale a tensor, and float32 activations."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from opgauge.catalog.quantizers.pt2e import Pt2eScheme
from opgauge.catalog.types import Case
from opgauge.errors import Unsupported

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class W8A32Scheme(Pt2eScheme):
    layers = frozenset(["linear", "conv1d", "gru"])
    module = "opgauge.lowering.w8a32"

    def fits(self, case: Case, dtype: str) -> bool:
        # Activations stay in float, so any other op may stand between the layers.
        return dtype == "f32" and not self.layers.isdisjoint(case.layers) and not case.dynamic

    def quantize(
        self, model: torch.nn.Module, samples: Sequence[Sequence[torch.Tensor]]
    ) -> torch.nn.Module:
        from opgauge.lowering.w8a32 import W8A32Warning, quantize_w8a32

        # A layer that stayed in float would make a package that is not what its name says.
        try:
            with warnings.catch_warnings(action="error", category=W8A32Warning):
                return quantize_w8a32(model, samples[0])
        except W8A32Warning as reason:
            raise Unsupported(str(reason)) from None


SCHEMES = [W8A32Scheme("w8a32", "int8 weights and biases, one scale a tensor; float32 activations")]
