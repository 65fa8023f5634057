"""What the files that a device sends back are called.

A name holds a stamp of the data that the method was given. So the outputs of another recording,
or of an earlier run, are told from the right ones without trusting a device's clock.
"""

import hashlib
import math
import re
import zlib
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from opgauge.errors import PackageError
from opgauge.judge.observation import calls_of
from opgauge.package import Method, Package
from opgauge.package.dtypes import DType
from opgauge.package.tensors import raw_bytes

# <package>.<method>.<stamp>.<call>.<output>.npy or .bin, and <package>.<method>.<stamp>.status
# The hostile harness adds <...>.<call>.<output>.<number>.<attempt>.bin
RETURNED_FILE = re.compile(
    r"(?P<owner>[a-z0-9_-]+\.[a-z0-9_-]+)\.(?P<stamp>[0-9a-f]{8})"
    r"\.(?:(?P<call>[0-9]{1,9})\.(?P<output>[0-9]{1,9})\.(?:npy|bin|"
    r"(?P<number>[0-9]{1,9})\.(?P<attempt>zeroed|alone|misaligned|at_end)\.bin)|status)"
)
_MAX_NAME = 64


def escaped(name: str) -> str:
    """A name that is safe in a path, and distinct even where a file system ignores case."""
    plain = re.sub(r"[^a-z0-9_]", "_", name[:_MAX_NAME].lower())
    if plain and plain == name:
        return name
    return f"{plain}_-{hashlib.sha256(name.encode(errors='surrogatepass')).hexdigest()[:12]}"


class RequestedOutput(NamedTuple):
    """An output that is asked for. It has golden's dtype and shape, and none of its values."""

    key: str  # as in a safetensors file
    dtype: DType
    shape: tuple[int, ...]
    place: str  # "<call>.<output>"

    @property
    def size(self) -> int:
        """In bytes."""
        return math.prod(self.shape) * self.dtype.itemsize


class Request:
    """What one method has to send back. A `salt` other than 0 makes it one run's own."""

    def __init__(self, package: Package, method: str, salt: int = 0) -> None:
        self._package, self._method, self._salt = package, method, salt
        self._calls = calls_of(package, "golden", method)
        self.owner = f"{escaped(package.name)}.{escaped(method)}"
        self.slots: list[Sequence[RequestedOutput]] = []  # for each call
        for number, call in enumerate(self._calls):
            if call.outputs is None:
                raise PackageError(f"a sample of {method!r} has no recorded outputs")
            pairs = enumerate(zip(call.output_keys, call.outputs, strict=True))
            self.slots.append(
                [RequestedOutput(key, y.dtype, y.shape, f"{number}.{k}") for k, (key, y) in pairs]
            )

    @property
    def method(self) -> Method:
        return self._package.method(self._method)

    @cached_property
    def stamp(self) -> str:
        method = self.method
        graph = [
            [node.op, *(value for value in node.args.values() if isinstance(value, int | float))]
            for node in method.graph.nodes
        ]
        checksum = zlib.crc32(ascii(graph).encode(), self._salt)
        keys = sorted({constant.key for constant in method.constants.values()})
        constants = [method.data[key] for key in keys if key in method.data]
        for array in (*constants, *(x for call in self._calls for x in call.inputs)):
            checksum = zlib.crc32(raw_bytes(array), checksum)
        return f"{checksum:08x}"

    @property
    def status_file(self) -> str:
        return f"{self.owner}.{self.stamp}.status"

    def file(self, slot: RequestedOutput, suffix: str) -> str:
        return f"{self.owner}.{self.stamp}.{slot.place}{suffix}"
