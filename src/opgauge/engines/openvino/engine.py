"""OpenVINO's CPU plugin."""

from typing import Any

import openvino as ov
from openvino import opset14 as ops

from opgauge.engines.helpers.evaluating import evaluator
from opgauge.engines.helpers.geometry import require_shape
from opgauge.engines.helpers.operations import program
from opgauge.engines.helpers.options import one_of
from opgauge.engines.helpers.tensors import Tensor
from opgauge.engines.openvino import encoded, layers, quantization, tensor_ops, values
from opgauge.engines.protocol import Kernel
from opgauge.errors import Unsupported, UsageError
from opgauge.package import Method
from opgauge.package.dtypes import F64, Array

_OPS = {**tensor_ops.OPS, **layers.OPS, **quantization.OPS}
_PRECISION, _GROUP_SIZE = "INFERENCE_PRECISION_HINT", "DYNAMIC_QUANTIZATION_GROUP_SIZE"
_MODE = "EXECUTION_MODE_HINT"
_PLUMBING = ("Input", "Output", "Const", "Reorder", "Reshape", "Convert")


class OpenVinoEngine:
    """Each option sets one property of the plugin, and leaves it at its default if empty.

    `precision` is the inference precision, whose default depends on the processor. `group_size` is
    that in which activations are quantized for compressed weights; 0 leaves them in float.
    """

    def __init__(self, precision: str = "", group_size: str = "", mode: str = "") -> None:
        self._core = ov.Core()
        self._config: dict[str, Any] = {"ENABLE_CPU_PINNING": False}  # other workers run too
        if precision:
            self._config[_PRECISION] = one_of("precision", precision, "f32", "bf16", "f16")
        if mode:
            self._config[_MODE] = one_of("mode", mode, "performance", "accuracy").upper()
        if group_size:
            if not (group_size.isdecimal() and int(group_size) < 2**32):
                raise UsageError(f"group_size must be 0 or a positive integer, not {group_size!r}")
            self._config[_GROUP_SIZE] = str(int(group_size))
        # A compiled model tells what the plugin made of these. It would ignore bf16 in silence.
        x = ops.parameter([1], ov.Type.f32)
        self._probe = self._core.compile_model(ov.Model([ops.relu(x)], [x]), "CPU", self._config)
        if precision and precision != self.describe()["precision"]:
            raise UsageError(f"OpenVINO has no {precision} kernels for this processor")

    def describe(self) -> dict[str, str]:
        return {
            "openvino": ov.__version__,
            "precision": self._probe.get_property(_PRECISION).get_type_name(),
            "group_size": str(self._probe.get_property(_GROUP_SIZE)),
            "mode": self._probe.get_property(_MODE).name.lower(),
        }

    def load(self, method: Method) -> Kernel:
        compiled = self._core.compile_model(_model(method), "CPU", self._config)
        request = compiled.create_infer_request()

        def kernel(*inputs: Array) -> list[Array]:
            request.infer([values.tensor(x) for x in inputs], share_outputs=True)
            return [values.to_array(y) for y in request.output_tensors]

        kernel.note = _kernels(compiled)  # type: ignore[attr-defined]
        return kernel


def _model(method: Method) -> Any:
    whole = quantization.with_fake_quantize(program(method, schemes=encoded.SCHEMES))
    if any(y.dtype == F64 for y in whole.results):
        raise Unsupported("the CPU plugin has no float64 kernels")
    inputs = [ops.parameter(list(x.shape), values.element_type(x.dtype)) for x in whole.inputs]
    results = evaluator(whole, _OPS, constant=values.constant, result=_as_declared)(*inputs)
    return ov.Model([ops.result(y) for y in results], inputs)


def _as_declared(value: values.Value, tensor: Tensor) -> values.Value:
    require_shape(values.shape_of(value), tensor)
    return values.as_dtype(value, tensor.dtype)


def _kernels(compiled: Any) -> str | None:
    """Such as "FullyConnected brgemm_avx2_f32": the kernel's name ends in its precision."""
    nodes = (node.get_rt_info() for node in compiled.get_runtime_model().get_ordered_ops())
    found = ((info["layerType"].astype(str), info["primitiveType"].astype(str)) for info in nodes)
    names = (f"{kind} {kernel}" for kind, kernel in found if kind not in _PLUMBING)
    return "; ".join(dict.fromkeys(names)) or None
