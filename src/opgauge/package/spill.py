"""Tensors put aside on disk, until their package can be written."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from opgauge.package.dtypes import Array, DType
from opgauge.package.tensors import raw_bytes

_IN_MEMORY, _CHUNK = 8 << 20, 1 << 20


class SpilledTensor(NamedTuple):
    dtype: DType
    shape: tuple[int, ...]
    nbytes: int
    offset: int


class SpillFile:
    """Its file has no name, so nothing is left of it if the process is killed."""

    def __init__(self, folder: Path | None) -> None:
        where = None if folder is None else str(folder)
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY, dir=where)  # noqa: SIM115
        self._size, self._was_read = 0, False

    def put(self, array: Array) -> SpilledTensor:
        spilled = SpilledTensor(array.dtype, array.shape, array.nbytes, self._size)
        self._size += array.nbytes
        if self._size > _IN_MEMORY:  # now, or a large array would first be copied in memory
            self._file.rollover()
        if self._was_read:  # else it is there already, and a seek would flush its buffer
            self._file.seek(spilled.offset)
            self._was_read = False
        self._file.write(raw_bytes(array))
        return spilled

    def chunks(self, spilled: SpilledTensor) -> Iterator[bytes]:
        self._was_read = True
        self._file.seek(spilled.offset)
        for start in range(0, spilled.nbytes, _CHUNK):
            yield self._file.read(min(_CHUNK, spilled.nbytes - start))

    def holds(self, spilled: SpilledTensor, array: Array) -> bool:
        """Whether `array` equals what was put aside, bit for bit."""
        raw = raw_bytes(array)
        return (spilled.dtype, spilled.shape) == (array.dtype, array.shape) and all(
            chunk == bytes(raw[number * _CHUNK :][:_CHUNK])
            for number, chunk in enumerate(self.chunks(spilled))
        )

    def close(self) -> None:
        self._file.close()
