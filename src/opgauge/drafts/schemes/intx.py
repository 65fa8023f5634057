"""torchao's integer weights, with or without dynamic int8 activations."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from opgauge.drafts.drafter import Drafter, DraftScheme, Shape, Weight, shape_of, spec
from opgauge.drafts.schemes.symmetric import quantized
from opgauge.numerics.formats import FORMATS
from opgauge.package import AffineGroup, Ref, TensorSpec
from opgauge.package.dtypes import F32, SCALAR_TYPE_IDS, Array, DType
from opgauge.package.packed import pack_nibbles

_INT8: np.dtype[Any] = np.dtype(np.int8)


def _by_row(shape: tuple[int, ...]) -> list[int]:
    return [*[1] * (len(shape) - 1), shape[-1]]


def _range(storage: DType) -> dict[str, int]:
    return {"quant_min": int(np.iinfo(storage).min), "quant_max": int(np.iinfo(storage).max)}


def _parametrized(d: Drafter, name: str, parts: Iterable[Array]) -> list[Ref]:
    """The parts of a weight, under the names that torch's parametrizations give them."""
    stem = f"parametrizations.{name}.original"
    return [d.constant(f"{stem}{number}", part) for number, part in enumerate(parts)]


def _dequantize(
    d: Drafter,
    shape: tuple[int, ...],
    block: list[int],
    parts: Iterable[Ref],
    storage: DType = _INT8,
) -> Ref:
    codes, scale, zero_point = parts
    return d.call(
        "torchao.dequantize_affine.default",
        shape,
        input=codes,
        block_size=block,
        scale=scale,
        zero_point=zero_point,
        input_dtype=storage,
        **_range(storage),
        # float32 is the default of the op's schema, which spells it as a number.
        output_dtype=SCALAR_TYPE_IDS[F32] if d.dtype == F32 else d.dtype,
    )


@dataclass(frozen=True)
class Int4Weights(DraftScheme):
    def _quantized(self, d: Drafter, weight: Weight) -> tuple[Array, Array, Array]:
        floor = FORMATS[d.dtype].smallest_normal
        codes, scales = quantized(weight, self.width_step, (-8, 7), d.dtype, floor)
        return codes, scales, np.zeros(scales.shape, _INT8)

    def weight(self, d: Drafter, weight: Weight, name: str = "weight") -> Ref:
        (n, k), size = shape_of(weight), self.width_step
        codes, scales, zero_points = self._quantized(d, weight)
        paths = f"{name}_scales", f"{name}_zero_points"
        groups = AffineGroup(d.key(paths[0]), d.dtype, -8, 7, size, d.key(paths[1]), _INT8)
        declared = TensorSpec(np.dtype(np.uint8), (n, k), quant=groups)
        packed = d.constant(name, pack_nibbles(codes, -8), declared=declared)
        d.constant(paths[0], scales.reshape(n, k // size))
        d.constant(paths[1], zero_points.reshape(n, k // size))
        return packed


@dataclass(frozen=True)
class AsymmetricInt4(Int4Weights):
    def _quantized(self, d: Drafter, weight: Weight) -> tuple[Array, Array, Array]:
        if not isinstance(weight, np.ndarray):
            return super()._quantized(d, weight)
        groups = weight.astype(np.float64).reshape(-1, self.width_step)
        low, high = groups.min(1, keepdims=True, initial=0), groups.max(1, keepdims=True, initial=0)
        scales = np.maximum((high - low) / 15, FORMATS[d.dtype].smallest_normal).astype(d.dtype)
        zero_points = (-8 - np.rint(low / scales.astype(np.float64))).clip(-8, 7)
        codes = (np.rint(groups / scales.astype(np.float64)) + zero_points).clip(-8, 7)
        return codes.astype(_INT8).reshape(weight.shape), scales, zero_points.astype(_INT8)


def _dynamic(d: Drafter, x: Ref, block: list[int], scales: Shape, storage: DType) -> Ref:
    """`x`, quantized and dequantized with `scales` that are chosen as the method runs."""
    scale, zero_point = d.node(
        "torchao.choose_qparams_affine.default",
        [spec(d.dtype, scales), spec(storage, scales)],
        input=x,
        mapping_type="ASYMMETRIC",
        block_size=block,
        target_dtype=storage,
        **_range(storage),
        eps=None,
        scale_dtype=None,
        zero_point_dtype=storage,
        keepdim=False,
    )
    (codes,) = d.node(
        "torchao.quantize_affine.default",
        [spec(storage, d.shape(x))],
        input=x,
        block_size=block,
        scale=scale,
        zero_point=zero_point,
        output_dtype=storage,
        **_range(storage),
    )
    return _dequantize(d, d.shape(x), block, (codes, scale, zero_point), storage)


@dataclass(frozen=True)
class DynamicInt4(Int4Weights):
    def activation(self, d: Drafter, x: Ref) -> Ref:
        return _dynamic(d, x, _by_row(d.shape(x)), d.shape(x)[:-1], _INT8)


@dataclass(frozen=True)
class OnnxDynamic(DraftScheme):
    def activation(self, d: Drafter, x: Ref) -> Ref:
        scales = [size for size in d.shape(x) if size == 1]  # torchao reduces only the other axes
        return _dynamic(d, x, list(d.shape(x)), scales, np.dtype(np.uint8))

    def weight(self, d: Drafter, weight: Weight, name: str = "weight") -> Ref:
        shape, floor = shape_of(weight), FORMATS[d.dtype].smallest_normal
        codes, scale = quantized(weight, shape[0] * shape[1], (-127, 127), d.dtype, floor)
        stored = _parametrized(d, name, [codes, scale.reshape(()), np.zeros((), _INT8)])
        return _dequantize(d, shape, list(shape), stored)


@dataclass(frozen=True)
class Int8Weights(DraftScheme):
    def weight(self, d: Drafter, weight: Weight, name: str = "weight") -> Ref:
        shape, floor = shape_of(weight), FORMATS[d.dtype].smallest_normal
        codes, scales = quantized(weight, shape[1], (-128, 127), d.dtype, floor)
        stored = _parametrized(d, name, [codes, scales, np.zeros(scales.shape, _INT8)])
        return _dequantize(d, shape, _by_row(shape), stored)


SCHEMES = [
    Int8Weights("int8wo", ("linear", "embedding"), least_width=2),
    *(
        kind(f"{family}_g{size}", ops, width_step=size, least_width=size)
        for kind, family, ops in (
            (Int4Weights, "int4wo", ("linear", "embedding")),
            (DynamicInt4, "8da4w", ("linear",)),
        )
        for size in (32, 128)
    ),
    OnnxDynamic("onnx_dynamic", ("linear", "embedding"), ("f32",), least_width=1, shortlisted=True),
    AsymmetricInt4(
        "int4wo_asym_g32", ("linear", "embedding"), width_step=32, least_width=32, shortlisted=True
    ),
]
