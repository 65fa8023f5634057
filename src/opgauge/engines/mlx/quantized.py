"""Quantized weights as the arguments of MLX's `quantized_matmul` and `dequantize`."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from opgauge.engines.helpers.packing import pack_codes
from opgauge.engines.helpers.tensors import QuantizedConstant
from opgauge.engines.mlx.values import Value, to_mlx
from opgauge.errors import Unsupported
from opgauge.package import EncodedWeight
from opgauge.package.dtypes import F16, F32, Array, DType, short_name
from opgauge.package.encoding.layout import Role

_GROUP_SIZES = (128, 64, 32)
_MODES = {"mxfp4": 4, "mxfp8": 8, "nvfp4": 4}  # with the bits of an element
# Those that `mx.load` reads as affine: their bits, and what makes a code unsigned.
_GGUF = {"gguf_q4_0": (4, 8), "gguf_q4_1": (4, 0), "gguf_q8_0": (8, 128)}
SCHEMES = ("int4_mlx_g64", "int4_partial_g32", "w16a32", *_MODES, *_GGUF)


class Quantized(NamedTuple):
    arrays: list[Value]  # codes in words, scales and, in the affine mode, offsets
    layout: dict[str, Any]
    tensor_scale: float | None = None  # which the caller applies


def is_quantized(weight: Any) -> bool:
    if isinstance(weight, EncodedWeight):
        return weight.format.scheme != "w16a32"
    return isinstance(weight, QuantizedConstant)


def plain(weight: Any) -> Value:
    """Of a weight that is not quantized. MLX widens f16 by itself where it meets float32."""
    return to_mlx(weight.decode(F16)) if isinstance(weight, EncodedWeight) else weight


@lru_cache(maxsize=4)  # a method is called once for each sample
def quantized(weight: QuantizedConstant | EncodedWeight, dtype: DType) -> Quantized:
    """For activations of `dtype`."""
    if isinstance(weight, QuantizedConstant):
        bits = 4 if weight.bits <= 4 else 8
        offset = 2 ** (bits - 1) if weight.limits[0] < 0 else 0
        scales = weight.scales.astype(np.float64)
        minimums = -(offset + weight.zero_points) * scales
        return _affine(weight, weight.codes + np.int16(offset), bits, scales, minimums, dtype)
    scheme = weight.format.scheme
    if scheme in _MODES:
        planes = weight.plane_of(Role.CODES).view(np.uint32), weight.plane_of(Role.SCALE)
        layout = {"group_size": weight.group_size, "bits": _MODES[scheme], "mode": scheme}
        whole = weight.numbers(Role.TENSOR_SCALE).item() if scheme == "nvfp4" else None
        return Quantized(list(map(to_mlx, planes)), layout, whole)
    bits, offset = _GGUF.get(scheme, (4, 0))
    scales, points, given = weight.groups()
    minimums = -(offset + (0 if points is None else points)) * scales if given is None else given
    # GGUF's scales are f16, which MLX promotes together with the activations.
    held = F32 if scheme in _GGUF and dtype != F16 else dtype
    return _affine(weight, weight.codes().astype(np.int16) + offset, bits, scales, minimums, held)


def _affine(
    weight: QuantizedConstant | EncodedWeight,
    codes: Array,
    bits: int,
    scales: Array,
    minimums: Array,
    dtype: DType,
) -> Quantized:
    size = next((size for size in _GROUP_SIZES if weight.group_size % size == 0), None)
    if size is None or codes.ndim != 2 or codes.shape[1] % size:
        raise Unsupported("MLX takes quantized weights in whole groups of 32, 64 or 128")
    with np.errstate(over="ignore"):
        if dtype.itemsize == 2 and (minimums.astype(dtype) != minimums).any():
            raise Unsupported(f"MLX has no zero points, and {short_name(dtype)} can't hold offsets")
    each = (p.astype(dtype).repeat(weight.group_size // size, axis=1) for p in (scales, minimums))
    arrays = [pack_codes(codes, bits, word=np.uint32), *each]
    return Quantized(list(map(to_mlx, arrays)), {"group_size": size, "bits": bits})
