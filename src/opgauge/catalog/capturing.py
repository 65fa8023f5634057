"""The layers of a real model, as cases."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from fnmatch import fnmatchcase
from functools import partial
from typing import TYPE_CHECKING, Any

from opgauge.catalog.capture_coverage import Coverage
from opgauge.catalog.types import Case
from opgauge.errors import UsageError, unknown_name

if TYPE_CHECKING:
    import torch

    from opgauge.catalog.foreign import Arguments

_SUPPORTED = (
    *("Linear", "Embedding", "LayerNorm", "RMSNorm", "GRU", "LSTM"),
    *(f"{kind}{rank}d" for kind in ("Conv", "ConvTranspose") for rank in (1, 2, 3)),
)


def capture(
    model: torch.nn.Module,
    inputs: Any,
    *,
    layers: str | Sequence[str] = "*",
    types: Iterable[type[torch.nn.Module]] | None = None,
    max_tokens: int | None = 128,
) -> list[Case]:
    """A case for each layer that `inputs` reach, in that order, named by its path in `model`.

    `inputs` is a tensor, a tuple of arguments or a mapping of keyword arguments. `layers` are
    globs of paths. `types` are the classes to take: by default, every layer that has weights and
    no parts. A case keeps at most `max_tokens` of the rows, time steps or output pixels that
    reached the layer; None keeps all. Calls of another shape, as in decoding, get another case.

    The cases share the model's weights until they are recorded. The model is left as it was.

    A layer that is called again gets a sample for each of its first eight calls of one shape. Each
    of three more shapes gets a case named like `h.0.mlp.c_fc.1x1x768`. Name a class in `types` to
    take a whole block; `max_tokens` does not cut the inputs of a class of your own.

    `record`, `run` and `check` print what each scheme costs each layer, in the widest dtype or with
    `--verbose` in each. `opgauge.layer_costs(paths)` returns those figures.
    """
    import torch

    from opgauge.catalog.foreign import Arguments, unfused
    from opgauge.catalog.layer_inputs import keep
    from opgauge.catalog.watching import Watcher

    if not isinstance(model, torch.nn.Module):
        raise UsageError(f"capture needs a torch.nn.Module, not a {type(model).__name__}")
    if max_tokens is not None and max_tokens < 1:
        raise UsageError(f"max_tokens must be positive, not {max_tokens}")
    chosen = _choose(model, types, [layers] if isinstance(layers, str) else layers)
    stand_ins = {path: _as_torch_has_it(layer) for path, layer in chosen.items()}
    seen, coverage = dict[str, list[list[Arguments]]](), Coverage()
    with ExitStack() as undo, torch.no_grad(), unfused():
        for module in model.modules():
            undo.callback(setattr, module, "training", module.training)
        for path, layer in chosen.items():
            hook = partial(keep, seen, path, stand_ins[path], max_tokens, coverage)
            undo.enter_context(layer.register_forward_pre_hook(hook, with_kwargs=True))
            undo.enter_context(layer.register_forward_pre_hook(coverage.enter))
            undo.enter_context(layer.register_forward_hook(coverage.leave, always_call=True))
        model.eval()
        args, kwargs = Arguments.of(inputs)
        with Watcher(coverage.watch):
            model(*args, **kwargs)
    if not seen:
        raise UsageError("the inputs reach none of the chosen layers")
    cases = []
    for path, by_shape in seen.items():
        names = [path, *(f"{path}.{_shape_name(calls[0])}" for calls in by_shape[1:])]
        fields = {"captured": type(chosen[path]).__name__, "coverage": str(coverage)}
        for name, calls in zip(names, by_shape, strict=True):
            cases.append(Case.of(name, stand_ins[path], *calls, **fields))
    return cases


def _shape_name(call: Arguments) -> str:
    return "x".join(map(str, call.tensors()[0].shape)) or "scalar"


def _as_torch_has_it(layer: torch.nn.Module) -> torch.nn.Module:
    """The `Conv1D` of GPT-2 is a linear layer that keeps its weight transposed."""
    import torch

    if type(layer).__name__ != "Conv1D" or not hasattr(layer, "nf"):
        return layer
    weight: Any = layer.weight
    linear = torch.nn.Linear(weight.shape[0], weight.shape[1], bias=False, device="meta")
    linear.weight = torch.nn.Parameter(weight.detach().T.contiguous(), requires_grad=False)
    linear.register_parameter("bias", getattr(layer, "bias", None))
    return linear


def _is_layer(module: torch.nn.Module) -> bool:
    """One of torch's, or any other that has weights and no parts."""
    import torch

    is_leaf = not any(True for _ in module.children()) and any(True for _ in module.parameters())
    return is_leaf or isinstance(module, tuple(getattr(torch.nn, name) for name in _SUPPORTED))


def _choose(
    model: torch.nn.Module, types: Iterable[type[torch.nn.Module]] | None, globs: Sequence[str]
) -> dict[str, torch.nn.Module]:
    kinds = None if types is None else tuple(types)
    found = {
        path or "model": module
        for path, module in model.named_modules()
        if (_is_layer(module) if kinds is None else isinstance(module, kinds))
    }
    if not found:
        raise UsageError("the model has no layer of a supported class; name yours in `types`")
    for glob in globs:
        if not any(fnmatchcase(path, glob) for path in found):
            raise unknown_name("layer", glob, found)
    return {path: m for path, m in found.items() if any(fnmatchcase(path, g) for g in globs)}
