"""ONNX Runtime on `.onnx` models and parts of them, for an audit. It optimizes as for any user."""

import json
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

from opgauge.engines.helpers.options import flag, one_of
from opgauge.engines.helpers.wrapped_model import SURVIVORS, unwrapped
from opgauge.engines.protocol import Kernel
from opgauge.errors import Unsupported
from opgauge.package import Method
from opgauge.package.dtypes import Array
from opgauge.scratch import scratch_folder

_LEVELS = {
    "all": onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL,
    "extended": onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED,
    "basic": onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC,
    "none": onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL,
}


class ModelFiles:
    """`optimization` is the level of the graph's optimizations."""

    def __init__(self, optimization: str = "all", x64quantprecision: str = "false") -> None:
        self._level = one_of("optimization", optimization, *_LEVELS)
        self._precise = flag("x64quantprecision", x64quantprecision)
        onnxruntime.disable_telemetry_events()

    def describe(self) -> dict[str, str]:
        return {
            "onnxruntime": onnxruntime.__version__,
            "optimization": self._level,
            "x64quantprecision": str(self._precise).lower(),
        }

    def load(self, method: Method) -> Kernel:
        if method.graph.nodes[0].op == SURVIVORS:
            names = json.dumps(self._survivors(method)).encode()
            return lambda *inputs: np.frombuffer(names, np.uint8)
        session = _session(method, self._options(self._level))

        def kernel(*inputs: Array) -> list[Array]:
            feeds = dict(zip(method.graph.inputs, inputs, strict=True))
            return list(session.run(list(method.results), feeds))

        return kernel

    def _options(self, level: str) -> Any:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3  # it warns of each fusion that a tap prevents
        options.enable_cpu_mem_arena = False  # it would double its size, and keep that
        options.graph_optimization_level = _LEVELS[level]
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_session_config_entry("session.x64quantprecision", f"{self._precise:d}")
        return options

    def _survivors(self, method: Method) -> list[str]:
        """The tensors that are left after its fusions. The last level would rename them."""
        options = self._options("extended" if self._level == "all" else self._level)
        with scratch_folder() as folder:
            options.optimized_model_filepath = path = str(folder / "optimized.onnx")
            key = "session.optimized_model_external_initializers_file_name"
            options.add_session_config_entry(key, "weights")
            _session(method, options)
            graph = onnx.load(path, load_external_data=False).graph
        return [name for node in graph.node for name in node.output]


def _session(method: Method, options: Any) -> Any:
    try:
        return onnxruntime.InferenceSession(
            unwrapped(method), options, providers=["CPUExecutionProvider"], enable_fallback=0
        )
    except NoKernel as missing:
        raise Unsupported("ONNX Runtime has no kernel for it in this dtype") from missing
    except Exception as error:
        if "is not a registered function/op" in str(error):
            raise Unsupported("ONNX Runtime does not know this op") from error
        raise
