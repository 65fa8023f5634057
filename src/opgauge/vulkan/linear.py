"""Linear layers whose weights stay on the device: float, int4 weight-only and 8da4w.

They serve the engine `vulkan`, and are not part of the stable interface. 8da4w quantizes each token
with the exact arithmetic, as in shaders/dynamic_qparams.wgsl, and sums in int32 within a group and
in float32 across groups. The bias is added in float32, and a float16 result is rounded once, in
integers, so its denormals survive. One row (decode) and several (prefill) have separate kernels.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from opgauge.errors import UsageError
from opgauge.vulkan import arguments, kernels
from opgauge.vulkan.activations import (
    Activations,
    float_activations,
    int8_activations,
    upload_as_float32,
)
from opgauge.vulkan.context import Array, Buffer, Queue
from opgauge.vulkan.device import Device, context_of
from opgauge.vulkan.tiles import BLOCK, TILE_ELEMENTS, as_tokens, bit_width, padded, round_up, spans

# The terms are those of shaders/linear.wgsl.
_QUAD = 4
_BAND = 8 * _QUAD
_STEP = 8
_PREFILL_ROWS = 4
# How much of the reduction one invocation sums. Prefill has rows to spread over the device, but
# is sliced too because lavapipe silently ends an invocation's loops after 65,535 turns.
_DECODE_SLICE = 512
_PREFILL_SLICE = 8192

_MAX_CHANNELS = 1 << 18  # in one slab
_MAX_FEATURES = 1 << 20  # one band of float32 weights then fills 128 MiB
_MAX_GROUP_SIZE = 1 << 15  # a group's sum of products up to 255 * 135 must fit int32


@dataclass(frozen=True)
class _Slab:
    """As many output channels as fit one binding."""

    channels: slice
    quads: int
    weights: dict[int, Buffer]  # by their bindings in shaders/weights_<format>.wgsl
    bias: Buffer


class _Linear:
    """Runs `x @ weight.T + bias` for a subclass that knows how the weights are stored."""

    def __init__(
        self,
        weight_format: str,
        shape: tuple[int, int],
        group_size: int,
        bias: ArrayLike | None,
        dynamic_eps: float | None,
    ) -> None:
        self.out_features, self.in_features = shape
        if self.in_features > _MAX_FEATURES:
            raise UsageError(f"K must be at most {_MAX_FEATURES}, but is {self.in_features}")
        if bias is None:
            bias = np.zeros(self.out_features, np.float32)
        self._bias = arguments.array_of("bias", bias, arguments.FLOATS)
        arguments.require_shape("bias", self._bias, shape[:1], "one for each output channel")
        self._weight_format = weight_format
        self._group_size = group_size
        self._groups = -(-self.in_features // group_size)
        self._dynamic_eps = dynamic_eps
        self._slabs: list[_Slab] = []

    def __call__(self, x: ArrayLike) -> Array:
        """`[..., K]` in float32 or float16 to `[..., N]` in the same dtype."""
        x = arguments.array_of("x", x, arguments.FLOATS)
        if x.shape[-1:] != (self.in_features,):
            raise UsageError(
                f"x must have shape [..., {self.in_features}], but has {list(x.shape)}"
            )
        matrix = as_tokens(x)
        result = np.empty((len(matrix), self.out_features), x.dtype)
        with self._context.queue() as queue:
            for rows in spans(len(matrix), self._rows_per_tile()):
                tile = padded(matrix[rows])
                if self._dynamic_eps is None:
                    activations = float_activations(queue, tile)
                else:
                    activations = int8_activations(queue, tile, self._dynamic_eps)
                for slab in self._slabs:
                    self._record(queue, activations, slab, result[rows, slab.channels])
                queue.submit()
        return result.reshape(*x.shape[:-1], self.out_features)

    def _upload(
        self,
        device: Device | None,
        bytes_per_channel: int,
        upload_weights: Callable[[Queue, slice], dict[int, Buffer]],
    ) -> None:
        self._context = context_of(device)
        fitting = self._context.max_binding // bytes_per_channel
        length = min(fitting // _BAND * _BAND, _MAX_CHANNELS)
        with self._context.queue() as queue:
            for channels in spans(self.out_features, length):
                bias = padded(self._bias[None, channels], 1, _BAND)
                weights = upload_weights(queue, channels)
                self._slabs.append(_Slab(channels, bias.size // _QUAD, weights, _keep(queue, bias)))
                queue.submit()

    def _slicing(self, decode: bool) -> tuple[int, int]:
        """How many groups a slice has, and how many slices there are."""
        length = max(1, (_DECODE_SLICE if decode else _PREFILL_SLICE) // self._group_size)
        return length, -(-self._groups // length)

    def _rows_per_tile(self) -> int:
        sums_per_row = self._slicing(decode=False)[1] * round_up(self.out_features, _BAND)
        return max(1, TILE_ELEMENTS // max(round_up(self.in_features, BLOCK), sums_per_row))

    def _record(self, queue: Queue, activations: Activations, slab: _Slab, into: Array) -> None:
        rows, quads = len(into), slab.quads
        groups_per_slice, slices = self._slicing(decode=rows == 1)
        partial_sums = queue.scratch(slices * rows * quads * _QUAD * 4)
        steps_per_row = round_up(self.in_features, BLOCK) // _STEP
        queue.dispatch(
            kernels.linear(self._weight_format, activations.format, decode=rows == 1),
            (rows, quads, steps_per_row, self._group_size // _STEP, self._groups, groups_per_slice),
            {1: partial_sums, **slab.weights, **activations.bindings},
            (quads, -(-rows // _PREFILL_ROWS), slices),
        )

        output = queue.scratch(rows * quads * _QUAD * into.itemsize)
        has_scales = activations.row_scales is not None
        # A binding can't be left empty, so the bias stands in for scales that go unread.
        row_scales = activations.row_scales if has_scales else slab.bias
        queue.dispatch(
            kernels.linear_finish(bit_width(into.dtype)),
            (rows, quads, slices, has_scales),
            (partial_sums, row_scales, slab.bias, output),
            (rows * quads,),
        )
        queue.download(output, into, quads * _QUAD)


class FloatLinear(_Linear):
    """A linear with float32 or float16 weights `[N, K]`, summed in float32."""

    def __init__(
        self, weight: ArrayLike, bias: ArrayLike | None = None, *, device: Device | None = None
    ) -> None:
        matrix = _weight_matrix("weight", weight, arguments.FLOATS)
        super().__init__("float", (len(matrix), matrix.shape[1]), _STEP, bias, None)

        def upload_weights(queue: Queue, channels: slice) -> dict[int, Buffer]:
            part = padded(matrix[channels], _BAND, _STEP)
            blocks = part.reshape(-1, _BAND // _QUAD, _QUAD, self._groups, _STEP)
            return {2: _keep(queue, blocks.transpose(0, 3, 1, 4, 2))}  # [band, step, quad, 8, 4]

        self._upload(device, 4 * _STEP * self._groups, upload_weights)


class Int4Linear(_Linear):
    """A linear with the weights `scale * (code - zero_point)`, which stay packed on the device.

    `packed` is uint8 `[N, K / 2]`: each nibble is a code plus 8, and the low one comes first.
    `scales` (float32 or float16) and `zero_points` (int8, or None for zeros) are
    `[N, K / group_size]`, and `group_size` is a multiple of 8.

    With `dynamic_eps`, each token of the input is first quantized to int8, with a scale no
    smaller than that, and each group is summed in integers (8da4w).
    """

    def __init__(
        self,
        packed: ArrayLike,
        scales: ArrayLike,
        zero_points: ArrayLike | None,
        group_size: int,
        bias: ArrayLike | None = None,
        *,
        dynamic_eps: float | None = None,
        device: Device | None = None,
    ) -> None:
        nibbles = _weight_matrix("packed", packed, ["uint8"])
        shape = len(nibbles), 2 * nibbles.shape[1]
        group_size = _checked_group_size(group_size, shape[1])
        group_scales, offsets = _group_parameters(
            scales, zero_points, (shape[0], shape[1] // group_size)
        )
        super().__init__("int4", shape, group_size, bias, _checked_eps(dynamic_eps))

        def upload_weights(queue: Queue, channels: slice) -> dict[int, Buffer]:
            words = np.ascontiguousarray(nibbles[channels]).view(np.uint32)
            parts = {2: words, 3: group_scales[channels], 4: offsets[channels]}
            return {binding: _keep(queue, _banded(part)) for binding, part in parts.items()}

        self._upload(device, nibbles.shape[1], upload_weights)


def _banded(matrix: Array) -> Array:
    """`[channel, position]` as `[band, position, channel within the band]`."""
    return padded(matrix, _BAND, 1).reshape(-1, _BAND, matrix.shape[1]).transpose(0, 2, 1)


def _keep(queue: Queue, array: Array) -> Buffer:
    """A buffer of its own that holds `array`, with floats as float32."""
    if array.dtype.kind == "f":
        return upload_as_float32(queue, array, queue.context.allocate(4 * array.size))
    return queue.upload(array, queue.context.allocate(array.nbytes))


def _weight_matrix(name: str, value: ArrayLike, dtypes: Sequence[str]) -> Array:
    matrix = arguments.array_of(name, value, dtypes)
    if matrix.ndim != 2 or matrix.size == 0:
        raise UsageError(f"{name} must be a matrix, not empty, but has shape {list(matrix.shape)}")
    return matrix


def _checked_group_size(value: int, in_features: int) -> int:
    size = arguments.integer("group_size", value)
    if not 0 < size <= _MAX_GROUP_SIZE or size % _STEP or in_features % size:
        raise UsageError(
            f"group_size must be a multiple of {_STEP}, up to {_MAX_GROUP_SIZE}, "
            f"that divides K = {in_features}, but is {size}"
        )
    return size


def _group_parameters(
    scales: ArrayLike, zero_points: ArrayLike | None, shape: tuple[int, int]
) -> tuple[Array, Array]:
    scales = arguments.array_of("scales", scales, arguments.FLOATS)
    if zero_points is None:
        zero_points = np.zeros(shape, np.int8)
    zero_points = arguments.array_of("zero_points", zero_points, ["int8"])
    for name, array in ("scales", scales), ("zero_points", zero_points):
        arguments.require_shape(name, array, shape, "one for each group of weights")
    arguments.require_valid_scales(scales)
    return scales, zero_points


def _checked_eps(value: float | None) -> float | None:
    if value is None:
        return None
    eps = arguments.positive_number("dynamic_eps", value)
    # The reciprocal of anything smaller may overflow.
    smallest = float(np.finfo(np.float32).smallest_normal)
    if not smallest <= eps <= 1:
        raise UsageError(f"dynamic_eps must lie between {smallest:.8g} and 1, but is {eps}")
    return eps
