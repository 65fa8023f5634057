"""One file with all of a package's outputs, each under the key that it has in `golden`."""

import os
from abc import ABC, abstractmethod
from collections.abc import Container
from functools import cached_property
from pathlib import Path

from opgauge.exporting.naming import Request, RequestedOutput
from opgauge.exporting.npz import Npz
from opgauge.exporting.tensor_files import BadOutput, check_shape, decode_tensor, read_limit
from opgauge.judge.observation import Outputs
from opgauge.package.dtypes import Array
from opgauge.package.mapping import MappedFile
from opgauge.package.reader import blaming
from opgauge.package.tensors import Tensors


class KeyedFile(ABC):
    def __init__(self, path: Path) -> None:
        self.path = path

    def outputs(self, request: Request) -> Outputs | None:
        """None if it has none of them. Raises BadOutput, or PackageError if it is damaged."""
        slots, keys = [slot for call in request.slots for slot in call], self._keys()
        if slots and not any(slot.key in keys for slot in slots):
            return None

        def tensor(slot: RequestedOutput) -> Array:
            if slot.key not in keys:
                partly = f"{self.path.name} has some of its outputs, but not {slot.key}"
                raise BadOutput(f"missing output: {partly}")
            return self._tensor(slot)

        return [list(map(tensor, call)) for call in request.slots]

    @abstractmethod
    def _keys(self) -> Container[str]: ...

    @abstractmethod
    def _tensor(self, slot: RequestedOutput) -> Array: ...


class _Safetensors(KeyedFile):
    @cached_property
    def _content(self) -> tuple[MappedFile, Tensors]:
        with blaming(self.path):
            file = MappedFile(self.path)
            return file, Tensors(file.view, "the file")

    def _keys(self) -> Container[str]:
        file, tensors = self._content
        file.release()  # the pages of the last method
        return tensors

    def _tensor(self, slot: RequestedOutput) -> Array:
        with blaming(self.path):
            tensor = self._content[1].view(slot.key)
        # Here, and not by the judge: a tensor of another shape may be too vast to copy.
        check_shape(slot.key, tensor.dtype, tensor.shape, slot)
        return tensor


class _NpzFile(KeyedFile):
    @cached_property
    def _archive(self) -> Npz:
        return Npz(self.path)

    def _keys(self) -> Container[str]:
        return self._archive.keys

    def _tensor(self, slot: RequestedOutput) -> Array:
        return decode_tensor(slot.key, self._archive.read(slot.key, read_limit(slot)), slot)


def keyed_files(folder: Path, package: str) -> list[KeyedFile]:
    """Those that `folder` has for the package of that name."""
    files = _Safetensors(folder / f"{package}.safetensors"), _NpzFile(folder / f"{package}.npz")
    return [file for file in files if os.path.isfile(file.path)]
