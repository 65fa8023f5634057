"""Reading `--inputs` and `--tensors`: a tensor at a time, in the dtype that the model has."""

import math
import warnings
import zipfile
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from opgauge.errors import OpgaugeError, PackageError, UsageError, one_line
from opgauge.models import limits
from opgauge.models.model import LazyArrays, Model
from opgauge.package.dtypes import Array, DType, is_float, short_name
from opgauge.package.limits import enforce
from opgauge.package.mapping import MappedFile, open_regular
from opgauge.package.reader import blaming
from opgauge.package.tensors import Tensors

_WIDEST = 8  # bytes of an element


def read_tensors(path: Path, model: Model) -> Mapping[str, Array]:
    """Raises PackageError, now or when a tensor is asked for, if the file is damaged."""
    suffix = path.suffix.lower()
    if suffix not in (".npz", ".safetensors", ".npy"):
        raise UsageError(f"{path}: tensors are read from .npz or .safetensors files")
    if suffix == ".npy" and len(model.inputs) != 1:
        raise UsageError(f"{path}: a .npy file has no names; save the tensors with numpy.savez")
    loaders: dict[str, Callable[[], Array]]
    with blaming(path):
        if suffix == ".npy":
            loaders = {
                name: partial(_from_npy, partial(open_regular, path)) for name in model.inputs
            }
        else:
            loaders = _in_npz(path) if suffix == ".npz" else _in_safetensors(path)
        enforce("the file", len(loaders), limits.TENSORS, "tensors")
    dtypes = {**model.dtypes, **{name: given.dtype for name, given in model.inputs.items()}}

    def load(name: str) -> Array:
        with blaming(path):
            try:
                return _as_declared(loaders[name](), dtypes.get(name))
            except Exception as error:  # zipfile, zlib and NumPy's parser fail in many ways
                own = isinstance(error, OpgaugeError)
                problem = str(error) if own else f"it is damaged ({one_line(error, 100)})"
                raise PackageError(f"tensor {name!r}: {problem}") from error

    return LazyArrays({name: partial(load, name) for name in loaders})


def _in_npz(path: Path) -> dict[str, Callable[[], Array]]:
    open_regular(path).close()
    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise PackageError("it is cut short, or numpy.savez did not write it") from error
    members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
    for member in members:
        enforce(member.filename, member.file_size, _WIDEST * limits.ELEMENTS)
    return {
        member.filename.removesuffix(".npy"): partial(_from_npy, partial(archive.open, member))
        for member in members
    }


def _from_npy(opened: Callable[[], IO[bytes]]) -> Array:
    with opened() as stream, warnings.catch_warnings(action="ignore"):
        is_first = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
        shape, _, dtype = read_header(stream)
        if dtype.kind not in "biufcV" or dtype.names or dtype.itemsize > 2 * _WIDEST:
            raise PackageError("it holds objects or text, and not numbers")
        enforce("it", math.prod(shape), limits.ELEMENTS, "elements")
        stream.seek(0)
        array: Array = npy.read_array(stream, allow_pickle=False)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _in_safetensors(path: Path) -> dict[str, Callable[[], Array]]:
    file = MappedFile(path)
    tensors = Tensors(file.view, "the file")

    def load(name: str) -> Array:
        array = tensors.view(name).copy()
        file.release()
        return array

    return {name: partial(load, name) for name in tensors}


def _as_declared(array: Array, dtype: DType | None) -> Array:
    """People save what NumPy gives them: float64 or int64 from lists, and raw bytes for bf16."""
    if dtype is None or array.dtype == dtype:
        return array
    if array.dtype.kind == "V" and not is_float(array.dtype) and array.itemsize == dtype.itemsize:
        return array.view(dtype)
    with np.errstate(all="ignore"):
        cast = array.astype(dtype)
    if (is_float(dtype) and is_float(array.dtype)) or (cast == array).all():
        return cast
    found, wanted = short_name(array.dtype), short_name(dtype)
    hint = "; give quantized tensors as their codes" if dtype.itemsize == 1 else ""
    raise PackageError(f"its {found} values are not {wanted}, which the model has there{hint}")
