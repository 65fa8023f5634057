"""torchao's integer weights, with or without dynamic int8 activations."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from opgauge.drafts.drafter import Drafter, DraftScheme, Weight, shape_of, spec
from opgauge.drafts.schemes.symmetric import quantized
from opgauge.numerics.formats import FORMATS
from opgauge.package import AffineGroup, Ref, TensorSpec
from opgauge.package.dtypes import F32, SCALAR_TYPE_IDS
from opgauge.package.packed import pack_nibbles

_INT8: np.dtype[Any] = np.dtype(np.int8)
_RANGE = {"quant_min": -128, "quant_max": 127}


def _dequantize(d: Drafter, shape: tuple[int, ...], codes: Ref, scale: Ref, zero_point: Ref) -> Ref:
    return d.call(
        "torchao.dequantize_affine.default",
        shape,
        input=codes,
        block_size=[*[1] * (len(shape) - 1), shape[-1]],
        scale=scale,
        zero_point=zero_point,
        input_dtype=_INT8,
        **_RANGE,
        # float32 is the default of the op's schema, which spells it as a number.
        output_dtype=SCALAR_TYPE_IDS[F32] if d.dtype == F32 else d.dtype,
    )


@dataclass(frozen=True)
class Int4Weights(DraftScheme):
    def weight(self, d: Drafter, weight: Weight, name: str = "weight") -> Ref:
        (n, k), size = shape_of(weight), self.width_step
        codes, scales = quantized(weight, size, (-8, 7), d.dtype, FORMATS[d.dtype].smallest_normal)
        paths = f"{name}_scales", f"{name}_zero_points"
        groups = AffineGroup(d.key(paths[0]), d.dtype, -8, 7, size, d.key(paths[1]), _INT8)
        declared = TensorSpec(np.dtype(np.uint8), (n, k), quant=groups)
        packed = d.constant(name, pack_nibbles(codes, -8), declared=declared)
        d.constant(paths[0], scales.reshape(n, k // size))
        d.constant(paths[1], np.zeros((n, k // size), _INT8))
        return packed


@dataclass(frozen=True)
class DynamicInt4(Int4Weights):
    def activation(self, d: Drafter, x: Ref) -> Ref:
        *tokens, k = shape = d.shape(x)
        block = [*[1] * len(tokens), k]
        scale, zero_point = d.node(
            "torchao.choose_qparams_affine.default",
            [spec(d.dtype, tokens), spec(_INT8, tokens)],
            input=x,
            mapping_type="ASYMMETRIC",
            block_size=block,
            target_dtype=_INT8,
            **_RANGE,
            eps=None,
            scale_dtype=None,
            zero_point_dtype=_INT8,
            keepdim=False,
        )
        (codes,) = d.node(
            "torchao.quantize_affine.default",
            [spec(_INT8, shape)],
            input=x,
            block_size=block,
            scale=scale,
            zero_point=zero_point,
            output_dtype=_INT8,
            **_RANGE,
        )
        return _dequantize(d, shape, codes, scale, zero_point)


@dataclass(frozen=True)
class Int8Weights(DraftScheme):
    def weight(self, d: Drafter, weight: Weight, name: str = "weight") -> Ref:
        shape, floor = shape_of(weight), FORMATS[d.dtype].smallest_normal
        codes, scales = quantized(weight, shape[1], (-128, 127), d.dtype, floor)
        parts = enumerate([codes, scales, np.zeros(scales.shape, _INT8)])
        stored = (d.constant(f"parametrizations.{name}.original{i}", part) for i, part in parts)
        return _dequantize(d, shape, *stored)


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
]
