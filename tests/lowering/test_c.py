"""The emitted C, on the host under the sanitizers and on the emulated Cortex-M4."""

import functools
import itertools
import math
import random
import subprocess
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils._pytree import tree_leaves

from opgauge.errors import MissingDependencyError, UsageError
from opgauge.lowering import (
    CortexMBuild,
    HostBuild,
    LoweringError,
    TargetError,
    emit_c,
    lower_w8a32,
)
from opgauge.lowering.c.arena import Lifetime, plan_arena
from tests.support.int8_models import (
    INT16,
    INTERPOLATED,
    MODELS,
    Lambda,
    case,
    need_compiler,
    need_cortex_m,
    trained_norm,
)

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")


def _spotter(conv, gru, head, x):
    states, last = gru(conv(x).relu_().transpose(1, 2))
    return head(states.mean(1)).log_softmax(-1), last


def _glue(linear, x):
    a, b = linear(x).chunk(2, -1)
    gated = torch.sub(F.silu(a) * b.sigmoid(), F.gelu(b), alpha=0.5) / (a.abs() + 1).sqrt()
    padded = F.pad(F.gelu(gated, approximate="tanh"), (1, 2), value=0.25).softmax(0)
    return torch.cat([padded, F.leaky_relu(x).clamp(max=0.5)], 1).t().flatten(), x[1], a.tanh()


def _padding(linear, x):
    y = linear(x)
    return [F.pad(y, (2, 3, 0, 1), mode) for mode in ("reflect", "replicate", "circular")]


def _images(conv, norm, grouped, layer_norm, x):
    y = F.hardswish(grouped(norm(F.max_pool2d(conv(x), 3, 2, 1, ceil_mode=True))))
    averages = F.avg_pool2d(y, 2, 1, 1, count_include_pad=False), F.adaptive_avg_pool2d(y[0], 1)
    rows = F.prelu(layer_norm(F.dropout2d(y, training=False)), torch.arange(6.0) / 8).flatten(2)
    return *averages, F.max_pool1d(rows, 2, dilation=2), F.avg_pool1d(rows, 3, 2, 1, True)


def _cells(gru, lstm, layer_norm, x, state):
    hidden, cell = lstm(gru(x, state), (state, state.tanh()))
    return gru(x[0]), layer_norm(hidden), cell


def _layer_norm(*shape):
    norm = nn.LayerNorm(shape)
    norm.weight.data.normal_(), norm.bias.data.normal_()
    return norm


INTEGER_MODELS = [*MODELS, *INTERPOLATED, *INT16]
FLOAT_MODELS = {
    "images": (
        lambda: Lambda(
            _images,
            nn.Conv2d(3, 4, (2, 3), padding="same"),
            trained_norm(nn.BatchNorm2d, 4),
            nn.Conv2d(4, 6, (3, 2), (2, 1), (2, 0), (2, 1), groups=2, bias=False),
            _layer_norm(3, 4),
        ),
        (2, 3, 9, 8),
    ),
    "lstm": (lambda: nn.LSTM(3, 4, 2), (5, 2, 3)),
    "cells": (
        lambda: Lambda(
            _cells, nn.GRUCell(3, 4), nn.LSTMCell(4, 4), nn.LayerNorm(4, elementwise_affine=False)
        ),
        (2, 3),
        (2, 4),
    ),
    "spotter": (
        lambda: Lambda(
            _spotter,
            nn.Conv1d(4, 6, 4, padding="same", groups=2),
            nn.GRU(6, 5, 2, batch_first=True),
            nn.Linear(5, 3),
        ),
        (2, 4, 9),
    ),
    "sequence_first": (lambda: nn.GRU(3, 4, bias=False), (5, 2, 3), (1, 2, 4)),
    "padding": (lambda: Lambda(_padding, nn.Linear(3, 5)), (2, 4, 3)),
    "glue": (lambda: Lambda(_glue, nn.Linear(7, 10)), (3, 7)),
}


