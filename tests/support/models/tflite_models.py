"""Small TFLite models, and every tensor of a run of one on LiteRT's reference kernels."""

from typing import NamedTuple

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

F32 = np.float32
_FLOAT = (F32(0),)


class Codes(NamedTuple):
    array: np.ndarray
    scales: object
    zero_point: int = 0
    axis: int = 0


class Builder:
    """`b.op("ADD", x, y)` adds an operator. An array or `Codes` among its inputs is a constant."""

    def __init__(self):
        self.tensors, self.operators, self.kinds, self.buffers = [], [], [], [schema.BufferT()]
        self.feeds = {}

    def tensor(self, given, name=None, stored=True, variable=False):
        array = np.asarray(given.array if isinstance(given, Codes) else given)
        kind = getattr(schema.TensorType, array.dtype.name.upper())
        tensor = schema.TensorT(
            list(array.shape), kind, name=name or f"t{len(self.tensors)}", isVariable=variable
        )
        if isinstance(given, Codes):
            scales = np.array(given.scales, F32, ndmin=1)
            points = np.full(scales.shape, given.zero_point, np.int64)
            tensor.quantization = schema.QuantizationParametersT(
                scale=scales, zeroPoint=points, quantizedDimension=given.axis
            )
        if stored and not variable:
            tensor.buffer = len(self.buffers)
            self.buffers.append(schema.BufferT(np.frombuffer(array.tobytes(), np.uint8)))
        self.tensors.append(tensor)
        return len(self.tensors) - 1

    def input(self, given):
        self.feeds[index := self.tensor(given, stored=False)] = getattr(given, "array", given)
        return index

    def op(self, kind, *inputs, options=None, results=_FLOAT, name=None):
        """`results` tell the types. A plain int is a tensor's index, and a list holds int32."""
        given = [np.array(x, np.int32) if isinstance(x, list) else x for x in inputs]
        indices = [x if type(x) is int else self.tensor(x) for x in given]
        outputs = [self.tensor(y, name, stored=False) for y in results]
        self.kinds += [kind] * (kind not in self.kinds)
        operator = schema.OperatorT(self.kinds.index(kind), indices, outputs)
        if options:
            table, fields = options
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{table}Options")
            operator.builtinOptions = getattr(schema, f"{table}OptionsT")(**fields)
        self.operators.append(operator)
        return outputs[0]

    def content(self, outputs=None):
        numbers = [getattr(schema.BuiltinOperator, kind) for kind in self.kinds]
        pairs = zip(numbers, self.kinds, strict=True)
        codes = [
            schema.OperatorCodeT(min(n, 127), None, 1 + (k == "BROADCAST_TO"), n) for n, k in pairs
        ]
        outputs = outputs or self.operators[-1].outputs
        graph = schema.SubGraphT(self.tensors, list(self.feeds), outputs, self.operators)
        builder = flatbuffers.Builder()
        builder.Finish(
            schema.ModelT(3, codes, [graph], buffers=self.buffers).Pack(builder), b"TFL3"
        )
        return bytes(builder.Output())

    def every_tensor(self, kernels="BUILTIN_REF"):
        computed = [index for operator in self.operators for index in operator.outputs]
        resolver = OpResolverType[kernels]
        interpreter = Interpreter(
            model_content=self.content(computed), experimental_op_resolver_type=resolver
        )
        interpreter.allocate_tensors()
        for index, array in self.feeds.items():
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return {self.tensors[n].name: interpreter.get_tensor(n) for n in (*self.feeds, *computed)}

    def saved(self, folder):
        (path := folder / "model.tflite").write_bytes(self.content())
        return path


def int8_cnn():
    b, rng = Builder(), np.random.default_rng(0)

    def codes(*shape):
        return rng.integers(-127, 128, shape, np.int8)

    def layer(kind, x, scale, weights, axis, options, result, name):
        scales = rng.uniform(0.001, 0.003, weights.shape[axis])
        bias = Codes(codes(len(scales)).astype(np.int32) * 20, scales * scale)
        return b.op(
            kind,
            x,
            Codes(weights, scales, 0, axis),
            bias,
            options=options,
            results=[result],
            name=name,
        )

    def result(shape, scale, point):
        return Codes(np.zeros(shape, np.int8), scale, point)

    x = b.input(Codes(codes(1, 12, 12, 4), 0.02, -3))
    same = {"strideW": 2, "strideH": 2, "fusedActivationFunction": 1}
    x = layer(
        "CONV_2D",
        x,
        0.02,
        codes(16, 3, 3, 4),
        0,
        ("Conv2D", same),
        result((1, 6, 6, 16), 0.017, -128),
        "conv",
    )
    steps = ("DepthwiseConv2D", {"strideW": 1, "strideH": 1, "depthMultiplier": 1})
    x = layer(
        "DEPTHWISE_CONV_2D",
        x,
        0.017,
        codes(1, 3, 3, 16),
        3,
        steps,
        result((1, 6, 6, 16), 0.013, 5),
        "depthwise",
    )
    x = b.op("HARD_SWISH", x, results=[result((1, 6, 6, 16), 0.007, -75)], name="swish")
    layer(
        "FULLY_CONNECTED",
        x,
        0.007,
        codes(20, 16),
        0,
        ("FullyConnected", {}),
        result((36, 20), 0.011, 0),
        "head",
    )
    return b
