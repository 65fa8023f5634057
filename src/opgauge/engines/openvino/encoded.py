"""Weight formats as constants of OpenVINO's own element types, and the ops that decode them."""

from functools import partial

import numpy as np
import openvino as ov
from openvino import opset14 as ops

from opgauge.engines.helpers.packing import pack_codes
from opgauge.engines.openvino.values import Value, as_dtype, constant, reshape, tensor
from opgauge.errors import Unsupported
from opgauge.package import EncodedWeight
from opgauge.package.dtypes import F32, Array, DType
from opgauge.package.encoding.layout import Role

# The element types of the codes, and of the scales unless they become floats.
_TYPES = {
    "w16a32": ("f16", None),
    "nf4": ("nf4", None),
    "int4_partial_g32": ("u4", None),
    "gguf_q4_0": ("i4", None),
    "gguf_q8_0": ("i8", None),
    "mxfp4": ("f4e2m1", "f8e8m0"),
    "mxfp8": ("f8e4m3", "f8e8m0"),
    "nvfp4": ("f4e2m1", "f8e4m3"),
    **{
        f"fp8_{element}_{extent}": (f"f8{element}", None)
        for element in ("e4m3", "e5m2")
        for extent in ("tensor", "row", "block")
    },
}
SCHEMES = tuple(_TYPES)


def decoded(weight: EncodedWeight, dtype: DType) -> Value:
    """In `dtype` if that holds the scales, and else in float32. The plugin folds the ops away."""
    (rows, width), size = weight.shape, min(weight.group_size, weight.shape[1])
    if width % size:
        raise Unsupported("OpenVINO's groups of weights are all full")
    code_type, scale_type = _TYPES[weight.format.scheme]
    shape = (rows, width) if size == width else (rows, width // size, size)
    each = (*shape[:-1], 1)
    scales, points, _ = weight.groups(dtype=F32)
    with np.errstate(over="ignore"):
        fits = (
            Role.TENSOR_SCALE not in weight.format.roles and (scales.astype(dtype) == scales).all()
        )
    widened = partial(_widened, dtype if fits else F32)
    values = widened(_stored_codes(weight), code_type, shape)
    if points is not None:
        packed = pack_codes(points.astype(np.uint8).ravel(), 4)
        values = ops.subtract(values, widened(packed, code_type, each))
    if scale_type:
        factors = widened(weight.plane_of(Role.SCALE), scale_type, each)
        if Role.TENSOR_SCALE in weight.format.roles:
            factors = ops.multiply(factors, constant(weight.numbers(Role.TENSOR_SCALE)))
        values = ops.multiply(values, factors)
    elif Role.SCALE in weight.format.roles:
        values = ops.multiply(values, constant(scales.reshape(each), dtype if fits else F32))
    return as_dtype(reshape(values, rows, width), dtype)


def _stored_codes(weight: EncodedWeight) -> Array:
    """OpenVINO packs a whole tensor without gaps, with the first of two nibbles low."""
    scheme = weight.format.scheme
    if scheme.startswith(("gguf", "int4")):
        return pack_codes(weight.codes().astype(np.int8).ravel(), 8 if "q8" in scheme else 4)
    plane = weight.plane_of(Role.CODES)
    return plane << 4 | plane >> 4 if scheme == "nf4" else plane


def _widened(dtype: DType, data: Array, kind: str, shape: tuple[int, ...]) -> Value:
    return as_dtype(ov.op.Constant(tensor(data, getattr(ov.Type, kind), shape)), dtype)
