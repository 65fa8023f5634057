"""Faults in how results are scaled, converted and stored."""

import ml_dtypes
import numpy as np

from opgauge.package.dtypes import BF16, F16, F32, is_float
from tests.support.strangers.faults.fault import EVERY, fault, floats
from tests.support.strangers.formats import flush, through, to_tf32, widen
from tests.support.strangers.held_out.hooks import (
    BINARY,
    IMAGES,
    UNARY,
    chopped,
    each_float,
    each_result,
    past_whole,
)

SEVERAL_RESULTS = ("gru_*", "choose_qparams_*")


def stored(name, causes, packages, hook):
    return fault(name, causes, packages, "results", hook)


def poison(pattern, dtype):
    """What a buffer that is filled with these bytes reads as."""
    return widen(np.frombuffer(pattern * 8, dtype, 1))[0]


def left_as(pattern, skipped):
    """`skipped` takes a shape, and gives a mask of the places that are never written."""
    return each_result(lambda y, dtype: np.where(skipped(y.shape), poison(pattern, dtype), y))


def places(shape):
    return np.arange(np.prod(shape)).reshape(shape)


def border(shape):
    skipped = np.ones(shape[-2:], bool)
    skipped[1:-1, 1:-1] = False
    return skipped


def in_tiles(y, dtype):
    """Left in the kernel's own tiles of 4 columns: [N / 4][M][4]."""
    return y if y.shape[-1] % 4 else y.reshape(-1, y.shape[-1] // 4, 4).swapaxes(0, 1)


def lanes_crossed(y, dtype):
    """AVX2 packs within each half of a register, and the permute that follows is missing."""
    whole = y.reshape(-1)[: y.size // 16 * 16]
    whole[:] = whole.reshape(-1, 2, 2, 4).swapaxes(1, 2).flatten()
    return y


def cast_toward(too_far):
    """The cast to 16 bits takes the neighbour of the nearest value where that is `too_far`."""

    def cast(y, dtype):
        if dtype not in (F16, BF16):
            return y
        nearest = y.astype(dtype)
        inward = abs(widen(nearest)) > abs(y)
        other = (nearest.view(np.int16) + np.where(inward, -1, 1)).astype(np.int16).view(dtype)
        return widen(np.where(too_far(widen(nearest), y), other, nearest))

    return each_result(cast)


def input_in_tail(y, at):
    """An op that works in place never reaches the last elements."""
    x = at.x[0]
    if at.op.startswith(("aten.view", "aten.permute", "aten.clamp")) or x.shape != y.shape:
        return y
    return np.where(past_whole(y.size, 16).reshape(y.shape), x, y)


def flushed_operand(x, at):
    return flush(x, at.dtype) if is_float(at.dtype) else x


FAULTS = [
    stored("gain-255/256", "gain", EVERY, each_float(lambda y: y * (255 / 256))),
    stored("gain-4", "gain", EVERY, each_float(lambda y: y * 4)),
    stored("log-in-base-2", "gain", floats("log"), each_float(lambda y: y / F32.type(np.log(2)))),
    stored("plus-a-half", "offset", EVERY, each_float(lambda y: y + 0.5)),
    fault(
        "sums-start-at-minus-3",
        "offset",
        floats("linear", "bmm", "sum", "conv*"),
        "total",
        lambda total, at: total - 3,
    ),
    stored("stores-tf32", "narrow-output", EVERY, each_float(to_tf32)),
    stored(
        "stores-fp8",
        "narrow-output",
        EVERY,
        each_float(lambda y: y.astype(ml_dtypes.float8_e5m2).astype(F32)),
    ),
    stored(
        "stores-upper-halves",
        "narrow-output truncates",
        EVERY,
        each_float(lambda y: chopped(y, 16)),
    ),
    stored(
        "remainder-through-f16",
        "narrow-output",
        EVERY,
        each_float(lambda y: np.where(past_whole(y.shape[-1], 32), through(y, F16), y)),
    ),
    stored("casts-toward-zero", "truncates", EVERY, cast_toward(lambda r, y: abs(r) > abs(y))),
    stored("casts-downward", "floors", EVERY, cast_toward(lambda r, y: r > y)),
    stored(
        "poison-after-whole-12s",
        "tail unwritten",
        EVERY,
        left_as(b"\xcd", lambda shape: past_whole(shape[-1], 12)),
    ),
    stored(
        "one-thread-of-3-idle",
        "unwritten",
        EVERY,
        left_as(b"\xef\xbe\xad\xde", lambda shape: places(shape) // 16 % 3 == 1),
    ),
    stored(
        "dispatch-stops-at-256",
        "unwritten tail",
        EVERY,
        left_as(b"\x55", lambda shape: places(shape) >= 256),
    ),
    stored("border-unwritten", "unwritten", IMAGES, left_as(b"\x00", border)),
    stored(
        "last-result-unwritten",
        "unwritten",
        SEVERAL_RESULTS,
        lambda results, at: [*results[:-1], np.zeros_like(results[-1])],
    ),
    fault("in-place-tail", "tail unwritten", (*UNARY, *BINARY), "computed", input_in_tail),
    stored(
        "stores-channels-last",
        "misplaced layout",
        ("conv*", "*_pool2d_*", "sdpa_*", "rope_*"),
        each_result(lambda y, dtype: np.moveaxis(y, 1, -1) if y.ndim > 2 else y),
    ),
    stored("stores-tiles-of-4", "misplaced layout", EVERY, each_result(in_tiles)),
    stored("pack-crosses-lanes", "misplaced", EVERY, each_result(lanes_crossed)),
    fault("flushes-operands-only", "flushes-denormals", EVERY, "operand", flushed_operand),
]
