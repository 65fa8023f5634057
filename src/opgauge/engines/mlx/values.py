"""Arrays as MLX's, and back."""

from typing import Any, TypeAlias

import mlx.core as mx
import numpy as np

from opgauge.engines.helpers.packing import bf16_from_bits, bf16_to_bits
from opgauge.engines.helpers.tensors import QuantizedConstant
from opgauge.errors import Unsupported
from opgauge.package.dtypes import Array, DType

Value: TypeAlias = Any  # an `mx.array`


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
