"""Faults in one op's formula."""

import math

import numpy as np

from opgauge.package.dtypes import BF16, F32
from tests.support.strangers.faults.fault import Fault, always, fault, floats
from tests.support.strangers.formats import smallest_normal, through
from tests.support.strangers.held_out.hooks import argument, changed, computed_as
from tests.support.strangers.third_set import packages as on

LOG_OF_TWO = {
    "aten.log.default": math.log(2),
    "aten.log2.default": 1,
    "aten.log10.default": math.log10(2),
}


def _magic_rsqrt(x):
    """The integer trick and one Newton step. Whatever is not a normal number takes libm."""
    x = np.array(x, F32)
    guess = (0x5F375A86 - (x.view(np.int32) >> 1)).view(F32)
    refined = guess * (1.5 - 0.5 * x * guess * guess)
    return np.where((x >= smallest_normal(F32)) & (x < np.inf), refined, 1 / np.sqrt(x))


def _cubic_exp(x):
    """2^whole times a cubic in the fraction, right to about 1e-4."""
    powers = (np.asarray(x, np.float64) / math.log(2)).clip(-200, 200)
    whole = np.floor(powers)
    fraction = np.polyval([0.0782, 0.2262, 0.6956, 1], powers - whole)
    return (fraction * 2**whole).astype(F32)


def _cubic_softmax(y, x, axis, *_):
    exponentials = _cubic_exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return exponentials / exponentials.sum(axis, keepdims=True)


def _with_cubic_exp(y, at):
    if at.op == "aten.exp.default":
        return _cubic_exp(*at.x)
    return _cubic_softmax(y, *at.x) if at.op == "aten._softmax.default" else y


def _one_pass(variance, at):
    """The clamp keeps NaN away, but not the cancellation."""
    return np.maximum(at.kernel.mean(at.rows * at.rows)[..., None] - at.mean * at.mean, 0)


def _index_modulo_size(other, at):
    """other[i % other.size] is right only where the broadcast axes lead."""
    return np.resize(other, np.broadcast_shapes(np.shape(at.first), np.shape(other)))


def _causal_by_tiles(mask, at):
    """Tiles of 16 above the diagonal are skipped, and those on it get no mask."""
    if not at.causal:
        return mask
    queries, keys = np.indices(mask.shape) // 16
    return keys <= queries


def _input_gates_swapped(parameters, arguments):
    """A converter puts update before reset in the input's weights and biases, the even ones."""

    def swapped(rows):
        reset, update, new = np.split(rows, 3)
        return np.concatenate([update, reset, new])

    return [rows if index % 2 else swapped(rows) for index, rows in enumerate(parameters)]


def _read_as_int32(indices):
    """An int64 buffer gives an index, then its upper half, and so on."""
    return np.ravel(indices).view(np.int32)[: indices.size].reshape(indices.shape)


FAULTS = [
    fault(
        "every-base-is-e",
        "gain",
        floats("log2", "log10"),
        "computed",
        computed_as(("aten.log2.", "aten.log10."), lambda y, x: np.log(x)),
    ),
    fault(
        "log-keeps-frexp-exponent",  # frexp's fraction is doubled into [1, 2), its exponent kept
        "offset",
        floats("log", "log2", "log10"),
        "computed",
        lambda y, at: y + LOG_OF_TWO[at.op] if at.op in LOG_OF_TWO else y,
    ),
    Fault(
        "magic-constant-rsqrt",
        ("inexact-function",),
        ("rsqrt_float", *on.NORMS),
        {
            "computed": computed_as("aten.rsqrt.", lambda y, x: _magic_rsqrt(x)),
            "root": lambda root, at: 1 / _magic_rsqrt(at.variance + at.eps),
        },
    ),
    Fault(
        "exp-by-a-cubic",
        ("inexact-function",),
        (*floats("exp", "sigmoid", "silu", "softmax"), *on.GRUS),
        {"computed": _with_cubic_exp, "sigmoid": lambda y, at: 1 / (1 + _cubic_exp(-at.x))},
    ),
    Fault(
        "ratios-of-exponentials",
        ("activation-overflow",),
        (*floats("tanh", "sigmoid", "silu", "gelu"), *on.GRUS),
        {
            "tanh": lambda y, at: np.sinh(at.x) / np.cosh(at.x),
            "sigmoid": lambda y, at: np.exp(at.x) / (np.exp(at.x) + 1),
        },
    ),
    fault(
        "gelu-flag-inverted",
        "gelu-form",
        ("gelu_float", "gelu_int8"),
        "gelu form",
        changed(lambda form: "none" if form == "tanh" else "tanh"),
    ),
    fault(
        "second-operand-modulo-its-size",
        "layout",
        (*on.ARITHMETIC, *on.INT8_ARITHMETIC),
        "other",
        _index_modulo_size,
    ),
    fault(
        "rope-frequencies-cast-to-bf16",
        "narrow-operands",
        ("rope_float",),
        "arguments",
        argument("native.rope.", 2, lambda frequencies, _: through(frequencies, BF16)),
    ),
    fault(
        "maximum-of-the-first-warp",
        "softmax-max",
        on.SOFTMAXES,
        "shift",
        lambda largest, at: at.x[..., :32].max(-1, keepdims=True),
    ),
    fault("one-pass-variance-clamped", "variance", ("layer_norm_float",), "variance", _one_pass),
    fault(
        "variance-clamped-at-epsilon",
        "epsilon",
        on.NORMS,
        "root",
        lambda root, at: np.sqrt(np.maximum(at.variance, at.eps)),
    ),
    fault(
        "norm-weight-taken-as-a-delta",
        "norm-formula",
        on.NORMS,
        "norm weight",
        changed(lambda weight: 1 + weight),
    ),
    fault("diagonal-tiles-unmasked", "attention-mask", ("sdpa_float",), "mask", _causal_by_tiles),
    fault(
        "hidden-keys-score-minus-50000",
        "masked-row attention-mask",
        ("sdpa_float",),
        "hidden score",
        always(np.float32(-5e4)),
    ),
    fault(
        "only-input-gates-in-onnx-order",
        "gru-gate-order",
        on.GRUS,
        "arguments",
        argument("aten.gru.", 2, _input_gates_swapped),
    ),
    fault(
        "gru-biases-folded-together",
        "gru-reset-placement",
        on.GRUS,
        "biases",
        changed(lambda biases: (biases[0] + biases[1], 0)),
    ),
    fault(
        "int64-indices-read-as-int32",
        "embedding-index",
        on.EMBEDDINGS,
        "indices",
        changed(_read_as_int32),
    ),
]
