"""ncnn on the CPU."""

from collections.abc import Callable
from functools import cache, partial
from importlib.metadata import version
from typing import Any

import numpy as np

from opgauge.discovery import declared
from opgauge.engines.helpers.evaluating import evaluator, require_one_dtype
from opgauge.engines.helpers.operations import Operation, program
from opgauge.engines.helpers.options import flag
from opgauge.engines.helpers.tensors import QuantizedConstant, Tensor
from opgauge.engines.ncnn.net import Nets
from opgauge.engines.protocol import Kernel
from opgauge.errors import Unsupported
from opgauge.package import Method
from opgauge.package.dtypes import BF16, F16, F32, Array

# Each option, and the fields of ncnn's `Option` that it sets.
_FIELDS = {
    "fp16": ("use_fp16_storage", "use_fp16_packed", "use_fp16_arithmetic"),
    "bf16": ("use_bf16_storage", "use_bf16_packed"),
    "winograd": ("use_winograd_convolution",),
    "sgemm": ("use_sgemm_convolution",),
    "packing": ("use_packing_layout",),
}
_WITH_CODES = ("convolution", "embedding", "linear")


@cache
def _translations() -> dict[str, Callable[..., Any]]:
    return dict(declared("opgauge.engines.ncnn.ops", "TRANSLATIONS"))


class NcnnEngine:
    """The defaults are ncnn's own. A bf16 method always gets bf16 storage."""

    def __init__(
        self,
        fp16: str = "true",
        bf16: str = "false",
        winograd: str = "true",
        sgemm: str = "true",
        packing: str = "true",
    ) -> None:
        given = zip(_FIELDS, (fp16, bf16, winograd, sgemm, packing), strict=True)
        self._options = {name: flag(name, value) for name, value in given}

    def describe(self) -> dict[str, str]:
        options = {name: str(value).lower() for name, value in self._options.items()}
        return {"ncnn": version("ncnn"), **options}

    def load(self, method: Method) -> Kernel:
        whole = program(method, fold=lambda op: op.name in ("linear", "convolution"))
        options = dict(self._options)
        if any(op.output.dtype == BF16 for op in whole.operations):
            options |= {"bf16": True, "fp16": False}  # where a CPU has both, fp16 would win
        nets = Nets({field: on for name, on in options.items() for field in _FIELDS[name]})
        table = {name: partial(function, nets) for name, function in _translations().items()}
        run = evaluator(whole, table, result=_as_declared)
        for op in whole.operations:
            _require_possible(op)

        def kernel(*inputs: Array) -> list[Array]:
            results = run(*inputs)
            kernel.note = ", ".join(nets.used)  # type: ignore[attr-defined]
            return results

        return kernel


def _require_possible(op: Operation) -> None:
    require_one_dtype(op)
    values = [x for arg in op.args.values() for x in (arg if isinstance(arg, list) else [arg])]
    tensors = [x for x in values if isinstance(x, Tensor | QuantizedConstant | np.ndarray)]
    if any(0 in tensor.shape for tensor in (*tensors, *op.outputs)):
        raise Unsupported("empty tensors")
    if op.name not in _WITH_CODES and any(isinstance(x, QuantizedConstant) for x in tensors):
        raise Unsupported(f"ncnn has no {op.name} of floats and quantized weights")
    codes = op.output.quantization or op.name == "quantize_per_token"
    if op.output.dtype not in (F32, F16, BF16) and not codes:
        raise Unsupported(f"ncnn has no results of {op.output.dtype.name}")


def _as_declared(value: Array, tensor: Tensor) -> Array:
    """ncnn returns float32, and drops or adds axes of size one as it sees fit."""
    if [n for n in value.shape if n != 1] != [n for n in tensor.shape if n != 1]:
        raise RuntimeError(f"ncnn gave the shape {list(value.shape)} for {list(tensor.shape)}")
    with np.errstate(over="ignore"):
        return value.astype(tensor.dtype).reshape(tensor.shape)
