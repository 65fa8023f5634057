"""opgauge's own compute shaders."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opgauge import vulkan
from opgauge.engines.helpers.evaluating import evaluator
from opgauge.engines.helpers.operations import Operation, program
from opgauge.engines.helpers.options import flag
from opgauge.engines.helpers.packing import pack_codes
from opgauge.engines.helpers.tensors import QuantizedConstant, Tensor
from opgauge.engines.protocol import Kernel
from opgauge.errors import Unsupported
from opgauge.package import Method
from opgauge.package.dtypes import F16, F32, Array, is_float
from opgauge.vulkan.linear import FloatLinear, Int4Linear

_OPS = (
    "linear",
    *(f"{way}quantize_per_{scope}" for way in ("", "de") for scope in ("tensor", "token")),
    "choose_qparams_per_token_asymmetric",
)


class VulkanEngine:
    """`device` is an index or part of a name. `exact=false` uses the GPU's own floats."""

    def __init__(self, device: str = "", backend: str = "vulkan", exact: str = "true") -> None:
        self._exact = flag("exact", exact)
        choice = int(device) if device.isdigit() else device or None
        self._device = vulkan.open_device(choice, backend=backend)

    def describe(self) -> dict[str, str]:
        info = self._device.info
        exact = str(self._exact).lower()
        return {"device": info.name, "driver": info.driver, "backend": info.backend, "exact": exact}

    def load(self, method: Method) -> Kernel:
        whole = program(method, dynamic_shapes=True)
        shaders = {op: self._shader(op) for op in whole.operations}
        return evaluator(whole, dict.fromkeys(_OPS, lambda op, **args: shaders[op](args)))

    def _shader(self, op: Operation) -> Callable[[dict[str, Any]], Any]:
        """A function of the operation's arguments."""
        if op.name not in _OPS:
            raise Unsupported(f"there is no shader for {op.name}")
        chooses = op.name.startswith("choose")
        # The dtype of a quantize op is that of its codes.
        dtype = (op.args["input"] if chooses else op.output).dtype
        if is_float(dtype) and dtype not in (F32, F16):
            raise Unsupported("the shaders compute in f32 and f16 only")
        if op.name == "linear":
            layer = self._linear(op)
            return lambda args: layer(args["input"])
        run = partial(getattr(vulkan, op.name), exact=self._exact, device=self._device)
        if chooses:
            return lambda args: run(args["input"])
        plural = "s" if op.name.endswith("token") else ""
        keys = ("input", f"scale{plural}", f"zero_point{plural}", "quant_min", "quant_max")
        dtypes = [dtype] if op.name.startswith("quantize") else [op.args["input"].dtype, dtype]
        return lambda args: run(*(args[key] for key in keys), *dtypes)

    def _linear(self, op: Operation) -> Callable[[Array], Array]:
        weight, bias, dynamic = (op.args.get(key) for key in ("weight", "bias", "dynamic"))
        if weight is None or isinstance(weight, Tensor) or isinstance(bias, Tensor):
            raise Unsupported("a linear whose weight and bias are not constants")
        if 0 in (weight.codes if isinstance(weight, QuantizedConstant) else weight).shape:
            raise Unsupported("a linear with an empty weight")
        if not isinstance(weight, QuantizedConstant):
            if dynamic is not None:
                raise Unsupported("dynamic quantization with float weights")
            return FloatLinear(weight, bias, device=self._device)
        if (weight.limits[0], weight.bits) != (-8, 4) or weight.group_size % 8:
            raise Unsupported("packed weights other than int4 in groups of a multiple of 8")
        if weight.scales.dtype not in (F32, F16):
            raise Unsupported("weight scales other than f32 and f16")
        if dynamic is not None and dynamic.limits != (-128, 127):
            raise Unsupported("dynamic quantization to a range other than int8's")
        return Int4Linear(
            pack_codes(weight.codes, 4, offset=8),
            weight.scales,
            weight.zero_points.astype(np.int8) if weight.zero_points.any() else None,
            weight.group_size,
            bias,
            dynamic_eps=None if dynamic is None else dynamic.least_scale,
            device=self._device,
        )
