"""Building one graph of ggml's from arrays, and running it.

    with Graph(backend, {}, repacks=False) as g:
        y = g.run(g.op("soft_max", g.floats(x)), x.shape, x.dtype)

Shapes are NumPy's throughout. ggml lists the same sizes from the last to the first.
"""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from opgauge.engines.ggml.backend import Backend
from opgauge.engines.ggml.library import InitParams
from opgauge.engines.helpers.limits import require_modest
from opgauge.errors import PackageError, Unsupported
from opgauge.package.dtypes import BF16, F16, F32, Array, DType, short_name

Node: TypeAlias = int  # the address of a `ggml_tensor`

I32 = np.dtype(np.int32)
_TYPES = {F32: 0, F16: 1, I32: 26, BF16: 30}  # in `enum ggml_type`
_MOST_AXES = 4
_CONTEXT_BYTES = 1 << 19  # for a graph and a thousand tensors, without their data


class Stored(NamedTuple):
    """A tensor's bytes in one of ggml's types."""

    type: int
    shape: tuple[int, ...]
    data: Array

    @classmethod
    def of(cls, array: Array) -> "Stored":
        return cls(_type(array.dtype), array.shape, array)


def _type(dtype: DType) -> int:
    if dtype not in _TYPES:
        raise Unsupported(f"ggml does not compute in {short_name(dtype)}")
    return _TYPES[dtype]


def sizes(shape: Sequence[int]) -> list[int]:
    """ggml's `ne`."""
    if len(shape) > _MOST_AXES:
        raise Unsupported("ggml's tensors have at most four axes")
    return [*reversed(shape), *[1] * (_MOST_AXES - len(shape))]


class Graph(ExitStack):
    """Leaving it frees all that it holds. `kernels` gets the name of each op that runs."""

    def __init__(self, backend: Backend, kernels: dict[str, None], repacks: bool) -> None:
        super().__init__()
        self._backend, self.ggml, self._kernels = backend, backend.ggml, kernels
        self._buffer_types = backend.repacking_buffer_types() if repacks else []
        self._data: dict[Node, Array] = {}

    def __enter__(self) -> Self:
        self._context = self._new_context()
        return self

    def op(self, name: str, *arguments: Any) -> Node:
        node: Node = getattr(self.ggml, name)(self._context, *arguments)
        return node

    def tensor(self, given: Array | Stored) -> Node:
        stored = given if isinstance(given, Stored) else Stored.of(given)
        node = self._empty(self._context, stored)
        self._data[node] = stored.data
        return node

    def floats(self, array: Array, *native: DType) -> Node:
        """In float32, in which ggml holds activations, unless the op takes a `native` dtype."""
        node = self.tensor(array)
        if array.dtype == I32:
            raise Unsupported("ggml does no arithmetic on integers")
        return node if array.dtype in (F32, *native) else self.op("cast", node, _TYPES[F32])

    def product(self, weight: Stored, x: Node) -> Node:
        """With the weight in the first buffer whose own kernel takes it, as llama.cpp puts it."""
        for buffer_type in self._buffer_types:
            context = self._new_context()
            matrix = self._empty(context, weight)
            self._keep(self.ggml.backend_alloc_ctx_tensors_from_buft(context, buffer_type))
            product = self.op("mul_mat", matrix, x)
            if self.ggml.backend_supports_op(self._backend.pointer, product):
                self._data[matrix] = weight.data
                self._kernels[self.ggml.backend_buft_name(buffer_type).decode()] = None
                return product
        return self.op("mul_mat", self.tensor(weight), x)

    def run(self, node: Node, shape: Sequence[int], dtype: DType) -> Array:
        ggml, backend, count = self.ggml, self._backend, math.prod(shape)
        require_modest(count)
        if ggml.nelements(node) != count:
            raise PackageError(f"an op's arguments don't give the shape {list(shape)}")
        kind = _type(dtype)
        if dtype != F32 and ggml.nbytes(node) != count * dtype.itemsize:
            node = self.op("cast", node, kind)
        graph = ggml.new_graph(self._context)
        ggml.build_forward_expand(graph, node)
        for step in (ggml.graph_node(graph, n) for n in range(ggml.graph_n_nodes(graph))):
            name = ggml.op_desc(step).decode()
            if not ggml.backend_supports_op(backend.pointer, step):
                raise Unsupported(f"ggml's {backend.name} back end declines this {name}")
            require_modest(ggml.nelements(step))
            self._kernels[name] = None
        self._keep(ggml.backend_alloc_ctx_tensors(self._context, backend.pointer))
        for leaf, array in self._data.items():
            data = np.ascontiguousarray(array)
            ggml.backend_tensor_set(leaf, data.ctypes.data, 0, data.nbytes)
        if status := ggml.backend_graph_compute(backend.pointer, graph):
            raise RuntimeError(f"ggml's graph ended with the status {status}")
        result = np.empty(shape, dtype)
        ggml.backend_tensor_get(node, result.ctypes.data, 0, result.nbytes)
        return result

    def _new_context(self) -> int:
        context: int = self.ggml.init(InitParams(_CONTEXT_BYTES, None, True))
        self.callback(self.ggml.free, context)
        return context

    def _empty(self, context: int, stored: Stored) -> Node:
        if not stored.data.size:
            raise Unsupported("empty tensors")
        node: Node = self.ggml.new_tensor_4d(context, stored.type, *sizes(stored.shape))
        return node

    def _keep(self, buffer: int | None) -> None:
        if not buffer:
            raise MemoryError("ggml could not allocate its tensors")
        self.callback(self.ggml.backend_buffer_free, buffer)
