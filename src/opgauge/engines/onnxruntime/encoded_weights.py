"""Weight formats whose codes are floats that ONNX has a type for: f16, fp8 and fp4."""

import ml_dtypes
import numpy as np

from opgauge.engines.helpers.onnx_model.translator import Operand, Translator
from opgauge.engines.helpers.packing import unpack_codes
from opgauge.errors import Unsupported
from opgauge.package import EncodedWeight
from opgauge.package.dtypes import F16, F32, Array, DType
from opgauge.package.encoding.layout import Role


def has_small_floats(weight: EncodedWeight) -> bool:
    scheme = weight.format.scheme
    return scheme.startswith("fp8") or scheme in ("mxfp8", "mxfp4", "nvfp4")


def decoded(t: Translator, weight: EncodedWeight, dtype: DType) -> str:
    """The CPU provider has no product that takes these as they are."""
    scheme = weight.format.scheme
    if scheme == "w16a32":
        return t.cast(weight.decode(F16), dtype)
    if "fp8" not in scheme:
        raise Unsupported(f"the scheme {scheme}")
    scales = weight.groups(dtype=F32).scales
    layout = {"axis": 1, "block_size": weight.group_size}  # a tile's scale is in each of its rows
    if scales.shape[1] == 1:
        scales, layout = scales[:, 0], {"axis": 0}
    if scheme.endswith("tensor"):
        scales = scales[:1].reshape(())
    t.notes.append("DequantizeLinear before a float op")
    return t.cast(t.op("DequantizeLinear", _codes(weight), scales, **layout), dtype)


def gathered(t: Translator, weight: EncodedWeight, indices: Operand, dtype: DType) -> str:
    """The op takes its scales multiplied out, in float32."""
    scales = weight.groups(dtype=F32).scales
    size = weight.group_size if scales.shape[1] > 1 else 0  # which stands for a whole row
    layout = {"block_size": size, "gather_axis": 0, "quantize_axis": 1}
    operands = _codes(weight), indices, scales
    return t.cast(t.op("GatherBlockQuantized", *operands, domain="com.microsoft", **layout), dtype)


def _codes(weight: EncodedWeight) -> Array:
    scheme, plane = weight.format.scheme, weight.plane_of(Role.CODES)
    kind = np.dtype(ml_dtypes.float8_e5m2 if "e5m2" in scheme else ml_dtypes.float8_e4m3fn)
    if "fp4" in scheme:  # `ml_dtypes` has a byte for each
        plane = unpack_codes(plane, 4).reshape(weight.shape)
        kind = np.dtype(ml_dtypes.float4_e2m1fn)
    codes: Array = plane.view(kind)
    return codes
