"""Finding the translation of an operator, and taking its tensors from codes and back.

    @translates("LEAKY_RELU")
    def leaky_relu(op: Op, x: Tensor) -> Tensor:
        return aten.leaky_relu(x, op["alpha"])

A translation sees real values, whatever the tensors hold, and the fused activation follows it.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from opgauge.discovery import declared
from opgauge.errors import Unsupported
from opgauge.models import aten, limits, quantization
from opgauge.models.model import Translation
from opgauge.models.quantization import Quantized
from opgauge.models.tensor import Tensor, constant
from opgauge.models.tflite.file import (
    ABSENT,
    CONTROL_FLOW,
    File,
    blockwise,
    dtype_of,
    grid_of,
    numbers,
)
from opgauge.package.dtypes import F32, Array, DType, is_float

F = TypeVar("F", bound=Callable[..., Any])
_CLAMPS = {1: (0, None), 2: (-1, 1), 3: (0, 6)}  # by ActivationFunctionType
TANH = 4
# The format's reference kernels work in fixed point. These ops sum exactly, and the cause
# `double-rounding` reproduces the rest. The others round on the way, and a second rounding moves a
# result by up to a quarter of a step. In int16, multipliers and tables have only 16 bits.
_EXACT_SUMS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "MUL")
# The places of a layer's input, weights and bias.
_LAYERS = {**dict.fromkeys(_EXACT_SUMS[:3], (0, 1, 2)), "TRANSPOSE_CONV": (2, 1, 3)}
_INT8_STEPS, _INT16_STEPS = 0.25, 2


class _Known(NamedTuple):
    function: Callable[..., Any]
    moves: bool  # it only copies elements, so codes of one scale pass through as they are
    image: int | None  # the input that it takes with channels first. So it gives its result.


_TRANSLATIONS: dict[str, _Known] = {}


def translates(*ops: str, moves: bool = False, image: int | None = None) -> Callable[[F], F]:
    def declare(function: F) -> F:
        _TRANSLATIONS.update(dict.fromkeys(ops, _Known(function, moves, image)))
        return function

    return declare


@cache
def translations() -> dict[str, _Known]:
    declared("opgauge.models.tflite.ops", "")  # importing each file declares its translations
    return _TRANSLATIONS


def accumulator_units(kind: str, tensors: Sequence[Any]) -> tuple[Array, Array] | None:
    """What a unit of a layer's integer bias is worth to a kernel, and what its scale says."""
    places = _LAYERS.get(kind, ())
    grids = [grid_of(tensors[n]) for n in places if n < len(tensors) and tensors[n] is not None]
    scales = [grid[0] for grid in grids if grid is not None]
    return (scales[0] * scales[1], scales[2]) if len(scales) == 3 else None


def activated(x: Tensor, function: int) -> Tensor:
    if function in _CLAMPS:
        return aten.unary("relu", x) if function == 1 else aten.clamp(x, *_CLAMPS[function])
    if function not in (0, TANH):
        raise Unsupported("this fused activation")
    return aten.unary("tanh", x) if function else x


