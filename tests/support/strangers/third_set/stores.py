"""Faults in how work is handed out, and in how values are loaded and stored."""

import numpy as np

from opgauge.package.dtypes import BF16, F32, is_float
from tests.support.strangers.faults.fault import fault, floats
from tests.support.strangers.formats import flush, through, widen
from tests.support.strangers.held_out.hooks import each_result, past_whole
from tests.support.strangers.third_set import packages as on


def _whole_workgroups(y, dtype):
    """The grid is max(1, size / 128) workgroups, and the buffer starts as zeros."""
    if y.size > 128:
        y.reshape(-1)[past_whole(y.size, 128)] = 0
    return y


def _equal_shares(y, dtype):
    """Three threads take rows / 3 each. A debug allocator filled the buffer with 0xCD."""
    if y.size > 3 * y.shape[-1]:
        rows = y.reshape(-1, y.shape[-1])
        rows[past_whole(len(rows), 3)] = widen(np.frombuffer(b"\xcd" * dtype.itemsize, dtype))
    return y


def _left_in_packs(y, dtype):
    """Channels that fill packs of four are computed as [N, C / 4, *image, 4], and stay so."""
    if y.ndim < 3 or not y.size or y.shape[1] % 4:
        return y
    return y.reshape(len(y), y.shape[1] // 4, 4, -1).swapaxes(2, 3)


def _staged_in_bf16(y, dtype):
    return through(y, BF16) if is_float(dtype) else y


def _toward_zero(y, dtype):
    """The conversion to 16 bits that some GPUs make by default."""
    if not is_float(dtype) or dtype.itemsize != 2:
        return y
    nearest = y.astype(dtype)
    too_far = abs(widen(nearest)) > abs(y)
    return widen((nearest.view(np.uint16) - too_far).view(dtype))


def _saturated(y, dtype):
    """A saturating conversion stores the largest finite number in place of an infinity."""
    if not is_float(dtype):
        return y
    largest = widen(np.nextafter(np.array(np.inf, dtype), np.array(0, dtype)))
    return y.astype(F32).clip(-largest, largest)


FAULTS = [
    fault(
        "grid-of-whole-workgroups",
        "tail unwritten",
        (*on.ELEMENTWISE, *floats("max_pool2d", "avg_pool2d", "rope")),
        "results",
        each_result(_whole_workgroups),
    ),
    fault(
        "three-threads-leave-rows",
        "unwritten tail",
        (
            *on.without(on.LINEARS, ["linear_int8"]),
            *on.NORMS,
            *on.SOFTMAXES,
            *on.EMBEDDINGS,
            *floats("bmm", "rope"),
        ),
        "results",
        each_result(_equal_shares),
    ),
    fault(
        "channels-left-in-packs-of-4",
        "misplaced layout",
        on.without(on.CONVOLUTIONS, ["conv_transpose2d_float"]),
        "results",
        each_result(_left_in_packs),
    ),
    fault(
        "results-staged-in-bf16",
        "narrow-output",
        on.COMPUTED_FLOATS,
        "results",
        each_result(_staged_in_bf16),
    ),
    fault(
        "16-bit-store-toward-zero",
        "truncates",
        on.without(on.COMPUTED_FLOATS, on.ONLY_F32 + on.QUANTIZED_EMBEDDINGS),
        "results",
        each_result(_toward_zero),
    ),
    fault(
        "store-saturates-infinity",
        "special-values",
        floats("div", "log", "log2", "log10", "exp", "rsqrt"),
        "results",
        each_result(_saturated),
    ),
    fault(
        "loads-drop-denormals",
        "flushes-denormals",
        (*floats("linear", "embedding"), *on.FLOAT_CONVOLUTIONS, *on.NORMS),
        "operand",
        lambda x, at: flush(x, at.dtype),
    ),
]
