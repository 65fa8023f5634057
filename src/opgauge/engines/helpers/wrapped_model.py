"""A model, or a part of one, in its own format, wrapped as a method of one node.

So an engine that reads model files runs in the same worker process as any other, with the same
timeout and the same care for a crash.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from opgauge.package import Constant, Graph, Method, Node, Output, Ref, TensorSpec
from opgauge.package.dtypes import Array

RUN, SURVIVORS = "model.run.default", "model.survivors.default"
_CONTENT = "content"


def wrapped(
    content: bytes | Path, inputs: Mapping[str, Array], outputs: Sequence[str], op: str = RUN
) -> Method:
    """The method's inputs and results have the names that they have in the model."""
    stored = np.frombuffer(content if isinstance(content, bytes) else b"", np.uint8)
    path = None if isinstance(content, bytes) else str(content)
    args: dict[str, Any] = {"path": path, "inputs": list(map(Ref, inputs))}
    node = Node("model", op, args, tuple(map(Output, outputs)))
    specs = {name: TensorSpec(array.dtype, array.shape) for name, array in inputs.items()}
    graph = Graph((node,), tuple(inputs), tuple(outputs), specs)
    constants = {_CONTENT: Constant(_CONTENT, TensorSpec(stored.dtype, stored.shape))}
    return Method("model", graph, constants, data={_CONTENT: stored})


def unwrapped(method: Method) -> bytes | str:
    """The model's bytes, or its path."""
    path: str | None = method.graph.nodes[0].args["path"]
    return path or method.data[_CONTENT].tobytes()
