"""Functions of one element, which int8 engines turn into tables, and chains that start with one."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from opgauge.catalog.case_data import Layer, Rng, spread, trained_kernel
from opgauge.catalog.types import Case, Example, Op
from opgauge.package.dtypes import Array, DType

_SHAPE = (3, 5, 67)  # odd, so that every vector width leaves a tail


class Function(NamedTuple):
    name: str
    description: str
    zero_point: int  # of its inputs; at -128 none is negative
    scale: float  # a power of two
    clamp: tuple[float, float]  # cuts off both ends of its results
    pole: bool = False  # whether it is infinite at zero
    approximate: str | None = None

    def apply(self, x: Any) -> Any:
        import torch

        options = {"approximate": self.approximate} if self.approximate else {}
        home = torch.nn.functional if self.name in ("silu", "gelu", "relu6") else torch
        return getattr(home, self.name)(x, **options)

    def values(self, codes: Array) -> Array:
        values: Array = (codes - self.zero_point) * self.scale
        return values


def _every_code(f: Function, rng: Rng, low: int = -128) -> Array:
    return f.values(rng.permutation(np.resize(np.arange(low, 128), 4 * 67)).reshape(4, 67))


def _off_grid(f: Function, rng: Rng) -> Array:
    """Every code of a scale that is no power of two, and not quite on it."""
    codes = np.resize(np.arange(-128, 128), _SHAPE) + rng.uniform(-0.4, 0.4, _SHAPE)
    return f.values(rng.permuted(codes.clip(-128, 127), axis=-1)) * 0.83


def _magnitudes(f: Function, rng: Rng) -> Array:
    """From 2^-14 to 2^14, all within f16's range; and the numbers next to 1."""
    x: Array = np.ldexp(spread(rng, *_SHAPE), rng.integers(-12, 13, _SHAPE))
    x[0, 0] = 1 + np.ldexp(np.arange(67) - 33, -12)
    if f.values(np.array(-128)) > -1:
        return x
    return np.where(rng.random(_SHAPE) < 0.5, -x, x)


def _overflow(f: Function, rng: Rng) -> Array:
    """Past where exp(x) and exp(2x) overflow f16 and float32."""
    large = np.array([5, 6, 10, 11, 11.5, 14, 21, 44, 45, 88, 90, 120])
    return np.concatenate([large, -large, rng.uniform(-100, 100, 43), rng.uniform(-8, 8, 67)])


def _case(
    f: Function,
    name: str,
    inputs: Callable[[Function, Rng], Array],
    quant_min: int = -128,
    calibration: Callable[[Function, Rng], Array] | None = None,
    tflite_scales: bool = False,
    **options: Any,
) -> Case:
    def build(rng: Rng, dtype: DType) -> Example:
        from opgauge.catalog.modules import FunctionModule, example

        model: Any = FunctionModule(f.apply)
        model.quant_min, model.tflite_scales = quant_min, tflite_scales
        return example(model, dtype, [[inputs(f, rng)]], calibration and [[calibration(f, rng)]])

    name = f"{f.approximate}_{name}" if f.approximate else name
    return Case(name, build, non_finite=f.pole, layers=(f.name,), **options)


def _then_rearranged(f: Function) -> Case:
    def build(rng: Rng, dtype: DType) -> Example:
        from opgauge.catalog.modules import FunctionModule, example

        model = FunctionModule(lambda x: f.apply(x).view(2, 67, 2).permute(2, 0, 1).clamp(*f.clamp))
        return example(model, dtype, [[_every_code(f, rng)]])

    layers = (f.name, "view", "permute", "clamp")
    return Case("then_view_permute_clamp", build, ("f32",), layers=layers)


