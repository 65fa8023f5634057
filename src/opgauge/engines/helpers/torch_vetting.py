"""A dry run of a graph, on tensors without data. The shapes that it declares may be false."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from opgauge.engines.helpers.limits import require_modest
from opgauge.engines.torch_ops import call, resolve
from opgauge.errors import Unsupported, one_line
from opgauge.package import AffineGroup, Method, TensorSpec
from opgauge.torch_bridge import torch_dtype

# How much these return depends on their data, but is at most a small multiple of their input.
_SELECTIONS = ("aten.index.", "aten.nonzero.", "aten.masked_select.")


class _Meter(TorchDispatchMode):
    """Sees the values inside a composite op too, such as the scores of an attention."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # importing it takes seconds, and nothing is compiled here

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        for item in result if isinstance(result, tuple | list) else [result]:
            require_modest(_elements(item))
        return result


def _elements(value: Any) -> int:
    return value.numel() if isinstance(value, torch.Tensor) else 0


def _hollow(spec: TensorSpec) -> torch.Tensor:
    dtype = spec.quant.scale_dtype if isinstance(spec.quant, AffineGroup) else spec.dtype
    shape = [size if isinstance(size, int) else size.min for size in spec.shape]
    return torch.empty(shape, dtype=torch_dtype(dtype), device="meta")


def vet(method: Method, inputs: Sequence[torch.Tensor]) -> None:
    """Raises Unsupported if an op is not known to be pure, or if the values would be vast."""
    graph, total = method.graph, 0
    for node in graph.nodes:
        resolve(node.op)
    values: dict[str, Any] = {name: _hollow(c.spec) for name, c in method.constants.items()}
    for name in filter(method.encoded, method.constants):
        values[name] = values[name].to(torch_dtype(method.decoded_dtype(name)))
    values |= {name: _hollow(graph.specs[name]) for name in method.zeroed_buffers}
    values |= {name: x.to("meta") for name, x in zip(graph.inputs, inputs, strict=True)}
    for node in graph.nodes:
        try:
            with torch.no_grad(), _Meter():  # type: ignore[no-untyped-call]
                call(node, values, "meta")
        except (RuntimeError, ValueError, IndexError, AssertionError) as error:
            if not node.op.startswith(_SELECTIONS) or not graph.specs.keys() >= {*node.defines()}:
                reason = f"the size of the result of {node.op} can't be foreseen: {one_line(error)}"
                raise Unsupported(reason) from error
            values |= {name: _hollow(graph.specs[name]) for name in node.defines()}
        total += sum(_elements(values.get(name)) for name in node.defines())
        require_modest(total)