@functools.cache
def emitted(name):
    """The C program, the graph that it came from, and inputs."""
    if name in INTEGER_MODELS:
        _, lowered, inputs = case(name)
        return emit_c(lowered, name), lowered, inputs
    torch.manual_seed(0)
    make, *shapes = FLOAT_MODELS[name]
    inputs = tuple(map(torch.randn, shapes))
    lowered = lower_w8a32(make(), inputs)
    return emit_c(lowered, name), lowered.module(), inputs


def every_program():
    return [emitted(name)[0] for name in [*INTEGER_MODELS, *FLOAT_MODELS]]


@pytest.fixture(scope="module", params=["host", "cortex-m"])
def make_build(request):
    if request.param == "host":
        need_compiler()
        return functools.partial(HostBuild, sanitize=True)
    need_cortex_m()
    return CortexMBuild


@pytest.fixture(scope="module")
def build(make_build):
    with make_build(*every_program()) as built:
        yield built


def test_int8_gives_the_bits_of_the_lowered_graph(build):
    for name in INTEGER_MODELS:
        program, lowered, inputs = emitted(name)
        wild = [x.flatten().mul(30) for x in inputs]
        for x in wild:
            x[:4] = torch.tensor([math.nan, math.inf, -math.inf, 3e38])[: len(x)]
        for call in (inputs, [w.view_as(x) for w, x in zip(wild, inputs, strict=True)]):
            expected = [y.numpy().tobytes() for y in tree_leaves(lowered(*call))]
            assert [y.tobytes() for y in build.run(program, *call)] == expected, name


def test_w8a32_gives_the_numbers_of_the_lowered_graph(build):
    for name in FLOAT_MODELS:
        program, lowered, inputs = emitted(name)
        expected = tree_leaves(lowered(*inputs))
        for ours, theirs in zip(build.run(program, *inputs), expected, strict=True):
            # A layer norm of small deviations magnifies the roundings before it.
            near = 1e-5, 5e-6 if name == "images" else 1e-6
            np.testing.assert_allclose(ours, theirs.detach(), *near, err_msg=name, strict=True)


def test_wrong_inputs_are_turned_down_and_the_build_goes_on(build):
    program, lowered, (x,) = emitted("linear_unbatched")
    with pytest.raises(UsageError, match=r"input0 must be .*5.*, not .*4"):
        build.run(program, x[:4])
    with pytest.raises(UsageError, match="takes 1 inputs, not 0"):
        build.run(program)
    build.close()
    assert np.array_equal(*build.run(program, x), lowered(x))


def test_a_crash_is_reported_and_the_next_call_starts_afresh(make_build):
    good, lowered, inputs = emitted("linear_unbatched")
    bad = emit_c(lowered, "bad")
    # One float too many for the sanitizer to catch; far too many for the board's memory.
    count = 4 if make_build is not CortexMBuild else 2**30
    bad = replace(bad, source=bad.source.replace("dequantize(3,", f"dequantize({count},"))
    with make_build(good, bad) as build:
        with pytest.raises(TargetError, match=r"buffer-overflow|took a fault"):
            build.run(bad, *inputs)
        assert np.array_equal(*build.run(good, *inputs), lowered(*inputs))


def test_the_files_are_strict_c99_with_no_heap_and_a_small_stack(tmp_path):
    need_cortex_m()
    for name in ("cnn", "linear", "broadcast", "spotter", "glue", "cnn_int16", "cells"):
        emitted(name)[0].write(tmp_path)
    flags = "-std=c99 -pedantic -Wall -Wextra -Wconversion -Wdouble-promotion -Wstack-usage=256"
    target = "-mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16 -O2 -Werror -c"
    command = ["arm-none-eabi-gcc", *flags.split(), *target.split(), *tmp_path.glob("*.c")]
    subprocess.run(command, cwd=tmp_path, check=True)
    symbols = subprocess.check_output(["arm-none-eabi-nm", "-u", *tmp_path.glob("*.o")], text=True)
    assert "og_int8_conv" in symbols
    assert "alloc" not in symbols


