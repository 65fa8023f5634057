"""A tiny method, written as nested calls: `call("aten.neg.default", (F32, [1]), self=x)`."""

from typing import NamedTuple

import numpy as np

from opgauge.package import Constant, Graph, Method, Node, Output, Ref, TensorSpec
from tests.support.helpers import spec


class Fixed(NamedTuple):
    """An argument that is a constant. A bare array is an input."""

    array: np.ndarray


class OpCall(NamedTuple):
    op: str
    results: tuple  # a dtype and a shape for each output; only the first is used
    args: dict


def call(op, /, *results, **args):
    return OpCall(op, results, args)


def of(op, x, **settings):
    """An elementwise op."""
    return call(op, (x.dtype, x.shape), self=x, **settings)


def method_of(last):
    """The method that returns the first result of a call, and its inputs."""
    nodes, specs, inputs, data = [], {}, {}, {}

    def argument(value):
        if isinstance(value, OpCall):
            return add(value)
        if isinstance(value, Fixed):
            data[name := f"p_{len(data)}"] = value.array
        elif isinstance(value, np.ndarray):
            inputs[name := f"input_{len(inputs)}"] = value
            specs[name] = spec(value)
        else:
            return value
        return Ref(name)

    def add(step):
        args = {key: argument(value) for key, value in step.args.items()}
        node = f"node_{len(nodes)}"
        names = (
            [node] if len(step.results) == 1 else [f"{node}_{i}" for i in range(len(step.results))]
        )
        for name, (dtype, shape) in zip(names, step.results, strict=True):
            specs[name] = TensorSpec(np.dtype(dtype), tuple(shape), tuple(range(len(shape))))
        nodes.append(Node(node, step.op, args, tuple(map(Output, names))))
        return Ref(names[0])

    result = add(last).name
    constants = {name: Constant(name, spec(array)) for name, array in data.items()}
    graph = Graph(tuple(nodes), tuple(inputs), (result,), specs)
    return Method("forward", graph, constants, data=data), list(inputs.values())


def _dtype_of(x):
    return x.results[0][0] if isinstance(x, OpCall) else x.dtype


def per_tensor(way, x, scale, zero_point, result, limits=None):
    """`way` is "quantize" or "dequantize", and `result` the dtype and shape that it gives."""
    codes = np.dtype(result[0] if way == "quantize" else _dtype_of(x))
    low, high = limits or (int(np.iinfo(codes).min), int(np.iinfo(codes).max))
    args = {"scale": scale, "zero_point": zero_point, "quant_min": low, "quant_max": high}
    op = f"quantized_decomposed.{way}_per_tensor.default"
    return call(op, result, input=x, **args, dtype=codes)


def int8_weight(codes, scales):
    """A matrix with a scale for each row, as the scheme int8wo records it."""
    codes = np.array(codes, np.int8)
    return call(
        "torchao.dequantize_affine.default",
        (scales.dtype, codes.shape),
        input=Fixed(codes),
        block_size=[1, codes.shape[1]],
        scale=Fixed(scales.reshape(-1, 1)),
        zero_point=Fixed(np.zeros((len(codes), 1), np.int8)),
        input_dtype=codes.dtype,
        quant_min=-128,
        quant_max=127,
        output_dtype=scales.dtype,
    )
