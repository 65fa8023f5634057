"""OpenVINO on `.onnx` models and parts of them, for an audit."""

import io
from typing import Any

from openvino.frontend import FrontEndManager, OpConversionFailure

from opgauge.engines.helpers.wrapped_model import unwrapped
from opgauge.engines.openvino import values
from opgauge.engines.openvino.engine import OpenVinoEngine
from opgauge.engines.protocol import Kernel
from opgauge.errors import Unsupported
from opgauge.package import Method
from opgauge.package.dtypes import Array


class ModelFiles(OpenVinoEngine):
    """With the options of the engine."""

    def load(self, method: Method) -> Kernel:
        content, frontend = unwrapped(method), FrontEndManager().load_by_framework("onnx")
        try:
            model = frontend.convert(
                frontend.load(io.BytesIO(content) if isinstance(content, bytes) else content)
            )
        except OpConversionFailure as error:
            raise Unsupported("OpenVINO can't convert this op") from error
        request = self._core.compile_model(model, "CPU", self._config).create_infer_request()
        sources, results = _places(model.inputs), _places(model.outputs)

        def kernel(*inputs: Array) -> list[Array]:
            # It drops an input that it finds no use for, and may give an output another's name.
            given = zip(method.graph.inputs, inputs, strict=True)
            request.infer({sources[n]: values.tensor(x) for n, x in given if n in sources})
            arrays = [values.to_array(y) for y in request.output_tensors]
            is_all = len(arrays) == len(method.results)
            return arrays if is_all else [arrays[results[name]] for name in method.results]

        return kernel


def _places(ports: Any) -> dict[str, int]:
    return {name: place for place, port in enumerate(ports) for name in port.get_names()}
