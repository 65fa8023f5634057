"""A `.gguf` file has weights and no graph, so each matrix becomes a node of its own.

A table of embeddings is looked up, and any other matrix is a linear layer. The bytes go to the
engine as they are stored. A linear gets 9 made-up rows; for others, give the input `rows_of_<K>`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from gguf import GGUFReader

from opgauge.errors import PackageError, Unsupported
from opgauge.models import aten, limits
from opgauge.models.model import Input, LazyArrays, Model, ModelNode, Translation, distinct
from opgauge.models.tensor import INT64, Tensor
from opgauge.package.codecs import formats
from opgauge.package.dtypes import BF16, F32, Array
from opgauge.package.limits import enforce
from opgauge.report.text import plural

_TABLES = ("token_embd.", "position_embd.", "token_types.")
_ROWS = 9  # of the activations: more than a tile of 8


class _Reader(GGUFReader):
    """The library would go on past the end of a file for as long as a count in it says."""

    _reads = 0

    def _get(self, offset: int, dtype: Any, count: int = 1, override_order: Any = None) -> Any:
        self._reads += 1
        enforce("its header", self._reads, limits.GGUF_VALUES, "values")
        if int(offset) + int(count) * np.dtype(dtype).itemsize > len(self.data):
            raise PackageError("it is cut short")
        return super()._get(offset, dtype, count, override_order)


@dataclass(eq=False)
class GgufModel(Model):
    format = "gguf"
    lookups = ("embedding",)

    def translate(
        self, node: ModelNode, inputs: Sequence[Any], translation: Translation
    ) -> Sequence[Any]:
        (x, stored), (kind, shape) = inputs, node.source
        if kind in ("f32", "bf16"):
            weight = Tensor(stored.array.view(F32 if kind == "f32" else BF16).astype(F32))
        elif form := formats().get("opgauge:f16" if kind == "f16" else f"gguf:{kind}"):
            blank = np.broadcast_to(np.float32(0), shape)
            weight = Tensor(blank, packed=form.weight(stored.array, shape))
        else:
            raise Unsupported(f"opgauge can't decode {kind.upper()}")
        return [aten.take(weight, 0, x) if x.dtype == INT64 else aten.linear(x, weight)]


def _first_matrix(tensor: Any) -> Array:
    """As rows of bytes. Experts are several matrices."""
    return np.asarray(tensor.data[(0,) * (tensor.data.ndim - 2)]).view(np.uint8)


def read(path: Path) -> GgufModel:
    reader = _Reader(path)
    if reader.byte_order == "S":
        raise PackageError("its tensors are big-endian")
    matrices = [t for t in reader.tensors if len(t.shape) > 1 and t.n_elements]
    if not matrices:
        raise PackageError("it has no matrix of weights")
    nodes, inputs, stored = [], {}, {}
    for name, tensor in zip(distinct(t.name for t in matrices), matrices, strict=True):
        (k, n), kind = map(int, tensor.shape[:2]), tensor.tensor_type.name
        if name.startswith(_TABLES):
            op, source, declared = "embedding", f"{name}:ids", Input(INT64, ("",), example=(_ROWS,))
        else:
            op, source, declared = "linear", f"rows_of_{k}", Input(F32, ("", k), example=(_ROWS, k))
        inputs[source], stored[name] = declared, partial(_first_matrix, tensor)
        own = (source, name), (f"{name}:output",), (kind.lower(), (n, k))
        nodes.append(ModelNode(name, f"{op} {kind}", *own))
    notes = ["A .gguf has no graph, so each matrix ran by itself."]
    if vectors := len(reader.tensors) - len(matrices):
        notes.append(f"Its {plural(vectors, 'vector')}, such as norms and biases, did not run.")
    if stacks := sum(tensor.data.ndim > 2 for tensor in matrices):
        notes.append(
            f"Of {plural(stacks, 'stack')} of matrices, such as experts, only the first ran."
        )
    outputs = [node.outputs[0] for node in nodes]
    return GgufModel(path, nodes, inputs, outputs, LazyArrays(stored), {}, notes=notes)
