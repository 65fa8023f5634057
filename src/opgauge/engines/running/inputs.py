"""Calling a kernel with inputs of its own, and seeing that it leaves them as they were."""

from collections.abc import Sequence

import numpy as np

from opgauge.engines.protocol import Kernel
from opgauge.package import Method
from opgauge.package.dtypes import Array
from opgauge.package.tensors import raw_bytes


class InputOverwritten(Exception):
    """In a model, the next op to read that tensor would get wrong numbers."""


def may_write_inputs(method: Method) -> bool:
    in_place = any(node.mutates for node in method.graph.nodes)
    return method.stateful or bool(method.write_backs) or in_place


def call_kernel(kernel: Kernel, method: Method, inputs: Sequence[Array]) -> Array | Sequence[Array]:
    copies = [np.array(x) for x in inputs]
    results = kernel(*copies)
    if not may_write_inputs(method):
        for name, copy, x in zip(method.graph.inputs, copies, inputs, strict=False):
            if bytes(raw_bytes(copy)) != bytes(raw_bytes(x)):
                raise InputOverwritten(f"the kernel overwrote the input '{name}'")
    return results
