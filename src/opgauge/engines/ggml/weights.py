"""A linear's or an embedding's weight, in the type of ggml's that holds the same numbers."""

from typing import Any

import numpy as np

from opgauge.engines.ggml.graph import Stored
from opgauge.engines.helpers.packing import unpack_codes
from opgauge.errors import Unsupported
from opgauge.package import EncodedWeight
from opgauge.package.dtypes import Array
from opgauge.package.encoding.layout import Role

# In `enum ggml_type`. A package stores these as ggml does.
_TYPES = {
    "w16a32": 1,
    "gguf_q4_0": 2,
    "gguf_q4_1": 3,
    "gguf_q5_0": 6,
    "gguf_q5_1": 7,
    "gguf_q8_0": 8,
    "gguf_q2_k": 10,
    "gguf_q3_k": 11,
    "gguf_q4_k": 12,
    "gguf_q5_k": 13,
    "gguf_q6_k": 14,
    "gguf_iq4_nl": 20,
    "gguf_mxfp4": 39,
}
_NVFP4, _NVFP4_BLOCK = 40, 64
SCHEMES = (*_TYPES, "mxfp4", "nvfp4")


def stored(weight: Any) -> tuple[Stored, float | None]:
    """Also a scale for the whole tensor, which is no part of ggml's blocks."""
    if not isinstance(weight, EncodedWeight):
        return Stored.of(weight), None
    scheme = weight.format.scheme
    if scheme in _TYPES:
        return Stored(_TYPES[scheme], weight.shape, weight.data), None
    if scheme == "mxfp4":
        return Stored(_TYPES["gguf_mxfp4"], weight.shape, _in_blocks(weight, 32)), None
    if weight.shape[1] % _NVFP4_BLOCK:
        raise Unsupported("ggml's NVFP4 has blocks of 64 weights")
    scale = weight.numbers(Role.TENSOR_SCALE).item()
    return Stored(_NVFP4, weight.shape, _in_blocks(weight, _NVFP4_BLOCK)), scale


def _in_blocks(weight: EncodedWeight, size: int) -> Array:
    """Each block has its scales and then its codes. A byte pairs the two halves of a group."""
    rows, blocks = weight.shape[0], weight.shape[1] // size
    codes = unpack_codes(weight.plane_of(Role.CODES), 4).reshape(-1, 2, weight.group_size // 2)
    planes = weight.plane_of(Role.SCALE), codes[:, 0] | codes[:, 1] << 4
    return np.concatenate([plane.reshape(rows, blocks, -1) for plane in planes], -1)
