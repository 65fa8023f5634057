"""One tensor in a `.npy` or `.bin` file. What is read comes from a device, and is not trusted."""

import io
import warnings
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from opgauge.errors import OpgaugeError
from opgauge.exporting.naming import RequestedOutput
from opgauge.package.dtypes import SAFETENSORS_CODES, Array, DType, describe
from opgauge.package.tensors import raw_bytes
from opgauge.results import Verdict

_MAX_NPY_HEADER = 4096
_HEADER_READERS = {
    (1, 0): npy.read_array_header_1_0,
    (2, 0): npy.read_array_header_2_0,
    (3, 0): npy.read_array_header_2_0,  # it differs only in the names of a record's fields
}


class BadOutput(OpgaugeError):
    """Something wrong with what came back for one method."""

    def __init__(self, message: str, verdict: Verdict = "error") -> None:
        super().__init__(message)
        self.verdict = verdict


def _is_foreign(dtype: DType) -> bool:
    """Whether the .npy format has no name for it. Its bits then stand in an unsigned integer."""
    return bool(dtype.type.__module__ != "numpy")


def write_tensor(path: Path, array: Array) -> None:
    with path.open("wb") as stream:
        if path.suffix == ".npy":
            code = f"<u{array.itemsize}" if _is_foreign(array.dtype) else array.dtype.str
            header = {"descr": code, "fortran_order": False, "shape": array.shape}
            npy.write_array_header_1_0(stream, header)
        stream.write(raw_bytes(array))


def read_limit(slot: RequestedOutput) -> int:
    """How much of a file is enough to decode it, or to say what is wrong with it."""
    return _MAX_NPY_HEADER + slot.size + 1


def check_shape(name: str, dtype: DType, shape: tuple[int, ...], slot: RequestedOutput) -> None:
    if (dtype, shape) != (slot.dtype, slot.shape):
        wrong = "dtype" if shape == slot.shape else "shape"
        found = describe(dtype, shape) if dtype in SAFETENSORS_CODES else f"{dtype}{list(shape)}"
        wanted = describe(slot.dtype, slot.shape)
        raise BadOutput(f"wrong {wrong}: {name} holds {found[:200]}, not {wanted}", "fail")


def decode_tensor(name: str, content: bytes, slot: RequestedOutput) -> Array:
    """The output in the first `read_limit` bytes of the file `name`. Raises BadOutput.

    All but a `.bin` file start with the header of a `.npy` file.
    """
    start, stored, by_columns = 0, slot.dtype, False
    if not name.endswith(".bin"):
        start, shape, by_columns, stored = _read_header(name, content)
        bits = _is_foreign(slot.dtype) and stored.kind in "iuV" and not stored.names
        same_size = stored.itemsize == slot.dtype.itemsize and not stored.shape
        check_shape(name, slot.dtype if bits and same_size else _native(stored), shape, slot)
    found, size, wanted = len(content) - start, slot.size, describe(slot.dtype, slot.shape)
    if found < size:
        raise BadOutput(f"short output: {name} has {found} of the {size} bytes of {wanted}")
    if found > size:
        raise BadOutput(f"long output: {name} has more than the {size} bytes of {wanted}")
    flat = np.frombuffer(content, stored, offset=start).astype(_native(stored)).view(slot.dtype)
    return flat.reshape(slot.shape, order="F" if by_columns else "C").copy()


def _native(dtype: DType) -> DType:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def _read_header(name: str, content: bytes) -> tuple[int, tuple[int, ...], bool, DType]:
    stream = io.BytesIO(content[:_MAX_NPY_HEADER])
    try:
        with warnings.catch_warnings(action="ignore"):
            shape, by_columns, dtype = _HEADER_READERS[npy.read_magic(stream)](stream)
    except Exception as error:  # NumPy parses a Python literal, which can fail in many ways
        raise BadOutput(f"damaged output: {name} has no whole .npy header") from error
    return stream.tell(), shape, by_columns, dtype
