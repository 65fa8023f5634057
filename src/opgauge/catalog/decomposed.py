"""What the cases of the `quantized_decomposed` ops are built from.

A case's name ends in its integer dtype and, per token, in `s32` or `s64` for the dtype of its
scales, as in `ties_odd_zp_int8_s64`. Per-token scales and zero points are inputs, shaped [..., 1].

`precise` is the op's formula in float64, with true division and ties to even.
"""

import importlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from opgauge.catalog.types import Case, Example, Op
from opgauge.package.dtypes import F32, F64, Array, DType

DTYPES = ("f32", "f16")
CODE_DTYPES: list[DType] = [np.dtype(name) for name in ("uint8", "int8", "int16", "int32")]

# Rows of odd length put two tokens in one 32-bit word.
SHAPES = {
    "rank1": (259,),
    "rank2": (7, 67),
    "rank3": (2, 3, 33),
    "rank4": (2, 3, 5, 7),
    "one_token": (1, 1031),
    "many_tokens": (1031, 3),
}

# A scale, and a zero point counted from the middle of the range.
Pair: TypeAlias = tuple[float, int]
ORDINARY: Sequence[Pair] = ((0.037, 3), (0.11, -20), (0.0042, 0), (1.7, 41), (0.29, -7))


class Draw(NamedTuple):
    """What a recipe makes its tensor from. `scale` and `zero_point` broadcast to `shape`."""

    rng: np.random.Generator
    shape: tuple[int, ...]
    dtype: DType
    codes: DType
    limits: tuple[int, int]
    scale: Any
    zero_point: Any


@dataclass(frozen=True)
class Recipe:
    """A kind of data. A per-tensor op takes the first pair; a per-token op gives rows each."""

    values: Callable[[Draw], Array]
    pairs: Sequence[Pair] = ORDINARY
    shape: tuple[int, ...] = (6, 129)
    limits: tuple[int, int] | None = None  # None: all of the integer dtype
    non_finite: bool = False


# Given a float dtype and an integer dtype. The names must not depend on the first.
Recipes: TypeAlias = Callable[[DType, DType], Mapping[str, Recipe]]
# Given the op's name, the draw and the model's inputs.
Assemble: TypeAlias = Callable[[str, Draw, list[Array]], Example]


def full_range(codes: DType) -> tuple[int, int]:
    return int(np.iinfo(codes).min), int(np.iinfo(codes).max)


def middle(codes: DType) -> int:
    return (sum(full_range(codes)) + 1) // 2


def reduced_range(codes: DType) -> tuple[int, int]:
    """Half of the dtype's bits."""
    half = 1 << (4 * codes.itemsize - 1)
    return middle(codes) - half, middle(codes) + half - 1


def op_example(
    name: str, inputs: list[Array], args: Sequence[Any], precise: Callable[..., Any], **kwargs: Any
) -> Example:
    """A model that calls `quantized_decomposed.<name>` with its inputs, then `args`."""
    import torch

    from opgauge.torch_bridge import torch_dtype

    importlib.import_module("torch.ao.quantization.fx._decomposed")  # registers the ops

    def convert(value: Any) -> Any:
        return torch_dtype(value) if isinstance(value, np.dtype) else value

    class Model(torch.nn.Module):
        def forward(self, *tensors: torch.Tensor) -> Any:
            op = getattr(torch.ops.quantized_decomposed, name).default
            return op(*tensors, *map(convert, args), **{k: convert(v) for k, v in kwargs.items()})

    return Example(Model(), [inputs], precise)


def _build(
    recipes: Recipes,
    assemble: Callable[[Draw, list[Array]], Example],
    name: str,
    codes: DType,
    scale_dtype: DType | None,
    rng: np.random.Generator,
    dtype: DType,
) -> Example:
    recipe = recipes(dtype, codes)[name]
    scales, offsets = zip(*recipe.pairs, strict=True)
    scale: Any = scales[0]
    zero_point: Any = middle(codes) + offsets[0]
    if scale_dtype is not None:
        tokens = (*recipe.shape[:-1], 1)
        scale = np.resize(np.array(scales, scale_dtype), tokens)
        zero_point = middle(codes) + np.resize(np.array(offsets, np.int64), tokens)
    limits = recipe.limits or full_range(codes)
    draw = Draw(rng, recipe.shape, dtype, codes, limits, scale, zero_point)
    parameters = [] if scale_dtype is None else [scale, zero_point]
    return assemble(draw, [recipe.values(draw), *parameters])


def _cases(recipes: Recipes, assemble: Assemble, op: str) -> Iterator[Case]:
    """Each recipe for each integer dtype and, per token, with float32 and float64 scales."""
    scale_dtypes = {"_s32": F32, "_s64": F64} if op.endswith("token") else {"": None}
    for codes in CODE_DTYPES:
        for name, recipe in recipes(F32, codes).items():
            for suffix, scale_dtype in scale_dtypes.items():
                build = partial(_build, recipes, partial(assemble, op), name, codes, scale_dtype)
                yield Case(f"{name}_{codes.name}{suffix}", build, non_finite=recipe.non_finite)


def op_pair(stem: str, description: str, recipes: Recipes, assemble: Assemble) -> list[Op]:
    """`<stem>_per_tensor` and `<stem>_per_token`."""
    scales = {f"{stem}_per_tensor": "one scale", f"{stem}_per_token": "a scale for each row"}
    return [
        Op(name, partial(_cases, recipes, assemble, name), DTYPES, f"{description}, with {scale}")
        for name, scale in scales.items()
    ]
