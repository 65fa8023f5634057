"""The sample set `golden-int8_act`: what a weight-only model gives if its linears get int8 inputs.

ExecuTorch's judge uses it to size its allowance for engines that quantize activations.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch


def _through_int8(layer: torch.nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    """Asymmetric, for each token, with every step in the input's dtype."""
    (x,) = inputs
    low, high = x.amin(-1, keepdim=True).clamp_(max=0), x.amax(-1, keepdim=True).clamp_(min=0)
    scale = high.sub_(low).div_(255).clamp_(min=torch.finfo(x.dtype).smallest_normal)
    zero_point = low.div_(scale).round_().add_(128).neg_().clamp_(-128, 127)
    codes = (x * scale.reciprocal()).round_().add_(zero_point).clamp_(-128, 127)
    return (codes.sub_(zero_point).mul_(scale),)


@contextmanager
def int8_activations(model: torch.nn.Module) -> Iterator[None]:
    with ExitStack() as hooks:
        for layer in model.modules():
            if isinstance(layer, torch.nn.Linear):
                hooks.enter_context(layer.register_forward_pre_hook(_through_int8))
        yield
