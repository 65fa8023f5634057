"""A graph as the bytes of a .tflite file, through the schema's classes in LiteRT's wheel."""

from collections.abc import Mapping, Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from opgauge.engines.helpers.packing import pack_codes
from opgauge.engines.tflite.graph import Blocks, Operator, Scaling, Value, values_of
from opgauge.errors import Unsupported
from opgauge.package.dtypes import Array

_ABSENT = -1  # in place of a tensor's index
_LARGEST_FILE = 2**31 - 2**20  # a FlatBuffer's offsets have 31 bits
_OPTIONS = {
    "ADD": "AddOptions",
    "AVERAGE_POOL_2D": "Pool2DOptions",
    "BATCH_MATMUL": "BatchMatMulOptions",
    "CONCATENATION": "ConcatenationOptions",
    "CONV_2D": "Conv2DOptions",
    "CONV_3D": "Conv3DOptions",
    "DEPTHWISE_CONV_2D": "DepthwiseConv2DOptions",
    "DIV": "DivOptions",
    "FULLY_CONNECTED": "FullyConnectedOptions",
    "GATHER": "GatherOptions",
    "GELU": "GeluOptions",
    "LEAKY_RELU": "LeakyReluOptions",
    "MAX_POOL_2D": "Pool2DOptions",
    "MUL": "MulOptions",
    "RESIZE_BILINEAR": "ResizeBilinearOptions",
    "RESIZE_NEAREST_NEIGHBOR": "ResizeNearestNeighborOptions",
    "SOFTMAX": "SoftmaxOptions",
    "STRIDED_SLICE": "StridedSliceOptions",
    "SUB": "SubOptions",
    "TRANSPOSE_CONV": "TransposeConvOptions",
    **dict.fromkeys(("MEAN", "REDUCE_MAX", "REDUCE_MIN", "SUM"), "ReducerOptions"),
}
_VERSIONS = {"BROADCAST_TO": 2}  # it has no version 1, which all others have


class _AlignedBuffer(schema.BufferT):  # type: ignore[misc]
    """The schema aligns data to 16 bytes, which its Python classes forget. An int64 needs 8."""

    def __init__(self, data: Array) -> None:
        super().__init__()
        self.data = data

    def Pack(self, builder: Any) -> Any:
        builder.Prep(16, len(self.data))
        return super().Pack(builder)


def write_model(inputs: Sequence[Value], outputs: Sequence[Value]) -> bytes:
    """Tensors have no names, so that nothing from a package's text reaches the runtime."""
    values = values_of([*inputs, *outputs])
    size = sum(value.data.nbytes for value in values if value.data is not None)
    if size > _LARGEST_FILE:
        raise Unsupported("constants of more than 2 GiB")
    indices = {value: index for index, value in enumerate(values)}
    kinds = sorted({value.operator.kind for value in values if value.operator})
    buffers = [schema.BufferT()]  # the first is empty, and stands for "no data"
    graph = _table(
        "SubGraph",
        tensors=[_tensor(value, indices, buffers) for value in values],
        inputs=[indices[value] for value in inputs],
        outputs=[indices[value] for value in outputs],
        operators=[_operator(v.operator, v, indices, kinds) for v in values if v.operator],
    )
    codes = list(map(_operator_code, kinds))
    model = _table("Model", version=3, operatorCodes=codes, subgraphs=[graph], buffers=buffers)
    builder = flatbuffers.Builder(size + 256 * len(values))
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def _table(name: str, **fields: Any) -> Any:
    table = getattr(schema, f"{name}T")()
    for key, value in fields.items():
        getattr(table, key)  # a misspelt field would be dropped in silence
        setattr(table, key, value)
    return table


def _tensor(value: Value, indices: Mapping[Value, int], buffers: list[Any]) -> Any:
    kind, data = value.dtype.name.upper(), value.data
    tensor = _table("Tensor", shape=list(value.shape), hasRank=True)
    if isinstance(value.scaling, Scaling):
        tensor.quantization = _table(
            "QuantizationParameters",
            scale=value.scaling.scales.astype(np.float32),
            zeroPoint=value.scaling.zero_points.astype(np.int64),
            quantizedDimension=value.scaling.axis,
        )
    elif isinstance(value.scaling, Blocks) and data is not None:
        kind, data = "INT4", pack_codes(data, 4)
        tensor.quantization = _table(
            "QuantizationParameters",
            detailsType=schema.QuantizationDetails.BlockwiseQuantization,
            details=_table(
                "BlockwiseQuantization",
                scales=indices[value.scaling.scales],
                zeroPoints=_ABSENT,
                blockSize=value.scaling.size,
            ),
        )
    if not hasattr(schema.TensorType, kind):
        raise Unsupported(f"TFLite has no tensors of {value.dtype.name}")
    tensor.type = getattr(schema.TensorType, kind)
    if data is not None:
        tensor.buffer = len(buffers)
        buffers.append(_AlignedBuffer(np.frombuffer(data.tobytes(), np.uint8)))
    return tensor


def _operator(made: Operator, result: Value, indices: Mapping[Value, int], kinds: list[str]) -> Any:
    table = _table(
        "Operator",
        opcodeIndex=kinds.index(made.kind),
        inputs=[_ABSENT if value is None else indices[value] for value in made.inputs],
        outputs=[indices[result]],
    )
    if made.options or made.kind in _OPTIONS:
        table.builtinOptionsType = getattr(schema.BuiltinOptions, _OPTIONS[made.kind])
        table.builtinOptions = _table(_OPTIONS[made.kind], **made.options)
    return table


def _operator_code(kind: str) -> Any:
    code = getattr(schema.BuiltinOperator, kind)
    in_one_byte = min(code, schema.BuiltinOperator.PLACEHOLDER_FOR_GREATER_OP_CODES)
    version = _VERSIONS.get(kind, 1)
    return _table(
        "OperatorCode", builtinCode=code, deprecatedBuiltinCode=in_one_byte, version=version
    )
