"""PyTorch's CPU kernels for a linear with int8 or int4 weights, which never decode the matrix."""

from collections.abc import Callable

import numpy as np
import torch

from opgauge.engines.helpers.layers import layer
from opgauge.engines.helpers.tensors import QuantizedConstant
from opgauge.engines.protocol import Kernel
from opgauge.errors import Unsupported
from opgauge.package import Method
from opgauge.package.dtypes import Array
from opgauge.torch_bridge import to_numpy, to_torch

Product = Callable[[torch.Tensor], torch.Tensor]  # from [M, K] to [M, N]


def weight_only_kernel(method: Method) -> Kernel:
    found = layer(method)
    weight, bias = found.weight, found.bias
    if (
        found.op != "linear"
        or found.input_quantization
        or not isinstance(weight, QuantizedConstant)
    ):
        raise Unsupported("weight_only runs a linear with quantized weights and float activations")
    name, product = _int4(weight) if weight.limits == (-8, 7) else _int8(weight)
    bias = bias.decode() if isinstance(bias, QuantizedConstant) else bias
    offsets = None if bias is None else to_torch(bias)

    def kernel(x: Array) -> list[Array]:
        y = product(to_torch(x).reshape(-1, x.shape[-1]))
        y = y if offsets is None else y + offsets  # neither kernel takes a bias
        return [to_numpy(y.reshape(*x.shape[:-1], weight.shape[0]))]

    kernel.note = name  # type: ignore[attr-defined]
    return kernel


def _int8(weight: QuantizedConstant) -> tuple[str, Product]:
    if weight.per == "group" or weight.zero_points.any() or weight.codes.dtype != np.int8:
        raise Unsupported("_weight_int8pack_mm takes int8 weights, symmetric in each channel")
    codes, scales = to_torch(weight.codes), to_torch(weight.scales[:, 0].astype(weight.dtype))
    return "_weight_int8pack_mm", lambda x: torch.ops.aten._weight_int8pack_mm(x, codes, scales)


def _int4(weight: QuantizedConstant) -> tuple[str, Product]:
    rows, size = weight.shape[0], weight.group_size
    if size not in (32, 64, 128, 256):
        raise Unsupported("_weight_int4pack_mm_for_cpu takes groups of 32, 64, 128 or 256")
    padding = [(0, -rows % 16), (0, 0)]
    codes = to_torch(np.pad(weight.codes.astype(np.int32) + 8, padding))
    packed = torch.ops.aten._convert_weight_to_int4pack_for_cpu(codes, 1)
    scales = np.pad(weight.scales.astype(np.float64), padding)
    offsets = -np.pad(weight.zero_points, padding) * scales
    pairs = to_torch(np.stack([scales.T, offsets.T], -1).astype(weight.dtype))  # [groups, N, 2]

    def product(x: torch.Tensor) -> torch.Tensor:
        y: torch.Tensor = torch.ops.aten._weight_int4pack_mm_for_cpu(x, packed, size, pairs)
        return y[:, :rows]

    return "_weight_int4pack_mm_for_cpu", product
