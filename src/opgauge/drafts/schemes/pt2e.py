"""The schemes whose graphs have Q and DQ nodes: W8A32 and static int8."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from opgauge.drafts.drafter import Drafter, DraftScheme, Weight, shape_of, spec
from opgauge.drafts.ops.plain import FUNCTIONS
from opgauge.drafts.schemes.symmetric import quantized
from opgauge.numerics.value import Grid
from opgauge.package import Ref
from opgauge.package.dtypes import F32, Array
from opgauge.package.graph import ConstantKind
from opgauge.reference.interpreter import Reference

_OPS = "quantized_decomposed.{}.default"
_INT8: np.dtype[Any] = np.dtype(np.int8)
_ACTIVATION_RANGE, _WEIGHT_RANGE, _BIAS_RANGE = (-128, 127), (-127, 127), (-(2**31), 2**31 - 128)
_W8A32_FLOOR, _INT8_FLOOR = 2.0**-23, 2.0**-60  # under the scales, as their quantizers have them
_LARGEST_BIAS = 2**30  # in codes, which leaves the sum room in 32 bits


def _frozen(d: Drafter, stem: str, array: Array) -> Ref:
    """PT2E numbers the constants that it makes: `_scale_0`, `_frozen_param1`."""
    number = sum(name.startswith(f"p_{stem}") for name in d.constants)
    return d.constant(f"{stem}{number}", array, ConstantKind.BUFFER)


def _arguments(grid: Grid) -> dict[str, Any]:
    low, high = grid.limits
    parameters = {"scale": float(np.float32(grid.scale)), "zero_point": int(grid.zero_point)}
    return parameters | {"quant_min": low, "quant_max": high, "dtype": _INT8}


def _dequantize(d: Drafter, shape: tuple[int, ...], codes: Ref, grid: Grid) -> Ref:
    op = _OPS.format("dequantize_per_tensor")
    return d.call(op, shape, input=codes, **_arguments(grid), out_dtype=None)


@dataclass(frozen=True)
class W8A32(DraftScheme):
    def weight(self, d: Drafter, weight: Weight, name: str = "weight") -> Ref:
        size = math.prod(shape_of(weight))
        codes, scales = quantized(weight, size, _WEIGHT_RANGE, F32, _W8A32_FLOOR)
        return self._stored(d, codes, scales.item())

    def biases(self, d: Drafter, biases: dict[str, Array]) -> list[Ref]:
        together = np.stack(list(biases.values()))
        codes, scales = quantized(together, together.size, _WEIGHT_RANGE, F32, _W8A32_FLOOR)
        return [self._stored(d, own, scales.item()) for own in codes]

    def _stored(self, d: Drafter, codes: Array, scale: float) -> Ref:
        stored = _frozen(d, "_frozen_param", codes)
        return _dequantize(d, codes.shape, stored, Grid(scale, 0, _WEIGHT_RANGE))


@dataclass(frozen=True)
class StaticInt8(DraftScheme):
    def activation(self, d: Drafter, x: Ref) -> Ref:
        return _through(d, x, _input_grid(d, x))

    def layer(self, d: Drafter, x: Ref, weight: Weight, bias: Array | None) -> dict[str, Any]:
        grid, floor = _input_grid(d, x), np.array(_INT8_FLOOR)
        if bias is not None:
            floor = np.maximum(
                floor, np.abs(bias)[:, None] / np.float64(grid.scale * _LARGEST_BIAS)
            )
        terms = math.prod(shape_of(weight)[1:])
        codes, scales = quantized(weight, terms, _WEIGHT_RANGE, F32, floor)
        w, b = _by_channel(d, codes, scales[:, 0], _WEIGHT_RANGE), None
        if bias is not None:
            steps = np.float32(grid.scale) * scales[:, 0]
            codes = np.rint(bias / steps.astype(np.float64)).clip(*_BIAS_RANGE)
            b = _by_channel(d, codes.astype(np.int32), steps, _BIAS_RANGE)
        return {"input": _through(d, x, grid), "weight": w, "bias": b}

    def result(self, d: Drafter, y: Ref) -> Ref:
        if d.op == "relu":  # it keeps the codes that it is given
            return _through(d, y, _input_grid(d, Ref("input_0")))
        reference = Reference(d.so_far([y]))
        (values,) = reference.run(reference.bind([[*d.inputs.values()]]), rough=True).results
        return _through(d, y, _grid(d, len(d.inputs), values.cast()[0]))


def _by_channel(d: Drafter, codes: Array, scales: Array, limits: tuple[int, int]) -> Ref:
    parameters = {
        "scales": _frozen(d, "_scale_", scales),
        "zero_points": _frozen(d, "_zero_point_", np.zeros(len(scales), np.int64)),
    }
    return d.call(
        _OPS.format("dequantize_per_channel"),
        codes.shape,
        input=_frozen(d, "_frozen_param", codes),
        **parameters,
        axis=0,
        quant_min=limits[0],
        quant_max=limits[1],
        dtype=codes.dtype,
        out_dtype=None,
    )


def _through(d: Drafter, x: Ref, grid: Grid) -> Ref:
    """To codes and back."""
    op, shape = _OPS.format("quantize_per_tensor"), d.shape(x)
    (codes,) = d.node(op, [spec(_INT8, shape)], input=x, **_arguments(grid))
    return _dequantize(d, shape, codes, grid)


def _input_grid(d: Drafter, x: Ref) -> Grid:
    return _grid(d, list(d.inputs).index(x.name), d.inputs[x.name])


def _grid(d: Drafter, number: int, values: Array) -> Grid:
    """Calibrating maps the range of the finite values, with zero, onto all the codes."""
    finite = values[np.isfinite(values)]
    low, high = float(finite.min(initial=0)), float(finite.max(initial=0))
    scale = max((high - low) / 255, _INT8_FLOOR) if high > low else 1.0
    grid = Grid(scale, -128 - round(low / scale), _ACTIVATION_RANGE)
    choice = d.grids[number] if number < len(d.grids) else None
    grid = choice(grid) if callable(choice) else choice or grid
    return grid._replace(limits=_ACTIVATION_RANGE) if grid.is_accumulator else grid


_TABLES = [name for name in FUNCTIONS if name != "exp"]
_INT8_OPS = ("linear", "conv1d", "conv2d", "add", "mul", "div", *_TABLES)

SCHEMES = [
    W8A32("w8a32", ("linear", "conv1d", "gru"), ("f32",), least_width=1),
    StaticInt8("int8", _INT8_OPS, ("f32",), least_width=1, calibrated=True),
]
