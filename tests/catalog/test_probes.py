"""A probe catches the fault that it aims at, where an ordinary case of its op lets it pass."""

import numpy as np
import pytest
from torch.nn import functional

from opgauge.native_ops import rope
from opgauge.torch_bridge import to_numpy, to_torch
from tests.support.helpers import judge


def reads_past_a_long_row(a, b, **args):
    extra = a.roll(-1, 1)[:, :, :1] * b[:, :1] if a.shape[2] >= 2**15 else 0
    return a @ b + extra


def ignores_alpha(a, b, **args):
    return a - b


def clamps_its_input(x, **args):
    return x.clamp(-87, 88).exp()


def sum_overflows(x, dim, keepdim, **args):
    return x.float().sum(dim, keepdim).half() / x.shape[dim[0]]


def starts_at_zero(x, dim, keepdim, **args):
    return x.amax(dim, keepdim).clamp(min=0)


def divides_by_the_whole_window(x, kernel_size, stride, padding, ceil_mode, **args):
    whole = int(np.prod(np.broadcast_to(kernel_size, 2)))
    return functional.avg_pool2d(x, kernel_size, stride, padding, ceil_mode, True, whole)


def pads_with_zeros(x, kernel_size, stride, padding, dilation, ceil_mode, **args):
    rows, columns = np.broadcast_to(padding, 2).tolist()
    padded = functional.pad(x, (columns, columns, rows, rows))
    return functional.max_pool2d(padded, kernel_size, stride, 0, dilation, ceil_mode)


def output_padding_is_zeros(x, weight, bias, stride, padding, output_padding, **args):
    rows, columns = output_padding
    y = functional.conv_transpose2d(x, weight, bias, stride, padding)
    return functional.pad(y, (0, columns, 0, rows))


def positions_have_16_bits(x, positions, inv_freq, interleaved, attention_scale, **args):
    return rope(x, positions % 2**16, inv_freq, interleaved, attention_scale)


# The op, a method that the fault passes, the probe, and the faulty kernel.
FAULTS = [
    ("bmm", "odd_f32", "long_tail_f32", reads_past_a_long_row),
    ("sub", "same_shape_f32", "alpha_f32", ignores_alpha),
    ("exp", "odd_f32", "overflow_f32", clamps_its_input),
    ("mean", "axis_of_one_f16", "f16_overflow_f16", sum_overflows),
    ("amax", "last_axis_f32", "all_negative_f32", starts_at_zero),
    ("avg_pool2d", "padded_f32", "ceil_mode_f32", divides_by_the_whole_window),
    ("max_pool2d", "plain_f32", "all_negative_f32", pads_with_zeros),
    ("conv_transpose2d", "overlapping_f32", "output_padding_f32", output_padding_is_zeros),
    ("rope", "decode_f32", "large_positions_f32", positions_have_16_bits),
]


@pytest.mark.parametrize(("op", "ordinary", "probe", "kernel"), FAULTS, ids=[f[0] for f in FAULTS])
def test_only_the_probe_shows_the_fault(recorded, op, ordinary, probe, kernel):
    def outputs_of(method, calls):
        [node], [call] = method.graph.nodes, calls
        args = {
            key: to_torch(method.constant(value.name))
            if getattr(value, "name", None) in method.constants
            else value
            for key, value in node.args.items()
        }
        return [[to_numpy(kernel(*map(to_torch, call.inputs), **args))]]

    results = judge(*recorded([op], ["float"]), outputs_of, lambda name: name in (ordinary, probe))
    assert (results[ordinary].verdict, results[probe].verdict) == ("pass", "fail")
