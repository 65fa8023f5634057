"""`--hostile` for an engine in Python: its arrays are misaligned, and checked after each call.

Such an engine makes its own outputs, so those can't come dirty.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from opgauge.engines.protocol import Engine, Kernel
from opgauge.engines.running.inputs import may_write_inputs
from opgauge.exporting.hostile import buffer_called, memory_fault
from opgauge.package import AffineGroup, Method
from opgauge.package.dtypes import Array

_LINE, _MARGIN = 64, 128
_CANARY = 0xFF  # NaN in every float, so that a stray read spoils the result


class MemoryFault(Exception):
    """The message names the buffer, and says what happened to it."""


class _Copy:
    """An array that starts one element after a cache line does, between canaries."""

    def __init__(self, buffer: str, source: Array) -> None:
        self._buffer = buffer
        self._block = np.full(source.nbytes + 2 * _MARGIN + 2 * _LINE, _CANARY, np.uint8)
        self._start = -self._block.ctypes.data % _LINE + _MARGIN + source.itemsize
        self.array: Array = np.ndarray(source.shape, source.dtype, self._block, self._start)
        self.array[...] = source
        self._before, self._size = self._block.tobytes(), source.nbytes

    def check(self) -> None:
        if self._block.tobytes() != self._before:
            changed = self._block != np.frombuffer(self._before, np.uint8)
            offset = int(changed.argmax()) - self._start
            raise MemoryFault(memory_fault("wrote", offset, self._size, self._buffer))


class HostileEngine:
    """Stands in for `engine`. Its kernels raise MemoryFault."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def __getattr__(self, name: str) -> object:
        return getattr(self._engine, name)  # the optional methods

    def load(self, method: Method) -> Kernel:
        constants = {key: _Copy(buffer, method.data[key]) for key, buffer in _stored(method)}
        for copy in constants.values():
            copy.array.flags.writeable = False  # as in a package; native code may not care
        data = {key: copy.array for key, copy in constants.items()}
        kernel = self._engine.load(replace(method, data=data))
        return _HostileKernel(kernel, method, list(constants.values()))


def _stored(method: Method) -> Iterable[tuple[str, str]]:
    """The key of each stored tensor, and what to call it."""
    called: dict[str | None, str] = {}
    for name, constant in method.constants.items():
        parts: dict[str | None, str] = {constant.key: "constant"}
        if isinstance(quant := constant.spec.quant, AffineGroup):
            parts |= {quant.scale_key: "scales", quant.zero_point_key: "zero_points"}
        called |= {key: buffer_called(role, name) for key, role in parts.items()}
    return [(key, name) for key, name in called.items() if key is not None and key in method.data]


class _HostileKernel:
    def __init__(self, kernel: Kernel, method: Method, constants: list[_Copy]) -> None:
        self._kernel, self._constants, self._names = kernel, constants, method.graph.inputs
        self._may_write = may_write_inputs(method)

    @property
    def note(self) -> object:
        return getattr(self._kernel, "note", None)

    def __call__(self, *inputs: Array) -> Array | Sequence[Array]:
        pairs = zip(self._names, inputs, strict=True)
        copies = [_Copy(buffer_called("input", name), x) for name, x in pairs]
        results = self._kernel(*(copy.array for copy in copies))
        for copy in () if self._may_write else (*copies, *self._constants):
            copy.check()
        return results
