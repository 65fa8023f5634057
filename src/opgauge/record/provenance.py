"""What decides the bytes of a package, other than the selection."""

import hashlib
from collections.abc import Iterable
from functools import cache
from importlib import metadata
from pathlib import Path

from opgauge.record.selection import digest

VERSION = 1
# Everything of ours whose code decides those bytes. A test holds it to the imports.
SOURCES = (
    *("catalog/**/*.py", "package/**/*.py", "record/**/*.py", "native_ops.py", "torch_bridge.py"),
    *("lowering/errors.py", "lowering/fake_values.py", "lowering/graphs.py", "lowering/pt2e.py"),
    *("lowering/w8a32/**/*.py", "lowering/int8/grids.py", "lowering/int8/single_results.py"),
    *("lowering/int8/aten.py", "lowering/int8/calibration.py", "lowering/int8/quantizer.py"),
)
_LIBRARIES = ("opgauge", "torch", "torchao", "numpy", "ml_dtypes", "flatbuffers")


def hash_files(files: Iterable[Path]) -> str:
    """Of their content alone, so that moving them changes nothing."""
    return digest(sorted(hashlib.sha256(file.read_bytes()).hexdigest() for file in files))


@cache
def source_hash() -> str:
    root = Path(__file__).parent.parent
    return hash_files(file for glob in SOURCES for file in root.glob(glob))


@cache
def versions(suite: bool) -> dict[str, str]:
    if suite:
        return versions(False) | {"executorch": metadata.version("executorch")}
    return {name: metadata.version(name) for name in _LIBRARIES}
