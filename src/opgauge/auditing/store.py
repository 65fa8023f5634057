"""The tensors of one run of a model, on disk, so that memory does not follow their sum."""

from collections.abc import Iterator, Mapping

import numpy as np

from opgauge.package.dtypes import Array
from opgauge.package.spill import SpilledTensor, SpillFile


class Store(Mapping[str, Array]):
    """Several may share a file."""

    def __init__(self, file: SpillFile, first: Mapping[str, Array] | None = None) -> None:
        self._file = file
        self._places: dict[str, SpilledTensor] = {}
        self.update(first or {})

    def update(self, tensors: Mapping[str, Array]) -> None:
        for name, array in tensors.items():
            self._places[name] = self._file.put(array)

    def __getitem__(self, name: str) -> Array:
        place = self._places[name]
        content = b"".join(self._file.chunks(place))
        return np.frombuffer(content, place.dtype).reshape(place.shape)

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)
