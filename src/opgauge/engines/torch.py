"""PyTorch, replaying the stored graph node by node."""

from typing import Any

import torch

from opgauge.engines.helpers.torch_vetting import vet
from opgauge.engines.protocol import Kernel
from opgauge.engines.torch_ops import call, tensor
from opgauge.package import Method
from opgauge.package.dtypes import Array
from opgauge.torch_bridge import to_numpy, to_torch, torch_dtype


class TorchEngine:
    def __init__(self) -> None:
        self._state: dict[str, torch.Tensor] = {}  # by the key that methods share it under

    def describe(self) -> dict[str, str]:
        return {"torch": torch.__version__, "capability": torch.backends.cpu.get_cpu_capability()}

    def reset(self) -> None:
        self._state.clear()

    def _buffer(self, method: Method, name: str) -> torch.Tensor:
        key = method.zeroed_buffers.get(name) or method.constants[name].key
        if key not in self._state and name in method.constants:
            self._state[key] = tensor(method.constant(name))
        elif key not in self._state:
            spec: Any = method.graph.specs[name]
            self._state[key] = torch.zeros(spec.shape, dtype=torch_dtype(spec.dtype))
        return self._state[key]

    def load(self, method: Method) -> Kernel:
        # One method may only read a buffer that another writes.
        buffers = [n for n, c in method.constants.items() if c.mutated or c.kind.name == "BUFFER"]
        buffers += method.zeroed_buffers
        fixed = {n: tensor(method.constant(n)) for n in method.constants if n not in buffers}
        vetted: set[object] = set()

        @torch.no_grad()
        def kernel(*inputs: Array) -> list[Array]:
            tensors = list(map(to_torch, inputs))
            if (shapes := tuple(x.shape for x in inputs)) not in vetted:
                vet(method, tensors)
                vetted.add(shapes)
            values = fixed | {name: self._buffer(method, name) for name in buffers}
            values |= dict(zip(method.graph.inputs, tensors, strict=True))
            for node in method.graph.nodes:
                call(node, values)
            results = [to_numpy(values[name].clone()) for name in method.results]
            for name, target in method.write_backs.items():
                if target in self._state:
                    self._state[target] = values[name].clone()
            return results

        return kernel
