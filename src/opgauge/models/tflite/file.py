"""The tables of a `.tflite` file, through the schema's classes in LiteRT's wheel."""

import copy
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import flatbuffers
import ml_dtypes
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from opgauge.engines.helpers.packing import unpack_codes
from opgauge.errors import PackageError, Unsupported
from opgauge.models import limits
from opgauge.package.dtypes import Array, DType
from opgauge.package.limits import enforce
from opgauge.package.mapping import MappedFile

ABSENT = -1  # in place of a tensor's index
_OPS = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
_TYPES = {code: name.lower() for name, code in vars(schema.TensorType).items() if name.isupper()}
# The operators that run a subgraph: those that have a translation, and then all of them.
CONTROL_FLOW = ("IF", "WHILE", "STABLEHLO_COMPOSITE")
_CALLERS = (*CONTROL_FLOW, "CALL_ONCE", "STABLEHLO_WHILE")


def dtype_of(tensor: Any) -> DType:
    """`object` for a string or a resource."""
    name = _TYPES.get(tensor.type, "string")
    return np.dtype(
        object if name in ("string", "resource", "variant") else getattr(ml_dtypes, name, name)
    )


def numbers(vector: Any) -> list[int]:
    return [] if vector is None else [int(number) for number in vector]


class File:
    def __init__(self, path: Path) -> None:
        self._content = content = MappedFile(path).view
        if bytes(content[4:8]) != b"TFL3":
            raise PackageError("it is no TFLite model: it lacks the mark TFL3")
        root = schema.Model.GetRootAs(content, 0)
        for count in (root.SubgraphsLength(), root.OperatorCodesLength(), root.BuffersLength()):
            enforce("the file", count, limits.TENSORS, "tables of one kind")
        graphs = [root.Subgraphs(number) for number in range(root.SubgraphsLength())]
        enforce("the graph", sum(g.OperatorsLength() for g in graphs), limits.NODES, "nodes")
        enforce("the graph", sum(g.TensorsLength() for g in graphs), limits.TENSORS, "tensors")
        self._root, self.graphs = root, list(map(schema.SubGraphT.InitFromObj, graphs))
        codes = map(root.OperatorCodes, range(root.OperatorCodesLength()))
        self._codes = list(map(schema.OperatorCodeT.InitFromObj, codes))
        for tensor in (tensor for graph in self.graphs for tensor in graph.tensors or ()):
            enforce(
                "a tensor", len(() if tensor.shape is None else tensor.shape), limits.RANK, "axes"
            )
            if not 0 <= tensor.buffer < max(root.BuffersLength(), 1):
                raise PackageError("a tensor names a buffer that the file lacks")

    def kind(self, operator: Any) -> str:
        code = self._codes[operator.opcodeIndex]
        name = _OPS.get(max(code.builtinCode, code.deprecatedBuiltinCode), "UNKNOWN")
        return str(code.customCode.decode(errors="replace")) if name == "CUSTOM" else name

    def bytes_of(self, tensor: Any) -> Array | None:
        """None for a tensor that is computed."""
        if not tensor.buffer:
            return None
        buffer = self._root.Buffers(tensor.buffer)
        if buffer.Offset() > 1:  # a large model keeps its weights behind the tables
            return np.frombuffer(self._content, np.uint8, buffer.Size(), buffer.Offset())
        data: Array | None = buffer.DataAsNumpy() if buffer.DataLength() else None
        return data

    def array(self, tensor: Any) -> Array:
        """Of a constant. A variable, such as the state of an LSTM, starts as real zeros."""
        shape, dtype, data = numbers(tensor.shape), dtype_of(tensor), self.bytes_of(tensor)
        if tensor.sparsity is not None or dtype.hasobject:
            raise Unsupported("sparse constants, or strings")
        count = math.prod(shape)
        if data is None:
            enforce("a variable", count, limits.ELEMENTS, "elements")
            points = numbers(tensor.quantization and tensor.quantization.zeroPoint)
            return np.full(shape, points[0] if points else 0, dtype)
        bits = next((n for n in (2, 4) if dtype.name.endswith(f"int{n}")), 8 * dtype.itemsize)
        if min(shape, default=0) < 0 or data.size < (size := -(-count * bits // 8)):
            raise PackageError(f"the data of {tensor.name!r} does not fit its shape")
        if bits < 8:
            data = unpack_codes(data[:size], bits)
        return data[: count * dtype.itemsize].view(dtype).reshape(shape)

    def part(
        self,
        operators: Sequence[Any],
        inputs: Sequence[int],
        outputs: Sequence[int],
        fixed: Mapping[int, Array],
    ) -> bytes:
        """A file with some of the main graph's operators. `fixed` tensors become constants."""
        buffers, places, tensors = [schema.BufferT()], {ABSENT: ABSENT}, list[Any]()

        def with_buffer(tensor: Any, array: Array | None = None) -> Any:
            tensor, data = copy.copy(tensor), self.bytes_of(tensor)
            if array is not None:
                tensor.shape, data = list(array.shape), np.frombuffer(array.tobytes(), np.uint8)
            tensor.buffer = 0 if data is None else len(buffers)
            buffers.extend([] if data is None else [schema.BufferT(data)])
            return tensor

        def placed(indices: Any) -> list[int]:
            for index in (index for index in numbers(indices) if index not in places):
                places[index] = len(tensors)
                tensors.append(
                    tensor := with_buffer(self.graphs[0].tensors[index], fixed.get(index))
                )
                if blocks := blockwise(tensor):
                    tensor.quantization = copy.copy(tensor.quantization)
                    own = tensor.quantization.details = copy.copy(blocks)
                    own.scales, own.zeroPoints = placed([blocks.scales, blocks.zeroPoints])
            return [places[index] for index in numbers(indices)]

        copies = list(map(copy.copy, operators))
        for own in copies:
            own.inputs, own.outputs, own.intermediates = map(
                placed, (own.inputs, own.outputs, own.intermediates)
            )
        graphs = [schema.SubGraphT(tensors, placed(inputs), placed(outputs), copies)]
        if any(self.kind(operator) in _CALLERS for operator in operators):
            graphs += map(copy.copy, self.graphs[1:])
            for graph in graphs[1:]:
                graph.tensors = list(map(with_buffer, graph.tensors or ()))
        # LiteRT refuses a file that so much as lists an op that it lacks.
        used = sorted({own.opcodeIndex for graph in graphs for own in graph.operators or ()})
        for graph in graphs:
            graph.operators = list(map(copy.copy, graph.operators or ()))
            for own in graph.operators:
                own.opcodeIndex = used.index(own.opcodeIndex)
        model = schema.ModelT(3, [self._codes[index] for index in used], graphs, buffers=buffers)
        builder = flatbuffers.Builder(sum(len(b.data) for b in buffers[1:]) + 512 * len(tensors))
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())


def blockwise(tensor: Any) -> Any:
    """The table of a tensor that has a scale for each block, or None."""
    kind = tensor.quantization and tensor.quantization.detailsType
    return (
        tensor.quantization.details
        if kind == schema.QuantizationDetails.BlockwiseQuantization
        else None
    )


def grid_of(tensor: Any) -> tuple[Array, Array] | None:
    """Its scales and zero points, if it holds codes."""
    own = tensor.quantization
    if own is None or own.scale is None or not len(own.scale) or "int" not in dtype_of(tensor).name:
        return None
    return np.asarray(own.scale, np.float32), np.array(numbers(own.zeroPoint) or [0])
