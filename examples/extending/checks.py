"""An op and a scheme of your own, for `--from`. docs/recording.md has the command."""

import torch

from opgauge.catalog import Case, Op, Scheme


def swiglu_cases():
    for width in (8, 33):
        halves = torch.randn(2, width), torch.randn(2, width)
        yield Case.of(f"k{width}", lambda a, b: torch.nn.functional.silu(a) * b, halves)


SWIGLU = Op("swiglu", swiglu_cases, dtypes=("f32", "f16"))


class Float8Weights(Scheme):
    def fits(self, case, dtype):
        return "linear" in case.layers

    def quantize(self, model, samples):
        for layer in model.modules():
            if isinstance(layer, torch.nn.Linear):
                weight = layer.weight.data
                weight.copy_(weight.to(torch.float8_e4m3fn))
        return model


FP8 = Float8Weights("fp8w")
