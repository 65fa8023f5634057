"""Gets the input of a linear ready on the device: widened to float32, or quantized to int8."""

from typing import NamedTuple

import numpy as np

from opgauge.vulkan import kernels
from opgauge.vulkan.context import Array, Buffer, Queue
from opgauge.vulkan.qparams import EXTREMES_BYTES, record_extremes
from opgauge.vulkan.quantize import QuantizeSteps, record_quantize
from opgauge.vulkan.tokens import TOKEN

_WIDEN_GRID_WIDTH = 65536  # as in shaders/widen.wgsl
_DYNAMIC_INT8 = QuantizeSteps(32, 32, rounds_first=True, lowest=-128, highest=127)


class Activations(NamedTuple):
    """What shaders/activations_<format>.wgsl binds, and the scale of each row if it has one."""

    format: str
    bindings: dict[int, Buffer]
    row_scales: Buffer | None = None


def upload_as_float32(queue: Queue, array: Array, into: Buffer | None = None) -> Buffer:
    """Upload a multiple of eight floats. Float16 is widened by the device."""
    if array.dtype == np.float32:
        return queue.upload(array, into)
    wide = queue.scratch(4 * array.size) if into is None else into
    narrow = queue.upload_image(array, pooled=into is None)  # weights pass through only once
    eights = array.size // 8
    grid = min(eights, _WIDEN_GRID_WIDTH), -(-eights // _WIDEN_GRID_WIDTH)
    queue.dispatch(kernels.widen(), (eights,), (narrow, wide), grid)
    return wide


def float_activations(queue: Queue, tile: Array) -> Activations:
    return Activations("float", {5: upload_as_float32(queue, tile)})


def int8_activations(queue: Queue, tile: Array, smallest_scale: float) -> Activations:
    """Choose each row's scale and zero point and quantize it, with the exact kernels."""
    rows = len(tile)
    floats = queue.upload_image(tile)
    extremes = queue.scratch(rows * EXTREMES_BYTES)
    queue.clear(extremes)
    record_extremes(queue, tile, floats, extremes)

    tokens, scales = queue.scratch(rows * TOKEN.itemsize), queue.scratch(rows * 4)
    job = rows, int(np.float32(smallest_scale).view(np.uint32))
    queue.dispatch(kernels.dynamic_qparams(), job, (extremes, tokens, scales), (rows,))
    codes = record_quantize(queue, tile, floats, tokens, _DYNAMIC_INT8, np.dtype("int8"), True)
    return Activations("int8", {5: codes, 6: tokens}, scales)
