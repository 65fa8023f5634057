"""MLX, on its default device: the GPU of a Mac, and otherwise the CPU."""

from functools import partial
from importlib.metadata import version

import mlx.core as mx

from opgauge.engines.helpers.evaluating import Table, evaluator
from opgauge.engines.helpers.geometry import require_shape
from opgauge.engines.helpers.operations import program
from opgauge.engines.helpers.options import flag, one_of
from opgauge.engines.helpers.tensors import Tensor
from opgauge.engines.mlx import layers, tensor_ops
from opgauge.engines.mlx.quantized import SCHEMES
from opgauge.engines.mlx.values import Value, mlx_dtype, to_mlx, to_numpy
from opgauge.engines.protocol import Kernel
from opgauge.errors import UsageError
from opgauge.package import Method


class MlxEngine:
    """`precise` is the argument of softmax. With `compile=false`, `mlx.nn` needs no compiler."""

    def __init__(self, device: str = "", precise: str = "false", compile: str = "true") -> None:
        if device:
            chosen = mx.Device(getattr(mx, one_of("device", device, "cpu", "gpu")))
            if not mx.is_available(chosen):
                raise UsageError(f"MLX finds no {device} device")
            mx.set_default_device(chosen)
        (mx.enable_compile if flag("compile", compile) else mx.disable_compile)()
        softmax = partial(tensor_ops.softmax, precise=flag("precise", precise))
        self._ops: Table = {**tensor_ops.OPS, **layers.OPS, "softmax": softmax}
        self._options = {"precise": precise.lower(), "compile": compile.lower()}

    def describe(self) -> dict[str, str]:
        return {"mlx": version("mlx"), "device": mx.default_device().type.name, **self._options}

    def load(self, method: Method) -> Kernel:
        whole = program(method, schemes=SCHEMES)
        run = evaluator(whole, self._ops, constant=to_mlx, result=_as_declared)
        return lambda *inputs: [to_numpy(y) for y in run(*map(to_mlx, inputs))]


def _as_declared(value: Value, tensor: Tensor) -> Value:
    require_shape(tuple(value.shape), tensor)  # MLX is lazy, so nothing is computed yet
    return value.astype(mlx_dtype(tensor.dtype))