def test_the_footprint_counts_one_program_and_what_it_calls():
    need_cortex_m()
    small, large = emitted("linear_unbatched")[0], emitted("linear")[0]
    alone, together = CortexMBuild(small), CortexMBuild(large, small)
    assert abs(alone.footprint(small).flash - together.footprint(small).flash) <= 8
    assert large.constant_bytes == 70 * (67 + 4 + 4 + 1)
    assert 0 < together.footprint(large).flash - large.constant_bytes < 1500
    assert together.footprint(large).ram == large.arena_bytes


def test_a_program_too_large_for_the_board_is_named():
    need_cortex_m()
    inputs = (torch.empty(5_000_000),)
    program = emit_c(torch.export.export(Lambda(torch.relu), inputs))
    with pytest.raises(LoweringError, match=r"too large for the board: .*RAM. overflowed by"):
        CortexMBuild(program)


def test_the_arena_holds_only_what_is_alive_at_once():
    # The first convolution's input and output. Nothing later needs more.
    assert emitted("cnn")[0].arena_bytes == 3 * 12 * 12 + 8 * 12 * 12
    # Tables and clamps work in place; only the permute needs a second tensor.
    assert emitted("moves")[0].arena_bytes == 2 * (2 * 4 * 9 * 7)


def test_tensors_that_are_alive_together_never_overlap():
    rng = random.Random(0)
    for _ in range(200):
        spans = [sorted(rng.choices(range(12), k=2)) for _ in range(10)]
        lives = dict(enumerate(Lifetime(rng.randint(1, 99), *span) for span in spans))
        offsets, size = plan_arena(lives)
        cells = [
            set(itertools.product(range(offsets[k], offsets[k] + n), range(first, last + 1)))
            for k, (n, first, last) in lives.items()
        ]
        assert len(set().union(*cells)) == sum(map(len, cells))
        assert all(offsets[k] % 4 == 0 and offsets[k] + lives[k].bytes <= size for k in lives)


def _changes_a_shared_tensor(x):
    y = x.tanh()
    return y.t().relu_(), y


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (nn.Linear(3, 3), r"node linear .* has no C kernel"),
        (Lambda(lambda x: x > 0), "has no C kernel"),
        (Lambda(lambda x: x + torch.ones(3).double()), "float64, not float32, int8 or int16"),
        (Lambda(lambda x: F.pad(x, (1, -1))), "node pad .* negative padding"),
        (Lambda(lambda x: x[:0]), "0 elements"),
        (Lambda(_changes_a_shared_tensor), "in place that is used elsewhere"),
    ],
)
def test_what_has_no_c_form_is_named(model, message):
    with pytest.raises(LoweringError, match=message):
        emit_c(torch.export.export(model, (torch.ones(2, 3),)))


def test_bad_arguments_are_named(tmp_path):
    quantized, lowered, _ = case("linear_unbatched")
    with pytest.raises(LoweringError, match="only quantized"):
        emit_c(quantized)
    for name in ("x; int y", "9lives", "og_row", "model\n", ""):
        with pytest.raises(UsageError, match="must be a C identifier"):
            emit_c(lowered, name)
    (tmp_path / "file").touch()
    with pytest.raises(UsageError, match="can't write to"):
        emit_c(lowered).write(tmp_path / "file")


@pytest.mark.parametrize(
    ("build_type", "package"), [(HostBuild, "gcc"), (CortexMBuild, "gcc-arm-none-eabi")]
)
def test_a_missing_toolchain_names_its_package(build_type, package, monkeypatch, tmp_path):
    program = emitted("linear_unbatched")[0]
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    with pytest.raises(MissingDependencyError, match=f"not on the PATH.* install {package}$"):
        build_type(program)