class Op:
    """`op["axis"]` is an option, or 0 if the file has none."""

    def __init__(
        self,
        file: File,
        graph: Any,
        operator: Any,
        translation: Translation,
        depth: int = 0,
        steps: Iterator[int] | None = None,
    ) -> None:
        self._file, self._graph, self._depth = file, graph, depth
        self._steps = iter(range(limits.OPS_PER_NODE)) if steps is None else steps
        self.kind, self.translation = file.kind(operator), translation
        self._options = operator.builtinOptions or operator.builtinOptions2
        self._inputs, self._outputs = (
            [None if index == ABSENT else graph.tensors[index] for index in numbers(indices)]
            for indices in (operator.inputs, operator.outputs)
        )
        self.activation_is_inside = False  # set by a translation that applies it itself

    def __getitem__(self, option: str) -> Any:
        return getattr(self._options, option, 0)

    @property
    def count(self) -> int:
        return len(self._outputs)

    @property
    def dtype(self) -> DType:
        """Of its first result, as a translation gives it."""
        return F32 if self.is_quantized else dtype_of(self._outputs[0])

    @property
    def is_quantized(self) -> bool:
        return grid_of(self._outputs[0]) is not None

    def run(self, subgraph: int, inputs: Sequence[Any]) -> list[Any]:
        if self._depth >= limits.NESTING:
            raise Unsupported(f"graphs that are nested more than {limits.NESTING} deep")
        graph = self._file.graphs[subgraph]
        values: dict[int, Any] = {
            ABSENT: None,
            **dict(zip(numbers(graph.inputs), inputs, strict=True)),
        }

        def value(index: int) -> Any:
            return (
                values[index] if index in values else Tensor(self._file.array(graph.tensors[index]))
            )

        for operator in itertools.chain([None], graph.operators or ()):
            if next(self._steps, None) is None:
                raise Unsupported(
                    f"a node that expands to more than {limits.OPS_PER_NODE:,} others"
                )
            if operator is not None:
                op = Op(self._file, graph, operator, self.translation, self._depth + 1, self._steps)
                results = op.results(list(map(value, numbers(operator.inputs))))
                values.update(zip(numbers(operator.outputs), results, strict=False))
        return list(map(value, numbers(graph.outputs)))

    def results(self, inputs: Sequence[Any]) -> list[Tensor]:
        if (known := translations().get(self.kind)) is None:
            raise Unsupported("opgauge has no translation of this op")
        inputs = list(inputs)
        if known.image is not None:  # the codes are moved, so that the op stands between DQ and Q
            inputs[known.image] = aten.moveaxis(inputs[known.image], -1, 1)
        keeps_codes = known.moves and (self._has_one_grid() or self.kind in CONTROL_FLOW)
        if not keeps_codes:
            inputs = [
                x and self._real(x, tensor) for x, tensor in zip(inputs, self._inputs, strict=True)
            ]
        results = known.function(self, *inputs)
        results = [results] if isinstance(results, Tensor) else results
        if not self.activation_is_inside:
            results = [activated(y, self["fusedActivationFunction"]) for y in results]
        if not keeps_codes:
            results = [
                self._coded(y, tensor) for y, tensor in zip(results, self._outputs, strict=False)
            ]
        return [aten.moveaxis(y, 1, -1) for y in results] if known.image is not None else results

    def _has_one_grid(self) -> bool:
        grids = filter(None, (grid_of(t) for t in (*self._inputs, *self._outputs) if t is not None))
        spelled = {(scales.tobytes(), points.tobytes()) for scales, points in grids}
        blocks = any(blockwise(tensor) for tensor in self._inputs if tensor is not None)
        return not blocks and (
            not spelled
            or (len(spelled) == 1 and self.is_quantized and not self["fusedActivationFunction"])
        )

    def _real(self, x: Tensor, tensor: Any) -> Tensor:
        if blocks := blockwise(tensor):
            scales = (
                self._file.array(self._graph.tensors[blocks.scales])
                .astype(F32)
                .reshape(x.shape[0], -1)
            )
            points = (
                0
                if blocks.zeroPoints == ABSENT
                else self._file.array(self._graph.tensors[blocks.zeroPoints])
            )
            return Quantized.of(x.array, scales, points, 1, blocks.blockSize).dequantized()
        if (grid := grid_of(tensor)) is None:
            return x
        (scales, points), axis = grid, tensor.quantization.quantizedDimension
        axis = axis if x.ndim > 1 else 0  # old converters give a bias the axis of its weights
        if tensor is self._inputs[-1] and (units := accumulator_units(self.kind, self._inputs)):
            scales = units[0]
        if x.is_constant:
            codes = (
                x.array.astype(np.int32)
                if x.dtype == np.int64 and np.abs(x.array).max() < 2**31
                else x.array
            )
            return Quantized.of(codes, scales, points, axis).dequantized()
        if scales.size == 1:
            return quantization.dequantize(x, float(scales[0]), int(points[0]))
        scale, point = (quantization.spread(constant(a, F32), x, axis) for a in grid)
        return (aten.cast(x, F32) - point) * scale

    def _coded(self, y: Tensor, tensor: Any) -> Tensor:
        dtype = dtype_of(tensor)
        if (grid := grid_of(tensor)) is None or not is_float(y.dtype):
            return aten.cast(y, dtype)
        if grid[0].size > 1:
            raise Unsupported("a result with a scale for each channel")
        scale, point = float(grid[0][0]), int(grid[1][0])
        has_codes = any(own is not None and grid_of(own) for own in self._inputs)
        steps = _INT16_STEPS if dtype.itemsize > 1 else _INT8_STEPS * (self.kind not in _EXACT_SUMS)
        caveat = f"is up to {steps:g} steps off before it rounds, as TFLite's fixed point may be"
        if has_codes and steps and self.translation.choose(caveat):
            y = aten.give_or_take(y, steps * scale)
        # LiteRT's own kernels round a tie away from zero, and its delegates to even.
        return quantization.with_free_ties(quantization.quantize(y, scale, point, dtype))
