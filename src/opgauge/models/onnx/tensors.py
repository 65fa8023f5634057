"""The data of a TensorProto, which may lie in another file."""

import math
from pathlib import Path, PureWindowsPath

import numpy as np
import onnx
from onnx import helper, numpy_helper

from opgauge.errors import PackageError
from opgauge.package.dtypes import Array, DType


def dtype_of(code: int) -> DType:
    return np.dtype(helper.tensor_dtype_to_np_dtype(code))


def is_external(tensor: onnx.TensorProto) -> bool:
    return tensor.data_location == onnx.TensorProto.EXTERNAL


def _bytes_of(tensor: onnx.TensorProto) -> int:
    """Types of less than a byte are packed."""
    dtype = dtype_of(tensor.data_type)
    bits = next((n for n in (2, 4) if f"int{n}" in dtype.name or f"float{n}_" in dtype.name), 0)
    return -(-math.prod(tensor.dims) * (bits or 8 * dtype.itemsize) // 8)


def locate(tensor: onnx.TensorProto, model: Path) -> tuple[Path, int]:
    """The file and the offset of external data. It must lie beside the model, or below it."""
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location, offset = PureWindowsPath(entries.get("location", "")), int(entries.get("offset", 0))
    path = model.parent.joinpath(*location.parts).resolve()
    # A download cache keeps links in the model's folder, and the files themselves together.
    homes = model.parent.resolve(), model.resolve().parent
    if location.anchor or not any(map(path.is_relative_to, homes)):
        raise PackageError(f"the data of {tensor.name!r} lies outside the model's folder")
    if not path.is_file():
        raise PackageError(f"its weights are in {location.as_posix()}, which is not beside it")
    if offset < 0 or min(tensor.dims, default=0) < 0:
        raise PackageError(f"the tensor {tensor.name!r} has a negative offset or size")
    if offset + _bytes_of(tensor) > path.stat().st_size:
        raise PackageError(f"{location.as_posix()} is cut short: it ends before {tensor.name!r}")
    return path, offset


def inlined(tensor: onnx.TensorProto, model: Path) -> onnx.TensorProto:
    if not is_external(tensor):
        return tensor
    path, offset = locate(tensor, model)
    with path.open("rb") as stream:
        stream.seek(offset)
        data = stream.read(_bytes_of(tensor))
    return onnx.TensorProto(
        name=tensor.name, dims=tensor.dims, data_type=tensor.data_type, raw_data=data
    )


def array_of(tensor: onnx.TensorProto, model: Path) -> Array:
    try:
        return np.asarray(numpy_helper.to_array(inlined(tensor, model)))
    except (ValueError, TypeError, KeyError) as error:
        raise PackageError(f"the data of {tensor.name!r} does not fit its shape") from error
