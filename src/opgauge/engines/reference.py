"""The judge's own float64 reference, as an ordinary engine."""

from dataclasses import replace

from opgauge.engines.protocol import Kernel
from opgauge.errors import Unsupported
from opgauge.package import Method
from opgauge.package.dtypes import Array
from opgauge.reference.interpreter import Reference
from opgauge.reference.state import without_state


class ReferenceEngine:
    def __init__(self) -> None:
        self._state: dict[str, Array] = {}  # by the key that methods share it under

    def reset(self) -> None:
        self._state.clear()

    def load(self, method: Method) -> Kernel:
        try:
            return self._with_state(method) if method.stateful else Reference(method)
        except Unsupported as unknown:
            raise Unsupported(f"the reference does not know {unknown}") from unknown

    def _with_state(self, stateful: Method) -> Kernel:
        method, buffers = without_state(stateful)
        changed = [buffer for buffer in buffers if buffer.after != buffer.before]
        names = tuple(dict.fromkeys([*method.results, *(buffer.after for buffer in changed)]))
        reference = Reference(replace(method, graph=replace(method.graph, outputs=names)))

        def kernel(*inputs: Array) -> list[Array]:
            state = [self._state.get(buffer.key, buffer.initial) for buffer in buffers]
            values = dict(zip(names, reference(*inputs, *state), strict=True))
            self._state |= {buffer.key: values[buffer.after] for buffer in changed}
            return [values[name] for name in method.results]

        return kernel
