"""Matrix products, and Fourier transforms as products with their matrices."""

from typing import Any

import numpy as np

from opgauge.models import aten
from opgauge.models.onnx.operator import BOTH_DOMAINS, CONTRIB, Op, translates
from opgauge.models.onnx.ops.elementwise import fused_activation
from opgauge.models.tensor import Tensor, call, constant, require_modest


@translates("MatMul")
def matmul(op: Op, a: Tensor, b: Tensor) -> Tensor:
    return aten.matmul(a, b)


@translates("Gemm", "FusedGemm", domains=BOTH_DOMAINS)
def gemm(op: Op, a: Tensor, b: Tensor, c: Tensor | None = None) -> Tensor:
    alpha, beta = op.get("alpha", 1), op.get("beta", 1)
    a = aten.transposed(a) if op["transA"] else a
    weight = b if op["transB"] else aten.transposed(b)
    c = c if beta else None
    if alpha == 1 and (c is None or (beta == 1 and c.shape == weight.shape[:1])):
        y = aten.linear(a, weight, c)
    elif c is None:
        y = aten.linear(a, weight) * alpha
    else:
        b = aten.transposed(weight)
        y = call("aten.addmm.default", self=c, mat1=a, mat2=b, beta=beta, alpha=alpha)
    parameters = [op[f"activation_{name}"] for name in ("alpha", "beta")]
    return fused_activation(op["activation"], parameters, y)


@translates("FusedMatMul", "TransposeMatMul", domains=[CONTRIB])
def fused_matmul(op: Op, *both: Tensor) -> Tensor:
    operands = []
    for x, side in zip(both, "AB", strict=True):
        x = aten.moveaxis(x, 0, -2) if op[f"transBatch{side}"] else x
        operands.append(aten.transposed(x) if op[f"trans{side}"] and x.ndim > 1 else x)
    y = aten.matmul(*operands)
    return y if op.get("alpha", 1) == 1 else y * op["alpha"]


@translates("Einsum")
def einsum(op: Op, *tensors: Tensor) -> Tensor:
    return call("aten.einsum.default", equation=op["equation"], tensors=list(tensors), path=None)


def _fourier(x: Tensor, length: int, bins: int, inverse: bool) -> Tensor:
    """From [..., samples, 1 or 2] to [..., bins, 2]."""
    require_modest([length, bins, 4])
    x = aten.pad(x, [(0, length - x.shape[-2]), (0, 0)])
    turns = np.outer(np.arange(bins), np.arange(length)) % length / length
    waves = np.exp((2j if inverse else -2j) * np.pi * turns) / (length if inverse else 1)
    by_part = np.stack([waves, 1j * waves][: x.shape[-1]], -1).reshape(bins, -1)
    # An FFT errs by the size of the whole frame, even where a wave is zero or the terms cancel.
    # So each wave is the difference of two that are nowhere small.
    lift = 2 * np.abs(waves).max()
    matrix = np.stack([by_part.real, by_part.imag], 1).reshape(2 * bins, -1)
    frames = aten.reshape(x, [*x.shape[:-2], -1])
    halves = np.concatenate([matrix + lift, np.full_like(matrix, -lift)], -1)
    y = aten.linear(aten.cat([frames, frames], -1), x.like(halves))
    return aten.reshape(y, [*x.shape[:-2], bins, 2])


@translates("DFT")
def dft(op: Op, x: Tensor, length: Tensor | None = None, given: Tensor | None = None) -> Tensor:
    op.refuse(a_one_sided_inverse=op["onesided"] and op["inverse"])
    axis = (op.get("axis", -2) if given is None else given.item()) % x.ndim
    count = x.shape[axis] if length is None else length.item()
    bins = count // 2 + 1 if op["onesided"] else count
    return aten.moveaxis(_fourier(aten.moveaxis(x, axis, -2), count, bins, op["inverse"]), -2, axis)


@translates("STFT")
def stft(op: Op, x: Tensor, step: Tensor, window: Any = None, length: Any = None) -> Tensor:
    x, count = x if x.ndim == 3 else aten.unsqueeze(x, -1), length.item() if length else window.size
    starts = np.arange(0, x.shape[1] - count + 1, step.item())
    require_modest([len(starts), count])
    frames = aten.take(x, 1, constant(starts[:, None] + np.arange(count)))
    frames = frames if window is None else frames * aten.unsqueeze(window, -1)
    return _fourier(frames, count, count // 2 + 1 if op["onesided"] else count, False)
