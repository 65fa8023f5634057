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
from opgauge.reference.planning import Step, plan
from opgauge.reference.weights import Weight
from opgauge.vulkan.linear import FloatLinear, Int4Linear

_OPS = (
    *(f"{way}quantize_per_{scope}" for way in ("", "de") for scope in ("tensor", "token")),
    "choose_qparams_per_token_asymmetric",
)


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
        shaders = [self._shader(step, method) for step in steps]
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

    def _shader(self, step: Step, method: Method) -> Callable[..., Any]:
        """A function of the step's inputs."""
        namespace, _, name = step.op.partition(".")
        if step.op != "aten.linear" and (namespace != "quantized_decomposed" or name not in _OPS):
            what = "a statically quantized graph" if step.is_quantization else step.op
            raise Unsupported(f"there is no shader for {what}")
        options: dict[str, Any] = {"exact": self._exact, "device": self._device}
        given, specs = step.arguments, method.graph.specs
        # The dtype of a quantize op is that of its codes.
        dtype = specs[step.inputs[0] if name.startswith("choose") else step.outputs[0]].dtype
        if is_float(dtype) and dtype not in (F32, F16):
            raise Unsupported("the shaders compute in f32 and f16 only")
        if name == "linear":
            layer = self._linear(step, method)
            return lambda x, *bias: layer(x)
        op = partial(getattr(vulkan, name), **options)
        if name.startswith("choose"):
            return op
        numbers = [given[key] for key in ("scale", "zero_point") if key in given]
        limits = given["quant_min"], given["quant_max"]
        if name.startswith("quantize"):
            return lambda x, *tensors: op(x, *(tensors or numbers), *limits, dtype)
        return lambda q, *tensors: op(q, *(tensors or numbers), *limits, q.dtype, dtype)

    def _linear(self, step: Step, method: Method) -> Callable[[Array], Array]:
        given, quantizer = step.arguments["weight"], step.arguments.get("quantizer")
        if not isinstance(given, Weight) or not set(step.inputs[1:]) <= method.constants.keys():
            raise Unsupported("a linear whose weight and bias are not constants")
        weight: Any = given.data
        bias: Any = method.constant(step.inputs[1]) if step.inputs[1:] else None
        if not isinstance(weight, PackedWeight):
            if quantizer is not None:
                raise Unsupported("dynamic quantization with float weights")
            return FloatLinear(weight, bias, device=self._device)
        if (weight.quant_min, weight.bits) != (-8, 4) or weight.group_size % 8:
            raise Unsupported("packed weights other than int4 in groups of a multiple of 8")
        if weight.scales.dtype not in (F32, F16):
            raise Unsupported("weight scales other than f32 and f16")
        if quantizer is not None and quantizer.limits != (-128, 127):
            raise Unsupported("dynamic quantization to a range other than int8's")
        return Int4Linear(
            weight.packed.reshape(weight.shape[0], -1),
            weight.scales,
            weight.zero_points,
            weight.group_size,
            bias,
            dynamic_eps=None if quantizer is None else quantizer.floor,
            device=self._device,
        )
