"""Arrays and quantized weights as MLX's, and back."""

from functools import lru_cache
from typing import Any, TypeAlias

import mlx.core as mx
import numpy as np

from opgauge.engines.helpers.packing import bf16_from_bits, bf16_to_bits, pack_codes
from opgauge.engines.helpers.tensors import QuantizedConstant
from opgauge.errors import Unsupported
from opgauge.package.dtypes import Array, DType

Value: TypeAlias = Any  # an `mx.array`

_GROUP_SIZES = (128, 64, 32)


def mlx_dtype(dtype: DType) -> Any:
    return mx.bool_ if dtype == np.bool_ else getattr(mx, dtype.name)


def to_mlx(array: Array) -> Value:
    if array.dtype == np.float64:  # which it would narrow
        return mx.array(array, mx.float64)
    return mx.array(np.array(bf16_to_bits(array), order="C")).view(mlx_dtype(array.dtype))


def to_numpy(value: Value) -> Array:
    is_bf16 = value.dtype == mx.bfloat16
    return bf16_from_bits(np.array(value.view(mx.uint16))) if is_bf16 else np.array(value)


def floats(value: Any) -> Value:
    """For an op that MLX has no quantized form of."""
    if isinstance(value, QuantizedConstant):
        raise Unsupported("MLX takes quantized weights only in a linear or an embedding")
    return value


@lru_cache(maxsize=4)  # a method is called once for each sample
def affine(weight: QuantizedConstant) -> tuple[list[Value], dict[str, Any]]:
    """Unsigned codes in words, with a scale and an offset for each group; and their layout."""
    size = next((size for size in _GROUP_SIZES if weight.group_size % size == 0), None)
    if size is None or weight.codes.ndim != 2:
        raise Unsupported("MLX takes quantized weights in groups of 32, 64 or 128")
    bits = 4 if weight.bits <= 4 else 8
    offset = 2 ** (bits - 1) if weight.limits[0] < 0 else 0
    scales = weight.scales.astype(np.float64)
    parameters = (scales, -(offset + weight.zero_points) * scales)
    arrays = [
        pack_codes(weight.codes, bits, offset=offset, word=np.uint32),
        *(p.astype(weight.dtype).repeat(weight.group_size // size, axis=1) for p in parameters),
    ]
    return list(map(to_mlx, arrays)), {"group_size": size, "bits": bits}
