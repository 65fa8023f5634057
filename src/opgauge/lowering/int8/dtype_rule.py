"""The dtype rule: while a graph is retraced, a folded op yields the dtype that it quantizes to.

After folding, `aten.tanh` takes int8, but its fake kernel promotes the result to float32, and
`aten.linear`'s follows the int32 bias. Everything behind such a node would then be mislabelled.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx import traceback
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from opgauge.lowering.int8.aten import CODES
from opgauge.lowering.int8.qparams import folded


class _OutputDtypes(TorchFunctionMode):
    """Sits above the fake kernels, so it needs no help from the pass that calls them."""

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        parameters = folded(traceback.get_current_meta())
        fakes = [arg for arg in tree_leaves((args, kwargs)) if isinstance(arg, FakeTensor)]
        if parameters is None or not fakes or not isinstance(func, torch._ops.OpOverload):
            return func(*args, **kwargs)
        # Some fake kernels refuse integers outright, so shape and layout come from floats.
        with fakes[0].fake_mode:
            args, kwargs = tree_map_only(torch.Tensor, _as_float, (args, kwargs))
            dtype = parameters.output.dtype
            return tree_map_only(FakeTensor, lambda r: _like(r, dtype), func(*args, **kwargs))


def _like(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=dtype)


def _as_float(tensor: torch.Tensor) -> torch.Tensor:
    return _like(tensor, torch.float32) if tensor.dtype in (*CODES, torch.int32) else tensor


@contextmanager
def dtype_rule() -> Iterator[None]:
    """Holds in `fake_values`, and in every `torch.fx.Interpreter` that a user's pass runs.

    While node metadata is being preserved, an interpreter publishes that of the node it runs.
    """
    with traceback.preserve_node_meta(), _OutputDtypes():
        yield
