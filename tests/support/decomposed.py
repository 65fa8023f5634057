"""The `quantized_decomposed` ops as NumPy functions, computed by the reference."""

import numpy as np

from opgauge.package import Graph, Method, Node, Output, Ref, TensorSpec
from opgauge.reference.interpreter import Reference


def _run(op, results, **args):
    """`results` are the dtype and the shape of each."""
    tensors = {key: value for key, value in args.items() if isinstance(value, np.ndarray)}
    specs = {key: TensorSpec(array.dtype, array.shape) for key, array in tensors.items()}
    outputs = {f"y{n}": TensorSpec(np.dtype(d), shape) for n, (d, shape) in enumerate(results)}
    args |= {key: Ref(key) for key in tensors}
    node = Node("y", f"quantized_decomposed.{op}.default", args, tuple(map(Output, outputs)))
    graph = Graph((node,), tuple(tensors), tuple(outputs), specs | outputs)
    return Reference(Method(op, graph))(*tensors.values())


def quantize_per_tensor(x, scale, zero_point, low, high, dtype):
    given = {"scale": scale, "zero_point": zero_point, "quant_min": low, "quant_max": high}
    return _run("quantize_per_tensor", [(dtype, x.shape)], input=x, **given)[0]


def quantize_per_token(x, scales, zero_points, low, high, dtype):
    given = {"scales": scales, "zero_points": zero_points, "quant_min": low, "quant_max": high}
    return _run("quantize_per_token", [(dtype, x.shape)], input=x, **given)[0]


def dequantize_per_tensor(q, scale, zero_point, dtype):
    given = {"scale": scale, "zero_point": zero_point, "quant_min": 0, "quant_max": 1}
    return _run("dequantize_per_tensor", [(dtype, q.shape)], input=q, **given)[0]


def dequantize_per_token(q, scales, zero_points, dtype):
    given = {"scales": scales, "zero_points": zero_points, "quant_min": 0, "quant_max": 1}
    return _run("dequantize_per_token", [(dtype, q.shape)], input=q, **given)[0]


def choose_qparams_per_token_asymmetric(x):
    results = [(dtype, (*x.shape[:-1], 1)) for dtype in (np.float64, np.int64)]
    return tuple(_run("choose_qparams_per_token_asymmetric", results, input=x))
