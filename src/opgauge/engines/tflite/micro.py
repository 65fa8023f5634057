"""TFLite Micro's reference kernels, built for the host."""

import math
from collections.abc import Callable, Sequence
from importlib.metadata import version

from tflite_micro.python.tflite_micro.runtime import Interpreter

from opgauge.engines.protocol import Kernel
from opgauge.engines.tflite import runtimes, translation
from opgauge.engines.tflite.graph import Value, values_of
from opgauge.engines.tflite.writer import write_model
from opgauge.package import Method
from opgauge.package.dtypes import Array


class TfliteMicroEngine:
    def describe(self) -> dict[str, str]:
        return {"tflite-micro": version("tflite-micro")}

    def load(self, method: Method) -> Kernel:
        return translation.load(method, runtimes.MICRO, _start)


def _start(
    inputs: Sequence[Value], outputs: Sequence[Value]
) -> tuple[Callable[..., list[Array]], str]:
    values = values_of([*inputs, *outputs])
    interpreter = Interpreter.from_bytes(write_model(inputs, outputs), arena_size=_arena(values))

    def run(*arrays: Array) -> list[Array]:
        for number, array in enumerate(arrays):
            interpreter.set_input(array.copy(), number)  # it takes only C order
        interpreter.invoke()
        return [interpreter.get_output(number).copy() for number in range(len(outputs))]

    return run, ", ".join(sorted({value.operator.kind for value in values if value.operator}))


def _arena(values: Sequence[Value]) -> int:
    """Bytes for every tensor at once, as much again for scratch, and the interpreter's records."""
    return 2**16 + sum(8 * math.prod(value.shape) + 1024 for value in values)
