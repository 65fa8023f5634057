"""ggml, the library under llama.cpp and whisper.cpp, on one of its devices."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from opgauge.engines.ggml import layers, tensor_ops, weights, windows
from opgauge.engines.ggml.backend import Backend
from opgauge.engines.ggml.graph import Graph
from opgauge.engines.ggml.library import Library
from opgauge.engines.helpers.evaluating import evaluator
from opgauge.engines.helpers.geometry import require_shape
from opgauge.engines.helpers.operations import program
from opgauge.engines.helpers.options import flag
from opgauge.engines.helpers.tensors import QuantizedConstant, Tensor
from opgauge.engines.protocol import Kernel
from opgauge.errors import Unsupported, UsageError
from opgauge.package import Method
from opgauge.package.dtypes import Array

_MOST_THREADS = 512  # GGML_MAX_N_THREADS


class GgmlEngine:
    """`library` is the folder of another build than `ggml-python`'s, and `device` one that it has.

    `repack` lets the CPU rearrange weights for its kernels of several columns, as llama.cpp does.
    """

    def __init__(
        self,
        library: str = "",
        device: str = "CPU",
        threads: str = "1",
        repack: str = "true",
        flash_attention: str = "false",
    ) -> None:
        if not (threads.isdecimal() and 1 <= int(threads) <= _MOST_THREADS):
            raise UsageError(f"threads must be 1 to {_MOST_THREADS}, not {threads!r}")
        self._repacks = flag("repack", repack)
        attention = partial(layers.attention, flash=flag("flash_attention", flash_attention))
        self._ops = {**tensor_ops.OPS, **layers.OPS, **windows.OPS}
        self._ops["scaled_dot_product_attention"] = attention
        self._options = {"threads": threads, "repack": repack, "flash_attention": flash_attention}
        self._backend = Backend(Library(library), device, int(threads))

    def describe(self) -> dict[str, str]:
        backend = self._backend
        return {
            "ggml": backend.ggml.version().decode(),
            "device": f"{backend.name} ({backend.description})",
            "features": " ".join(backend.features()),
            **{name: value.lower() for name, value in self._options.items()},
        }

    def load(self, method: Method) -> Kernel:
        whole = program(method, dynamic_shapes=True, schemes=weights.SCHEMES)
        arguments = (value for op in whole.operations for value in op.args.values())
        if any(isinstance(value, QuantizedConstant) for value in arguments):
            raise Unsupported("ggml takes quantized weights only in the formats of GGUF")
        kernels: dict[str, None] = {}
        new_graph = partial(Graph, self._backend, kernels, self._repacks)
        used = {op.name for op in whole.operations} & self._ops.keys()
        table = {name: _in_its_own_graph(self._ops[name], new_graph) for name in used}
        run = evaluator(whole, table, result=_as_declared)

        def kernel(*inputs: Array) -> list[Array]:
            results = run(*inputs)
            kernel.note = ", ".join(kernels) or None  # type: ignore[attr-defined]
            return results

        return kernel


def _in_its_own_graph(
    function: Callable[..., Array], new_graph: Callable[[], Graph]
) -> Callable[..., Array]:
    """`function`, less its first parameter. `evaluator` reads the names of the others."""

    def run(**arguments: Any) -> Array:
        with new_graph() as graph:
            return function(graph, **arguments)

    run.__signature__ = inspect.signature(partial(function, None))  # type: ignore[attr-defined]
    return run


def _as_declared(value: Array, tensor: Tensor) -> Array:
    if value.dtype != tensor.dtype:
        raise Unsupported("an op whose result has another dtype than its input")
    if -1 not in tensor.shape:
        require_shape(value.shape, tensor)
    return value
