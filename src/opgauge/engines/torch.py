"""PyTorch, replaying the stored graph node by node."""

import os
from typing import Any

import torch

from opgauge.engines.helpers.options import flag
from opgauge.engines.helpers.torch_vetting import vet
from opgauge.engines.protocol import Kernel
from opgauge.engines.torch_ops import call, constant_tensor
from opgauge.engines.torch_weight_only import weight_only_kernel
from opgauge.errors import Unsupported, UsageError
from opgauge.package import Method, Node
from opgauge.package.dtypes import F64, Array
from opgauge.torch_bridge import to_numpy, to_torch, torch_dtype


def _require_device(name: str) -> None:
    kind, colon, number = name.partition(":")
    if kind not in ("cpu", "cuda", "mps") or (colon and (kind != "cuda" or not number.isdecimal())):
        raise UsageError(f"device must be cpu, cuda, cuda:N or mps, not {name!r}")
    if kind == "cpu":
        return
    if not getattr(torch.backends, kind).is_built():
        raise UsageError(f"torch {torch.__version__} was built without {kind}")
    if (count := getattr(torch, kind).device_count()) <= int(number or 0):
        raise UsageError(f"there is no device {name}: torch finds {count} for {kind}")
    if kind == "mps" and os.environ.get("PYTORCH_ENABLE_MPS_FALLBACK", "0") != "0":
        raise UsageError("unset PYTORCH_ENABLE_MPS_FALLBACK: it lets the CPU stand in for mps")


class TorchEngine:
    """`weight_only=true` runs only linears with quantized weights, in the fast CPU kernels.

    Those are `_weight_int8pack_mm` and `_weight_int4pack_mm_for_cpu`, and the bias is added in the
    method's dtype. Otherwise packed weights are decoded in their scales' dtype. A `device` runs
    with PyTorch's default settings. One that is absent is an error, and an op without a kernel
    there is `unsupported`.
    """

    def __init__(self, device: str = "cpu", weight_only: str = "false") -> None:
        self._device, self._weight_only = device, flag("weight_only", weight_only)
        if self._weight_only and device != "cpu":
            raise UsageError("weight_only runs kernels for the CPU, and needs device=cpu")
        _require_device(device)
        self._state: dict[str, torch.Tensor] = {}  # by the key that methods share it under

    def describe(self) -> dict[str, str]:
        found = {"torch": torch.__version__, "device": self._device}
        if self._device == "cpu":
            found["capability"] = torch.backends.cpu.get_cpu_capability()
            found["weight_only"] = str(self._weight_only).lower()
        elif self._device != "mps":
            found["device"] += f" ({torch.cuda.get_device_name(self._device)})"
        return found

    def reset(self) -> None:
        self._state.clear()

    def _buffer(self, method: Method, name: str) -> torch.Tensor:
        key = method.zeroed_buffers.get(name) or method.constants[name].key
        if key not in self._state and name in method.constants:
            self._state[key] = constant_tensor(method, name).to(self._device)
        elif key not in self._state:
            spec: Any = method.graph.specs[name]
            self._state[key] = torch.zeros(spec.shape, dtype=torch_dtype(spec.dtype)).to(
                self._device
            )
        return self._state[key]

    def _call(self, node: Node, values: dict[str, Any]) -> None:
        try:
            call(node, values, self._device)
        except NotImplementedError as error:
            if self._device == "cpu":  # where the package was recorded, so it is no mere gap
                raise
            raise Unsupported(f"{node.op} has no kernel for this on {self._device}") from error

    def load(self, method: Method) -> Kernel:
        if self._weight_only:
            return weight_only_kernel(method)
        specs = (*method.graph.specs.values(), *(c.spec for c in method.constants.values()))
        if self._device == "mps" and any(spec.dtype == F64 for spec in specs):
            raise Unsupported("mps has no float64")
        # One method may only read a buffer that another writes.
        buffers = [n for n, c in method.constants.items() if c.mutated or c.kind.name == "BUFFER"]
        buffers += method.zeroed_buffers
        fixed = {n: constant_tensor(method, n) for n in method.constants if n not in buffers}
        fixed = {name: value.to(self._device) for name, value in fixed.items()}
        vetted: set[object] = set()

        @torch.no_grad()
        def kernel(*inputs: Array) -> list[Array]:
            tensors = list(map(to_torch, inputs))
            if (shapes := tuple(x.shape for x in inputs)) not in vetted:
                vet(method, tensors)
                vetted.add(shapes)
            tensors = [x.to(self._device) for x in tensors]
            values = fixed | {name: self._buffer(method, name) for name in buffers}
            values |= dict(zip(method.graph.inputs, tensors, strict=True))
            for node in method.graph.nodes:
                self._call(node, values)
            results = [to_numpy(values[name].clone()) for name in method.results]
            for name, target in method.write_backs.items():
                if target in self._state:
                    self._state[target] = values[name].clone()
            return results

        return kernel
