"""LiteRT's interpreter on the CPU."""

from collections.abc import Callable, Iterable, Sequence
from importlib.metadata import version

from ai_edge_litert.interpreter import Interpreter, OpResolverType

from opgauge.engines.helpers.options import flag, one_of
from opgauge.engines.protocol import Kernel
from opgauge.engines.tflite import runtimes, translation
from opgauge.engines.tflite.graph import Value
from opgauge.engines.tflite.writer import write_model
from opgauge.package import Method
from opgauge.package.dtypes import Array

_KERNELS = {
    "xnnpack": (runtimes.XNNPACK, OpResolverType.BUILTIN),
    "builtin": (runtimes.BUILT_IN, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES),
    "reference": (runtimes.REFERENCE, OpResolverType.BUILTIN_REF),
}


class LiteRtEngine:
    """`kernels` picks the op resolver. `dequantize_int8` keeps a linear's activations in float."""

    def __init__(self, kernels: str = "xnnpack", dequantize_int8: str = "false") -> None:
        self._kernels = one_of("kernels", kernels, *_KERNELS)
        self._runtime, self._resolver = _KERNELS[kernels]
        self._dequantize_int8 = flag("dequantize_int8", dequantize_int8)

    def describe(self) -> dict[str, str]:
        return {
            "ai-edge-litert": version("ai-edge-litert"),
            "kernels": self._kernels,
            "dequantize_int8": str(self._dequantize_int8).lower(),
        }

    def load(self, method: Method) -> Kernel:
        return translation.load(method, self._runtime, self._start, self._dequantize_int8)

    def _start(
        self, inputs: Sequence[Value], outputs: Sequence[Value]
    ) -> tuple[Callable[..., list[Array]], str]:
        interpreter = Interpreter(
            model_content=write_model(inputs, outputs), experimental_op_resolver_type=self._resolver
        )
        interpreter.allocate_tensors()
        sources = [tensor["index"] for tensor in interpreter.get_input_details()]
        results = [tensor["index"] for tensor in interpreter.get_output_details()]

        def run(*arrays: Array) -> list[Array]:
            for index, array in zip(sources, arrays, strict=True):
                interpreter.set_tensor(index, array)
            interpreter.invoke()
            return list(map(interpreter.get_tensor, results))

        return run, self._note(interpreter)

    def _note(self, interpreter: Interpreter) -> str:
        """Which operators XNNPACK took. LiteRT leaves the rest to its own kernels, unasked."""
        operators = interpreter._get_ops_details()  # the model's, then one for each delegated part
        own = {int(op["outputs"][0]): op for op in operators if op["op_name"] != "DELEGATE"}
        taken = []
        for part in (op for op in operators if op["op_name"] == "DELEGATE"):
            waiting, sources = list(part["outputs"]), set(part["inputs"])
            while waiting:
                if (index := waiting.pop()) in own and index not in sources:
                    taken.append(own.pop(index))
                    waiting.extend(taken[-1]["inputs"])
        rest = "reference kernels" if self._kernels == "reference" else "built-in kernels"
        groups: dict[str, Iterable[dict[str, str]]] = {"XNNPACK": taken, rest: own.values()}
        names = {who: sorted({op["op_name"] for op in ops}) for who, ops in groups.items()}
        return "; ".join(f"{who}: {', '.join(kinds)}" for who, kinds in names.items() if kinds)
