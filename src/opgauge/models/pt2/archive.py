"""The zip file: the graph's JSON, and each weight's bytes."""

import json
import math
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from opgauge.errors import PackageError, Unsupported
from opgauge.models import limits
from opgauge.package import limits as package_limits
from opgauge.package.dtypes import SAFETENSORS_DTYPES, Array, DType
from opgauge.package.limits import enforce

# By the numbers of `ScalarType` in torch's export schema.
_CODES = {1: "U8", 2: "I8", 3: "I16", 4: "I32", 5: "I64", 6: "F16", 7: "F32", 8: "F64", 10: "C64"}
_CODES |= {12: "BOOL", 13: "BF16", 28: "U16", 29: "F8_E4M3", 30: "F8_E5M2", 34: "U32", 35: "U64"}
_PICKLED = (
    "its weights are pickled, as before torch 2.9; load it where you trust it, and save it again"
)


def dtype_of(code: int) -> DType:
    return SAFETENSORS_DTYPES[_CODES[code]] if code in _CODES else np.dtype(object)


def size_of(size: dict[str, Any]) -> int:
    """A dynamic size has the one that the model was exported with."""
    return int(size["as_int"] if "as_int" in size else size["as_expr"]["hint"]["as_int"])


class Archive:
    def __init__(self, path: Path) -> None:
        self._zip = zipfile.ZipFile(path)
        names = self._zip.namelist()
        most = max(package_limits.EXPANDED_BYTES, package_limits.EXPANSION * path.stat().st_size)
        enforce("what it expands to", sum(m.file_size for m in self._zip.infolist()), most)
        graphs = sorted(
            n for n in names if n.endswith(".json") and n.split("/")[-2:-1] == ["models"]
        )
        if not graphs:
            is_old = any(name.endswith("serialized_exported_program.json") for name in names)
            raise PackageError(_PICKLED if is_old else "torch.export.save did not write it")
        self._root, _, self._model = graphs[0].removesuffix(".json").rpartition("models/")
        self.others = len(graphs) - 1
        self.program = self._json(graphs[0])
        if (
            f"{self._root}byteorder" in names
            and self._zip.read(f"{self._root}byteorder") != b"little"
        ):
            raise PackageError("its tensors are big-endian")

    def tensors(self) -> dict[str, Callable[[], Array]]:
        """The weights and the constants, by their paths in the model."""
        found: dict[str, Callable[[], Array]] = {}
        for kind in ("weights", "constants"):
            folder = f"{self._root}data/{kind}/"
            if (config := f"{folder}{self._model}_{kind}_config.json") not in self._zip.NameToInfo:
                raise PackageError(_PICKLED)
            entries = self._json(config)["config"]
            found |= {key: partial(self._tensor, folder, own) for key, own in entries.items()}
        return found

    def _json(self, name: str) -> Any:
        enforce(name, self._zip.getinfo(name).file_size, limits.GRAPH_JSON_BYTES)
        return json.loads(self._zip.read(name))

    def _tensor(self, folder: str, entry: dict[str, Any]) -> Array:
        try:
            if entry["use_pickle"]:
                raise Unsupported(
                    "a pickled weight, such as a tensor subclass, which is never loaded"
                )
            meta = entry["tensor_meta"]
            shape, strides = ([size_of(size) for size in meta[key]] for key in ("sizes", "strides"))
            dtype, start = dtype_of(meta["dtype"]), size_of(meta["storage_offset"])
            if dtype.hasobject:
                raise Unsupported("a weight of this dtype")
            content = self._zip.read(folder + entry["path_name"])
            enforce("a weight", math.prod(shape), max(len(content), limits.ELEMENTS), "elements")
            steps = [stride * dtype.itemsize for stride in strides]
            # NumPy checks that the strides stay within the bytes.
            array = (
                np.ndarray(shape, dtype, content, start * dtype.itemsize, steps)
                if all(shape)
                else np.zeros(shape, dtype)
            )
        except (
            KeyError,
            TypeError,
            ValueError,
            OverflowError,
            EOFError,
            RuntimeError,
            zipfile.BadZipFile,
            zlib.error,
        ) as error:
            raise PackageError(f"the data of a weight is damaged ({error})") from error
        return array
