"""The safetensors format, read in place and written in a stream.

The `safetensors` library can do neither for a member of a zip file, nor for NumPy's bfloat16.
"""

import itertools
import json
import math
from collections.abc import Iterator, Mapping
from typing import Protocol

import numpy as np

from opgauge.errors import PackageError
from opgauge.package import limits
from opgauge.package.documents import Documents
from opgauge.package.dtypes import SAFETENSORS_CODES, SAFETENSORS_DTYPES, Array, DType

ALIGNMENT = 64


def _naturals(value: object, limit: int) -> bool:
    if not isinstance(value, list):
        return False
    for n in value:  # noqa: SIM110 (twice as fast as `all`, and run for every tensor)
        if type(n) is not int or not 0 <= n <= limit:
            return False
    return True


class Tensors(Mapping[str, Array]):
    """The tensors in safetensors bytes, as read-only views of those bytes."""

    def __init__(self, raw: memoryview, what: str, documents: Documents | None = None) -> None:
        start = 8 + int.from_bytes(raw[:8], "little")
        if start > len(raw):
            raise PackageError(f"{what} is truncated or not in safetensors format")
        self._entries = (documents or Documents()).load(raw[8:start], f"the header of {what}")
        self._entries.pop("__metadata__", None)
        self._data, self._what = raw[start:], what
        self._refuse_overlaps()

    def _refuse_overlaps(self) -> None:
        """Tensors that shared their bytes could add up to far more than the file holds."""
        try:
            spans = sorted(entry["data_offsets"] for entry in self._entries.values())
            overlap = any(stop > start for (_, stop), (start, _) in itertools.pairwise(spans))
        except (KeyError, TypeError, ValueError) as error:
            raise PackageError(f"{self._what} has a tensor without valid offsets") from error
        if overlap:
            raise PackageError(f"{self._what} has tensors that overlap")

    def __getitem__(self, key: str) -> Array:
        array = self.view(key)
        if not array.flags.aligned:  # zip tools keep no alignment, and kernels count on it
            array = array.copy()
            array.flags.writeable = False
        return array

    def view(self, key: str) -> Array:
        """In place, and so perhaps not aligned."""
        entry, where = self._entries[key], f"tensor {key!r} in {self._what}"
        code, shape, span = entry.get("dtype", ""), entry.get("shape"), entry.get("data_offsets")
        if not isinstance(code, str) or code not in SAFETENSORS_DTYPES:
            raise PackageError(f"{where} has the unknown dtype {code!r}")
        if not _naturals(shape, 2**64):
            raise PackageError(f"{where} has an invalid shape")
        if len(shape) > limits.RANK or max(shape, default=0) > limits.DIMENSION:
            limits.enforce(where, len(shape), limits.RANK, "dimensions")
            limits.enforce(where, max(shape), limits.DIMENSION, "elements along one axis")
        if not _naturals(span, len(self._data)) or len(span) != 2:
            raise PackageError(f"{where} lies outside the file; is it truncated?")
        dtype, count = SAFETENSORS_DTYPES[code], math.prod(shape)
        if span[1] - span[0] != count * dtype.itemsize:
            raise PackageError(f"{where} has the wrong number of bytes for its shape")
        if not count:  # no bytes vouch for the other axes
            limits.enforce(where, math.prod(filter(None, shape)), limits.ELEMENTS, "elements")
        array: Array = np.frombuffer(self._data, dtype, count, span[0]).reshape(shape)
        return array

    def __contains__(self, key: object) -> bool:
        return key in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __reduce__(self) -> tuple[object, ...]:
        """Another process can't share our view of the file, and is sent a dict of copies."""
        return dict, (dict(self),)

    def alias(self, key: str, stored_key: str) -> None:
        """Make `key` another name for a stored tensor."""
        if key in self._entries or stored_key not in self._entries:
            raise PackageError(f"the alias {key!r} does not name one stored tensor")
        self._entries[key] = self._entries[stored_key]


class Sized(Protocol):
    """An array, or what stands for one."""

    @property
    def dtype(self) -> DType: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def nbytes(self) -> int: ...


def raw_bytes(array: Array) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def lay_out(tensors: Mapping[str, Sized]) -> tuple[bytes, list[str]]:
    """A header that ends at a multiple of `ALIGNMENT`, and the keys in the order of their data."""
    header: dict[str, object] = {}
    end = 0
    # Widest elements first, so that each tensor is aligned without the gaps the format forbids.
    for key, tensor in sorted(tensors.items(), key=lambda item: -item[1].dtype.itemsize):
        header[key] = {
            "dtype": SAFETENSORS_CODES[tensor.dtype],
            "shape": tensor.shape,
            "data_offsets": (end, end + tensor.nbytes),
        }
        end += tensor.nbytes
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-(8 + len(text)) % ALIGNMENT)
    return len(text).to_bytes(8, "little") + text, list(header)


def serialize(tensors: Mapping[str, Array]) -> list[bytes | memoryview]:
    """The pieces of a safetensors file."""
    header, keys = lay_out(tensors)
    return [header, *(raw_bytes(tensors[key]) for key in keys)]
