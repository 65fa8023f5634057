"""Small ONNX models, and every tensor of a run of one."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

F32 = np.float32


class Builder:
    """`b.Conv(x, weight, pads=[1] * 4)` adds a node. An array among its inputs is a constant."""

    def __init__(self, opset=17, seed=0):
        self.opset, self.rng = opset, np.random.default_rng(seed)
        self.nodes, self.inputs, self.constants = [], [], []

    def normal(self, *shape, size=1.0):
        return (size * self.rng.standard_normal(shape)).astype(F32)

    def codes(self, *shape, dtype=np.int8):
        return self.rng.integers(
            max(np.iinfo(dtype).min, -127), np.iinfo(dtype).max, shape, dtype, True
        )

    def input(self, name, shape, dtype=F32):
        code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs.append(helper.make_tensor_value_info(name, code, shape))
        return name

    def constant(self, value):
        if value is None or isinstance(value, str):
            return value or ""
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def __getattr__(self, op):
        def add(*inputs, name=None, outputs=1, **attributes):
            name = f"{op}_{len(self.nodes)}" if name is None else name
            results = [f"{name}:{n}" for n in range(outputs)]
            given = list(map(self.constant, inputs))
            self.nodes.append(helper.make_node(op, given, results, name, **attributes))
            return results if outputs > 1 else results[0]

        return add

    def model(self, *outputs):
        ends = map(helper.make_empty_tensor_value_info, outputs)
        graph = helper.make_graph(self.nodes, "test", self.inputs, list(ends), self.constants)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def saved(model, folder, name="model"):
    onnx.save(model, path := folder / f"{name}.onnx")
    return path


def transformer(layers=2, width=32, heads=2):
    """As old exporters write one: its norms and its GELU are spelled out."""
    b = Builder(13)
    x = b.Gather(
        b.normal(50, width), b.input("input_ids", ["batch", "tokens"], np.int64), name="embed"
    )

    def linear(x, name, k=width, n=width):
        return b.Add(
            b.MatMul(x, b.normal(k, n, size=k**-0.5), name=name), b.normal(n), name=f"{name}/bias"
        )

    def by_head(x, order):
        return b.Transpose(b.Reshape(x, np.array([0, 0, heads, -1])), perm=order)

    for n in range(layers):
        q, k, v = (linear(x, f"{n}/{part}") for part in "qkv")
        scores = b.MatMul(by_head(q, [0, 2, 1, 3]), by_head(k, [0, 2, 3, 1]), name=f"{n}/scores")
        shares = b.Softmax(b.Div(scores, F32(4)), name=f"{n}/softmax")
        mixed = b.Transpose(b.MatMul(shares, by_head(v, [0, 2, 1, 3])), perm=[0, 2, 1, 3])
        x = b.Add(x, b.Reshape(mixed, np.array([0, 0, width])))
        deviations = b.Sub(x, b.ReduceMean(x, axes=[-1], name=f"{n}/mean"))
        variance = b.ReduceMean(b.Pow(deviations, F32(2)), axes=[-1])
        x = b.Div(deviations, b.Sqrt(b.Add(variance, F32(1e-5))))
        x = b.Add(b.Mul(x, b.normal(width)), b.normal(width), name=f"{n}/norm")
        y = linear(x, f"{n}/up", n=70)
        y = b.Mul(b.Mul(y, b.Add(b.Erf(b.Div(y, F32(2**0.5))), F32(1))), F32(0.5))
        x = b.Add(x, linear(y, f"{n}/down", k=70))
    return b.model(x)


def cnn():
    b = Builder(20)
    x = b.input("image", ["batch", 3, 23, 23])
    x = b.Conv(x, b.normal(20, 3, 3, 3, size=0.3), b.normal(20), pads=[1] * 4, name="stem")
    x = b.AveragePool(b.Relu(x), kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1, name="pool")
    x = b.Conv(x, b.normal(20, 1, 3, 3), b.normal(20), pads=[1] * 4, group=20, name="depthwise")
    x = b.Gelu(
        b.Conv(x, b.normal(36, 20, 1, 1, size=0.3), b.normal(36), name="pointwise"), name="gelu"
    )
    x = b.MaxPool(b.Add(x, F32(-1)), kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2], name="max")
    x = b.LayerNormalization(
        b.Reshape(x, np.array([-1, 36])), b.normal(36), b.normal(36), name="norm"
    )
    return b.model(b.Gemm(x, b.normal(21, 36, size=0.2), b.normal(21), transB=1, name="head"))


def qdq_cnn():
    """Per channel, with an int32 bias, as a static quantizer writes it."""
    b = Builder()

    def through(x, scale, point):
        grid = F32(scale), np.uint8(point)
        return b.DequantizeLinear(b.QuantizeLinear(x, *grid), *grid)

    def layer(x, name, scale, shape, **attributes):
        scales = b.rng.uniform(0.001, 0.003, shape[0]).astype(F32)
        # Half the range, so that pairs of products fit 16 bits on a processor without VNNI.
        weight = b.DequantizeLinear(
            b.codes(*shape) // 2, scales, np.zeros(shape[0], np.int8), axis=0
        )
        bias = b.DequantizeLinear(
            b.codes(shape[0]).astype(np.int32) * 40, scales * F32(scale), axis=0
        )
        return b.Conv(x, weight, bias, name=name, **attributes)

    x = through(b.input("image", [1, 4, 12, 12]), 0.03, 120)
    x = through(b.Relu(layer(x, "stem", 0.03, (16, 4, 3, 3), pads=[1] * 4)), 0.011, 0)
    return b.model(
        through(
            layer(x, "second", 0.011, (16, 16, 3, 3), pads=[0, 0, 1, 1], strides=[2, 2]), 0.013, 131
        )
    )


def integer_cnn():
    """In operators that take codes."""
    b = Builder()
    grids = [
        (F32(scale), np.uint8(point)) for scale, point in ((0.03, 100), (0.05, 120), (0.13, 131))
    ]

    def weights(*shape, channels=0):
        count = shape[channels]
        return (
            b.codes(*shape) // 2,
            b.rng.uniform(0.002, 0.008, count).astype(F32),
            np.zeros(count, np.int8),
        )

    x = b.QuantizeLinear(b.input("image", [1, 4, 12, 12]), *grids[0], name="quantize")
    bias = b.codes(24).astype(np.int32) * 40
    x = b.QLinearConv(
        x, *grids[0], *weights(24, 4, 3, 3), *grids[1], bias, pads=[1] * 4, name="conv"
    )
    x = b.Reshape(x, np.array([48, 72]))
    x = b.QLinearMatMul(x, *grids[1], *weights(72, 40, channels=1), *grids[2], name="matmul")
    return b.model(b.DequantizeLinear(x, *grids[2], name="dequantize"))


def int4_layers(**attributes):
    b = Builder()
    x = b.input("x", [5, 128])
    for name in ("first", "second"):
        scales = b.rng.uniform(0.01, 0.04, 128 * 4).astype(F32)
        sizes = {"K": 128, "N": 128, "bits": 4, "block_size": 32, "domain": "com.microsoft"}
        x = b.Tanh(
            b.MatMulNBits(
                x, b.codes(128, 4, 16, dtype=np.uint8), scales, name=name, **sizes, **attributes
            )
        )
    return b.model(x)


def feeds(model, size=16, seed=1):
    rng, made = np.random.default_rng(seed), {}
    for value in model.graph.input:
        kind, name = value.type.tensor_type, value.name
        shape = [d.dim_value or (1 if "batch" in d.dim_param else size) for d in kind.shape.dim]
        numbers = rng.integers(0, 50, shape) if name == "input_ids" else rng.standard_normal(shape)
        numbers = {"attention_mask": np.ones(shape), "token_type_ids": np.zeros(shape)}.get(
            name, numbers
        )
        made[name] = numbers.astype(helper.tensor_dtype_to_np_dtype(kind.elem_type))
    return made


def every_tensor(model, given):
    """From ONNX Runtime, unoptimized. A node whose output is among `given` is left out."""
    tapped = onnx.ModelProto(ir_version=model.ir_version, opset_import=model.opset_import)
    graph = tapped.graph
    graph.node.extend(node for node in model.graph.node if node.output[0] not in given)
    graph.initializer.extend(model.graph.initializer)
    for name, array in given.items():
        code = helper.np_dtype_to_tensor_dtype(array.dtype)
        graph.input.append(helper.make_tensor_value_info(name, code, array.shape))
    names = [name for node in graph.node for name in node.output]
    graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(tapped.SerializeToString(), options)
    return {**given, **dict(zip(names, session.run(names, given), strict=True))}
