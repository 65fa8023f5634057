"""ONNX Runtime's CPU provider."""

import os
import re
from functools import partial

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when the library loads

import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

from opgauge.engines.helpers.onnx_model.translator import Translation, Translator
from opgauge.engines.helpers.options import flag
from opgauge.engines.onnxruntime import integer_kernels, weight_kernels
from opgauge.engines.protocol import Kernel
from opgauge.errors import Unsupported, UsageError
from opgauge.package import Method
from opgauge.package.dtypes import BF16, Array


class OnnxRuntimeEngine:
    """`accuracy_level` is MatMulNBits' attribute; 4 lets it quantize activations to int8.

    `x64quantprecision` is the session option that avoids 16-bit saturation on x86 without VNNI.
    """

    def __init__(self, accuracy_level: str = "0", x64quantprecision: str = "false") -> None:
        if accuracy_level not in ("0", "1", "2", "3", "4"):
            raise UsageError(f"accuracy_level must be 0 to 4, not {accuracy_level!r}")
        self._accuracy_level = int(accuracy_level)
        self._kernels: dict[str, Translation] = {
            "aten.linear.default": partial(weight_kernels.linear, self._accuracy_level),
            "aten.embedding.default": weight_kernels.embedding,
            "quantized_decomposed.quantize_per_tensor.default": integer_kernels.quantize,
        }
        onnxruntime.disable_telemetry_events()
        self._options = onnxruntime.SessionOptions()
        self._options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # The translation chooses between integer kernels and Q/DQ, so that a result can say which.
        self._options.add_session_config_entry("session.disable_quant_qdq", "1")
        self._precise = flag("x64quantprecision", x64quantprecision)
        self._options.add_session_config_entry("session.x64quantprecision", f"{self._precise:d}")

    def describe(self) -> dict[str, str]:
        return {
            "onnxruntime": onnxruntime.__version__,
            "accuracy_level": str(self._accuracy_level),
            "x64quantprecision": str(self._precise).lower(),
        }

    def translator(self, method: Method) -> Translator:
        return Translator(method, self._kernels)

    def load(self, method: Method) -> Kernel:
        if any(spec.dtype == BF16 for spec in method.graph.specs.values()):
            raise Unsupported("ONNX Runtime's CPU provider has no bf16 kernels for this")
        translator = self.translator(method)
        model = translator.model().SerializeToString()
        try:
            session = onnxruntime.InferenceSession(
                model, self._options, providers=["CPUExecutionProvider"], enable_fallback=0
            )
        except NoKernel as missing:
            kind = re.search(r"implementation for (\w+)", str(missing))
            raise Unsupported(
                f"ONNX Runtime has no {kind[1] if kind else 'kernel'} for this dtype"
            ) from missing
        names = [value.name for value in session.get_inputs()]

        def kernel(*inputs: Array) -> list[Array]:
            return list(session.run(None, dict(zip(names, inputs, strict=True))))

        kernel.note = "; ".join(dict.fromkeys(translator.notes)) or None  # type: ignore[attr-defined]
        return kernel
