"""Outputs that `numpy.savez` has put into one file. Only as much is unpacked as was asked for."""

import zipfile
from pathlib import Path

from opgauge.errors import PackageError
from opgauge.exporting.tensor_files import BadOutput

_AS_NUMPY_WRITES = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # zipfile can't limit the others


class Npz:
    """`keys` are the names that its arrays were saved under."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._archive = zipfile.ZipFile(path)
        except Exception as error:  # zipfile fails in many ways
            raise PackageError(f"{path}: it is no whole .npz file", path) from error
        members = self._archive.infolist()
        self.keys = {member.filename.removesuffix(".npy"): member for member in members}

    def read(self, key: str, limit: int) -> bytes:
        """At most `limit` bytes of an array's `.npy` file. Raises BadOutput."""
        damaged = BadOutput(f"damaged output: can't unpack {key} from {self.path.name}")
        if self.keys[key].compress_type not in _AS_NUMPY_WRITES:
            raise damaged
        try:
            with self._archive.open(self.keys[key]) as stream:
                return stream.read(limit)
        except Exception as error:
            raise damaged from error
