"""A weight-only scheme for each format of `package/codecs`."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from opgauge.drafts.drafter import Codes, Drafter, DraftScheme, Weight
from opgauge.package import Codec, EncodedWeight, Ref, TensorSpec
from opgauge.package.codecs import formats_by_scheme
from opgauge.package.dtypes import short_name
from opgauge.package.encoding.weight import WeightFormat


@dataclass(frozen=True, kw_only=True)
class EncodedWeights(DraftScheme):
    """A weight is an array, or an `EncodedWeight` whose bytes are stored as they are."""

    formats: Mapping[str, WeightFormat] = field(compare=False)  # by the method's dtype

    def weight(self, d: Drafter, weight: Weight, name: str = "weight") -> Ref:
        form = self.formats[short_name(d.dtype)]
        if isinstance(weight, np.ndarray):
            weight = form.encode(d.cast(weight).astype(np.float32))  # as a model is cast first
        if isinstance(weight, Codes) or weight.format is not form:
            raise TypeError(f"the scheme {self.name} takes floats, or a weight in {form.codec}")
        assert isinstance(weight, EncodedWeight)
        declared = TensorSpec(weight.data.dtype, weight.shape, quant=Codec(form.codec))
        return d.constant(name, weight.data, declared=declared)


SCHEMES = [
    EncodedWeights(
        name,
        ("linear", "embedding"),
        tuple(formats),
        width_step=formats["f32"].width_step,
        least_width=formats["f32"].width_step,
        shortlisted=True,
        formats=formats,
    )
    for name, formats in formats_by_scheme().items()
]
