"""opgauge's own compute shaders."""

from collections.abc import Callable
from functools import partial
from typing import Any

from opgauge import vulkan
from opgauge.engines.helpers.options import flag
from opgauge.engines.protocol import Kernel
from opgauge.errors import Unsupported
from opgauge.package import Method, PackedWeight
from opgauge.package.dtypes import F16, F32, Array, is_float
from opgauge.reference.interpreter import plan
from opgauge.reference.ops.choose_qparams import ChooseQParams
from opgauge.reference.ops.dequantize import Dequantize
from opgauge.reference.ops.linear import Linear
from opgauge.reference.ops.quantize import Quantize
from opgauge.reference.step import Step
from opgauge.vulkan.linear import FloatLinear, Int4Linear


class VulkanEngine:
    """`device` is an index or part of a name. `exact=false` uses the GPU's own floats.

    It borrows the reference's reading of the graph, and none of its arithmetic.
    """

    def __init__(self, device: str = "", backend: str = "vulkan", exact: str = "true") -> None:
        self._exact = flag("exact", exact)
        choice = int(device) if device.isdigit() else device or None
        self._device = vulkan.open_device(choice, backend=backend)

    def describe(self) -> dict[str, str]:
        info = self._device.info
        exact = str(self._exact).lower()
        return {"device": info.name, "driver": info.driver, "backend": info.backend, "exact": exact}

    def load(self, method: Method) -> Kernel:
        try:
            steps = plan(method)
        except Unsupported as unknown:
            raise Unsupported(f"there is no shader for {unknown}") from unknown
        shaders = [self._shader(step) for step in steps]
        constants = {
            n: method.constant(n) for s in steps for n in s.inputs if n in method.constants
        }

        def kernel(*inputs: Array) -> list[Array]:
            values: dict[str, Any] = constants | dict(zip(method.graph.inputs, inputs, strict=True))
            for step, shader in zip(steps, shaders, strict=True):
                result = shader(*(values[name] for name in step.inputs))
                results = result if isinstance(result, tuple) else (result,)
                values.update(zip(step.outputs, results, strict=True))
            return [values[name] for name in method.results]

        return kernel

    def _shader(self, step: Step) -> Callable[..., Any]:
        # By exact type: a convolution is a kind of linear to the reference, but not to a shader.
        if type(step) not in (Linear, ChooseQParams, Quantize, Dequantize):
            raise Unsupported(f"there is no shader for {type(step).__name__}")
        options: dict[str, Any] = {"exact": self._exact, "device": self._device}
        dtype = getattr(step, "dtype", F32)
        if is_float(dtype) and dtype not in (F32, F16):
            raise Unsupported("the shaders compute in f32 and f16 only")
        match step:
            case Linear():
                return self._linear(step)
            case ChooseQParams():
                return partial(vulkan.choose_qparams_per_token_asymmetric, **options)
            case Quantize(parameters=given, limits=limits):
                op: Any = (
                    vulkan.quantize_per_token if given.per_token else vulkan.quantize_per_tensor
                )
                return lambda x, *tensors: op(x, *(tensors or given), *limits, dtype, **options)
            case Dequantize(parameters=given, limits=limits):
                op = (
                    vulkan.dequantize_per_token if given.per_token else vulkan.dequantize_per_tensor
                )
                return lambda q, *tensors: op(
                    q, *(tensors or given), *limits, q.dtype, dtype, **options
                )
        raise AssertionError(step)

    def _linear(self, step: Linear) -> Callable[[Array], Array]:
        weight, quantizer = step.weight, step.quantizer
        if step.static:
            raise Unsupported("there is no shader for a statically quantized linear")
        if not isinstance(weight, PackedWeight):
            if quantizer is not None:
                raise Unsupported("dynamic quantization with float weights")
            return FloatLinear(weight, step.bias, device=self._device)
        if (weight.quant_min, weight.bits) != (-8, 4) or weight.group_size % 8:
            raise Unsupported("packed weights other than int4 in groups of a multiple of 8")
        if weight.scales.dtype not in (F32, F16):
            raise Unsupported("weight scales other than f32 and f16")
        if quantizer is not None and quantizer.limits != (-128, 127):
            raise Unsupported("dynamic quantization to a range other than int8's")
        return Int4Linear(
            weight.packed.reshape(step.n, -1),
            weight.scales,
            weight.zero_points,
            weight.group_size,
            step.bias,
            dynamic_eps=None if quantizer is None else quantizer.floor,
            device=self._device,
        )
