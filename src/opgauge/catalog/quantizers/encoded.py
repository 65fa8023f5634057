"""A weight-only scheme for each format of `package/codecs`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from opgauge.catalog import shortlist
from opgauge.catalog.types import Case, Scheme
from opgauge.errors import Unsupported
from opgauge.package import EncodedWeight
from opgauge.package.codecs import formats_by_scheme
from opgauge.package.dtypes import short_name
from opgauge.package.encoding.weight import WeightFormat

if TYPE_CHECKING:
    import torch

_ENCODED = "encoded_weight"  # the attribute in which a layer keeps what its weight was decoded from


@dataclass(frozen=True, kw_only=True)
class EncodedScheme(Scheme):
    """`golden` has the weights decoded in float32, and then rounded to the method's dtype.

    A layer with the attribute `plant`, a function of the format, gives its own blocks.
    """

    formats: Mapping[str, WeightFormat] = field(compare=False)  # by the method's dtype

    @property
    def weight_only(self) -> bool:
        return True

    def fits(self, case: Case, dtype: str) -> bool:
        if dtype not in self.formats or not case.weight_widths or not shortlist.has(case, dtype):
            return False
        step = self.formats[dtype].width_step
        return all(width and width % step == 0 for width in case.weight_widths)

    def quantize(
        self, model: torch.nn.Module, samples: Sequence[Sequence[torch.Tensor]]
    ) -> torch.nn.Module:
        import torch

        from opgauge.catalog.modules import weighted_layers
        from opgauge.torch_bridge import to_numpy

        for layer in weighted_layers(model):
            matrix = to_numpy(layer.weight)
            form = self.formats.get(short_name(matrix.dtype))
            if form is None or not np.isfinite(matrix).all():
                raise Unsupported(f"a weight is not finite, or not {' or '.join(self.formats)}")
            weight = layer.plant(form) if hasattr(layer, "plant") else form.encode(matrix)
            values = torch.from_numpy(weight.decode(np.float32)).to(layer.weight.dtype)
            layer.weight = torch.nn.Parameter(values.contiguous(), requires_grad=False)
            setattr(layer, _ENCODED, weight)
        return model

    def weights(self, quantized: torch.nn.Module) -> Mapping[str, EncodedWeight]:
        return {
            f"{path}.weight".lstrip("."): getattr(layer, _ENCODED)
            for path, layer in quantized.named_modules()
            if hasattr(layer, _ENCODED)
        }

    def decode(self, quantized: torch.nn.Module) -> torch.nn.Module:
        import torch

        from opgauge.catalog.modules import in_float64

        weights = self.weights(quantized).items()
        return in_float64(quantized, {name: torch.from_numpy(w.decode()) for name, w in weights})


SCHEMES = [
    EncodedScheme(name, formats["f32"].description, formats=formats)
    for name, formats in formats_by_scheme().items()
]
