"""Cases from outside the catalog: a user's, the suite's, or the layers of a real model."""

import copy
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from torch.utils import _pytree as pytree

from opgauge.catalog.types import Case, Example, ForeignCase
from opgauge.catalog.watching import Watcher
from opgauge.errors import UsageError
from opgauge.package.dtypes import METHOD_DTYPES, Array, DType, is_float
from opgauge.torch_bridge import to_numpy, to_torch, torch_dtype

ExampleBuilder: TypeAlias = Callable[[np.random.Generator, DType], Example]

_LAYER_NAMES = {"scaled_dot_product_attention": "sdpa"}


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds the global generators, from which other people's code draws its weights."""
    states = torch.default_generator.get_state(), np.random.get_state()
    torch.default_generator.manual_seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        torch.default_generator.set_state(states[0])
        np.random.set_state(states[1])


@contextmanager
def unfused() -> Iterator[None]:
    """torch's transformer layers would otherwise run as one private op, and pass their parts by."""
    before = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(before)


def _is_tensor(value: object) -> bool:
    return isinstance(value, torch.Tensor | np.ndarray)


def _array(value: Any) -> Array:
    return to_numpy(value.cpu()) if isinstance(value, torch.Tensor) else np.asarray(value)


class Arguments(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @classmethod
    def of(cls, sample: Any) -> "Arguments":
        if isinstance(sample, Arguments):
            return sample
        if isinstance(sample, Mapping):
            return cls((), dict(sample))
        return cls(tuple(sample) if isinstance(sample, tuple | list) else (sample,), {})

    def tensors(self) -> list[Any]:
        return [leaf for leaf in pytree.tree_leaves(self) if _is_tensor(leaf)]

    def template(self) -> Any:
        """With `...` for each tensor."""
        return pytree.tree_map(lambda x: ... if _is_tensor(x) else x, self)


class _Flattened(torch.nn.Module):
    """Calls a model on nested arguments, of which only the tensors are a method's inputs."""

    def __init__(self, model: Callable[..., Any], template: Arguments) -> None:
        super().__init__()
        self.model, self.template = model, template

    def forward(self, *inputs: torch.Tensor) -> Any:
        given = iter(inputs)
        args, kwargs = pytree.tree_map(lambda x: next(given) if x is ... else x, self.template)
        return self.model(*args, **kwargs)


def builder(name: str, model: Callable[..., Any], samples: Sequence[Any]) -> ExampleBuilder:
    """The `build` of `Case.of`."""
    calls = list(map(Arguments.of, samples))
    arrays = [list(map(_array, call.tensors())) for call in calls]
    if not callable(model) or not arrays or not all(arrays):
        raise UsageError(f"the case {name!r} needs a model, and then samples that hold tensors")
    template = calls[0].template()
    if any(call.template() != template for call in calls):
        raise UsageError(f"the samples of the case {name!r} may differ only in their tensors")
    plain = template == ((...,) * len(arrays[0]), {})
    module = model if plain and isinstance(model, torch.nn.Module) else _Flattened(model, template)

    def build(rng: np.random.Generator, dtype: DType) -> Example:
        return Example(copy.deepcopy(module).to("cpu", torch_dtype(dtype)), _cast(arrays, dtype))

    return build


def _cast(calls: Sequence[Sequence[Array]], dtype: DType) -> list[list[Array]]:
    return [[x.astype(dtype) if is_float(x.dtype) else x for x in call] for call in calls]


def _inputs(calls: Sequence[Any], dtype: DType) -> list[list[Array]]:
    arrays = [[_array(x) for x in ([call] if _is_tensor(call) else call)] for call in calls]
    # Where one input has the method's dtype, the others have theirs on purpose.
    return arrays if any(x.dtype == dtype for x in arrays[0]) else _cast(arrays, dtype)


def _conformed(build: ExampleBuilder, rng: np.random.Generator, dtype: DType) -> Example:
    """What `build` makes, in arrays and in `dtype` even if it took no notice of that."""
    with seeded(zlib.crc32(repr(rng.bit_generator.state).encode())):
        example = build(rng, dtype)
    if not isinstance(example, Example) or not len(example.samples):
        raise UsageError("its `build` must return an Example with at least one sample")
    model, wanted = example.model, torch_dtype(dtype)
    if all(tensor.dtype != wanted for tensor in model.parameters()):
        model = model.to(wanted)
    calibration = example.calibration and _inputs(example.calibration, dtype)
    samples = _inputs(example.samples, dtype)
    return replace(example, model=model, samples=samples, calibration=calibration)


def _owned(build: ExampleBuilder, rng: np.random.Generator, dtype: DType) -> Example:
    """Casting and quantizing change a model in place, and `build` may return the same one again."""
    example = build(rng, dtype)
    if not isinstance(example, Example):
        return example
    return replace(example, model=copy.deepcopy(example.model))


def checksum(arrays: Sequence[Array]) -> int:
    total = 0
    for array in arrays:
        total = zlib.crc32(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data, total)
    return total


def adopt(case: Case) -> ForeignCase:
    """Run `case` once, to learn what is in it. Raises whatever it raises."""
    copies = getattr(case.build, "__module__", None) == __name__  # as that of `Case.of` does
    build = partial(_conformed, case.build if copies else partial(_owned, case.build))
    example = build(np.random.default_rng(0), METHOD_DTYPES[(case.dtypes or ["f32"])[0]])
    layers: dict[str, None] = {}
    widths: list[int] = []

    def watch(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        result, name = op(*args, **kwargs), op._opname.removesuffix("_")
        idle = bool(args) and result is args[0] and not op._schema.is_mutable
        if not (idle or op.is_view):
            layers[_LAYER_NAMES.get(name, name)] = None
        if name in ("linear", "embedding"):
            widths.append(args[name == "linear"].shape[-1])
        return result

    inputs = list(map(to_torch, example.samples[0]))
    with torch.inference_mode(), unfused(), Watcher(watch):
        example.model.eval()(*inputs)
    tensors = [t for t in example.model.state_dict().values() if type(t) is torch.Tensor]
    arrays = [*map(to_numpy, tensors), *(x for sample in example.samples for x in sample)]
    found: dict[str, Any] = {
        "build": build,
        "layers": case.layers or tuple(layers),
        "weight_widths": case.weight_widths or tuple(widths),
        "checksum": checksum(arrays),
        "size": sum(array.nbytes for array in arrays),
    }
    return ForeignCase(**{key: getattr(case, key) for key in Case.__dataclass_fields__} | found)