def _then_convolved(f: Function, name: str, convolved_first: bool) -> Case:
    """Few terms in each sum, so that few codes lie near enough to a tie to be uncertain."""

    def build(rng: Rng, dtype: DType) -> Example:
        import torch

        from opgauge.catalog.modules import FunctionModule, convolution, example

        first, last = (
            convolution(trained_kernel(rng, n, 4, 3, 3), dtype, padding=1) for n in (4, 7)
        )
        model = torch.nn.Sequential(*[first][:convolved_first], FunctionModule(f.apply), last)
        codes = rng.permutation(np.resize(np.arange(-128, 128), 4 * 9 * 11))
        return example(model, dtype, [[f.values(codes.reshape(1, 4, 9, 11))]])

    return Case(name, build, ("f32",), layers=(f.name, "conv2d"))


def _fused(f: Function, name: str, size: float) -> Case:
    """An integer kernel makes such a clamp its limits of saturation. With a small `size`, no
    calibrated result reaches the upper one, which then has no code."""

    def build(rng: Rng, dtype: DType) -> Example:
        import torch

        from opgauge.catalog.modules import FunctionModule, convolution, example

        weight = rng.uniform(-1, 1, (7, 4, 1, 1))
        layer = convolution(Layer(weight, rng.uniform(-1, 1, 7)), dtype)
        images = rng.uniform(-size, size, (1, 4, 9, 11))
        return example(torch.nn.Sequential(layer, FunctionModule(f.apply)), dtype, [[images]])

    return Case(name, build, ("f32",), layers=("conv2d", f.name))


def cases(f: Function) -> Iterator[Case]:
    for form in (f, f._replace(approximate="tanh")) if f.name == "gelu" else (f,):
        yield _case(form, "every_code", _every_code)
        yield _case(form, "off_grid", _off_grid)
        yield _case(form, "magnitudes", _magnitudes, schemes=("float",))
        if f.name in ("tanh", "sigmoid", "silu", "gelu"):
            yield _case(form, "overflow", _overflow)
    # Calibrated from -127, and given a value that must be clamped there.
    from_127 = partial(_every_code, low=-127)
    shifted = f._replace(zero_point=max(f.zero_point, -127))
    yield _case(shifted, "quant_min_127", _every_code, -127, from_127, schemes=("int8",))
    if f.name in ("tanh", "sigmoid"):  # TFLite's and CMSIS-NN's kernels have no other output scale
        yield _case(f, "tflite_scale", _off_grid, tflite_scales=True, schemes=("int8",))
    yield _then_rearranged(f)
    if f.name == "relu6":
        yield _fused(f, "after_conv", 4)
        yield _fused(f, "after_conv_below_6", 1)
    if f.name == "tanh":
        yield _then_convolved(f, "then_conv", False)
        yield _then_convolved(f, "between_convs", True)


FUNCTIONS = [
    Function("relu", "max(x, 0)", -100, 2**-5, (0.3, 6)),
    Function("relu6", "min(max(x, 0), 6)", -61, 2**-4, (0.3, 5)),
    Function("tanh", "hyperbolic tangent", 3, 2**-5, (-0.6, 0.9)),
    Function("sigmoid", "1 / (1 + exp(-x))", -11, 2**-4, (0.1, 0.7)),
    Function("silu", "x * sigmoid(x)", 27, 2**-4, (-0.1, 4)),
    Function("gelu", "GELU, by erf and by tanh", 15, 2**-5, (-0.1, 2)),
    Function("log", "natural logarithm", -128, 2**-5, (-1, 1.5), pole=True),
    Function("log2", "logarithm to base 2", -128, 2**-4, (-1, 3), pole=True),
    Function("log10", "logarithm to base 10", -128, 2**-1, (0.5, 2), pole=True),
    Function("log1p", "log(1 + x)", -99, 2**-5, (-1, 1.5)),
    Function("sqrt", "square root", -128, 2**-4, (1, 3)),
    Function("rsqrt", "1 / sqrt(x)", -128, 2**-6, (0.6, 3), pole=True),
]

OPS = [Op(f.name, partial(cases, f), ("f32", "f16", "bf16"), f.description) for f in FUNCTIONS]
