"""Engines that compute in another precision on purpose, each with the file that declares it.

They are the `Stranger` with some steps replaced, and share no code with the reference.
"""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from opgauge.arithmetics.files import arithmetic, from_toml
from opgauge.package.dtypes import BF16, F16, F32, F64
from tests.support.strangers import FAULTS, Fault, Stranger
from tests.support.strangers.formats import flush, through
from tests.support.strangers.summation import blocks, in_order


def chopped(x, dtype):
    """Toward zero."""
    x = np.asarray(x, F64)
    near = x.astype(dtype)
    bits = near.view(f"u{near.itemsize}")
    too_large = (np.abs(near.astype(F64)) > np.abs(x)) & np.isfinite(near.astype(F64))
    return (bits - too_large.astype(bits.dtype)).view(dtype).astype(F32)


def without_low_bits(x, count):
    return (np.ascontiguousarray(x, F32).view(np.uint32) >> count << count).view(F32)


def tensor_core_sum(length, fraction, splits, terms):
    """K is cut into `splits` runs. Each block is aligned to its largest term, and truncated."""
    runs = blocks(terms.astype(F64), -(-terms.shape[-1] // splits))
    total = np.zeros(runs.shape[:-1])
    for block in np.moveaxis(blocks(runs, length), -2, 0):
        block = np.concatenate([total[..., None], block], -1)
        shift = fraction + 1 - np.frexp(np.abs(block).max(-1, keepdims=True))[1]
        total = chopped(np.ldexp(np.trunc(np.ldexp(block, shift)), -shift).sum(-1), F32)
    return total.sum(-1, dtype=F32)


def chopped_sum(lanes, terms):
    total = np.zeros((*terms.shape[:-1], lanes), F32)
    for step in np.moveaxis(blocks(terms.astype(F64), lanes), -2, 0):
        total = chopped(total + chopped(step, F32).astype(F64), F32)
    return total[..., 0] if lanes == 1 else chopped_sum(1, total)


def in_blocks_of_int8(x, size=32):
    parts = blocks(x, size)
    scales = np.maximum(np.abs(parts).max(-1, keepdims=True) / np.float32(127), 1e-37)
    return (np.rint(parts / scales) * scales).reshape(*x.shape[:-1], -1)[..., : x.shape[-1]]


def winograd(image, filters, tile):
    """F(tile, 3) in float32, from polynomials at the usual points. Tiles must fill the image."""
    points, size = np.array([0, 1, -1, 2, -2, 0.5, -0.5][: tile + 1]), tile + 2

    def values(terms):  # at each point, and at infinity
        return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

    a, g, b = (m.astype(F32) for m in (values(tile), values(3), np.linalg.inv(values(size))))
    tiles = sliding_window_view(image, (size, size), (1, 2))[:, ::tile, ::tile]
    products = (g @ filters @ g.T)[:, :, None, None] * (b.T @ tiles @ b)
    y = (a.T @ products.sum(1) @ a).swapaxes(2, 3)
    return y.reshape(len(filters), y.shape[1] * tile, -1)


def summing(function):
    return {"terms": lambda terms, at: function(terms)[..., None]}


def rounding(step, function):
    return {step: lambda x, at: function(x)}


def shader_outputs(outputs, at):
    pairs = zip(outputs, at.dtypes, strict=True)
    return [flush(chopped(y, to), to) if y.dtype.kind == "f" else y for y, to in pairs]


@dataclass(frozen=True)
class Accelerator:
    declaration: str  # a name, or TOML
    packages: tuple
    hooks: dict = field(repr=False)
    dtypes: tuple = ("f32", "f16", "bf16")
    options: dict = field(default_factory=dict)

    @property
    def arithmetic(self):
        is_name = "=" not in self.declaration
        return arithmetic(self.declaration) if is_name else from_toml(self.declaration)

    def engine(self, fault=None):
        """With one of the strangers' faults, which comes before the step's own arithmetic."""
        hooks = dict(self.hooks)
        if fault and "accumulator" in FAULTS[fault].hooks:  # in place of its own way to sum
            hooks.pop("terms", None)
        for step, faulty in FAULTS[fault].hooks.items() if fault else ():
            own = hooks.get(step, lambda x, at: x)
            hooks[step] = lambda x, at, own=own, faulty=faulty: own(faulty(x, at), at)
        return Stranger(fault=Fault("", (), (), hooks), **self.options)


LAYERS = ("linear_float", "conv2d_float", "bmm_float")
PRODUCTS = (*LAYERS, "sdpa_float", "linear_int4wo_g32")
FUSED = {"fma": True}
SHADER = {"operand": lambda x, at: flush(x, at.dtype), "outputs": shader_outputs}
SHADER_OPS = ("sum", "softmax", "layer_norm", "rms_norm", "add", "mul", "exp", "gelu", "rope")

ACCELERATORS = {
    "bf16 operands": Accelerator(
        '[[rule]]\ndtypes = "f32"\nround.operands = "bf16"',
        (*PRODUCTS, "gru_float"),
        rounding("factor", lambda x: through(x, BF16)),
        ("f32",),
    ),
    "V100": Accelerator(
        "v100", PRODUCTS, summing(partial(tensor_core_sum, 4, 23, 1)), ("f16",), FUSED
    ),
    "A100, tf32": Accelerator(
        "a100",
        PRODUCTS,
        rounding("factor", lambda x: without_low_bits(x, 13))
        | summing(partial(tensor_core_sum, 4, 24, 1)),
        ("f32",),
        FUSED,
    ),
    "H100, split K": Accelerator(
        "h100", PRODUCTS, summing(partial(tensor_core_sum, 16, 25, 3)), ("f16", "bf16"), FUSED
    ),
    "truncating shader": Accelerator(
        "wgsl",
        (*PRODUCTS, *(f"{op}_float" for op in SHADER_OPS)),
        SHADER | summing(partial(chopped_sum, 4)),
        ("f32", "f16"),
        FUSED,
    ),
    "f16 sums in turn": Accelerator(
        "[[rule]]\n"
        'accumulator = { format = "f16", order = "in turn", fused = false, taps = "inner" }',
        (*LAYERS, "softmax_float", "sum_float"),
        summing(lambda terms: in_order(terms.astype(F16), F16).astype(F32)),
        ("f16",),
    ),
    "f16 sums in lanes": Accelerator(
        '[[rule]]\naccumulator = { format = "f16", fused = false }',
        (*LAYERS, "sum_float"),
        {"accumulator": lambda held, at: F16},
        ("f16",),
    ),
    "bias after rounding": Accelerator(
        '[[rule]]\nround.product = "dtype"',
        ("linear_float", "conv2d_float", "linear_int8wo"),
        {"before bias": lambda y, at: through(y, at.kernel.dtype)},
        ("f16", "bf16"),
    ),
    "scales through f16 and bf16": Accelerator(
        '[[rule]]\nschemes = "int4wo"\nround.scales = "f16, then bf16"',
        ("linear_int4wo_g32", "embedding_int4wo_g32"),
        rounding("weight scales", lambda s: through(through(s, F16), BF16).astype(s.dtype)),
        ("f32",),
    ),
    "int8 blocks": Accelerator(
        "[[rule]]\nactivation_quantizer = { symmetric = true, block = 32 }",
        ("linear_int4wo_g32", "linear_int8wo"),
        rounding("activations", in_blocks_of_int8),
    ),
}
